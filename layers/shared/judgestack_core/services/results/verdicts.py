"""Finding verdicts."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from judgestack_core.api.common import Paged
from judgestack_core.api.verdicts import Verdict, VerdictError, VerdictQuery
from judgestack_core.domain.evaluation.evaluation import Evaluation
from judgestack_core.domain.judges.judge import Judge
from judgestack_core.domain.judges.verdict_types import VerdictType, fold, plain_type
from judgestack_core.domain.paging import Window
from judgestack_core.domain.times import DAY
from judgestack_core.domain.traces.trace import span_in, trace_in
from judgestack_core.errors import Conflict, NotFound
from judgestack_core.services.context import Context
from judgestack_core.services.judges.lookup import require_judge
from judgestack_core.services.results.lineage import Lineage
from judgestack_core.services.traces import slices


def view(row: Evaluation, verdict_type: VerdictType) -> Verdict:
    receipt, failure = row.receipt, row.failure
    verdict = Verdict(
        id=row.id or "",
        judge_id=row.judge_id,
        judge_version=row.judge_version,
        type=row.scale.type,
        status="scored" if row.answer else "failed",
        **(verdict_type.fields_of(row.answer.value) if row.answer else {}),
        reason=row.answer.reason if row.answer else None,
        probability=row.answer.probability if row.answer else None,
        screened=bool(row.screened),
        reused=bool(row.answer and receipt and not receipt.calls),
        error=failure and VerdictError(code=failure.code, message=failure.message, raw_reply=failure.raw_reply),
        trace_id=row.trace_id and trace_in(row.trace_id),
        span_id=span_in(row.trace_id or ""),
        cost_usd=0 if row.answer else None,
        origin=row.origin,
        unresolved=row.unresolved or [],
        incomplete=bool(row.incomplete),
        shortened=bool(row.shortened),
        what_if=bool(row.what_if),
        superseded=row.replaced_by is not None,
        created_at=row.changed_at,
        trace_timestamp=row.trace_time,
        dimensions=row.dimensions or {},
    )
    if receipt:
        verdict.model, verdict.answered_by, verdict.usage = receipt.model, receipt.answered_by, receipt.usage
        verdict.calls, verdict.latency_ms, verdict.cost_usd = receipt.calls, receipt.latency_ms, receipt.cost_usd
        verdict.adjustments = receipt.adjustments or []
    return verdict


class VerdictReader:
    """Reads stored verdicts as their judges stand today, fetching each judge once."""

    def __init__(self, context: Context, known: Iterable[Judge] = ()) -> None:
        self._judges = context.store.judges
        self._latest: dict[str, Judge | None] = {judge.id: judge for judge in known}
        self._types: dict[tuple[str, int], VerdictType] = {}

    def view(self, row: Evaluation) -> Verdict:
        return view(row, self.type_of(row))

    def type_of(self, row: Evaluation) -> VerdictType:
        if (row.judge_id, row.judge_version) not in self._types:
            self._types[row.judge_id, row.judge_version] = self._find_type(row)
        return self._types[row.judge_id, row.judge_version]

    def _find_type(self, row: Evaluation) -> VerdictType:
        if row.judge_id not in self._latest:
            self._latest[row.judge_id] = self._judges.get(row.judge_id)
        latest = self._latest[row.judge_id]
        if latest and latest.version == row.judge_version:
            return latest.spec.verdict_type
        if latest and (judge := self._judges.version(row.judge_id, row.judge_version)):
            return judge.spec.verdict_type_under(latest.spec)
        return plain_type(row.scale, self._judges.last_pass_on(row.judge_id))


def get(context: Context, verdict_id: str) -> Verdict:
    """Also finds the verdicts of a judge that has been deleted."""
    found = context.store.evaluations.by_id(verdict_id)
    if found is None:
        raise NotFound(f"there is no verdict {verdict_id[:80]!r} in this workspace", "verdict_not_found")
    return VerdictReader(context).view(found)


def find(context: Context, verdict_id: str) -> Evaluation | None:
    return context.store.evaluations.by_id(verdict_id)


def of_trace(context: Context, trace_id: str) -> list[Evaluation]:
    """Oldest first."""
    return sorted(context.store.evaluations.of_trace(trace_id), key=lambda row: row.changed_at)


def current_on(context: Context, judges: Sequence[Judge], trace_ids: Sequence[str]) -> dict[str, list[Verdict]]:
    """The verdicts that these judges' rates count, by trace."""
    reader, found = VerdictReader(context, judges), defaultdict[str, list[Verdict]](list)
    for judge in judges:
        for trace_id, row in context.store.evaluations.live(judge.id, trace_ids).items():
            found[trace_id] += [reader.view(row)] if row.answer else []
    return found


def delete(context: Context, verdict_id: str) -> None:
    """Only a verdict on typed inputs, which no trace's deletion would reach."""
    if get(context, verdict_id).trace_id is not None:
        raise Conflict("this verdict belongs to a trace; to delete it, delete the trace", "verdict_has_trace")
    if found := context.store.evaluations.by_id(verdict_id):
        context.store.evaluations.delete_on_demand(found)


def page(context: Context, judge_id: str, query: VerdictQuery) -> Paged[Verdict]:
    """Newest first, by the time of judging."""
    judge, chosen = require_judge(context, judge_id), slices.read(context, query.where)
    reader, lineage = VerdictReader(context, [judge]), Lineage(context, judge)

    def is_counted(row: Evaluation) -> bool:
        if query.version:
            return row.is_tallied and row.replaced_by != "content"
        return row.is_current and lineage.is_alike(row.judge_version)

    def is_match(row: Evaluation) -> bool:
        is_listed = row.id is not None and chosen.holds(row.dimensions) and (not query.counted or is_counted(row))
        return is_listed and _matches(row, reader.type_of(row), query)

    if query.trace_id:
        rows = filter(is_match, context.store.evaluations.of_trace(query.trace_id, judge_id))
        return Paged(items=[reader.view(row) for row in sorted(rows, key=lambda row: -row.changed_at)][: query.limit])
    window = Window(query.limit, query.cursor, query.since, query.until)
    if query.counted:  # A trace is judged after it took place, unless its sender's clock runs ahead.
        window = window._replace(since=query.since and max(query.since - DAY, 0), until=None)
    found = context.store.evaluations.page(judge_id, window, is_match)
    return Paged(items=[reader.view(row) for row in found.items], next_cursor=found.next_cursor)


def _is_category(verdict_type: VerdictType, value: str, wanted: str) -> bool:
    return fold(str(verdict_type.current(value))) == fold(str(verdict_type.current(wanted)))


def _matches(row: Evaluation, verdict_type: VerdictType, query: VerdictQuery) -> bool:
    value = row.answer.value if row.answer else None
    moment = (row.trace_time or 0) if query.counted else row.changed_at
    return (
        query.status in ("all", row.state)
        and query.version in (None, row.judge_version)
        and query.origin in (None, row.origin)
        and query.superseded in (None, row.replaced_by is not None)
        and (query.since is None or moment >= query.since)
        and (query.until is None or moment < query.until)
        and (query.passed is None or (value is not None and verdict_type.passed(value) is query.passed))
        and (query.category is None or (isinstance(value, str) and _is_category(verdict_type, value, query.category)))
        and (query.min_score is None or (isinstance(value, float) and value >= query.min_score))
        and (query.max_score is None or (isinstance(value, float) and value <= query.max_score))
    )
