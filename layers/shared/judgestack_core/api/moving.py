"""A workspace's export and import."""

from typing import Any

from pydantic import Field

from judgestack_core.domain.archive import DaysByJudge
from judgestack_core.domain.base import Input, Record
from judgestack_core.domain.times import Moment


class ExportHeader(Record):
    id: str
    format: int = Field(description="The stored format of the release that made it.")
    organization_id: str
    workspace_id: str
    exported_at: Moment
    traces: int = Field(description="About how many there are.")
    deletions: int = Field(description="Rises whenever traces are deleted. Do not resume an export across that.")


class ExportEndingQuery(Input):
    id: str = Field(pattern=r"^export_[0-9a-z]+$", max_length=100, description="The header's.")


class ExportEnding(Record):
    judges: int
    recount: DaysByJudge = Field(description="For each judge, the days whose counts changed during the export.")
    has_deleted_text: bool = Field(description="Whether traces were deleted meanwhile. The parts may hold some.")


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
    recount: DaysByJudge = Field({}, max_length=5_000, description="As the export's ending gave it.")


class ImportPart(Input):
    import_id: str
    number: int = Field(description="From 0.")
    records: list[Any] = Field(max_length=1_000)


class ImportProgress(Record):
    id: str
    workspace_id: str
    parts: int
    next_part: int = Field(description="The import is done when this equals `parts`.")
    paused_alerts: list[str] = Field([], description="Once it is done: the names of the alerts that are paused.")
