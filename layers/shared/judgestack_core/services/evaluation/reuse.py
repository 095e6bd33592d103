"""Gives a trace the verdict that its judge has given on the very same text, in live scoring and in backfills."""

from collections import defaultdict

from judgestack_core.domain.evaluation.evaluation import REDACTED, Evaluation
from judgestack_core.providers.request import Outcome
from judgestack_core.services.context import Context
from judgestack_core.services.evaluation.assignment import Assignment, Requests, Results


def earlier_verdicts(context: Context, requests: Requests) -> Results:
    """Also gives each request its identity, so that those which are in flight together share one call."""
    by_judge: dict[str, list[Assignment]] = defaultdict(list)
    for assignment, request in requests.items():
        if assignment.evaluation.is_tallied:
            request.identity = f"{context.workspace_id} {assignment.judge.id} {assignment.content}"
            by_judge[assignment.judge.id].append(assignment)
    results: Results = {}
    for judge_id, assignments in by_judge.items():
        rows = _rows_by_content(context, judge_id, {each.content for each in assignments})
        for each in assignments:
            row = rows.get(each.content)
            is_same = row and row.shows_the_same(each.evaluation) and row.asker == requests[each].model.asker
            if row and is_same and row.receipt and each.prompt:
                each.prompt.is_shortened = bool(row.shortened)
                results[each] = Outcome(row.answer, None, row.receipt.for_reuse())
    return results


def _rows_by_content(context: Context, judge_id: str, contents: set[str]) -> dict[str, Evaluation]:
    """Only verdicts of the judge's own model, given since its provider last changed it."""
    trace_ids = context.store.alike.traces_with(judge_id, contents)
    if not trace_ids:
        return {}
    summary = context.store.alignments.summary(judge_id)
    rows = {
        trace_id: row
        for trace_id, row in context.store.evaluations.live(judge_id, trace_ids.values()).items()
        if row.answer and row.answer.reason != REDACTED and not row.screened
        if row.changed_at >= (summary.stale_before if summary else 0)
    }
    return {content: rows[trace_id] for content, trace_id in trace_ids.items() if trace_id in rows}


def remember(context: Context, results: Results) -> None:
    """Call once the verdicts are stored."""
    judged = {
        (each.judge.id, each.content): each.trace_id
        for each, result in results.items()
        if isinstance(result, Outcome) and result.result and result.receipt.calls
        if each.evaluation.is_tallied and not each.evaluation.screened
    }
    context.store.alike.note(judged, context.now)
