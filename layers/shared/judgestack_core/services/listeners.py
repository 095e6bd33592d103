"""Tells alerts and alignment of settled evaluations. Being told twice does no harm."""

from collections.abc import Iterable, Sequence

from judgestack_core.domain.alignment.summary import AlignmentSummary
from judgestack_core.domain.base import Record
from judgestack_core.domain.evaluation.evaluation import Evaluation
from judgestack_core.domain.monitoring.alert import Alert
from judgestack_core.domain.queue_messages import Judged
from judgestack_core.services import jobs
from judgestack_core.services.context import Context
from judgestack_core.store.traces import trace_key


def announce(context: Context, judge_id: str, rows: Iterable[Evaluation]) -> None:
    settled = [row for row in rows if row.state != "pending"]
    if not settled:
        return
    live = [row.trace_id for row in settled if row.id and row.trace_id and row.origin == "live"]
    if live and any(
        each.judge_id == judge_id and not each.window for each in context.store.collection(Alert, "alerts").all()
    ):
        context.stack.outbox.send([Judged(workspace_id=context.workspace_id, judge_id=judge_id, trace_ids=live)])
    tell_labels(context, judge_id, settled)


def tell_labels(context: Context, judge_id: str, rows: Sequence[Evaluation]) -> None:
    """A trace may have been labelled before it was judged."""
    if context.store.of_judge(AlignmentSummary, judge_id).get(AlignmentSummary.NAME):
        cases = context.store.cases(judge_id).read_many(trace_key(row.trace_id or "") for row in rows)
        if any(case.value.labels and case.value.verdict is None for case in cases.values()):
            jobs.start(context, "calibration", Record(), judge_id, name=judge_id)
