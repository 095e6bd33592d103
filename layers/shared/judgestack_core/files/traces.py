"""Turns the rows of a user's file into traces in Judgestack's own JSON."""

import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import closing
from datetime import datetime
from typing import IO, Any

from judgestack_core.domain import jsontext
from judgestack_core.domain.identifiers import digest
from judgestack_core.domain.times import iso, parse_moment
from judgestack_core.domain.traces import columns
from judgestack_core.errors import Malformed
from judgestack_core.files.formats import bedrock, langfuse, langsmith, mlflow, opentelemetry, phoenix
from judgestack_core.files.row import ColumnMap, Row, column_name
from judgestack_core.files.rows import read_rows
from judgestack_core.files.spool import Spool

FIELDS = (
    "input",
    "output",
    "messages",
    "id",
    "timestamp",
    "user_id",
    "session_id",
    "system_prompt",
    "documents",
    "error",
)
"""What a column can be mapped to."""
SYNONYMS = {"question": "input", "user_message": "input", "answer": "output", "agent_response": "output"}
_COLUMNS = (
    *FIELDS,
    *(*columns.QUESTION, *columns.ANSWER, *columns.CHAT, *columns.DOCUMENTS),
    *(
        "trace_id",
        "metadata",
        "complete",
        "run_type",
        "context.trace_id",
        "input_question",
        "input_messages",
        "@message",
    ),
)
_STRUCTURED = ("input", "output", "inputs", "outputs", "metadata", "spans", *columns.CHAT, *columns.DOCUMENTS)
_WHOLE_TRACES = (langfuse.read, mlflow.read, bedrock.read)
_SPANS = (opentelemetry.read, langsmith.read, phoenix.read)


def read_traces(
    file: IO[bytes], column_map: ColumnMap | None = None, also_columns: Sequence[str] = ()
) -> Iterator[Row]:
    """A row without an id gets one from the rows so far, so importing a file again, or a longer one, adds no copies."""
    chain, column_map = "", column_map or {}
    known = dict.fromkeys([*_COLUMNS, *also_columns, *map(column_name, column_map.values())])
    with closing(Spool()) as spool:
        for row in read_rows(file, known):
            try:
                trace = None if row.problem else _trace(row.mapped(column_map), spool)
            except (ValueError, Malformed) as error:
                row, trace = Row(row.place, {}, str(error)), None
            if row.problem:
                yield row
            elif trace is not None:
                if jsontext.is_blank(trace.get("id")) and jsontext.is_blank(trace.get("trace_id")):
                    chain = digest(chain, jsontext.dump(sorted(trace.items())))
                    trace["id"] = f"trc_{chain}"
                yield Row(row.place, trace, scores=langfuse.read_scores(row.fields))
        yield from map(_dated, spool.traces())


def _trace(row: Row, spool: Spool) -> dict[str, Any] | None:
    """None for a row that holds only spans, which are put in the spool."""
    fields = {column_name(name) if column_name(name) in _COLUMNS else name: value for name, value in row.fields.items()}
    for read in _SPANS:
        if (parts := read(fields)) is not None:
            for part in parts:
                spool.add(row.place, part)
            return None
    if row.is_text:
        fields = from_text(fields)
    fields = next((trace for read_whole in _WHOLE_TRACES if (trace := read_whole(fields))), fields)
    if not jsontext.is_blank(fields.get("timestamp")):
        fields["timestamp"] = _timestamp(fields["timestamp"])
    return fields


def _dated(row: Row) -> Row:
    """A trace is dated by its earliest span."""
    try:
        starts = [parse_moment(span["start"]) for span in row.fields["spans"] if span.get("start")]
    except ValueError as error:
        return Row(row.place, {}, f"a span's start: {error}")
    return Row(row.place, row.fields | {"timestamp": min(starts, default=None)})


def from_text(cells: dict[str, Any]) -> dict[str, Any]:
    fields = {name: jsontext.unwrap(value) if name in _STRUCTURED else value for name, value in cells.items()}
    fields |= {name: fields[name].strip() for name in ("id", "trace_id", "user_id", "session_id") if name in fields}
    if "complete" in fields:
        fields["complete"] = {"true": True, "false": False}.get(fields["complete"].strip().lower(), fields["complete"])
    flattened = {name[9:]: fields.pop(name) for name in list(fields) if name.lower().startswith("metadata.")}
    if flattened and isinstance(fields.setdefault("metadata", {}), dict):
        fields["metadata"] |= flattened
    # LangSmith's tables have a column for each key of a row's inputs and outputs.
    if columns.asked_in(fields) is None:
        for side in ("input", "output"):
            names = [name for name in fields if name.startswith(f"{side}_")]
            if gathered := {name.removeprefix(f"{side}_"): jsontext.unwrap(fields.pop(name)) for name in names}:
                fields[f"{side}s"] = gathered
    return fields


def _timestamp(written: Any) -> Any:
    try:
        parse_moment(written)
    except ValueError:
        return iso(parse_moment(_spelt_otherwise(str(written).strip())))
    return written


def _spelt_otherwise(text: str) -> datetime:
    from dateutil import parser

    # Two defaults show whether a part is missing, and two orders whether the day and month could be swapped.
    orders = (False,) if re.match(r"\d{4}\D", text) else (False, True)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error")  # An unknown time zone is only a warning.
            defaults = (datetime(2000, 1, 1), datetime(2004, 3, 3))  # noqa: DTZ001
            readings = {parser.parse(text, default=default, dayfirst=order) for order in orders for default in defaults}
    except ValueError, OverflowError, Warning:
        readings = set()
    if len(readings) != 1 or not re.search(r"\d{4}", text):
        cause = "could be more than one date" if readings else "is not a date"
        raise ValueError(f"timestamp: {text[:40]!r} {cause}; write it as 2030-03-01T09:30:00Z")
    return readings.pop()
