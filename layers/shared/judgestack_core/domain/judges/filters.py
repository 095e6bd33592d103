"""Conditions on a trace or a span. A judge's filter is made of them, and so is a rule."""

import json
import math
import operator
from collections.abc import Callable, Mapping
from typing import Any, Literal

import pydantic_core

from judgestack_core.domain.base import Record
from judgestack_core.domain.jsontext import as_text
from judgestack_core.domain.judges import patterns

Operator = Literal[
    "equals",
    "not_equals",
    "contains",
    "not_contains",
    "matches",
    "not_matches",
    "in",
    "exists",
    "not_exists",
    "is_json",
    "greater_than",
    "less_than",
]
Scalar = str | bool | int | float
SPAN_FIELDS = ("span.name", "span.kind", "span.error")


class Condition(Record):
    """For example `metadata.plan equals pro`. A missing value meets only `not_exists`."""

    field: str
    op: Operator = "equals"
    value: Scalar | list[Scalar] | None = None

    def __str__(self) -> str:
        value = "" if self.value is None else json.dumps(self.value, ensure_ascii=False)
        return f"{self.field} {self.op} {value}".rstrip()

    def holds(self, found: Any) -> bool:
        """A list meets a condition if any of its items does, and the `not_` form if none does."""
        if self.op == "is_json":
            return found is not None and _is_json(found)
        # Compared as text, because one SDK sends the number 3 where another sends "3".
        texts = [as_text(item) for item in (found if isinstance(found, list) else [found]) if item is not None]
        if self.op.endswith("exists"):
            return bool(texts) == (self.op == "exists")
        test = _TESTS[self.op.removeprefix("not_")]
        wanted = [as_text(item) for item in (self.value if isinstance(self.value, list) else [self.value])]
        is_met = any(test(text, each) for text in texts for each in wanted)
        return found is not None and is_met != self.op.startswith("not_")


def number_in(text: str) -> float:
    """Not a number where the text is none, so that every comparison with it fails."""
    try:
        return float(text)
    except ValueError:
        return math.nan


def _is_json(value: Any) -> bool:
    try:
        pydantic_core.from_json(as_text(value), allow_inf_nan=False)
    except ValueError:
        return False
    return True


_TESTS: dict[str, Callable[[str, str], bool]] = {
    "equals": operator.eq,
    "in": operator.eq,
    "contains": operator.contains,
    "matches": lambda text, pattern: patterns.compiled(pattern).search(text) is not None,
    "greater_than": lambda text, bound: number_in(text) > number_in(bound),
    "less_than": lambda text, bound: number_in(text) < number_in(bound),
}


def look_up(document: Any, path: str) -> Any:
    """The value under a key that has dots in it, or else under the nested keys that the dots separate."""
    while isinstance(document, Mapping):
        if path in document:
            return document[path]
        head, dot, path = path.partition(".")
        document = document.get(head) if dot else None
    return None
