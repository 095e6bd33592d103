"""What a workspace's export is made of. Every key in it is written without the workspace's id."""

from typing import Annotated

from pydantic import ConfigDict, Field

from judgestack_core.domain.base import Record
from judgestack_core.domain.times import DAY

PartitionKey = Annotated[str, Field(min_length=1, max_length=400)]
SortKey = Annotated[str, Field(min_length=1, max_length=250)]
Fact = dict[str, bool | int | str]
DaysByJudge = dict[str, list[int]]
"""For each judge's id, the starts of some days."""


class _WithBytes(Record):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")


class ItemRecord(_WithBytes):
    key: tuple[PartitionKey, SortKey]
    body: bytes = Field(b"", max_length=400 * 1024)
    counters: dict[SortKey, Annotated[int, Field(gt=-(10**30), lt=10**30)]] = Field({}, max_length=2_000)
    index: tuple[PartitionKey, SortKey] | None = None

    @property
    def is_trace(self) -> bool:
        return self.index is not None and self.index[0].startswith(("traces#", "sessions#"))


class BlobRecord(_WithBytes):
    """One of `chunks` parts of a blob."""

    blob: str = Field(pattern=r"^traces/[0-9a-f]+/[0-9a-f]+$", max_length=300)
    chunk: int = Field(ge=0, lt=1_000)
    chunks: int = Field(ge=1, le=1_000)
    body: bytes


class FactsRecord(Record):
    """Some of one day's counts by slice."""

    judge_id: str = Field(pattern=r"^jdg_\w+$", max_length=100)
    day: int
    facts: list[Fact] = Field(min_length=1)


ArchiveRecord = ItemRecord | BlobRecord | FactsRecord


class ImportState(Record):
    id: str
    parts: int
    next_part: int = 0
    exported_at: float
    updated_at: float = 0
    recount: DaysByJudge = {}
    """The days whose counts changed during the export, and are taken from their verdicts instead."""

    def recounts(self, judge_id: str, moment: float) -> bool:
        return int(moment) // DAY * DAY in self.recount.get(judge_id, ())

    def is_open(self, now: float) -> bool:
        """An import that has stood still for a day is given up, so that it cannot block deletions for ever."""
        return not self.is_done and self.updated_at > now - DAY

    @property
    def is_done(self) -> bool:
        return self.next_part >= self.parts
