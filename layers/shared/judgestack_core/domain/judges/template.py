"""Prompt templates: `{{name}}` is replaced in one pass, so a value is never read as a template."""

import difflib
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from judgestack_core.domain import limits
from judgestack_core.domain.judges import layout
from judgestack_core.domain.judges.layout import Part, Shown
from judgestack_core.errors import TooLarge

NAME = r"\w[\w.\-]*"
MAX_QUESTION_CHARACTERS = 200
MAX_REPEATS = 5
ALWAYS_ALLOWED = 250_000
NEAR_MISS = 0.85
"""How alike two names are when one is a slip for the other. `user_message` and `user_messages` are 0.96."""

_REFERENCE = re.compile(r"\{\{\s*(" + NAME + r")\s*\}\}")
_POSSIBLE_BREAK = re.compile(r"(?<=[.!?])\s+|(?<=[。\uff1f])|(?<=\}\})[^\S\n]*+\n\s*|\n[^\S\n]*+\n\s*")
_ABBREVIATION = re.compile(r"(\b[A-Z][a-z]{0,3}|\.\w|\b(vs|etc|approx|incl|cf))\.\Z")
_BULLET = re.compile(r"^[^\S\n]{0,8}([-*•]|\d{1,2}[.)])\s", re.MULTILINE)
_UNQUOTABLE = re.compile(r'["\\\x00-\x1f\x7f]')
_QUESTION_MARKS = ("?", "\uff1f", "\u061f")


@dataclass(slots=True)
class Rendered:
    """A template with its values. The text is put together only when it is asked for, since judges share the values."""

    template: str
    values: Mapping[str, Any]
    shown: Mapping[str, Shown]
    """The values that the prompt has."""
    constants: Collection[str] = ()
    essentials: Collection[str] = ()
    """The question and the answer, which shortening leaves whole."""
    is_shortened: bool = False

    @property
    def unresolved(self) -> list[str]:
        return [name for name in references(self.template) if name not in self.shown]

    @property
    def content(self) -> str:
        """The text with every value in place, as JSON. It identifies what was judged, however that is laid out."""
        return _fill(self.template, {name: each.json for name, each in self.shown.items()})

    @property
    def judged_letters(self) -> bytes:
        """Of the part of the prompt that the judge's author did not write."""
        return b"".join(each.letters for each in self.shown.values())

    @property
    def text(self) -> str:
        return "".join(part.text for part in self.parts)

    @property
    def blocks(self) -> list[Shown]:
        return layout.blocks_of(self.shown.values(), self.constants)

    @property
    def parts(self) -> list[Part]:
        """The blocks, then the lines before the trace's first value if they are long, and last the rest."""
        parts = [
            part._replace(is_stable=True) if each.name in self.constants else part
            for each in self.blocks
            for part in each.block
        ]
        texts = {name: each.pointer if each.is_long else self._in_place(each) for name, each in self.shown.items()}
        whole = _fill(self.template, texts)
        if len(whole) >= layout.LONG_CHARACTERS and all(part.is_stable for part in parts):
            fixed = _REFERENCE.sub(lambda match: texts.get(match[1], match[0]), self._fixed_lines)
            if len(fixed.strip()) >= layout.LONG_CHARACTERS and whole[len(fixed) :].strip():
                return [*parts, Part(fixed, True), Part(whole[len(fixed) :], False)]
        return [*parts, Part(whole, False)]

    def as_state_and_question(self) -> tuple[str, str]:
        """For a model that takes the text once, with many questions about it. The constants go with the question."""
        own = layout.in_order(each for name, each in self.shown.items() if name not in self.constants)
        texts = {name: each.text if name in self.constants else each.pointer for name, each in self.shown.items()}
        state = "".join(part.text for each in own for part in each.block)
        return state.rstrip() or self.text, _fill(self.template, texts)

    @property
    def _fixed_lines(self) -> str:
        starts = (match.start() for match in _REFERENCE.finditer(self.template) if match[1] not in self.constants)
        first = next(starts, None)
        return self.template if first is None else self.template[: self.template.rfind("\n", 0, first) + 1]

    def _in_place(self, value: Shown) -> str:
        return f"\n{value.dialogue}" if value.dialogue and _uses(self.template) else value.text


@lru_cache(maxsize=1024)
def _uses(template: str) -> Mapping[str, int]:
    return Counter(_REFERENCE.findall(template))


def references(template: str) -> list[str]:
    return list(_uses(template))


def render(
    template: str, values: Mapping[str, Any], constants: Collection[str] = (), known: dict[str, Any] | None = None
) -> Rendered:
    """A template that has no references gets the values appended. Refuses a prompt that would be huge.

    `known` keeps a trace's values as text, from one of its judges to the next.
    """
    uses, known = _uses(template) or dict.fromkeys(values, 1), {} if known is None else known
    shown: dict[str, Shown] = {}
    total = 0
    for name in filter(values.__contains__, uses):
        if name not in known or known[name].value is not values[name]:
            known[name] = Shown(name, values[name])
        shown[name] = known[name]
        total += uses[name] * len(shown[name].json)
        if total > limits.RENDERED_CHARACTERS:
            raise TooLarge(f"the prompt would be longer than {limits.RENDERED_CHARACTERS:,} characters")
    if total > ALWAYS_ALLOWED and total > MAX_REPEATS * sum(map(len, {each.json for each in shown.values()})):
        raise TooLarge(f"the prompt would be {total:,} characters long, repeating its text over {MAX_REPEATS} times")
    return Rendered(template, values, shown, constants)


def outline(template: str, constants: Mapping[str, str]) -> str:
    """For a person who is shown the trace beside it: each of the trace's values is only named."""
    return _REFERENCE.sub(lambda match: constants.get(match[1], f"[{match[1].replace('_', ' ')}]"), template)


def _fill(template: str, texts: Mapping[str, str]) -> str:
    if not _uses(template):
        return "\n\n".join([template, *(f"{name}:\n{text}" for name, text in texts.items())])
    return _REFERENCE.sub(lambda match: texts.get(match[1], match[0]), template)


@lru_cache(maxsize=1024)
def question_in(template: str) -> str | None:
    """What the template asks, in its author's words: its questions, or else its instructions. None if that is long.

    Part of a question can mean its opposite, so where in doubt this keeps more. That goes for several questions too,
    except that a list of side questions is left out.
    """
    sentences = _sentences(template)
    asked = [sentence for sentence in sentences if sentence.endswith(_QUESTION_MARKS)]
    asked = [sentence for sentence in asked if not _BULLET.search(sentence)] or asked
    asked = asked or [sentence for sentence in sentences if sentence and not _REFERENCE.search(sentence)]
    # Quotation marks and backslashes would need escaping, which models get wrong in a field's name.
    text = _UNQUOTABLE.sub("'", _REFERENCE.sub(r"\1", " ".join(" ".join(asked).split())))
    is_sentence = " " in text or text.endswith(_QUESTION_MARKS)
    return text if is_sentence and len(text) <= MAX_QUESTION_CHARACTERS else None


def _sentences(text: str) -> list[str]:
    """A wrapped line or an abbreviation ends no sentence."""
    sentences, start = [], 0
    for gap in _POSSIBLE_BREAK.finditer(text):
        before, after = text[max(gap.start() - 10, 0) : gap.start()], text[gap.end() : gap.end() + 1]
        goes_on = after.islower() or _ABBREVIATION.search(before)
        if not goes_on or gap[0].count("\n") > 1:
            sentences.append(text[start : gap.start()].strip())
            start = gap.end()
    return [*sentences, text[start:].strip()]


def near_miss(reference: str, names: Iterable[str]) -> str | None:
    """The name that looks like a misspelling of the reference, if any does."""
    by_letters = {_letters(name): name for name in names if len(name) <= 2 * len(reference)}
    close = difflib.get_close_matches(_letters(reference), by_letters, n=1, cutoff=NEAR_MISS)
    return by_letters[close[0]] if close else None


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())
