"""Label Studio's exports: JSON, JSON-MIN and CSV. A project names its own controls, so any may hold the label."""

from collections.abc import Iterable, Iterator
from typing import Any

from judgestack_core.domain.jsontext import as_text, unwrap
from judgestack_core.domain.judges.verdict_types import BadAnswer, VerdictType
from judgestack_core.domain.traces.message import first_of
from judgestack_core.files.row import ColumnMap, Row, column_name

_BOOKKEEPING = ("id", "annotation_id", "annotator", "created_at", "updated_at", "lead_time", "agreement", "trace_id")


def as_labels(rows: Iterable[Row], verdict_type: VerdictType, column_map: ColumnMap) -> Iterator[Row]:
    """One row for each annotation. Rows from anywhere else pass as they are."""
    control = "value" if "value" in column_map else None
    for row in rows:
        annotations = _annotations(row.fields)
        if annotations is None:
            yield row.mapped(column_map)
        for annotation in annotations or ():
            fields = Row(row.place, annotation).mapped(column_map).fields
            values = {name: _value(fields[name], verdict_type) for name in fields if name not in _BOOKKEEPING}
            fitting = [name for name, value in values.items() if _fits(value, verdict_type)]
            # The first row settles it, so that a later one with a blank is not read from another column.
            if control is None and len(fitting) == 1:
                control = fitting[0]
            if control is None:
                cause = f"{fitting} could each be" if fitting else f"none of {list(values)} can be"
                yield Row(row.place, {}, f"{cause} this judge's label; name one with --map value=NAME")
                continue
            label = {"trace_id": fields.get("trace_id"), "value": values.get(control), "labelled_by": _name(fields)}
            note = _value(first_of(fields, "note", "notes", "comment"), verdict_type)
            yield Row(row.place, label | {"note": "\n".join(map(as_text, note)) if isinstance(note, list) else note})


def _annotations(fields: dict[str, Any]) -> list[dict[str, Any]] | None:
    named = {column_name(name): value for name, value in fields.items()}
    if "annotation_id" in named and "annotator" in named:
        return [named]
    listed, data = fields.get("annotations"), fields.get("data")
    if not isinstance(listed, list) or not isinstance(data, dict):
        return None
    # Only the trace's id is taken from the task, whose other data may hold the judge's own answer.
    task = {key: value for key, value in data.items() if "id" in key.casefold()}
    task["trace_id"] = first_of({column_name(key): value for key, value in task.items()}, "trace_id", "traceid", "id")
    done = (each for each in listed if isinstance(each, dict) and not each.get("was_cancelled"))
    return [task | {"annotator": each.get("completed_by")} | _results(each) for each in done]


def _results(annotation: dict[str, Any]) -> dict[str, Any]:
    results = (each for each in annotation.get("result") or () if isinstance(each, dict))
    return {column_name(str(each.get("from_name"))): each.get("value") for each in results}


def _value(written: Any, verdict_type: VerdictType) -> Any:
    """What stands in forms such as `{"choices": ["Yes"]}` and `[{"rating": 4}]`. One star is not a yes."""
    value = unwrap(written)
    while isinstance(value, dict) or (isinstance(value, list) and len(value) == 1):
        numbers = ("rating", "number") if verdict_type.is_numeric else ()
        value = first_of(value, "choices", "text", *numbers) if isinstance(value, dict) else value[0]
    return value


def _fits(value: Any, verdict_type: VerdictType) -> bool:
    try:
        verdict_type.read_label(value)
    except BadAnswer:
        return False
    return True


def _name(fields: dict[str, Any]) -> str | None:
    person = first_of(fields, "labelled_by", "annotator")
    person = first_of(person, "email", "id") if isinstance(person, dict) else person
    return f"annotator {person}" if str(person).isdecimal() else person
