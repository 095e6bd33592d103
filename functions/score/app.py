"""The score function: reads the scoring queue, which holds traces to judge, jobs and deletions to finish."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from judgestack_core import telemetry, wiring
from judgestack_core.domain.queue_messages import (
    CheckAlignment,
    Compact,
    FinishErasure,
    FinishRemoval,
    Follow,
    PushVerdicts,
    RunJob,
    Score,
    Work,
)
from judgestack_core.services.alignment import report
from judgestack_core.services.context import Context
from judgestack_core.services.deletion import erasure, traces
from judgestack_core.services.monitoring import push
from judgestack_core.services.results import totals
from judgestack_core.services.scoring import fanout, worker
from judgestack_core.services.workers import job_runner
from judgestack_core.sqs import Batch, Task

_RUN_ALONE: dict[type[Work], Callable[[Context, Any], None]] = {
    RunJob: job_runner.run,
    FinishRemoval: traces.finish_late,
    FinishErasure: erasure.finish,
    CheckAlignment: report.check_all,
    Follow: fanout.follow,
    Compact: totals.compact,
    PushVerdicts: push.run,
}


def handler(event: dict[str, Any], _context: Any) -> dict[str, Any]:
    stack, batch = wiring.stack(), Batch(event)
    tasks = []
    by_workspace: dict[str, dict[str, Score]] = defaultdict(dict)
    for message, work in batch.messages:
        if isinstance(work, Score):
            by_workspace[work.workspace_id][message.id] = work
        elif work and (run := _RUN_ALONE.get(type(work))):
            tasks.append(Task([message.id], partial(run, Context(stack, work.workspace_id), work)))
        else:
            batch.refuse(message)
    for workspace_id, messages in by_workspace.items():
        tasks.append(Task.of_many(messages, partial(_score, Context(stack, workspace_id))))
    return batch.run(tasks)


def _score(context: Context, messages: Sequence[Score]) -> None:
    trace_ids_by_judge: dict[str, list[str]] = defaultdict(list)
    for message in messages:
        for judge_id in (message.judge_id, *message.also):
            trace_ids_by_judge[judge_id] += message.trace_ids
    counts = worker.score(context, trace_ids_by_judge)
    telemetry.logger().info("scored", extra={"judge_ids": list(trace_ids_by_judge), **counts})
    telemetry.emit_counts({"Verdicts": counts["scored"], "Failures": counts["failed"], "Parked": counts["pending"]})
