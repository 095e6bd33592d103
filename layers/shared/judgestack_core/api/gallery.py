"""The gallery of ready judges."""

from typing import Any

from pydantic import Field

from judgestack_core.domain.base import Input, Record
from judgestack_core.domain.judges.scale import Value


class GalleryExample(Record):
    """A made-up trace with the right answer to it. Both are a model's work."""

    trace: dict[str, Any]
    label: Value = Field(description="For a binary judge, true means yes.")
    hard: bool


class GalleryEntry(Record):
    id: str
    judge: dict[str, Any]
    examples: list[GalleryExample]


class InstallRequest(Input):
    model: str | None = Field(None, max_length=300)
    continuous: bool = False
