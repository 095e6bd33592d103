"""Reads all that a workspace stores, a page at a time and without a Scan.

The index leads to the traces' partitions, and the names of all others are known. Those come last, so that a judge's
versions are at least as new as its verdicts.
"""

import base64
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from pydantic import TypeAdapter

from judgestack_core.domain import jsontext
from judgestack_core.domain.archive import ArchiveRecord, BlobRecord, DaysByJudge, FactsRecord, ItemRecord
from judgestack_core.domain.base import Record
from judgestack_core.domain.identifiers import digest
from judgestack_core.domain.monitoring.alert import Alert
from judgestack_core.domain.times import DAY
from judgestack_core.errors import Invalid, NotFound, Unreadable
from judgestack_core.ports.table import FIRST, IndexEntry, Item, Key, KeyRange
from judgestack_core.store import feed, timeline
from judgestack_core.store.documents import decode, pack, to_json
from judgestack_core.store.root import WorkspaceStore
from judgestack_core.store.slices import facts
from judgestack_core.store.tallies import RESOLUTIONS
from judgestack_core.store.traces.layout import head_of

PAGE_BYTES = 1_500_000
CHUNK_BYTES = 1_000_000
"""A full page and one more chunk, as base64, fit in a request."""
PAGE_RECORDS = 1_000
READ_AT_ONCE = 100
FACTS_AT_ONCE = 1_000

SINGLE_PARTITIONS = (
    *("alerts", "behaviors", "counts", "datasets", "deleted-judges", "dimensions", "feed", "jobs", "judges"),
    *("lifetime", "migrations", "push", "refusals", "spend", "unswept", "continuous"),
)
"""Not the secret `keys`, nor `segments`, nor the passing `alert-states`, `alike`, `retry`, `uploads` and `import`."""
_NAMED = "~"
"""Stands for the list of the partitions whose names are known, and sorts after every list in the index."""


class Marks(Record):
    deletions: int
    days: dict[str, dict[int, str]]
    """For each judge and day, a digest that changes whenever the counts do."""


class Place(NamedTuple):
    """Where a page starts."""

    listing: str = ""
    position: str = FIRST
    sort_key: str = FIRST
    record: int = 0

    @classmethod
    def of_cursor(cls, cursor: str | None) -> Place:
        try:
            return TypeAdapter(cls).validate_json(base64.urlsafe_b64decode(cursor)) if cursor else cls()
        except ValueError:
            raise Invalid("cursor: this cursor did not come from an export; pass next_cursor unchanged") from None

    @property
    def cursor(self) -> str:
        return base64.urlsafe_b64encode(jsontext.dump(list(self))).decode()


class Export:
    def __init__(self, store: WorkspaceStore) -> None:
        self._store, self._table, self._blobs, self._workspace_id = store, store.table, store.blobs, store.workspace_id
        self._prefix = f"{store.workspace_id}#"

    def note_start(self, export_id: str) -> None:
        self._blobs.put(self._start_key(export_id), to_json(self._marks()))

    def changes_since(self, export_id: str) -> tuple[DaysByJudge, bool]:
        """The days whose counts have changed since an export began, and whether traces have been deleted."""
        noted = self._blobs.get(self._start_key(export_id))
        if noted is None:
            raise NotFound("id: this export is unknown, or began over a day ago; export again", "export_not_found")
        start, end = Marks.model_validate_json(noted), self._marks()
        changed = {
            judge_id: [day for day, mark in days.items() if start.days.get(judge_id, {}).get(day) != mark]
            for judge_id, days in end.days.items()
        }
        return {judge_id: days for judge_id, days in changed.items() if days}, start.deletions != end.deletions

    def _marks(self) -> Marks:
        marks = Marks(deletions=self._store.traces.deletions(), days={})
        for judge_id in self._judge_ids():
            days = marks.days[judge_id] = {}
            for day, _, counters in self._store.tallies.buckets(judge_id, DAY, 0):
                days[day] = digest(days.get(day, ""), repr(sorted(counters.items())), length=12)
        return marks

    def _start_key(self, export_id: str) -> str:
        return f"uploads/{self._workspace_id}/{export_id}/marks"

    def _judge_ids(self) -> list[str]:
        return [*self._store.judges.ids(), *self._store.judges.deleted_ids()]

    def page(self, cursor: str | None, deadline: float) -> tuple[list[ArchiveRecord], str | None]:
        start, records, size = Place.of_cursor(cursor), list[ArchiveRecord](), 0
        for place, record in self._records(start):
            if place > start and (size > PAGE_BYTES or len(records) >= PAGE_RECORDS or time.monotonic() > deadline):
                return records, place.cursor
            if record:
                records.append(record)
                size += _size_of(record)
        return records, None

    def _records(self, start: Place) -> Iterator[tuple[Place, ArchiveRecord | None]]:
        """Each record with its place. A place without a record only shows progress."""
        for listing, position, partition in self._partitions(start):
            is_begun = (listing, position) == start[:2]
            yield start if is_begun else Place(listing, position), None
            first = start.sort_key if is_begun else FIRST
            for name, records in self._contents(partition, first) if partition else ():
                for number, record in enumerate(records):
                    if (place := Place(listing, position, name, number)) >= start:
                        yield place, record

    def _contents(self, partition: str, first: str) -> Iterator[tuple[str, Iterator[ArchiveRecord]]]:
        """The records for each sort key. Compaction keeps moving facts, so they go by day, not as they are stored."""
        kind, _, judge_id = partition.removeprefix(self._prefix).partition("#")
        if kind != "facts":
            yield from ((item.key[1], self._records_of(item)) for item in self._items(partition, first))
            return
        days = {day for day, series, _ in self._store.tallies.buckets(judge_id, DAY, 0) if series.is_sliced}
        yield from ((f"{day:010d}", self._facts(judge_id, day)) for day in sorted(days) if f"{day:010d}" >= first)

    def _facts(self, judge_id: str, day: int) -> Iterator[FactsRecord]:
        for listed in self._store.slices.export(judge_id, day, FACTS_AT_ONCE):
            yield FactsRecord.model_construct(judge_id=judge_id, day=day, facts=listed)

    def _partitions(self, start: Place) -> Iterator[tuple[str, str, str | None]]:
        yield from self._of_lists(["sessions", "traces", "unlisted"], start)
        judge_ids = self._judge_ids()  # Not before, since most pages have only traces.
        yield from self._of_lists([f"verdicts#{each}" for each in judge_ids], start)
        # Scoring begins when `continuous` is imported, so that is last.
        named = {("~" if name == "continuous" else "") + name: name for name in self._named(judge_ids)}
        for position in sorted(named):
            if (_NAMED, position) >= start[:2]:
                yield _NAMED, position, self._prefix + named[position]

    def _of_lists(self, lists: list[str], start: Place) -> Iterator[tuple[str, str, str | None]]:
        for listing in sorted(f"{name}#{shard}" for name in lists for shard in range(timeline.SHARDS)):
            if listing >= start.listing:
                first = start.position if listing == start.listing else FIRST
                yield listing, first, None
                yield from ((listing, *each) for each in self._listed(listing, first))

    def _listed(self, listing: str, first: str) -> Iterator[tuple[str, str | None]]:
        """Each entry's position and partition. A verdict's partition is left to its trace, if it has one."""
        passed: list[IndexEntry] = []
        while True:
            keys = KeyRange(passed[0].position if passed else first)
            (entries,) = self._table.query_index([self._prefix + listing], keys, READ_AT_ONCE, descending=False)
            heads = [(each.key[0], "head") for each in entries] if listing.startswith("verdicts#") else []
            has_trace = {key[0] for key, item in self._table.get_many(heads).items() if item.index}
            for entry in (each for each in entries if each not in passed):
                yield entry.position, None if entry.key[0] in has_trace else entry.key[0]
            if len(entries) < READ_AT_ONCE:
                return
            passed = entries[-1:]

    def _named(self, judge_ids: list[str]) -> Iterator[str]:
        store = self._store
        yield from SINGLE_PARTITIONS
        yield from (f"announced#{shard}" for shard in range(feed.SHARDS))
        yield from (f"deliveries#{each.id}" for each in store.alerts.all())
        yield from (f"dataset#{each.id}" for each in store.datasets.all())
        yield from (f"dimension#{facts.column_of(key)}" for key in store.dimensions.all_keys())
        for judge_id in judge_ids:
            yield from (f"judge#{judge_id}", f"cases#{judge_id}", f"facts#{judge_id}")
            yield from (f"tally#{judge_id}#{size}" for size in RESOLUTIONS)

    def _items(self, partition: str, first: str) -> Iterator[Item]:
        items = self._table.query(partition, KeyRange(first), READ_AT_ONCE)
        yield from items
        while len(items) == READ_AT_ONCE:
            passed = items[-1].key
            items = self._table.query(partition, KeyRange(passed[1]), READ_AT_ONCE)
            yield from (item for item in items if item.key != passed)

    def _records_of(self, item: Item) -> Iterator[ArchiveRecord]:
        """The item, after the blobs that it refers to."""
        kind, store, body = item.key[0].split("#")[1], self._store, item.body
        if kind == "alerts":
            try:
                body = pack(to_json(decode(Alert, item).value.without_secrets()))
            except Unreadable:  # Its secrets cannot be taken out, and no list shows it.
                return
        elif kind == "trace":
            with suppress(Unreadable):  # What is damaged is copied as it is.
                yield from self._chunks(store.traces.blob_of(item))
                if item.key[1] == "head" and (head := head_of(item)).owner_key and not head.removed:
                    link = store.end_users.link_write(head.owner_key or "", head.id)
                    yield ItemRecord(key=self._relative(link.key), body=link.body)
        index = item.index and self._relative(item.index)
        yield ItemRecord(key=self._relative(item.key), body=body, counters=dict(item.counters), index=index)

    def _chunks(self, key: str | None) -> Iterator[BlobRecord]:
        if key and (data := self._blobs.get(key)):
            name, starts = key.replace(f"/{self._workspace_id}/", "/", 1), range(0, len(data), CHUNK_BYTES)
            for number, start in enumerate(starts):
                yield BlobRecord(blob=name, chunk=number, chunks=len(starts), body=data[start : start + CHUNK_BYTES])

    def _relative(self, key: Key) -> Key:
        return (key[0].removeprefix(self._prefix), key[1])


def _size_of(record: ArchiveRecord) -> int:
    if isinstance(record, FactsRecord):
        return len(jsontext.dump(record.facts))
    return len(record.body) + 200 + (100 * len(record.counters) if isinstance(record, ItemRecord) else 0)
