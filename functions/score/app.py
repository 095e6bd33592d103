"""The score function: reads the scoring queue, which holds traces to judge and jobs to advance."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Any

from judgestack_core import telemetry, wiring
from judgestack_core.domain.queue_messages import RunJob, Score
from judgestack_core.services import job_runner
from judgestack_core.services.context import Context
from judgestack_core.services.scoring import Scoring
from judgestack_core.sqs import Batch, Task


def handler(event: dict[str, Any], _context: Any) -> dict[str, Any]:
    stack, batch = wiring.stack(), Batch(event)
    tasks = []
    by_judge: dict[tuple[str, str], dict[str, list[str]]] = defaultdict(dict)
    for message, work in batch.messages:
        if isinstance(work, Score):
            by_judge[work.workspace_id, work.judge_id][message.id] = work.trace_ids
        elif isinstance(work, RunJob):
            tasks.append(Task([message.id], partial(job_runner.run, Context(stack, work.workspace_id), work)))
        else:
            batch.refuse(message)
    for (workspace_id, judge_id), ids in by_judge.items():
        tasks.append(Task.of_many(ids, partial(_score, Context(stack, workspace_id), judge_id)))
    return batch.run(tasks)


def _score(context: Context, judge_id: str, trace_ids: Sequence[str]) -> None:
    scoring = Scoring(context, judge_id)
    scoring.run(trace_ids)
    telemetry.logger().info("scored", extra={"judge_id": judge_id, **scoring.counts})
    telemetry.emit_counts(
        {
            "Verdicts": scoring.counts["scored"],
            "Failures": scoring.counts["failed"],
            "Parked": scoring.counts["pending"],
        }
    )
