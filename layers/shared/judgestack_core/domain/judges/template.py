"""Prompt templates: `{{name}}` is replaced in one pass, so a value is never read as a template."""

import difflib
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

from judgestack_core.domain import limits
from judgestack_core.domain.jsontext import as_text
from judgestack_core.domain.judges.binary_data import without_binary
from judgestack_core.domain.judges.dialogue import as_dialogue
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


class Rendered(NamedTuple):
    text: str
    unresolved: list[str]
    content: str
    """The text with every value as JSON. It identifies what was judged, however that is laid out for the model."""
    values: Mapping[str, Any]
    value_texts: Collection[str]
    essentials: Collection[str] = ()
    """The question and the answer, which shortening leaves whole."""
    is_shortened: bool = False

    @property
    def judged_text(self) -> str:
        """The part of the prompt that the judge's author did not write."""
        return "\n".join(self.value_texts)


def references(template: str) -> list[str]:
    return list(dict.fromkeys(_REFERENCE.findall(template)))


def render(template: str, values: Mapping[str, Any]) -> Rendered:
    """Fills in the references. A template that has none gets the values appended."""
    names = references(template)
    texts = _texts(Counter(_REFERENCE.findall(template) or list(values)), values)
    text = content = _fill(template, texts, append=not names)
    if "conversation" in texts and (dialogue := as_dialogue(values["conversation"])):
        dialogue = without_binary(dialogue)
        texts["conversation"] = f"\n{dialogue}" if names else dialogue
        text = _fill(template, texts, append=not names)
    return Rendered(text, [name for name in names if name not in texts], content, values, texts.values())


def _texts(uses: Mapping[str, int], values: Mapping[str, Any]) -> dict[str, str]:
    """Refuses a prompt that would be huge before it is put together."""
    texts: dict[str, str] = {}
    total = 0
    for name in filter(values.__contains__, uses):
        texts[name] = without_binary(as_text(values[name]))
        total += uses[name] * len(texts[name])
        if total > limits.RENDERED_CHARACTERS:
            raise TooLarge(f"the prompt would be longer than {limits.RENDERED_CHARACTERS:,} characters")
    if total > ALWAYS_ALLOWED and total > MAX_REPEATS * sum(map(len, set(texts.values()))):
        raise TooLarge(f"the prompt would be {total:,} characters long, repeating its text over {MAX_REPEATS} times")
    return texts


def _fill(template: str, texts: Mapping[str, str], *, append: bool) -> str:
    if append:
        return "\n\n".join([template, *(f"{name}:\n{text}" for name, text in texts.items())])
    return _REFERENCE.sub(lambda match: texts.get(match[1], match[0]), template)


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
