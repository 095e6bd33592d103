"""Turns the rows of a user's file into labels."""

import re
from collections.abc import Iterator
from typing import IO, Any

from judgestack_core.domain.judges.scale import Value
from judgestack_core.domain.judges.verdict_types import BadAnswer, VerdictType
from judgestack_core.domain.traces.message import first_of
from judgestack_core.files.formats import label_studio
from judgestack_core.files.row import ColumnMap, Row, column_name
from judgestack_core.files.rows import read_rows

FIELDS = ("trace_id", "span_id", "value", "labelled_by", "note")
SYNONYMS = {"label": "value"}
_TRACE = ("trace_id", "traceid", "id")
_VALUE = ("value", "label", "passed", "category", "score", "answer", "outcome")
_LABELLER = ("labelled_by", "labeled_by", "labeller", "labeler", "annotator", "rater", "reviewer")
# Three digits after the comma could be thousands, so that is refused.
_DECIMAL_COMMA = re.compile(r"-?\d+,(\d{1,2}|\d{4,})|-?0,\d+")


def read_labels(file: IO[bytes], verdict_type: VerdictType, column_map: ColumnMap | None = None) -> Iterator[Row]:
    mapped = list(map(column_name, (column_map or {}).values()))
    rows = read_rows(file, {*_TRACE, *_VALUE, *_LABELLER, "note", *mapped}, required=[*_TRACE, *mapped])
    for row in label_studio.as_labels(rows, verdict_type, column_map or {}):
        given = {
            column_name(name): value.strip() if isinstance(value, str) else value for name, value in row.fields.items()
        }
        trace_id, column = first_of(given, *_TRACE), next((name for name in _VALUE if _has(given, name)), None)
        if row.problem or trace_id is None or column is None:
            problem = f"it has no {'trace_id' if trace_id is None else 'value (or label)'}"
            yield Row(row.place, {}, row.problem or problem)
            continue
        try:
            value = _value(verdict_type, given, column)
        except BadAnswer as error:
            yield Row(row.place, {}, str(error))
            continue
        label = {
            "trace_id": str(trace_id),
            "value": value,
            "labelled_by": None if (person := first_of(given, *_LABELLER)) is None else str(person),
            "note": given.get("note"),
            "span_id": given.get("span_id") and str(given["span_id"]),
        }
        if "draw" in given and not row.is_text:  # The output of `labels list --json`.
            label |= {name: given.get(name) for name in ("labelled_at", "drawn", "draw")}
        yield Row(row.place, {name: each for name, each in label.items() if each is not None})


def _has(given: dict[str, Any], column: str) -> bool:
    return first_of(given, column) is not None


def _value(verdict_type: VerdictType, given: dict[str, Any], column: str) -> Value:
    raw = given[column]
    if verdict_type.is_numeric and isinstance(raw, str) and _DECIMAL_COMMA.fullmatch(raw):
        raw = raw.replace(",", ".")
    value = verdict_type.read_field(column, raw)
    value = verdict_type.read_label(raw) if value is None else value
    # An export of verdicts has `passed` beside the answer, and someone may have corrected only one.
    if verdict_type.field == "passed" and _has(given, "passed"):
        other = "answer" if column == "passed" else "passed"
        if _has(given, other) and verdict_type.read_field(other, given[other]) != value:
            problem = f"{column} is {raw} but {other} is {given[other]}; correct both, or remove one column"
            raise BadAnswer("invalid_label", problem)
    return value
