"""Arize Phoenix's spans, one to a row: from its data frame, or from its REST API."""

from collections.abc import Iterator
from typing import Any

from judgestack_core.domain.jsontext import unwrap
from judgestack_core.domain.judges.filters import look_up
from judgestack_core.domain.traces.reprs import from_literal

_LISTS = ("_messages", "documents", "metadata")
"""The ends of the names of columns that a CSV file holds as Python's text."""


def read(row: dict[str, Any]) -> list[dict[str, Any]] | None:
    trace_id = look_up(row, "context.trace_id")
    if trace_id is None:
        return None
    given = unwrap(row.get("attributes"))
    columns = {name.removeprefix("attributes."): value for name, value in row.items() if name.startswith("attributes.")}
    attributes = {"openinference.span.kind": row.get("span_kind")} if row.get("span_kind") else {}
    for name, value in (columns | (given if isinstance(given, dict) else {})).items():
        is_written = isinstance(value, str) and name.endswith(_LISTS) and value.startswith(("[", "{"))
        whole = unwrap(value) if is_written else value
        attributes |= _flattened(name, from_literal(whole) if is_written and isinstance(whole, str) else whole)
    has_failed = "ERROR" in str(row.get("status_code") or look_up(row, "status.status_code"))
    span = {
        "id": look_up(row, "context.span_id"),
        "parent_id": row.get("parent_id"),
        "name": row.get("name") or "",
        "start": row.get("start_time"),
        "end": row.get("end_time"),
        "error": (row.get("status_message") or "error") if has_failed else None,
        "attributes": attributes,
    }
    return [{"id": trace_id, "spans": [span]}]


def _flattened(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """The attributes as they were sent, before Phoenix nested them."""
    is_nested = isinstance(value, dict) or (isinstance(value, list) and all(isinstance(item, dict) for item in value))
    if is_nested and name != "metadata":
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _flattened(f"{name}.{key}", item)
    elif value is not None:
        yield name, value
