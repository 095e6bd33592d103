"""Turns the rows of a user's file into labels."""

import re
from collections.abc import Iterator
from typing import IO

from judgestack_core.domain.evaluation.verdict import BadAnswer, read_label
from judgestack_core.domain.judges.judge import JudgeSpec
from judgestack_core.domain.traces.messages import first_of
from judgestack_core.files.rows import Row, column_name, read_rows

_TRACE = ("trace_id", "traceid", "id")
_VALUE = ("value", "label", "passed", "category", "score")
_LABELLER = ("labelled_by", "labeled_by", "labeller", "labeler")


def read_labels(file: IO[bytes], spec: JudgeSpec) -> Iterator[Row]:
    for row in read_rows(file, {*_TRACE, *_VALUE, *_LABELLER, "note"}, required=_TRACE):
        given = {
            column_name(name): value.strip() if isinstance(value, str) else value for name, value in row.fields.items()
        }
        trace_id, value = first_of(given, *_TRACE), first_of(given, *_VALUE)
        if row.problem or trace_id is None or value is None:
            problem = f"it has no {'trace_id' if trace_id is None else 'value (or label)'}"
            yield Row(row.place, {}, row.problem or problem)
            continue
        # A decimal comma. Three digits after it could be thousands, so that is refused.
        if spec.type == "score" and isinstance(value, str) and re.fullmatch(r"-?\d+,(\d{1,2}|\d{4,})|-?0,\d+", value):
            value = value.replace(",", ".")
        try:
            value = read_label(spec, value)
        except BadAnswer as error:
            yield Row(row.place, {}, str(error))
            continue
        label = {
            "trace_id": str(trace_id),
            "value": value,
            "labelled_by": first_of(given, *_LABELLER),
            "note": given.get("note"),
        }
        yield Row(row.place, {name: each for name, each in label.items() if each is not None})
