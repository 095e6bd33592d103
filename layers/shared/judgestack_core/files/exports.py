"""Writes rows as CSV or JSON Lines."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from pydantic import BaseModel

from judgestack_core.domain import jsontext

BYTE_ORDER_MARK = "\ufeff"
"""Without it, Excel reads UTF-8 as Windows-1252."""
MEDIA_TYPES = {"csv": "text/csv; charset=utf-8", "jsonl": "application/jsonl"}
VERDICT_COLUMNS = (
    *("id", "created_at", "trace_id", "judge_id", "judge_version", "status", "passed", "category", "score", "reason"),
    *("error", "origin", "superseded", "incomplete", "model", "latency_ms", "cost_usd", "answer", "outcome"),
    *("shortened", "span_id"),
)
RECORD_COLUMNS = ("id", "input", "output", "expected", "metadata", "tags", "trace_id")


def of_verdicts(verdicts: Iterable[BaseModel], file_format: str, keys: Sequence[str], *, header: bool) -> str:
    """In CSV, each dimension has a column of its own."""
    rows = [verdict.model_dump(mode="json") for verdict in verdicts]
    columns = {f"dimensions.{key}": key for key in keys} if file_format == "csv" else {}
    rows = [row | {column: row["dimensions"].get(key) for column, key in columns.items()} for row in rows]
    return as_file(rows, file_format, [*VERDICT_COLUMNS, *columns], header=header)


def as_file(rows: Iterable[Mapping[str, Any]], file_format: str, columns: Sequence[str], *, header: bool) -> str:
    if file_format == "jsonl":
        return "".join(jsontext.dump(row).decode() + "\n" for row in rows)
    text = io.StringIO()
    text.write(BYTE_ORDER_MARK if header else "")
    # Quoted throughout, so that a spreadsheet which splits on another separator cannot start a cell mid-text.
    writer = csv.writer(text, quoting=csv.QUOTE_ALL)
    writer.writerows([columns] if header else [])
    writer.writerows([_cell(row.get(name)) for name in columns] for row in rows)
    return text.getvalue()


def _cell(value: Any) -> str:
    """A spreadsheet runs text that starts like a formula, unless an apostrophe comes first."""
    if isinstance(value, str) and (value.lstrip().startswith(("=", "+", "-", "@")) or value.startswith(("\t", "\r"))):
        return "'" + value
    return "" if value is None else jsontext.as_text(value)
