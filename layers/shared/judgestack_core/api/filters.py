"""A judge's filter, as people write it."""

import json
import re
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from judgestack_core.domain.base import Input
from judgestack_core.domain.judges.filters import Operator, Scalar

_WRITTEN = re.compile(r"(\S+)\s+(\S+)(?:\s+(.+))?", re.DOTALL)
_SYMBOLS = {"=": "equals", "==": "equals", "!=": "not_equals"}


class Condition(Input):
    """For example `metadata.plan equals pro`. A missing key matches only `not_exists`."""

    field: str = Field(max_length=300, description="`metadata.<key>` or `span.name`")
    op: Operator = "equals"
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
