"""Turns the rows of a user's file into dataset records."""

from collections.abc import Iterator
from typing import IO, Any

from judgestack_core.domain import jsontext
from judgestack_core.domain.traces import columns, messages
from judgestack_core.domain.traces.message import final_answer, first_of
from judgestack_core.files.row import ColumnMap, Row, column_name
from judgestack_core.files.rows import read_rows
from judgestack_core.files.traces import from_text

FIELDS = ("input", "expected", "id", "metadata", "tags", "trace_id")
SYNONYMS = {"question": "input", "answer": "expected", "output": "expected"}
_INPUTS = (*columns.QUESTION, "trace_id", *columns.CHAT, "input_question", "input_messages")
_EXPECTED = ("expected", "expected_output", "reference_outputs", "reference", "ground_truth")
_KNOWN = frozenset({*FIELDS, *_INPUTS, *_EXPECTED, *columns.ANSWER})
_ONLY_IN_EXPORTS = ("output", "version", "created_at", "modified_at", "dataset_id")


def read_records(file: IO[bytes], column_map: ColumnMap | None = None) -> Iterator[Row]:
    """Any other column is kept as metadata."""
    mapped = list(map(column_name, (column_map or {}).values()))
    for row in read_rows(file, {*_KNOWN, *mapped}, required=[*_INPUTS, *mapped]):
        fields = row.mapped(column_map or {}).fields
        given = {
            column_name(name) if column_name(name) in _KNOWN else name: value
            for name, value in fields.items()
            if value is not None
        }
        if row.is_text:
            given = {name: jsontext.unwrap(value) for name, value in from_text(given).items()}
        record = _record(given)
        problem = None if "input" in record or "trace_id" in record else _no_input(fields)
        yield Row(row.place, record, row.problem or problem)


def _record(given: dict[str, Any]) -> dict[str, Any]:
    asked, expected = columns.asked_in(given), first_of(given, *_EXPECTED)
    # In our own export, a record made from a trace has what the agent said, which is not what it should have.
    if expected is None and "trace_id" not in given:
        expected = columns.answered_in(given)
    is_chat = isinstance(asked, list) and asked is first_of(given, *columns.CHAT)
    if is_chat and (last := final_answer(messages.read(asked[-1:], "user"))):
        asked, expected = asked[:-1], last if expected is None else expected
    record: dict[str, Any] = {name: given[name] for name in ("id", "tags") if name in given}
    record |= {"trace_id": given.get("trace_id")} if asked is None else {"input": asked}
    record |= {"expected": expected, "metadata": given.get("metadata", {})}
    if isinstance(record.get("tags"), str):
        record["tags"] = [tag.strip() for tag in record["tags"].split(",") if tag.strip()]
    if isinstance(record["metadata"], dict):
        used = {name for name, value in given.items() if name in _KNOWN and (value is asked or value is expected)}
        left_out = {*used, *FIELDS, *_ONLY_IN_EXPORTS, *columns.CHAT, "instruction"}
        record["metadata"] |= {name: value for name, value in given.items() if name not in left_out}
    return {name: value for name, value in record.items() if value is not None}


def _no_input(fields: dict[str, Any]) -> str:
    return f"it has neither an input nor a trace_id, but {list(fields)[:30]}; say which is which with --map"
