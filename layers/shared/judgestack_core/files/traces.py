"""Turns the rows of a user's file into traces in Judgestack's own JSON."""

import re
import warnings
from collections.abc import Iterator
from datetime import datetime
from typing import IO, Any

from judgestack_core.domain import jsontext
from judgestack_core.domain.identifiers import digest
from judgestack_core.domain.times import iso, parse_moment
from judgestack_core.files.rows import Row, column_name, read_rows

COLUMNS = frozenset(
    {"id", "trace_id", "input", "output", "messages", "metadata", "timestamp", "user_id", "session_id", "complete"}
    | {"user_message", "agent_response", "system_prompt", "conversation", "question", "answer", "prompt", "response"}
)
_STRUCTURED = ("input", "output", "messages", "metadata", "conversation", "spans")
_LANGFUSE_FIELDS = {
    "id": "id",
    "timestamp": "timestamp",
    "name": "name",
    "userId": "user_id",
    "sessionId": "session_id",
}


def read_traces(file: IO[bytes], also_columns: frozenset[str] = frozenset()) -> Iterator[Row]:
    """A row without an id gets one from the rows so far, so importing a file again, or a longer one, adds no copies."""
    chain = ""
    for row in read_rows(file, COLUMNS | also_columns):
        if row.problem:
            yield row
            continue
        try:
            trace = _trace(row)
        except ValueError as error:
            yield Row(row.place, {}, str(error))
            continue
        if jsontext.is_blank(trace.get("id")) and jsontext.is_blank(trace.get("trace_id")):
            chain = digest(chain, jsontext.dump(sorted(trace.items())))
            trace["id"] = f"trc_{chain}"
        yield Row(row.place, trace)


def _trace(row: Row) -> dict[str, Any]:
    fields = {column_name(name) if column_name(name) in COLUMNS else name: value for name, value in row.fields.items()}
    if "resourceSpans" in fields:
        raise ValueError("this is OTLP; post it to /v1/traces as it is")
    if row.is_text:
        fields = _from_text(fields)
    if "observations" in fields or "projectId" in fields:
        fields = _from_langfuse(fields)
    if not jsontext.is_blank(fields.get("timestamp")):
        fields["timestamp"] = _timestamp(fields["timestamp"])
    return fields


def _from_text(cells: dict[str, Any]) -> dict[str, Any]:
    fields = {name: jsontext.unwrap(value) if name in _STRUCTURED else value for name, value in cells.items()}
    fields |= {name: fields[name].strip() for name in ("id", "trace_id", "user_id", "session_id") if name in fields}
    if "complete" in fields:
        fields["complete"] = {"true": True, "false": False}.get(fields["complete"].strip().lower(), fields["complete"])
    flattened = {name[9:]: fields.pop(name) for name in list(fields) if name.lower().startswith("metadata.")}
    if flattened and isinstance(fields.setdefault("metadata", {}), dict):
        fields["metadata"] |= flattened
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
    except (ValueError, OverflowError, Warning):
        readings = set()
    if len(readings) != 1 or not re.search(r"\d{4}", text):
        cause = "could be more than one date" if readings else "is not a date"
        raise ValueError(f"timestamp: {text[:40]!r} {cause}; write it as 2030-03-01T09:30:00Z")
    return readings.pop()


def _from_langfuse(export: dict[str, Any]) -> dict[str, Any]:
    """A trace downloaded with its observations, one from Langfuse's API, or a row of its table export."""
    trace = export["trace"] if isinstance(export.get("trace"), dict) else export
    fields = {ours: trace[theirs] for theirs, ours in _LANGFUSE_FIELDS.items() if trace.get(theirs) is not None}
    fields |= {name: value for name in ("input", "output", "tags") if (value := _decoded(trace.get(name))) is not None}
    metadata = jsontext.unwrap(trace.get("metadata"))
    described = {name: trace[name] for name in ("environment", "release", "version") if trace.get(name)}
    fields["metadata"] = described | (metadata if isinstance(metadata, dict) else {})
    observations = jsontext.unwrap(export.get("observations") or trace.get("observations"))
    if isinstance(observations, list):
        fields["spans"] = [_span(each) for each in observations if isinstance(each, dict)]
    return fields


def _decoded(value: Any) -> Any:
    """Langfuse encodes some values as JSON twice, plain strings included."""
    value = jsontext.unwrap(value)
    if isinstance(value, str) and len(value) > 1 and value[0] == value[-1] == '"':
        listed = jsontext.unwrap(f"[{value}]")
        return listed[0] if isinstance(listed, list) and len(listed) == 1 else value
    return value


def _span(observation: dict[str, Any]) -> dict[str, Any]:
    name = str(observation.get("name") or "")
    return {
        "id": observation.get("id"),
        "parent_id": observation.get("parentObservationId"),
        "name": name.removeprefix("execute_tool ") if observation.get("type") == "TOOL" else name,
        "type": observation.get("type"),
        "start": observation.get("startTime"),
        "end": observation.get("endTime"),
        "input": _decoded(observation.get("input")),
        "output": _decoded(observation.get("output")),
        "error": (observation.get("statusMessage") or "error") if observation.get("level") == "ERROR" else None,
    }
