"""Tells alerts, following judges and alignment of settled evaluations. Being told twice does no harm."""

from collections.abc import Iterable, Sequence
from itertools import batched

from judgestack_core.domain.alignment.summary import AlignmentSummary
from judgestack_core.domain.evaluation.evaluation import Evaluation
from judgestack_core.domain.queue_messages import Follow, Judged
from judgestack_core.domain.times import DAY
from judgestack_core.services import jobs
from judgestack_core.services.context import Context
from judgestack_core.services.traces.ingest import IDS_PER_MESSAGE


def announce(context: Context, judge_id: str, rows: Iterable[Evaluation]) -> None:
    settled = [row for row in rows if row.state != "pending"]
    if not settled:
        return
    live = [row.trace_id for row in settled if row.id and row.trace_id and row.origin == "live"]
    if live and any(not alert.window for alert in context.store.alerts.of_judge(judge_id)):
        context.outbox.send([Judged(workspace_id=context.workspace_id, judge_id=judge_id, trace_ids=live)])
    if any(follower.continuous_since for follower in context.store.judges.followers(judge_id)):
        tell_followers(context, judge_id, settled)
    tell_labels(context, judge_id, settled)


def tell_followers(context: Context, judge_id: str, rows: Iterable[Evaluation]) -> None:
    trace_ids = [row.trace_id or "" for row in rows if row.state != "pending"]
    works = (
        Follow(workspace_id=context.workspace_id, judge_id=judge_id, trace_ids=list(part))
        for part in batched(trace_ids, IDS_PER_MESSAGE)
    )
    context.outbox.send(list(works))


def tell_labels(context: Context, judge_id: str, rows: Sequence[Evaluation]) -> None:
    """Starts alignment if any of the traces was labelled before it was judged, or if the model has changed."""
    alignments = context.store.alignments
    summary = alignments.summary(judge_id)
    if summary is None:
        return
    if any(_shows_another_model(summary, row) for row in rows):
        alignments.mark_stale(judge_id, context.now)
        jobs.start_alignment(context, judge_id)
        return
    cases = alignments.cases_of(judge_id, (row.trace_id or "" for row in rows))
    if any(case.labels and case.verdict is None for case in cases.values()):
        jobs.start_alignment(context, judge_id)


def _shows_another_model(summary: AlignmentSummary, row: Evaluation) -> bool:
    """Once a day at most, since a router answers under many names."""
    is_new = bool(row.answered_by and summary.answered_by) and row.answered_by not in summary.answered_by
    return (
        is_new
        and row.changed_at > summary.stale_before + DAY
        and summary.basis_for(row.basis, row.asker) == summary.basis
    )
