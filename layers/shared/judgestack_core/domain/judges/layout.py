"""Lays a prompt out so that a provider can cache its start.

A long value goes before the prompt, in a block that its reference points to. Blocks are in one order for all judges,
so judges of one trace share their start. So do traces that have the same system prompt, or the same constants.
"""

import re
from collections.abc import Collection, Iterable
from functools import cached_property
from typing import Any, NamedTuple

from judgestack_core.domain.jsontext import as_text
from judgestack_core.domain.judges.binary_data import without_binary
from judgestack_core.domain.judges.dialogue import as_dialogue
from judgestack_core.domain.judges.letters import letters_of

LONG_CHARACTERS = 2_000
"""About the shortest text that any provider caches."""
_ORDER = ("system_prompt", "conversation", "trace_json", "tool_calls", "documents", "input", "user_message")
_NEXT_TURN = re.compile(r"\n(?!  )")


class Part(NamedTuple):
    """A stretch of a prompt, at whose end a cache entry may end."""

    text: str
    is_stable: bool
    """Whether other traces are likely to have it too."""


class Shown:
    """A variable's value, as text."""

    def __init__(self, name: str, value: Any) -> None:
        self.name, self.value = name, value
        self.json = without_binary(as_text(value))

    @cached_property
    def dialogue(self) -> str | None:
        written = as_dialogue(self.value) if self.name == "conversation" else None
        return written and without_binary(written)

    @property
    def text(self) -> str:
        return self.dialogue or self.json

    @cached_property
    def letters(self) -> bytes:
        return letters_of(self.text)

    @property
    def is_long(self) -> bool:
        return len(self.json) >= LONG_CHARACTERS

    @property
    def pointer(self) -> str:
        return f"(see <{self.name}> above)"

    @cached_property
    def block(self) -> list[Part]:
        """A conversation's system prompt is a part of its own."""
        name = self.name
        text = f"<{name}>\n" + self.text.replace(f"</{name}>", f"<\\/{name}>")  # No value can end its own block.
        ending = f"\n</{name}>\n\n"
        if self.dialogue and self.dialogue.startswith("System: ") and (turn := _NEXT_TURN.search(text, len(name) + 3)):
            return [Part(text[: turn.end()], True), Part(text[turn.end() :] + ending, False)]
        return [Part(text + ending, name == "system_prompt")]


def in_order(values: Iterable[Shown]) -> list[Shown]:
    return sorted(values, key=lambda each: (_ORDER.index(each.name) if each.name in _ORDER else len(_ORDER), each.name))


def blocks_of(values: Collection[Shown], constants: Collection[str]) -> list[Shown]:
    """Constants lead if they are the longer, since other traces then save more than other judges would."""
    long = in_order(each for each in values if each.is_long)
    fixed, own = ([each for each in long if (each.name in constants) == side] for side in (True, False))
    is_mostly_fixed = sum(len(each.json) for each in fixed) > sum(len(each.json) for each in own)
    return [*fixed, *own] if is_mostly_fixed else [*own, *fixed]
