"""The conditions of a filter or a rule, as people write them."""

import json
import math
import re
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from judgestack_core.domain.base import Input
from judgestack_core.domain.jsontext import as_text
from judgestack_core.domain.judges import template
from judgestack_core.domain.judges.filters import SPAN_FIELDS, Operator, Scalar, number_in
from judgestack_core.domain.traces.trace import BUILT_IN_VARIABLES

_WRITTEN = re.compile(r"(\S+)\s+(\S+)(?:\s+(.+))?", re.DOTALL)
_SYMBOLS = {"=": "equals", "==": "equals", "!=": "not_equals", ">": "greater_than", "<": "less_than"}
_CALL_FIELDS = ("id", "name", "arguments", "result", "error")
_KNOWN = (*BUILT_IN_VARIABLES, *SPAN_FIELDS, "duration_ms")


class Condition(Input):
    """For example `metadata.plan equals pro`. A missing value meets only `not_exists`."""

    field: str = Field(
        max_length=300,
        description="A variable, `metadata.<key>`, `span.name`, `span.kind`, `span.error` or `duration_ms`",
    )
    op: Operator = "equals"
    value: Scalar | list[Scalar] | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        _check_field(self.field)
        if (self.value is None) != self.op.endswith(("exists", "is_json")):
            raise ValueError(f"'{self.op}' {'needs a' if self.value is None else 'takes no'} value")
        if isinstance(self.value, list) != (self.op == "in"):
            raise ValueError('in takes a list, such as ["a", "b"], and no other operator does')
        if self.op.endswith("_than") and not math.isfinite(number_in(as_text(self.value))):
            raise ValueError(f"'{self.op}' needs a number")
        return self


def _check_field(field: str) -> None:
    if field in _KNOWN or re.fullmatch(r"metadata\..+", field):
        return
    if field.startswith("tool_calls.") and field.split(".")[1] not in _CALL_FIELDS:
        raise ValueError(f"a tool call has {', '.join(_CALL_FIELDS)}, and no {field.split('.')[1]!r}")
    if field.startswith("span.") or not re.fullmatch(template.NAME, field):
        raise ValueError(f"field must be a variable, metadata.<key>, duration_ms or one of {', '.join(SPAN_FIELDS)}")
    if meant := template.near_miss(field, _KNOWN):
        raise ValueError(f"there is no variable {field!r}; did you mean {meant!r}, or metadata.{field}?")


def _read_condition(written: Any) -> Any:
    if not isinstance(written, str):
        return written
    match = _WRITTEN.fullmatch(written.strip())
    if not match:
        raise ValueError("write a condition as: metadata.plan equals pro")
    op = _SYMBOLS.get(match[2], match[2])
    read = _read_pattern if op.endswith("matches") else _read_value
    return {"field": match[1], "op": op, "value": match[3] and read(match[3])}


def _read_value(written: str) -> Any:
    try:
        value = json.loads(written)
    except ValueError, RecursionError:
        if len(written) > 1 and written[0] == written[-1] == "'":
            return written[1:-1]
        if written[0] in "\"'[":
            raise ValueError('write text in double quotes, and a list as ["a", "b"]') from None
        if re.search(r"\s", written):
            raise ValueError(
                "put a value with spaces in double quotes, and give several conditions as a list"
            ) from None
        return written
    # The release 1.10 is not the number 1.1.
    return written if isinstance(value, float) and as_text(value) != written else value


def _read_pattern(written: str) -> str:
    """The rest of the line. In double quotes it is JSON, unless its backslashes make sense only in a pattern."""
    if len(written) < 2 or written[0] != written[-1] or written[0] not in "\"'":
        return written
    try:
        value = json.loads(written)
    except ValueError:
        return written[1:-1]
    return written[1:-1] if "\b" in value else str(value)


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
