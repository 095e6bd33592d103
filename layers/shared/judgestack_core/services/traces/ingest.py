"""Taking traces in. Each is stored and its id queued before the sender hears that it was taken."""

from collections.abc import Mapping, Sequence
from itertools import batched
from typing import Any

from judgestack_core.api.common import Rejection
from judgestack_core.api.traces import Ingested
from judgestack_core.domain import limits
from judgestack_core.domain.job import ErasurePlan
from judgestack_core.domain.queue_messages import Arrived
from judgestack_core.domain.traces.json_format import read_trace
from judgestack_core.domain.traces.trace import SESSION_PREFIX, Arrival, Head, Piece, Source, session_key, user_key
from judgestack_core.errors import Conflict, Invalid, JudgestackError, TooLarge
from judgestack_core.services import jobs
from judgestack_core.services.context import Context
from judgestack_core.settings import Settings

IDS_PER_MESSAGE = 100
STRAGGLER_SECONDS = 60
QUIET_SECONDS = 30
"""After this long, a trace that has an answer is judged without its root, which some set-ups never export."""
STREAMED: tuple[Source, ...] = ("otlp", "polarity")
"""The sources whose traces come in pieces, with stragglers after the root."""

_ERASED = Conflict("the trace is from before its end user was erased", "user_erased")


def ready_at(head: Head, settings: Settings) -> float:
    """When a trace is to be judged, if nothing more arrives. It goes by our clock, never the sender's."""
    if head.is_session:
        return head.updated_at + settings.session_idle_seconds
    if not head.ended:
        return head.updated_at + settings.idle_seconds
    # A trace that has had a second piece may well have more.
    return head.updated_at + settings.settle_seconds if head.source in STREAMED or head.revision > 1 else 0


def may_be_ready_at(head: Head, settings: Settings) -> float:
    """When a trace is to be judged if it seems finished."""
    due = ready_at(head, settings)
    return min(due, head.updated_at + QUIET_SECONDS) if head.source == "otlp" and not head.ended else due


def listed_in(document: Any) -> list[Any]:
    """The traces of a request or a queue message."""
    if not isinstance(document, dict) or not isinstance(document.get("traces"), list):
        raise Invalid('traces: expected {"traces": [{"input": ..., "output": ...}]}, or OTLP')
    check_count(len(document["traces"]))
    return list(document["traces"])


def check_count(count: int, limit: int = limits.TRACES_PER_REQUEST) -> None:
    if count > limit:
        raise TooLarge(f"{count:,} traces are more than the limit of {limit:,} to a request", "too_many_traces")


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


def take_queued(context: Context, listed: Sequence[Any], seed: str, sent_at: float) -> None:
    """Takes traces that a user's own producer put on the queue, where nobody waits to hear what was refused."""
    taken = take_json(context, listed, seed, sent_at=sent_at)
    # Only what was bad goes on to the dead letters. Text that was stored must have no copy beyond an erasure's reach.
    bad = [each for each in taken.rejected if each.code not in ("trace_deleted", "user_erased")]
    if bad and len(bad) == len(listed):
        raise Invalid(bad[0].error, bad[0].code)
    if bad:
        context.outbox.send_traces(context.workspace_id, [listed[each.index] for each in bad])


def _id_in(given: Any) -> str | None:
    named = given.get("id") if isinstance(given, dict) else None
    return str(named)[: limits.ID_LENGTH] if isinstance(named, str | int) else None


def take(context: Context, arrivals: Sequence[Arrival], sent_at: float | None = None) -> dict[int, JudgestackError]:
    """Returns the arrivals that were refused, by their position."""
    now = context.now
    users = {
        position: user_key(user_id) for position, arrival in enumerate(arrivals) if (user_id := arrival.piece.user_id)
    }
    refused: dict[int, JudgestackError] = dict.fromkeys(
        _from_before_erasure(context, arrivals, users, sent_at), _ERASED
    )
    _erase_other_pieces(context, [arrivals[position] for position in refused])
    kept = [position for position in range(len(arrivals)) if position not in refused]
    # The link goes first, so that no stored trace is ever beyond the reach of an erasure.
    context.store.end_users.link((users[n], arrivals[n].trace_id) for n in kept if n in users)
    turned_away = context.store.traces.add(
        [arrivals[position] for position in kept], now, context.call_mark, context.stack.intake.trace_as_sent
    )
    refused |= {kept[index]: error for index, error in turned_away.items()}
    partial = _mark_partial(context, [arrivals[n] for n, error in refused.items() if isinstance(error, TooLarge)])
    taken = (arrival.trace_id for position, arrival in enumerate(arrivals) if position not in refused)
    ids = list(dict.fromkeys([*taken, *partial]))
    delay = context.stack.settings.settle_seconds if arrivals and arrivals[0].source in STREAMED else 0
    works = [Arrived(workspace_id=context.workspace_id, trace_ids=list(part)) for part in batched(ids, IDS_PER_MESSAGE)]
    context.outbox.send(works, delay)
    return refused


def _mark_partial(context: Context, too_large: Sequence[Arrival]) -> list[str]:
    """Notes on each trace that a piece is missing, so that the rest is not judged as if it were whole."""
    stored = context.store.traces.still_stored(arrival.trace_id for arrival in too_large)
    marks = [
        Arrival(each.trace_id, each.source, Piece(refused=True, timestamp=each.piece.timestamp, ends=each.piece.ends))
        for each in too_large
        if each.trace_id in stored or each.source in STREAMED or not each.piece.ends
    ]
    context.store.traces.add(marks, context.now, context.call_mark, context.stack.intake.trace_as_sent)
    return [mark.trace_id for mark in marks]


def _from_before_erasure(
    context: Context, arrivals: Sequence[Arrival], users: Mapping[int, str], sent_at: float | None
) -> list[int]:
    """The positions of the pieces that name a user who was erased after their trace began."""
    store, now = context.store, context.now
    erased_at = store.end_users.erased_at(users.values())
    suspect = {position: erased_at[key] for position, key in users.items() if key in erased_at}
    heads = store.traces.heads(arrivals[position].trace_id for position in suspect)
    found = []
    for position, moment in suspect.items():
        piece, head = arrivals[position].piece, heads.get(arrivals[position].trace_id)
        if min(piece.timestamp or now, sent_at or now) <= moment or (
            head and not head.removed and head.began_by(moment)
        ):
            found.append(position)
    # A session that was not known at the erasure has nameless turns of theirs on the way too.
    sessions = {session: suspect[position] for position in found if (session := arrivals[position].piece.session_id)}
    known = store.traces.heads(SESSION_PREFIX + session for session in sessions)
    for session, moment in sessions.items():
        if SESSION_PREFIX + session not in known:
            store.end_users.mark_erased(session_key(session), moment)
    return found


def _erase_other_pieces(context: Context, refused: Sequence[Arrival]) -> None:
    """Erases the rest of each trace whose piece named an erased user, since only one piece may name them."""
    heads = context.store.traces.heads(arrival.trace_id for arrival in refused)
    trace_ids = [
        arrival.trace_id
        for arrival in refused
        if may_be_the_start(context, heads.get(arrival.trace_id), context.now)
        and (arrival.trace_id in heads or arrival.source in STREAMED or not arrival.piece.ends)
    ]
    for trace_id in {arrival.trace_id for arrival in refused} - heads.keys() - set(trace_ids):
        context.store.evaluations.redact(trace_id, "(removed, because its user was erased)")  # Feedback may have come.
        context.store.scrub()
    for part in batched(trace_ids, IDS_PER_MESSAGE):
        jobs.start(context, "erasure", ErasurePlan(trace_ids=list(part)))


def may_be_the_start(context: Context, head: Head | None, named_at: float) -> bool:
    """Whether what is stored could be the first pieces of a trace that a later piece gave to an erased user.

    Anyone with an ingest key can name any trace and any user. So this is never true of a trace that is finished,
    that names a user of its own, or that a person has chosen to keep.
    """
    if head is None:
        return True
    # Another piece renews a trace's wait, so its first arrival sets a limit too.
    settings = context.stack.settings
    settled_at = min(ready_at(head, settings), head.received_at + settings.idle_seconds)
    is_settling = head.source in STREAMED and settled_at + STRAGGLER_SECONDS > named_at
    is_arriving = not head.ended or is_settling
    return is_arriving and not head.removed and not head.user_id and not context.store.trace_uses.is_kept(head.id)
