"""The fanout function: reads the traces queue, which holds our own notes of arrival and users' own traces."""

from collections import defaultdict
from functools import partial
from typing import Any

from judgestack_core import wiring
from judgestack_core.domain import jsontext
from judgestack_core.domain.access import DEFAULT_WORKSPACE, ApiKey
from judgestack_core.domain.identifiers import digest
from judgestack_core.domain.queue_messages import Arrived
from judgestack_core.errors import Invalid
from judgestack_core.ports import Message
from judgestack_core.services import fanout, ingest, workspaces
from judgestack_core.services.context import Context, Stack
from judgestack_core.sqs import Batch, Received, Task

_PRODUCER = ApiKey(id="queue", name="queue", scopes=["ingest"], hash="")
"""Whoever IAM lets send to the queue may name any workspace."""


def handler(event: dict[str, Any], _context: Any) -> dict[str, Any]:
    stack, batch = wiring.stack(), Batch(event)
    tasks = []
    arrived: dict[str, dict[str, list[str]]] = defaultdict(dict)
    for message, work in batch.messages:
        if work is None:
            tasks.append(Task([message.id], partial(_ingest, stack, message)))
        elif isinstance(work, Arrived):
            arrived[work.workspace_id][message.id] = work.trace_ids
        else:
            batch.refuse(message)
    tasks += [
        Task.of_many(ids, partial(fanout.fan_out, Context(stack, workspace_id)))
        for workspace_id, ids in arrived.items()
    ]
    return batch.run(tasks)


def _ingest(stack: Stack, message: Received) -> None:
    document = message.document
    if isinstance(document, dict) and not document.keys() & {"traces", "resourceSpans"}:
        document = {
            "traces": [{name: value for name, value in document.items() if name != "workspace"}],
            "workspace": document.get("workspace"),
        }
    listed, named = ingest.listed_in(document), document.get("workspace")
    context = Context(stack, workspaces.find(stack, _PRODUCER, str(named)).id if named else DEFAULT_WORKSPACE)
    taken = ingest.take_json(context, listed, digest(message.first_id), sent_at=message.sent_at)
    # Only what was bad goes on to the dead letters. Text that was stored must have no copy beyond an erasure's reach.
    bad = [each for each in taken.rejected if each.code not in ("trace_deleted", "user_erased")]
    if bad and len(bad) == len(listed):
        raise Invalid(bad[0].error, bad[0].code)
    if bad:
        rest = {"workspace": context.workspace_id, "traces": [listed[each.index] for each in bad]}
        stack.queues.send("traces", [Message(jsontext.dump(rest).decode(), context.workspace_id)])
