"""Conditions that narrow which traces a judge scores."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from judgestack_core.domain.base import Record
from judgestack_core.domain.jsontext import as_text

Operator = Literal["equals", "not_equals", "contains", "in", "exists", "not_exists"]
Scalar = str | bool | int | float


class Condition(Record):
    """For example `metadata.plan equals pro`. A missing key matches only `not_exists`."""

    field: str
    op: Operator = "equals"
    value: Scalar | list[Scalar] | None = None

    def __str__(self) -> str:
        value = "" if self.value is None else json.dumps(self.value, ensure_ascii=False)
        return f"{self.field} {self.op} {value}".rstrip()

    def values_in(self, metadata: Mapping[str, Any], span_names: Sequence[str]) -> list[str]:
        found = span_names if self.field == "span.name" else look_up(metadata, self.field.removeprefix("metadata."))
        # Compared as text, because one SDK sends the number 3 where another sends "3".
        return [as_text(item) for item in (found if isinstance(found, list) else [found]) if item is not None]

    def holds(self, metadata: Mapping[str, Any], span_names: Sequence[str]) -> bool:
        present = self.values_in(metadata, span_names)
        wanted = {as_text(item) for item in (self.value if isinstance(self.value, list) else [self.value])}
        match self.op:
            case "exists" | "not_exists":
                return bool(present) == (self.op == "exists")
            case "contains":
                return any(part in text for text in present for part in wanted)
            case "not_equals":
                return bool(present) and wanted.isdisjoint(present)
            case _:
                return not wanted.isdisjoint(present)


def look_up(document: Any, path: str) -> Any:
    """The value under a key that has dots in it, or else under the nested keys that the dots separate."""
    while isinstance(document, Mapping):
        if path in document:
            return document[path]
        head, dot, path = path.partition(".")
        document = document.get(head) if dot else None
    return None
