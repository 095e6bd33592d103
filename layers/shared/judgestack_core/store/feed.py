"""The feed: the ids of all verdicts, in an order that never changes.

A verdict is announced in the transaction that stores it. Whoever reads to the end of the feed gives the announcements
their numbers, so a slow write or a lagging index can never put a verdict behind a reader's cursor.
"""

import heapq
import zlib
from collections.abc import Callable, Sequence
from typing import NamedTuple

from judgestack_core.domain import jsontext
from judgestack_core.domain.base import Record
from judgestack_core.domain.times import sortable
from judgestack_core.ports.table import ABSENT, Delete, Item, KeyRange, Put, Table
from judgestack_core.store.documents import Collection, pack, parse, readable, until_written

SHARDS = 4
NUMBERED_AT_ONCE = 40
"""Announcements. Each has under a hundred verdicts, so together they fit one item."""


class Entry(NamedTuple):
    made_at: float
    id: str
    place: str
    """The end of its sort key, while it is current."""


class Position(NamedTuple):
    number: int = 0
    offset: int = 0


class PushState(Record):
    position: Position = Position()
    leased_at: float | None = None
    failures: int = 0
    not_before: float = 0


class Feed:
    def __init__(self, table: Table, workspace_id: str) -> None:
        self._table, self._numbered = table, f"{workspace_id}#feed"
        self._waiting = [f"{workspace_id}#announced#{shard}" for shard in range(SHARDS)]
        self._pushes = Collection(table, PushState, f"{workspace_id}#push")

    def announce(self, entries: Sequence[Entry]) -> list[Put]:
        if not entries:
            return []
        first = entries[0]
        key = (self._waiting[zlib.crc32(first.id.encode()) % SHARDS], f"{sortable(first.made_at)}#{first.id[-10:]}")
        return [Put(key, pack(jsontext.dump(entries)))]

    def read(self, start: Position, limit: int) -> tuple[list[Entry], Position] | None:
        """The next entries, and the position after them. None if the feed has no such position."""
        last = self._last_number()
        if start.number > last:
            return None
        entries: list[Entry] = []
        position = start
        while len(entries) < limit:
            keys = KeyRange(f"{position.number:012d}", f"{position.number + 1:012d}")
            items = {int(item.key[1]): item for item in self._table.query(self._numbered, keys)}
            left = _entries([items[position.number]])[position.offset :] if position.number in items else []
            if taken := left[: limit - len(entries)]:
                entries += taken
                position = Position(position.number, position.offset + len(taken))
            elif position.number + 1 in items:
                position = Position(position.number + 1)
            elif not until_written(self._number_more) and self._last_number() == position.number:
                break
        return entries, position

    def change_push(self, decide: Callable[[PushState], PushState | None]) -> PushState | None:
        return self._pushes.change("otlp", lambda state: decide(state or PushState()))

    def _last_number(self) -> int:
        return max(
            (int(item.key[1]) for item in self._table.query(self._numbered, limit=1, descending=True)), default=0
        )

    def _number_more(self) -> bool:
        number = self._last_number() + 1
        waiting = (item for shard in self._waiting for item in self._table.query(shard, limit=NUMBERED_AT_ONCE))
        oldest = heapq.nsmallest(NUMBERED_AT_ONCE, waiting, key=lambda item: item.key[1])
        if oldest:
            numbered = Put((self._numbered, f"{number:012d}"), pack(jsontext.dump(sorted(_entries(oldest)))), ABSENT)
            self._table.transact([numbered, *(Delete(item.key, item.revision) for item in oldest)])
        return bool(oldest)


def _entries(items: Sequence[Item]) -> list[Entry]:
    return [Entry(*each) for listed in readable(items, lambda item: parse(item, jsontext.load)) for each in listed]
