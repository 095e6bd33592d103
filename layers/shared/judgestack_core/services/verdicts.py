"""Finding verdicts."""

from judgestack_core.api.common import Paged
from judgestack_core.api.verdicts import Verdict, VerdictQuery
from judgestack_core.domain.evaluation.evaluation import Evaluation
from judgestack_core.domain.evaluation.verdict import VALUE_FIELDS
from judgestack_core.domain.judges.judge import fold
from judgestack_core.errors import Conflict, NotFound
from judgestack_core.services import judges
from judgestack_core.services.context import Context
from judgestack_core.store.timeline import Window


def view(row: Evaluation) -> Verdict:
    judge_type = row.scale if row.scale in VALUE_FIELDS else "score"
    fields = {
        "id": row.id,
        "judge_id": row.judge_id,
        "judge_version": row.judge_version,
        "type": judge_type,
        "status": row.state,
        "trace_id": row.trace_id,
        "origin": row.origin,
        "unresolved": row.unresolved or [],
        "incomplete": bool(row.incomplete),
        "superseded": row.replaced_by is not None,
        "created_at": row.changed_at,
        "trace_timestamp": row.trace_time,
        "error": row.failure and row.failure.__dict__,
    }
    if row.answer:
        fields |= {VALUE_FIELDS[judge_type]: row.answer.value, "reason": row.answer.reason}
    if row.receipt:
        fields |= row.receipt.__dict__ | {"adjustments": row.receipt.adjustments or []}
    return Verdict.model_validate(fields)


def get(context: Context, verdict_id: str) -> Verdict:
    """Also finds the verdicts of a judge that has been deleted."""
    found = context.store.evaluations.by_id(verdict_id)
    if found is None:
        raise NotFound(f"there is no verdict {verdict_id[:80]!r} in this workspace", "verdict_not_found")
    return view(found)


def delete(context: Context, verdict_id: str) -> None:
    """Only a verdict on typed inputs, which no trace's deletion would reach."""
    if get(context, verdict_id).trace_id is not None:
        raise Conflict("this verdict belongs to a trace, and is deleted with it", "verdict_has_trace")
    if found := context.store.evaluations.by_id(verdict_id):
        context.store.evaluations.delete_on_demand(found)


def page(context: Context, judge_id: str, query: VerdictQuery) -> Paged[Verdict]:
    """Newest first, by the time of judging."""
    judges.require(context, judge_id)
    if query.trace_id:
        rows = [
            row
            for row in context.store.evaluations.of_trace(query.trace_id, judge_id)
            if row.id and _matches(row, query)
        ]
        return Paged(items=[view(row) for row in sorted(rows, key=lambda row: -row.changed_at)][: query.limit])
    window = Window(query.limit, query.cursor, query.since, query.until)
    found = context.store.evaluations.page(judge_id, window, lambda row: _matches(row, query))
    return Paged(items=[view(row) for row in found.items], next_cursor=found.next_cursor)


def _matches(row: Evaluation, query: VerdictQuery) -> bool:
    value = row.answer.value if row.answer else None
    return (
        query.status in ("all", row.state)
        and query.version in (None, row.judge_version)
        and query.origin in (None, row.origin)
        and query.superseded in (None, row.replaced_by is not None)
        and (query.since is None or row.changed_at >= query.since)
        and (query.until is None or row.changed_at < query.until)
        and (query.passed is None or value is query.passed)
        and (query.category is None or (isinstance(value, str) and fold(value) == fold(query.category)))
        and (query.min_score is None or (isinstance(value, float) and value >= query.min_score))
        and (query.max_score is None or (isinstance(value, float) and value <= query.max_score))
    )
