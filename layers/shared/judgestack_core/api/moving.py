"""A workspace's export and import."""

from typing import Any

from pydantic import Field

from judgestack_core.domain.base import Input, Record
from judgestack_core.domain.times import Moment


class ExportHeader(Record):
    format: int = Field(description="The stored format of the release that made it.")
    organization_id: str
    workspace_id: str
    exported_at: Moment
    traces: int = Field(description="About how many there are.")
    deletions: int = Field(description="Rises whenever traces are deleted. Do not resume an export across that.")
    marks: dict[str, str] = Field(description="For each judge, a digest that changes whenever its counts do.")


class ExportPartQuery(Input):
    cursor: str | None = Field(None, max_length=3_000)


class ExportPart(Record):
    records: list[dict[str, Any]]
    traces: int = Field(description="How many traces the records hold.")
    next_cursor: str | None


class NewImport(Input):
    id: str = Field(min_length=1, max_length=100, description="The file's checksum. Giving it again resumes.")
    format: int = Field(ge=2)
    parts: int = Field(ge=1, lt=10**9)
    exported_at: Moment
    recount: list[str] = Field([], max_length=5_000, description="The judges whose marks changed during the export.")


class ImportPart(Input):
    import_id: str
    number: int = Field(description="From 0.")
    records: list[Any] = Field(max_length=1_000)


class ImportProgress(Record):
    id: str
    parts: int
    next_part: int = Field(description="The import is done when this equals `parts`.")
    paused_alerts: list[str] = Field([], description="Once it is done: the names of the alerts that are paused.")
