"""Whose a session's turn is, when it names no user: whoever was last named, or else is named first."""

from collections.abc import Sequence

from judgestack_core.domain.traces.trace import SESSION_PREFIX, Head
from judgestack_core.services.context import Context


def of_session(context: Context, session_id: str) -> list[tuple[Head, str | None]]:
    """Each stored turn, with its user's key. That is None if no turn names anyone."""
    traces = context.store.traces
    heads = traces.heads(traces.member_ids(SESSION_PREFIX + session_id)).values()
    turns = sorted((head for head in heads if not head.removed), key=lambda head: (head.timestamp, head.received_at))
    speaker, found = next((head.owner_key for head in turns if head.owner_key), None), []
    for head in turns:
        speaker = head.owner_key or speaker
        found.append((head, speaker))
    return found


def write_down(context: Context, leaving: Sequence[Head]) -> None:
    """Call before named turns are removed, since afterwards nothing would say whose their neighbours are."""
    store, leaving_ids = context.store, {head.id for head in leaving}
    named = {(head.session_id, head.owner_key) for head in leaving if head.session_id and head.user_id}
    for session_id in {session_id for session_id, _ in named}:
        for head, key in of_session(context, session_id):
            if key and (session_id, key) in named and not head.owner_key and head.id not in leaving_ids:
                store.end_users.link([(key, head.id)])
                store.traces.assign_owner(head.id, user_key=key)
