"""Datasets as they are stored."""

from typing import Any

from judgestack_core.domain.base import Record
from judgestack_core.domain.identifiers import digest
from judgestack_core.domain.times import Moment


class Dataset(Record):
    id: str
    name: str
    description: str
    version: int = 0
    record_count: int = 0
    created_at: Moment


class DatasetRecord(Record):
    """A record made from a trace holds only the trace's id, so deleting the trace deletes the text."""

    id: str
    input: Any = None
    expected: Any = None
    metadata: dict[str, Any] = {}
    tags: list[str] = []
    trace_id: str | None = None
    version: int
    created_at: Moment


def record_id_for(trace_id: str) -> str:
    return f"rec_{digest(trace_id)}"
