"""Turns the rows of a user's file into dataset records."""

from collections.abc import Iterator
from typing import IO

from judgestack_core.domain import jsontext
from judgestack_core.files.rows import Row, column_name, read_rows

_FIELDS = ("id", "input", "expected", "metadata", "tags", "trace_id")
_ONLY_IN_EXPORTS = ("output", "version", "created_at")


def read_records(file: IO[bytes]) -> Iterator[Row]:
    """Any other column is kept as metadata."""
    for row in read_rows(file, _FIELDS, required=("input", "trace_id")):
        given = {
            column_name(name) if column_name(name) in _FIELDS else name: value
            for name, value in row.fields.items()
            if value is not None
        }
        if row.is_text:
            given = {name: jsontext.unwrap(value) for name, value in given.items()}
        record = {name: given.pop(name) for name in _FIELDS if name in given}
        if isinstance(record.get("tags"), str):
            record["tags"] = [tag.strip() for tag in record["tags"].split(",") if tag.strip()]
        if "input" in record:
            record.pop("trace_id", None)
        if isinstance(record.setdefault("metadata", {}), dict):
            record["metadata"] |= {name: value for name, value in given.items() if name not in _ONLY_IN_EXPORTS}
        has_input = "input" in record or "trace_id" in record
        yield Row(row.place, record, row.problem or (None if has_input else "it has neither an input nor a trace_id"))
