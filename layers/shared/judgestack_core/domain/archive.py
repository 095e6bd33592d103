"""What a workspace's export is made of. Every key in it is written without the workspace's id."""

from typing import Annotated

from pydantic import ConfigDict, Field

from judgestack_core.domain.base import Record

PartitionKey = Annotated[str, Field(min_length=1, max_length=400)]
SortKey = Annotated[str, Field(min_length=1, max_length=250)]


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

    blob: str = Field(
        pattern=r"^(traces/[0-9a-f]+/[0-9a-f]+|slices/jdg_\w+/segment_\w+/facts\.parquet)$", max_length=300
    )
    chunk: int = Field(ge=0, lt=1_000)
    chunks: int = Field(ge=1, le=1_000)
    body: bytes


ArchiveRecord = ItemRecord | BlobRecord


class ImportState(Record):
    id: str
    parts: int
    next_part: int = 0
    exported_at: float
    recount: list[str] = []
    """The judges whose counts changed during the export, and are taken from their verdicts instead."""

    @property
    def is_done(self) -> bool:
        return self.next_part >= self.parts
