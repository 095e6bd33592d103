"""Where a judge's facts are: the latest in the table's log, and the rest in Parquet files that a manifest lists."""

import random
import tempfile
import time
from collections.abc import Collection as Many
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from judgestack_core.domain import jsontext
from judgestack_core.domain.archive import Fact
from judgestack_core.domain.base import Record
from judgestack_core.domain.identifiers import new_id
from judgestack_core.domain.queue_messages import Compact
from judgestack_core.domain.times import DAY
from judgestack_core.ports.blobs import Blobs
from judgestack_core.ports.table import ABSENT, FIRST, LAST, Delete, Item, KeyRange, Table, WriteConflict
from judgestack_core.store.documents import Collection, Stored, parse, readable, until_written
from judgestack_core.store.outbox import Outbox
from judgestack_core.store.slices.cube import Cube
from judgestack_core.store.slices.facts import SHARDS, Facts, column_of, columns_in, log_partition, log_position

FACTS_BETWEEN_COMPACTIONS = 3_000
ITEMS_BETWEEN_COMPACTIONS = 100
MAX_ITEMS_FOLDED = 500
"""From each shard, at a time."""
MAX_SEGMENT_ROWS = 250_000
KEEP_RETIRED_SECONDS = 300
"""Longer than any read that may still be using a file."""


class Segment(Record):
    name: str
    rows: int
    first_minute: int
    last_minute: int
    columns: list[str]


class Manifest(Record):
    segments: list[Segment] = []
    folded: list[tuple[str, str]] = []
    """The keys of the log's items that are in a segment, until they have been deleted."""
    retired: dict[str, float] = {}
    """The segments that were merged into another, with the time."""
    next_import_part: int = 0


class _Snapshot(NamedTuple):
    manifest: Manifest
    revision: int
    log: list[Item]


class Slices:
    def __init__(self, table: Table, blobs: Blobs, outbox: Outbox, workspace_id: str) -> None:
        self._table, self._blobs, self._outbox, self._workspace_id = table, blobs, outbox, workspace_id
        self._manifests = Collection(table, Manifest, f"{workspace_id}#segments")

    def note_written(self, judge_id: str, facts: int) -> None:
        """No writer knows how long the log is, so each asks for compaction by chance, in step with what it adds."""
        if facts and random.random() < max(facts / FACTS_BETWEEN_COMPACTIONS, 1 / ITEMS_BETWEEN_COMPACTIONS):
            self._outbox.send([Compact(workspace_id=self._workspace_id, judge_id=judge_id)])

    @contextmanager
    def open(
        self, judge_id: str, named: Mapping[str, Many[int]], since: float = 0, more: Facts | None = None
    ) -> Iterator[Cube]:
        """The judge's facts at one moment, with `more` added. Files that end before `since` are not read."""
        manifest, _, log = self._snapshot(judge_id)
        segments = [each for each in manifest.segments if each.last_minute >= since]
        tail, _ = _read_log(log)
        with closing(self._cube(judge_id, segments, [*tail, more.as_json() if more else b""], (), named)) as cube:
            yield cube

    def is_empty(self, judge_id: str) -> bool:
        manifest, _, log = self._snapshot(judge_id, 1)
        return not (manifest.segments or log)

    def compact(self, judge_id: str) -> None:
        """Folds the log into a file."""
        snapshot = self._snapshot(judge_id, MAX_ITEMS_FOLDED)
        if snapshot.manifest.folded or not snapshot.log:
            self._clean_up(judge_id)
            return
        manifest, (tail, columns) = snapshot.manifest, _read_log(snapshot.log)
        segment = self._extend(judge_id, manifest, tail, columns)
        manifest.folded = [item.key for item in snapshot.log]
        try:
            self._manifests.save(judge_id, manifest, snapshot.revision)
        except WriteConflict:
            # Another compaction came first, unless this is our own write, tried twice.
            if segment not in self._manifest(judge_id).value.segments:
                self._blobs.delete_folder(self._folder(judge_id, segment.name))
                return
        self._clean_up(judge_id)
        if len(snapshot.log) >= MAX_ITEMS_FOLDED:
            self._outbox.send([Compact(workspace_id=self._workspace_id, judge_id=judge_id)])

    def forget(self, judge_id: str, codes: Mapping[str, set[int]]) -> None:
        """Counts these values' deleted traces under OTHER for good, so that a value which comes again starts afresh."""

        def attempt() -> None:
            self._clean_up(judge_id)
            manifest, revision, log = self._snapshot(judge_id)
            tail, columns = _read_log(log)
            with closing(self._cube(judge_id, manifest.segments, tail, (), codes)) as cube:
                unused = {key: left for key, each in codes.items() if (left := each - cube.stored_codes(key))}
                if not (unused and cube.holds_any(unused)):
                    return
            for number, old in enumerate(manifest.segments):
                with closing(self._cube(judge_id, [old], [], (), unused)) as cube:
                    if cube.holds_any(unused):
                        manifest.segments[number] = self._write(judge_id, [old], [], set(old.columns), unused)
                        manifest.retired[old.name] = time.time()
            manifest.segments += [self._write(judge_id, [], tail, columns, unused)] if log else []
            manifest.folded += [item.key for item in log]
            self._manifests.save(judge_id, manifest, revision)

        until_written(attempt)
        self._clean_up(judge_id)

    def export(self, judge_id: str, day: int, size: int) -> Iterator[list[Fact]]:
        manifest, _, log = self._snapshot(judge_id)
        segments = [each for each in manifest.segments if each.last_minute >= day and each.first_minute < day + DAY]
        tail, columns = _read_log(log)
        columns.update(column for each in segments for column in each.columns)
        with closing(self._cube(judge_id, segments, tail, columns, {})) as cube:
            yield from cube.listed(day, day + DAY, size)

    def restore(self, judge_id: str, part: int, facts: Sequence[Fact]) -> None:
        """Adds the facts of one part of an import, unless it has been added before."""

        def attempt() -> None:
            stored = self._manifest(judge_id)
            manifest = stored.value
            if part >= manifest.next_import_part:
                manifest.next_import_part = part + 1
                self._extend(judge_id, manifest, [jsontext.dump(facts)[1:-1]], columns_in(facts))
                self._manifests.save(judge_id, manifest, stored.revision)

        until_written(attempt)

    def delete(self, judge_id: str) -> None:
        self._manifests.delete(judge_id)
        self._blobs.delete_folder(f"slices/{self._workspace_id}/{judge_id}")
        for shard in range(SHARDS):
            Collection(self._table, Record, log_partition(self._workspace_id, judge_id, shard)).clear()

    def _snapshot(self, judge_id: str, limit: int | None = None) -> _Snapshot:
        def attempt() -> _Snapshot:
            stored = self._manifest(judge_id)
            # What is written during the read is left out. It may take back a fact that the read has passed by.
            keys = KeyRange(FIRST, log_position() + LAST)
            partitions = (log_partition(self._workspace_id, judge_id, shard) for shard in range(SHARDS))
            log = [item for partition in partitions for item in self._table.query(partition, keys, limit)]
            if self._manifest(judge_id).revision != stored.revision:
                raise WriteConflict
            folded = set(stored.value.folded)
            return _Snapshot(stored.value, stored.revision, [item for item in log if item.key not in folded])

        return until_written(attempt)

    def _extend(self, judge_id: str, manifest: Manifest, tail: list[bytes], columns: set[str]) -> Segment:
        """Writes the facts to a new file, along with the last files if they are not much larger, and lists it."""
        merged = _worth_merging(manifest.segments, sum(part.count(b"{") for part in tail))
        segment = self._write(judge_id, merged, tail, columns.union(*(each.columns for each in merged)), {})
        manifest.segments = [*(each for each in manifest.segments if each not in merged), segment]
        manifest.retired |= {each.name: time.time() for each in merged}
        return segment

    def _write(
        self,
        judge_id: str,
        merged: Sequence[Segment],
        tail: list[bytes],
        columns: set[str],
        forgotten: Mapping[str, set[int]],
    ) -> Segment:
        name, columns = new_id("segment"), columns | set(map(column_of, forgotten))
        with tempfile.TemporaryDirectory() as folder, closing(self._cube(judge_id, merged, tail, columns, {})) as cube:
            extent = cube.write(Path(folder, name), forgotten)
            self._blobs.put(self._file(judge_id, name), Path(folder, name).read_bytes())
        return Segment(name=name, columns=sorted(columns), **extent._asdict())

    def _clean_up(self, judge_id: str) -> None:
        manifest = self._manifest(judge_id).value
        old = [name for name, moment in manifest.retired.items() if moment < time.time() - KEEP_RETIRED_SECONDS]
        self._table.write_each([Delete(key) for key in manifest.folded])
        for name in old:
            self._blobs.delete_folder(self._folder(judge_id, name))

        def without_them(latest: Manifest | None) -> Manifest | None:
            if latest:
                latest.folded = sorted(set(latest.folded) - set(manifest.folded))
                latest.retired = {name: moment for name, moment in latest.retired.items() if name not in old}
            return latest

        if manifest.folded or old:
            self._manifests.change(judge_id, without_them)

    def _cube(
        self,
        judge_id: str,
        segments: Sequence[Segment],
        tail: Sequence[bytes],
        columns: Many[str],
        named: Mapping[str, Many[int]],
    ) -> Cube:
        files = [self._blobs.as_file(self._file(judge_id, each.name)) for each in segments]
        return Cube(files, b",".join(filter(None, tail)), columns, named)

    def _manifest(self, judge_id: str) -> Stored[Manifest]:
        return self._manifests.read(judge_id) or Stored(Manifest(), ABSENT)

    def _folder(self, judge_id: str, name: str) -> str:
        return f"slices/{self._workspace_id}/{judge_id}/{name}"

    def _file(self, judge_id: str, name: str) -> str:
        return f"{self._folder(judge_id, name)}/facts.parquet"


def _read_log(log: Sequence[Item]) -> tuple[list[bytes], set[str]]:
    """Each item's facts, and the columns of all."""
    lines = list(readable(log, lambda item: parse(item, lambda data: data.partition(b"\n"))))
    return [facts for _, _, facts in lines], {column for columns, _, _ in lines for column in columns.decode().split()}


def _worth_merging(segments: Sequence[Segment], rows: int) -> list[Segment]:
    """Sizes at least double from one file to the next, so each fact is rewritten only a few times."""
    merged = []
    for segment in reversed(segments):
        if segment.rows > 2 * rows or rows + segment.rows > MAX_SEGMENT_ROWS:
            break
        merged.append(segment)
        rows += segment.rows
    return merged
