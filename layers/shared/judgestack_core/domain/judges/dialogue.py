"""Writes a conversation as a transcript, which a model reads better than JSON, and in fewer tokens."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from judgestack_core.domain.jsontext import as_text

_SPEAKERS = {"system": "System", "user": "User", "assistant": "Agent"}
_TURN_FIELDS = frozenset({"role", "content", "tool_calls", "tool_call_id", "is_error"})
_CALL_FIELDS = frozenset({"id", "name", "arguments"})


def as_dialogue(conversation: Any) -> str | None:
    """None unless it is a list of messages with nothing in it that a transcript would leave out."""
    if not isinstance(conversation, list) or not conversation or not all(map(_is_turn, conversation)):
        return None
    # Only a speaker starts a line, so no message can pass for another turn.
    return "\n".join("\n  ".join(entry.splitlines()) for entry in _entries(conversation))


def _is_turn(turn: Any) -> bool:
    if not isinstance(turn, dict) or not isinstance(turn.get("role"), str) or not turn.keys() <= _TURN_FIELDS:
        return False
    calls = turn.get("tool_calls") or []
    return isinstance(calls, list) and all(isinstance(call, dict) and call.keys() == _CALL_FIELDS for call in calls)


def _entries(conversation: list[dict[str, Any]]) -> Iterator[str]:
    tools_by_call: dict[str, str] = {}
    for turn in conversation:
        role, content, calls = turn["role"], turn.get("content"), turn.get("tool_calls") or ()
        speaker = _SPEAKERS.get(role, role)
        if role == "tool":
            tool = tools_by_call.get(str(turn.get("tool_call_id")), "the tool")
            speaker = f"Error from {tool}" if turn.get("is_error") else f"Result of {tool}"
        if content or not calls:
            yield f"{speaker}: {'' if content is None else as_text(content)}"
        repeats = Counter(str(call["name"]) for call in calls) if len(calls) > 1 else {}
        for number, call in enumerate(calls, 1):
            name = str(call["name"])
            tool = f"{name} (call {number})" if repeats.get(name, 1) > 1 else name
            if call["id"] is not None:
                tools_by_call[str(call["id"])] = tool
            yield f"{speaker} calls {tool}: {as_text(call['arguments'])}"
