"""The fanout function: reads the traces queue, which holds our own notes of arrival and users' own traces."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Any

from judgestack_core import wiring
from judgestack_core.domain.access import DEFAULT_WORKSPACE, ApiKey
from judgestack_core.domain.identifiers import digest
from judgestack_core.domain.queue_messages import Arrived
from judgestack_core.services.accounts import workspaces
from judgestack_core.services.context import Context, Stack
from judgestack_core.services.scoring import fanout
from judgestack_core.services.traces import ingest
from judgestack_core.sqs import Batch, Received, Task

_PRODUCER = ApiKey(id="queue", name="queue", scopes=["ingest"], hash="")
"""Whoever IAM lets send to the queue may name any workspace."""


def handler(event: dict[str, Any], _context: Any) -> dict[str, Any]:
    stack, batch = wiring.stack(), Batch(event)
    tasks = []
    arrived: dict[str, dict[str, Arrived]] = defaultdict(dict)
    for message, work in batch.messages:
        if work is None:
            tasks.append(Task([message.id], partial(_ingest, stack, message)))
        elif isinstance(work, Arrived):
            arrived[work.workspace_id][message.id] = work
        else:
            batch.refuse(message)
    for workspace_id, messages in arrived.items():
        tasks.append(Task.of_many(messages, partial(_fan_out, Context(stack, workspace_id))))
    return batch.run(tasks)


def _fan_out(context: Context, messages: Sequence[Arrived]) -> None:
    fanout.fan_out(context, list(dict.fromkeys(trace_id for message in messages for trace_id in message.trace_ids)))


def _ingest(stack: Stack, message: Received) -> None:
    document = message.document
    if isinstance(document, dict) and not document.keys() & {"traces", "resourceSpans"}:
        document = {
            "traces": [{name: value for name, value in document.items() if name != "workspace"}],
            "workspace": document.get("workspace"),
        }
    listed, named = ingest.listed_in(document), document.get("workspace")
    context = Context(stack, workspaces.find(stack, _PRODUCER, str(named)).id if named else DEFAULT_WORKSPACE)
    ingest.take_queued(context, listed, digest(message.first_id), message.sent_at)
