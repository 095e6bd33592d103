"""Lists by time, newest first, over the table's one index."""

import base64
import heapq
import zlib
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import islice

from judgestack_core.domain.paging import Page, Window
from judgestack_core.domain.times import sortable
from judgestack_core.errors import Invalid
from judgestack_core.ports.table import FIRST, LAST, IndexEntry, Item, Key, KeyRange, Table
from judgestack_core.store.documents import readable

SHARDS = 16
"""A partition takes 1,000 writes a second, so one list takes 16,000."""
MAX_EXAMINED = 1_000
MAX_COUNTED = 20_000
PACE_SAMPLE = 500
WALKED_AT_ONCE = 4_000


class Timeline:
    def __init__(self, table: Table, name: str) -> None:
        self._table, self._name = table, name

    @cached_property
    def _shards(self) -> list[str]:
        return [f"{self._name}#{shard}" for shard in range(SHARDS)]

    def entry(self, moment: float, unique: str) -> Key:
        return (f"{self._name}#{zlib.crc32(unique.encode()) % SHARDS}", f"{sortable(moment)}#{unique}")

    def count(self, since: float | None, until: float | None) -> int:
        """Exact for a short list. Entries fall evenly among the shards, so for a long one the first stands for all."""
        keys = KeyRange(FIRST if since is None else sortable(since), LAST if until is None else sortable(until))
        (first,) = self._table.query_index(self._shards[:1], keys, MAX_COUNTED, descending=False)
        if len(first) * SHARDS <= MAX_COUNTED:
            others = self._table.query_index(self._shards[1:], keys, MAX_COUNTED, descending=False)
            return len(first) + sum(map(len, others))
        total, entries, is_full = len(first), first, len(first) == MAX_COUNTED
        # Past that, a tenth more is skipped each time, at the pace of the entries just read.
        while is_full:
            start, end = (float(each.position.partition("#")[0]) for each in (entries[-PACE_SAMPLE], entries[-1]))
            skipped = total // 10
            resume = max(sortable(end + (end - start) * skipped / PACE_SAMPLE), entries[-1].position + LAST)
            (entries,) = self._table.query_index(
                self._shards[:1], keys._replace(first=resume), PACE_SAMPLE, descending=False
            )
            total += skipped + len(entries) if entries else 0
            is_full = len(entries) == PACE_SAMPLE
        return total * SHARDS

    def walk(self) -> Iterator[Key]:
        """The key of every item, newest first."""
        return (entry.key for entry in heapq.merge(*map(self._entries, self._shards), reverse=True))

    def _entries(self, shard: str) -> Iterator[IndexEntry]:
        after = LAST
        while True:
            (found,) = self._table.query_index([shard], KeyRange(FIRST, after), WALKED_AT_ONCE, descending=True)
            yield from (entry for entry in found if entry.position != after)
            if len(found) < WALKED_AT_ONCE:
                return
            after = found[-1].position

    def page_among[T](self, items: Iterable[Item], window: Window, read: Callable[[Item], T | None]) -> Page[T]:
        """Like `page`, if the list held only these items. The cursors of the two are the same."""
        first, after = _bounds(window)
        listed = {item.index[1]: item for item in items if item.index and item.index[0] in self._shards}
        positions = sorted((each for each in listed if first <= each < after), reverse=True)
        found: list[T] = []
        for position in positions:
            found += (value for value in readable([listed[position]], read) if value is not None)
            if len(found) == window.limit and position != positions[-1]:
                return Page(found, _encode(position))
        return Page(found, None)

    def page[T](self, window: Window, read: Callable[[Item], T | None], shard: int | None = None) -> Page[T]:
        """`read` gives None for an item that a filter leaves out, so a page may be short and still have a cursor.

        Entries fall among the shards by chance, so one `shard` is a random sample.
        """
        partitions = self._shards if shard is None else [self._shards[shard]]
        first, after = _bounds(window)
        found: list[T] = []
        examined, size = 0, window.limit
        while first <= after:
            shards = self._table.query_index(partitions, KeyRange(first, after), size + 2, descending=True)
            merged = (entry for entry in heapq.merge(*shards, reverse=True) if entry.position != after)
            entries = list(islice(merged, size + 1))
            stored = self._table.get_many({entry.key for entry in entries[:size]})
            values = dict(readable(stored.values(), lambda item: (item.key, read(item))))
            for number, entry in enumerate(entries[:size], 1):
                after, examined = entry.position, examined + 1
                if (value := values.pop(entry.key, None)) is not None:
                    found.append(value)
                if len(found) == window.limit or examined >= max(MAX_EXAMINED, window.limit):
                    return Page(found, _encode(after) if number < len(entries) else None)
            if len(entries) <= size:
                break
            size = min(4 * size, MAX_EXAMINED)
        return Page(found, None)


def unlisted(workspace_id: str, key: Key) -> Key:
    """The index entry for an item that no list leads to, so that an export finds it."""
    name = key[0].removeprefix(workspace_id)
    return (f"{workspace_id}#unlisted#{zlib.crc32(name.encode()) % SHARDS}", f"{name}#{key[1]}")


def _bounds(window: Window) -> tuple[str, str]:
    first = FIRST if window.since is None else sortable(window.since)
    return first, min(_decode(window.cursor), LAST if window.until is None else sortable(window.until))


def _encode(position: str) -> str:
    return base64.urlsafe_b64encode(position.encode()).decode().rstrip("=")


def _decode(cursor: str | None) -> str:
    if not cursor:
        return LAST
    try:
        position = base64.urlsafe_b64decode(cursor[:200] + "==").decode("ascii")
        float(position.partition("#")[0])
    except ValueError:
        raise Invalid("cursor: this cursor did not come from this list; pass next_cursor unchanged") from None
    return position
