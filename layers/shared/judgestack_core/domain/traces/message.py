"""A chat message, in the one form into which every provider's and framework's is read."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

_THINKING = re.compile(r"\s*<(think|thinking|thought|reasoning)>")
_END_OF_THINKING = "\n</think>\n"
_HARMONY_STARTS, _HARMONY_ANSWER = ("<|channel|>", "<|start|>"), "<|channel|>final<|message|>"
_REACT_ANSWER = re.compile(r"^Final Answer:|(?:^Observation:|\AThought: I can answer)[^\n]*+\n++Answer:", re.MULTILINE)


@dataclass(slots=True)
class Call:
    id: str | None
    name: str | None
    arguments: Any = None
    error: str | None = field(default=None, compare=False)


@dataclass(slots=True)
class Message:
    role: str
    content: Any = None
    """Text, or for a tool its result."""
    calls: list[Call] = field(default_factory=list)
    answers: Call | None = None
    """The call that a tool's message is the result of."""


def first_of(source: Mapping[str, Any], *keys: str) -> Any:
    for key in keys:
        if (value := source.get(key)) is not None:
            return value
    return None


def last_said(turns: Sequence[Message], role: str) -> str | None:
    spoken = (turn for turn in reversed(turns) if turn.role == role and (turn.content or not turn.calls))
    return next((turn.content for turn in spoken), None)


def is_answer(turn: Message) -> bool:
    """Text that comes with a tool call is a remark on the way, not an answer."""
    return turn.role == "assistant" and not turn.calls and bool(turn.content)


def final_answer(turns: Sequence[Message]) -> str | None:
    return turns[-1].content if turns and is_answer(turns[-1]) else None


def without_thinking(text: str) -> str:
    """Leaves out the reasoning that open models write before they answer. Reasoning that never ends is no answer."""
    if text.startswith("[THINK]"):
        return text.partition("[/THINK]")[2].lstrip()
    if text.startswith(_HARMONY_STARTS) and "<|message|>" in text:
        return text.partition(_HARMONY_ANSWER)[2].removesuffix("<|return|>").removesuffix("<|end|>")
    if text.startswith("Thought:") and (answer := _REACT_ANSWER.search(text)):
        return text[answer.end() :].lstrip()
    start = 0
    while opening := _THINKING.match(text, start):
        closing = f"</{opening[1]}>"
        end = text.find(closing, opening.end())
        start = len(text) if end < 0 else end + len(closing)
    if not start and _END_OF_THINKING in text and "<think>" not in text:  # Some templates write the opening tag.
        start = text.index(_END_OF_THINKING) + len(_END_OF_THINKING)
    return text[start:].lstrip() if start else text
