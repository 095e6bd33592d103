"""Datasets."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field, StringConstraints

from judgestack_core.api.common import Limit, TraceId
from judgestack_core.api.fields import Name, Note
from judgestack_core.domain.base import Input, Record
from judgestack_core.domain.times import Moment

RECORDS_PER_REQUEST = 5_000

RecordId = Annotated[
    str,
    StringConstraints(min_length=1, max_length=200),
    BeforeValidator(lambda value: str(value) if type(value) is int else value),
]


class NewDataset(Input):
    name: Name
    description: Note = ""


class Dataset(Record):
    id: str
    name: str
    description: str
    version: int = Field(0, description="Raised by each addition.")
    record_count: int = 0
    created_at: Moment


class NewRecord(Input):
    id: RecordId | None = Field(None, description="A record with the same id is replaced.")
    input: Any = None
    expected: Any = None
    metadata: dict[str, Any] | None = None
    tags: list[Name] | None = Field(None, max_length=50)
    trace_id: TraceId | None = Field(None, description="Takes the input, output and metadata from a stored trace.")


class NewRecords(Input):
    records: list[NewRecord] = Field(max_length=RECORDS_PER_REQUEST)


class DatasetRecord(Record):
    id: str
    input: Any = None
    output: Any = Field(None, description="What the agent answered, for a record made from a trace.")
    expected: Any = None
    metadata: dict[str, Any] = {}
    tags: list[str] = []
    trace_id: str | None = None
    version: int
    created_at: Moment


class RecordsAdded(Record):
    added: int
    ids: list[str]
    version: int


class RecordQuery(Input):
    version: int | None = Field(None, ge=0, description="Only the records added by then.")
    tags: str | None = Field(None, max_length=2000, description="Separated by commas; a record must have them all.")
    limit: Limit | None = Field(None, description="Pages the list; X-Next-Cursor has the next page's cursor.")
    cursor: str | None = Field(None, max_length=1000)
