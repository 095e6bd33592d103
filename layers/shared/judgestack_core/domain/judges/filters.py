"""Conditions that narrow which traces a judge scores."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from judgestack_core.domain.base import Input
from judgestack_core.domain.jsontext import as_text

_WRITTEN = re.compile(r"(\S+)\s+(\S+)(?:\s+(.+))?", re.DOTALL)
_SYMBOLS = {"=": "equals", "==": "equals", "!=": "not_equals"}
Scalar = str | bool | int | float


class Condition(Input):
    """For example `metadata.plan equals pro`. A missing key matches only `not_exists`."""

    field: str = Field(max_length=300, description="`metadata.<key>` or `span.name`")
    op: Literal["equals", "not_equals", "contains", "in", "exists", "not_exists"] = "equals"
    value: Scalar | list[Scalar] | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.field != "span.name" and not re.fullmatch(r"metadata\..+", self.field):
            raise ValueError("field must be 'span.name' or 'metadata.<key>'")
        if (self.value is None) != self.op.endswith("exists"):
            raise ValueError(f"'{self.op}' {'needs a' if self.value is None else 'takes no'} value")
        if isinstance(self.value, list) != (self.op == "in"):
            raise ValueError("'in' takes a list, and no other operator does")
        return self

    def __str__(self) -> str:
        value = "" if self.value is None else json.dumps(self.value, ensure_ascii=False)
        return f"{self.field} {self.op} {value}".rstrip()

    def holds(self, metadata: Mapping[str, Any], span_names: Sequence[str]) -> bool:
        found = span_names if self.field == "span.name" else look_up(metadata, self.field.removeprefix("metadata."))
        # Compared as text, because one SDK sends the number 3 where another sends "3".
        present = [as_text(item) for item in (found if isinstance(found, list) else [found]) if item is not None]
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


def _read_condition(written: Any) -> Any:
    if not isinstance(written, str):
        return written
    match = _WRITTEN.fullmatch(written.strip())
    if not match:
        raise ValueError("write a condition as: metadata.plan equals pro")
    try:
        value = json.loads(match[3] or "null")
    except (ValueError, RecursionError):
        if re.search(r"\s", match[3]):
            raise ValueError(
                "put a value with spaces in double quotes, and give several conditions as a list"
            ) from None
        value = match[3]
    return {"field": match[1], "op": _SYMBOLS.get(match[2], match[2]), "value": value}


def _read_filter(written: Any) -> Any:
    if not written:
        return []
    return [_read_condition(item) for item in (written if isinstance(written, list) else [written])]


Filter = Annotated[
    list[Condition],
    Field(max_length=20),
    BeforeValidator(_read_filter, json_schema_input_type=list[Condition | str] | Condition | str | None),
]
"""Conditions that must all hold, each as an object or as text."""
