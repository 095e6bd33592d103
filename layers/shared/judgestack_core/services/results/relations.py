"""How two judges relate: what one says of the traces to which the other gave each of its answers."""

from collections import defaultdict

from judgestack_core.api.stats import Relation, RelationQuery, RelationRow
from judgestack_core.domain.evaluation.evaluation import Evaluation
from judgestack_core.domain.judges.judge import Judge
from judgestack_core.domain.judges.scale import Value
from judgestack_core.domain.paging import Window
from judgestack_core.domain.stats.tally import Totals, counts_of_value
from judgestack_core.domain.times import DAY
from judgestack_core.domain.traces.trace import trace_in
from judgestack_core.errors import Invalid
from judgestack_core.services.context import Context
from judgestack_core.services.judges.lookup import require_judge
from judgestack_core.services.results import stats
from judgestack_core.services.results.lineage import Lineage
from judgestack_core.services.results.totals import Counting, range_seconds
from judgestack_core.services.traces import slices

MAX_VERDICTS = 5_000
MAX_QUICK_VERDICTS = 300


def between(context: Context, judge_id: str, query: RelationQuery) -> Relation:
    """From the latest verdicts of whichever has fewer, since feedback is usually sparse."""
    judges = judge, other = require_judge(context, judge_id), require_judge(context, query.other)
    if judge.judges_sessions != other.judges_sessions:
        raise Invalid("other: a judge of sessions can be related only to another judge of sessions")
    chosen, seconds = slices.read(context, query.where), range_seconds(context, query.range)
    counted = {each.id: Counting(context, each).last(seconds) for each in judges}
    by_span = list(filter(_judges_spans, judges))
    sparse, since = min(by_span or judges, key=lambda each: counted[each.id].whole.scored), counted[judge.id].since
    latest, more = context.store.evaluations.page(
        sparse.id,
        Window(MAX_VERDICTS, since=max(since - DAY, 0)),
        lambda row: row.is_current and (row.trace_time or 0) >= since and chosen.holds(row.dimensions),
    )
    given, said = (_answers(context, each, latest) for each in judges)
    verdict_type, totals = judge.spec.verdict_type, defaultdict[str, Totals](lambda: Totals(other.spec.scale))
    for row in latest:
        if (name := row.trace_id or "") in given and name in said:
            totals[verdict_type.group_of(given[name])].counters.update(
                dict(counts_of_value(said[name], other.spec.scale)), siblings=row.siblings or 0
            )
    passed = {verdict_type.describe(value): verdict_type.passed(value) for value in verdict_type.values}
    rows = [
        RelationRow(answer=answer, passed=passed.get(answer), **stats.rates(other.spec.verdict_type, totals[answer]))
        for answer in judge.spec.scale.in_order(totals)
    ]
    return Relation(judge_id=judge.id, other_id=other.id, is_partial=more is not None, rows=rows)


def is_quick(context: Context, *judge_ids: str) -> bool:
    """Whether one of the judges has so few verdicts that a page may wait for their relation."""
    return any(context.store.tallies.lifetime([each])[each]["runs"] <= MAX_QUICK_VERDICTS for each in judge_ids)


def _judges_spans(judge: Judge) -> bool:
    return judge.spec.evaluation_settings.scope == "span"


def _answers(context: Context, judge: Judge, subjects: list[Evaluation]) -> dict[str, Value]:
    """A judge of traces gives each span its trace's answer."""
    names = (row.trace_id or "" for row in subjects)
    own_names = {name: name if _judges_spans(judge) else trace_in(name) for name in names}
    rows = context.store.evaluations.live(judge.id, own_names.values())
    lineage, current = Lineage(context, judge), judge.spec.verdict_type.current
    return {
        name: current(row.answer.value)
        for name, own in own_names.items()
        if (row := rows.get(own)) and row.answer and lineage.is_alike(row.judge_version)
    }
