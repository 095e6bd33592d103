"""Dimensions: the properties of a trace by which its verdicts are sliced.

Statistics hold a value only as its code. The text is kept apart, so that it can be erased while the counts stay.
"""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

from judgestack_core.domain import limits
from judgestack_core.domain.identifiers import digest
from judgestack_core.domain.jsontext import as_text, is_blank
from judgestack_core.domain.judges.filters import look_up
from judgestack_core.domain.traces.span_views import whole_of
from judgestack_core.domain.traces.trace import Trace

BUILT_IN = ("release", "environment", "model")
ALSO_UNDER = {
    "release": ("langfuse.release", "service.version"),
    "environment": ("langfuse.environment", "deployment.environment.name", "deployment.environment"),
}

NONE, OTHER = 0, 1
"""The codes of no value, and of any value that has no name: one past the limit, or one that was erased."""
NONE_NAME, OTHER_NAME = "(none)", "(other)"

Where = dict[str, int]
"""A slice: for each of some keys, the code that its value must have."""


def values_of(trace: Trace, keys: Iterable[str]) -> dict[str, str] | None:
    """None if the trace has none of the keys."""
    texts = ((key, as_value(_find(whole_of(trace), key))) for key in keys)
    return {key: text for key, text in texts if text} or None


def as_value(found: Any) -> str | None:
    """Values are compared as text, because one SDK sends the number 3 where another sends "3"."""
    text = "" if is_blank(found) else as_text(found).strip()[: limits.DIMENSION_VALUE_LENGTH].strip()
    return None if text in ("", NONE_NAME) else text


def _find(trace: Trace, key: str) -> Any:
    for name in (key, *ALSO_UNDER.get(key, ())) if trace.metadata else ():
        if not is_blank(found := look_up(trace.metadata, name)):
            return found
    if key in BUILT_IN and key in trace.fields:
        return trace.fields[key]
    if key == "model" and (trace.spans or trace.members or not isinstance(trace.fields.get("input"), str)):
        return (trace.members[-1] if trace.members else trace).transcript.model
    return trace.head.user_id if key == "user_id" else None


@lru_cache(maxsize=16_384)
def code_of(key: str, value: str | None) -> int:
    if value is None or value == OTHER_NAME:
        return NONE if value is None else OTHER
    return int(digest(key, value, length=12), 16) | 2


def in_words(where: Mapping[str, str | None]) -> str:
    return " and ".join(f"no {key}" if value is None else f"{key} {value}" for key, value in where.items())
