"""The alerts function: reads the alerts queue, which holds new verdicts, checks that are due, and messages to send."""

from functools import partial
from typing import Any

from judgestack_core import wiring
from judgestack_core.domain.queue_messages import CheckAlerts, Deliver, Judged
from judgestack_core.services.context import Context
from judgestack_core.services.monitoring import alert_checks, delivery
from judgestack_core.sqs import Batch, Task


def handler(event: dict[str, Any], _context: Any) -> dict[str, Any]:
    stack, batch = wiring.stack(), Batch(event)
    tasks = []
    for message, work in batch.messages:
        match work:
            case Judged():
                tasks.append(
                    Task(
                        [message.id],
                        partial(
                            alert_checks.on_verdicts, Context(stack, work.workspace_id), work.judge_id, work.trace_ids
                        ),
                    )
                )
            case CheckAlerts():
                tasks.append(Task([message.id], partial(alert_checks.check_all, Context(stack, work.workspace_id))))
            case Deliver():
                tasks.append(Task([message.id], partial(delivery.deliver, Context(stack, work.workspace_id), work)))
            case _:
                batch.refuse(message)
    return batch.run(tasks)
