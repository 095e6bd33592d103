"""Puts a session together from its traces."""

from collections.abc import Iterable

from judgestack_core.domain import limits
from judgestack_core.domain.jsontext import as_text
from judgestack_core.domain.traces.span import Span
from judgestack_core.domain.traces.trace import Trace
from judgestack_core.domain.traces.transcript import SessionTranscript


def join(session: Trace, members: Iterable[Trace]) -> None:
    """Takes the members oldest first. In a large session, each keeps only its own turn once it has been read."""
    told = SessionTranscript()
    is_large = session.head.size > limits.TRACE_BYTES
    size = counted = 0
    for member in members:
        told.add(member.transcript)
        session.members.append(_own_turn(member) if is_large else member)
        session.is_partial |= member.is_partial
        if is_large:
            size += sum(len(as_text(turn.content)) for turn in told.turns[counted:])
            counted = len(told.turns)
        if size > limits.TRACE_BYTES:
            session.is_partial = True
            break
    session.transcript = told.whole()


def _own_turn(member: Trace) -> Trace:
    fields = {"input": member.transcript.user_message, "output": member.transcript.agent_response}
    names = [Span(id=str(number), parent_id="0", name=name) for number, name in enumerate(member.span_names)]
    return Trace(member.head, fields | {"metadata": member.metadata}, names)
