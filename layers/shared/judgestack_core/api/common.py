"""Shapes that many routes share."""

import re
from collections.abc import Mapping
from typing import Annotated, Any
from urllib.parse import urlencode

from pydantic import BeforeValidator, Field

from judgestack_core.domain import limits
from judgestack_core.domain.base import Input, Record
from judgestack_core.domain.job import JobKind, JobStatus
from judgestack_core.domain.times import Moment
from judgestack_core.domain.traces.dimensions import NONE_NAME, as_value

TraceId = Annotated[
    str,
    Field(min_length=1, max_length=2 * limits.ID_LENGTH + 8),
    BeforeValidator(lambda value: str(value) if type(value) is int else value),
]
SpanId = Annotated[str, Field(min_length=1, max_length=limits.ID_LENGTH)]
Version = Annotated[int, Field(ge=1, le=999_999_999)]
Limit = Annotated[int, Field(ge=1, le=limits.PAGE_SIZE)]
Interval = tuple[float, float]
"""The bounds of a 95% interval."""
WhereText = Annotated[
    str,
    Field(max_length=4000, description="A slice, as KEY:VALUE. Repeat it, or join with commas, to narrow it further."),
]
WhereInput = str | list[str] | dict[str, str | None]
DimensionKey = Annotated[str, Field(min_length=1, max_length=200)]


def where_as_text(given: Any) -> Any:
    """A slice may also be given as a list of KEY:VALUE, or as an object."""
    if isinstance(given, Mapping):
        given = [f"{key}:{as_value(value) or NONE_NAME}" for key, value in given.items()]
    return ",".join(given) if isinstance(given, list) and all(isinstance(each, str) for each in given) else given


class ErrorBody(Record):
    error: str
    code: str


class OtlpStatus(Record):
    code: int
    message: str


class Paged[T](Record):
    """With a filter, a page may be short or empty and still have a cursor."""

    items: list[T]
    next_cursor: str | None = None


class PageQuery(Input):
    limit: Limit = 100
    cursor: str | None = Field(None, max_length=300)


class TimeQuery(PageQuery):
    since: Moment | None = None
    until: Moment | None = None


class Rejection(Record):
    index: int
    id: str | None = None
    code: str
    error: str


class Health(Record):
    status: str = "ok"
    version: str


class JobView(Record):
    id: str
    kind: JobKind
    judge_id: str | None
    status: JobStatus
    done: int
    total: int | None
    cost_usd: float | None
    error: str | None
    result: dict[str, Any] | None
    created_at: Moment
    created_by: str
    finished_at: Moment | None


class JobQuery(Input):
    judge_id: str | None = None
    kind: JobKind | None = None


class CostEstimate(Record):
    model: str
    calls: int
    input_tokens: int
    output_tokens: int
    cost_usd: float | None = Field(description="Null if the model's price is unknown.")
    exact_count: bool = Field(True, description="False if the calls were projected from a sample.")


def id_in_url(chosen: str) -> str:
    """The end of a URL that names a trace or a record. Gateways and browsers rewrite any but a plain id in a path."""
    return chosen if re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.:@-]*", chosen) else f"-?{urlencode({'id': chosen})}"
