"""Fits a prompt to a model that it is too long for.

The longest texts lose their middles first, all down to one length. If that is not enough, long lists lose their older
items, and a note names the steps that went. Every cut is marked. The judge's own words, the question and the answer
are never cut.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from judgestack_core.domain.jsontext import as_text, unwrap
from judgestack_core.domain.judges.binary_data import without_binary
from judgestack_core.domain.judges.judge import JudgeSpec
from judgestack_core.domain.judges.template import Rendered, render
from judgestack_core.errors import TooLarge

MIN_CHARACTERS = 200
FIRST_ITEMS_KEPT = 2
_PAYLOADS = ("arguments", "result", "input", "output", "attributes")


def fit(spec: JudgeSpec, values: Mapping[str, Any], essentials: Collection[str], size: int) -> Rendered | None:
    """The fullest prompt of at most `size` bytes. None if even the shortest is longer."""
    structured = {name: unwrap(value) if name == "trace_json" else value for name, value in values.items()}

    def attempt(whole: Collection[str], characters: int, items: int | None) -> Rendered | None:
        cut = _Cut(characters, items, essentials)
        short = {name: value if name in whole else cut.apply(value) for name, value in structured.items()}
        try:
            prompt = render(spec.prompt, short, spec.constants)
        except TooLarge:
            return None
        return prompt if len(prompt.text.encode()) <= size else None

    # `output` may be a structured answer. It may also be a run's whole state, and then it has to give way.
    for whole in dict.fromkeys([frozenset({*spec.constants, *values.keys() & {"output"}}), frozenset(spec.constants)]):
        found = _largest(MIN_CHARACTERS, size, partial(attempt, whole, items=None))
        if found := found or _largest(1, size, partial(attempt, whole, MIN_CHARACTERS)):
            return replace(found, values=values, essentials=essentials, is_shortened=True)
    return None


def _largest(low: int, high: int, attempt: Callable[[int], Rendered | None]) -> Rendered | None:
    """What the largest number that works gives, to within a twentieth of that number."""
    best = attempt(low)
    while best and high - low > max(low // 20, 1):
        middle = max(round((low * high) ** 0.5), low + 1)
        if found := attempt(middle):
            best, low = found, middle
        else:
            high = middle
    return best


@dataclass(frozen=True)
class _Cut:
    characters: int
    items: int | None
    """How many of a list's last items stay. None keeps them all."""
    essentials: Collection[str]

    def apply(self, value: Any) -> Any:
        if isinstance(value, list) and any(isinstance(item, dict | list | str) for item in value):
            return self._fewer(value)
        if not isinstance(value, dict):
            return self._as_text(value)
        # What a step was given or returned is one text, however many parts it has.
        whole = (*_PAYLOADS, "content") if value.get("role") == "tool" else _PAYLOADS
        is_step = "name" in value or "role" in value
        return {
            key: self._as_text(item) if is_step and key in whole else self.apply(item) for key, item in value.items()
        }

    def _as_text(self, value: Any) -> Any:
        text = as_text(value)
        if len(text) <= self.characters + 50 or text in self.essentials:
            return value
        text, half = without_binary(text), self.characters // 2
        if len(text) <= self.characters + 50:
            return text
        return f"{text[:half]} [... {len(text) - 2 * half:,} characters left out to fit the model ...] {text[-half:]}"

    def _fewer(self, items: list[Any]) -> list[Any]:
        if self.items is None or len(items) <= FIRST_ITEMS_KEPT + self.items + 1:
            return list(map(self.apply, items))
        middle = items[FIRST_ITEMS_KEPT : -self.items]
        # Only the last copy of the question and of the answer has to stay.
        kept = {text: n for n, item in enumerate(middle) if (text := _said(item)) in self.essentials}.values()
        names = Counter(name for n, item in enumerate(middle) if n not in kept for name in _step_names(item))
        steps = ", ".join(name if count == 1 else f"{name} ({count} times)" for name, count in names.items())
        note = f"[... {len(middle) - len(kept):,} items left out to fit the model{steps and ', with ' + steps} ...]"
        is_conversation = isinstance(items[0], dict) and "role" in items[0]
        marker = {"role": "note", "content": note} if is_conversation else note
        last = [*(middle[n] for n in sorted(kept)), *items[-self.items :]]
        return [*map(self.apply, items[:FIRST_ITEMS_KEPT]), marker, *map(self.apply, last)]


def _said(item: Any) -> str | None:
    content = item.get("content") if isinstance(item, dict) else item
    return content if isinstance(content, str) else None


def _step_names(item: Any) -> Iterator[str]:
    if not isinstance(item, dict):
        return
    calls = item.get("tool_calls")
    for step in (item, *(calls if isinstance(calls, list) else ())):
        named = step.get("function", step) if isinstance(step, dict) else None
        if isinstance(named, dict) and isinstance(named.get("name"), str):
            yield named["name"]
