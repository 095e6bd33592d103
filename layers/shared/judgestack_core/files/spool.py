"""Gathers each trace's spans from all over a file. They wait on disk, so memory stays flat however large that is."""

import sqlite3
from collections.abc import Iterator
from itertools import groupby
from typing import Any

from judgestack_core.domain import jsontext
from judgestack_core.files.row import Row


class Spool:
    def __init__(self) -> None:
        self._database = sqlite3.connect("")  # A file that is deleted when it is closed.
        self._database.execute("CREATE TABLE parts (trace_id TEXT, place TEXT, part BLOB)")

    def add(self, place: str, part: dict[str, Any]) -> None:
        self._database.execute("INSERT INTO parts VALUES (?, ?, ?)", (str(part["id"]), place, jsontext.dump(part)))

    def traces(self) -> Iterator[Row]:
        rows = self._database.execute("SELECT trace_id, place, part FROM parts ORDER BY trace_id, rowid")
        for _, group in groupby(rows, key=lambda row: row[0]):
            parts = list(group)
            yield Row(parts[0][1], _joined([jsontext.load(part) for _, _, part in parts]))

    def close(self) -> None:
        self._database.close()


def _joined(parts: list[dict[str, Any]]) -> dict[str, Any]:
    """A span may come twice, and its log records apart from it."""
    fields: dict[str, Any] = {}
    spans: dict[Any, dict[str, Any]] = {}
    for part in parts:
        for span in part.pop("spans"):
            earlier = spans.get(span["id"], {"name": ""})
            is_log = "name" not in span or not earlier["name"]
            events = [*earlier.get("events", ()), *span.get("events", ())] if is_log else span.get("events")
            spans[span["id"]] = earlier | span | ({"events": events} if events else {})
        fields |= part
    return fields | {"spans": list(spans.values())}
