"""What the wire formats have in common: a chat goes in, and a reply comes out."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

from judgestack_core.domain.evaluation.decisions import Question
from judgestack_core.domain.evaluation.verdict import Failure, Usage
from judgestack_core.providers.config import Profile

TOOL_NAME = "record_answer"
TOOL_DESCRIPTION = "Records your answer."

Turn = tuple[Literal["user", "assistant"], str]


class Chat(NamedTuple):
    system: str
    turns: list[Turn]
    schema: dict[str, Any]
    prefix: Sequence[tuple[str, bool]] = ()
    """The first turn starts with these texts. A cache entry is to end at each one that is marked."""
    questions: Sequence[Question] = ()
    """For a decision model, about the one turn."""
    wants_logprobs: bool = False
    is_flex: bool = False

    @property
    def text(self) -> str:
        return "".join(text for text, _ in self.prefix) + "\n".join(text for _, text in self.turns)

    def messages(
        self, blocks: Callable[[str, bool], list[Any]], plain: Callable[[str], Any] = str
    ) -> list[dict[str, Any]]:
        """`blocks` writes one text of the prefix, marked or not, and `plain` a turn that has none."""
        listed = [{"role": role, "content": plain(text)} for role, text in self.turns]
        if self.prefix:
            listed[0]["content"] = [
                block for each in (*self.prefix, (self.turns[0][1], False)) for block in blocks(*each)
            ]
        return listed


class Reply(NamedTuple):
    text: str
    """The text and any tool call's arguments, without thinking that the provider marks as such."""
    stop: Literal["done", "length", "refusal", "context", "malformed", "oversized"]
    usage: Usage | None
    model: str | None
    is_flex: bool = False
    data: Any = None
    """A decision model's answers by name, or a chat model's likeliest first tokens."""


class ErrorInReply(Exception):
    """A reply whose status was 200, and in which the model broke down."""

    def __init__(self, error: Any, usage: Usage | None) -> None:
        self.error, self.usage = error, usage


class Breakdown(NamedTuple):
    """A failure after the model had begun, which may have been charged."""

    failure: Failure
    usage: Usage | None = None


class Dialect(NamedTuple):
    path: Callable[[str], str]
    body: Callable[[str, Profile, Chat], dict[str, Any]]
    reply: Callable[[dict[str, Any]], Reply]
    headers: dict[str, str]
    key_header: str


def count(counts: dict[str, Any] | None, name: str) -> int:
    value = (counts or {}).get(name)
    return int(value) if isinstance(value, int | float) and 0 <= value < 1e9 else 0
