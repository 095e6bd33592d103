"""Taking traces in. Each is stored and its id queued before the sender hears that it was taken."""

from collections.abc import Sequence
from typing import Any

from judgestack_core.api.common import Rejection
from judgestack_core.api.traces import Ingested
from judgestack_core.domain import limits
from judgestack_core.domain.job import ErasurePlan
from judgestack_core.domain.queue_messages import Arrived
from judgestack_core.domain.traces.json_format import read_trace
from judgestack_core.domain.traces.trace import Arrival, Source
from judgestack_core.errors import Conflict, Invalid, JudgestackError, TooLarge
from judgestack_core.services import jobs
from judgestack_core.services.context import Context
from judgestack_core.store.documents import chunks

IDS_PER_MESSAGE = 100
STREAMED: tuple[Source, ...] = ("otlp", "polarity")
"""The sources whose traces come in pieces, with stragglers after the root."""

_ERASED = Conflict("the trace is from before its end user was erased", "user_erased")


def listed_in(document: Any) -> list[Any]:
    """The traces of a request or a queue message."""
    if not isinstance(document, dict) or not isinstance(document.get("traces"), list):
        raise Invalid('traces: expected {"traces": [{"input": ..., "output": ...}]}, or OTLP')
    check_count(len(document["traces"]))
    return list(document["traces"])


def check_count(count: int) -> None:
    if count > limits.TRACES_PER_REQUEST:
        raise TooLarge(f"{count:,} traces are more than the limit of 5,000 to a request", "too_many_traces")


def take_json(
    context: Context, listed: Sequence[Any], seed: str, *, sent_at: float | None = None, filename: str | None = None
) -> Ingested:
    """`seed` names the delivery, so that a trace without an id gets the same one when the delivery is repeated."""
    arrivals: dict[int, Arrival] = {}
    refused: dict[int, JudgestackError] = {}
    for position, given in enumerate(listed):
        try:
            arrivals[position] = read_trace(given, f"trc_{seed}{position:05x}", "upload" if filename else "json")
            arrivals[position].filename = filename
        except Invalid as error:
            refused[position] = error
    positions = list(arrivals)
    refused |= {positions[index]: error for index, error in take(context, list(arrivals.values()), sent_at).items()}
    return Ingested(
        ids=[arrival.trace_id for position, arrival in arrivals.items() if position not in refused],
        rejected=[
            Rejection(index=position, id=_id_in(listed[position]), code=error.code, error=error.message)
            for position, error in sorted(refused.items())
        ],
    )


def _id_in(given: Any) -> str | None:
    named = given.get("id") if isinstance(given, dict) else None
    return str(named)[: limits.ID_LENGTH] if isinstance(named, str | int) else None


def take(context: Context, arrivals: Sequence[Arrival], sent_at: float | None = None) -> dict[int, JudgestackError]:
    """Returns the arrivals that were refused, by their position."""
    now = context.now
    users = {position: user_id for position, arrival in enumerate(arrivals) if (user_id := arrival.piece.user_id)}
    erased_at = context.store.end_users.erased_at(users.values())
    refused: dict[int, JudgestackError] = {
        position: _ERASED
        for position, user_id in users.items()
        if min(arrivals[position].piece.timestamp or now, sent_at or now) <= erased_at.get(user_id, -1)
    }
    # The piece that names the user is often the last, so the ones before it must go too.
    for part in chunks([arrivals[position].trace_id for position in refused], IDS_PER_MESSAGE):
        jobs.start(context, "erasure", ErasurePlan(trace_ids=list(part)))
    kept = [position for position in range(len(arrivals)) if position not in refused]
    # The link goes first, so that no stored trace is ever beyond the reach of an erasure.
    context.store.end_users.link((users[n], arrivals[n].trace_id) for n in kept if n in users)
    turned_away = context.store.traces.add([arrivals[position] for position in kept], now, context.call_mark)
    refused |= {kept[index]: error for index, error in turned_away.items()}
    ids = list(dict.fromkeys(arrival.trace_id for position, arrival in enumerate(arrivals) if position not in refused))
    delay = context.stack.settings.settle_seconds if arrivals and arrivals[0].source in STREAMED else 0
    works = [Arrived(workspace_id=context.workspace_id, trace_ids=list(part)) for part in chunks(ids, IDS_PER_MESSAGE)]
    context.stack.outbox.send(works, delay)
    return refused
