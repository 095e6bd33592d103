"""The fanout function: reads the traces queue, which holds our own notes of arrival and users' own traces."""

from collections import defaultdict
from functools import partial
from typing import Any

from judgestack_core import wiring
from judgestack_core.domain.access import DEFAULT_WORKSPACE, ApiKey
from judgestack_core.domain.identifiers import digest
from judgestack_core.domain.work import Arrived
from judgestack_core.errors import Invalid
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
    """A message with a bad trace is stored as far as it can be, and ends in the dead-letter queue."""
    document = message.document
    if isinstance(document, dict) and not document.keys() & {"traces", "resourceSpans"}:
        document = {
            "traces": [{name: value for name, value in document.items() if name != "workspace"}],
            "workspace": document.get("workspace"),
        }
    listed, named = ingest.listed_in(document), document.get("workspace")
    context = Context(stack, workspaces.find(stack, _PRODUCER, str(named)).id if named else DEFAULT_WORKSPACE)
    taken = ingest.take_json(context, listed, digest(message.id), sent_at=message.sent_at)
    # An erased trace must not be kept in the dead-letter queue either.
    if bad := [each for each in taken.rejected if each.code not in ("trace_deleted", "user_erased")]:
        raise Invalid(bad[0].error, bad[0].code)
