"""The table: items under a partition key and a sort key, with one index."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

# DynamoDB's limits, which the local adapter enforces too.
MAX_ITEM_BYTES = 400 * 1024
MAX_TRANSACTION_WRITES = 100
MAX_TRANSACTION_BYTES = 4 * 1024 * 1024

ABSENT = 0
"""The revision of an item that does not exist."""

FIRST, LAST = " ", "\U0010ffff"
"""Bounds below and above every sort key."""

Key = tuple[str, str]
"""A partition key and a sort key."""


@dataclass(slots=True)
class Item:
    key: Key
    body: bytes
    revision: int
    format: int
    counters: Mapping[str, int] = field(default_factory=dict)
    index: Key | None = None


@dataclass(slots=True)
class Put:
    """Replaces an item. With `expect`, only if the item has that revision."""

    key: Key
    body: bytes = b""
    expect: int | None = None
    index: Key | None = None
    expires_at: int | None = None
    counters: Mapping[str, int] | None = None
    is_synced: bool = True
    """Whether it has to outlast a power cut at once. It outlasts the death of its process either way."""

    @property
    def revision(self) -> int:
        return (self.expect or ABSENT) + 1


@dataclass(slots=True)
class Delete:
    key: Key
    expect: int | None = None


@dataclass(slots=True)
class Add:
    """Adds to an item's counters. With `at_most`, only if that counter ends at or under the limit."""

    key: Key
    counters: Mapping[str, int]
    at_most: tuple[str, int] | None = None


Write = Put | Delete | Add


class KeyRange(NamedTuple):
    """A range of sort keys, both ends included."""

    first: str = FIRST
    last: str = LAST


EVERYTHING = KeyRange()


def starting_with(prefix: str) -> KeyRange:
    return KeyRange(prefix or FIRST, prefix + LAST)


class IndexEntry(NamedTuple):
    position: str
    key: Key


class WriteConflict(Exception):
    """A condition did not hold, or another transaction held one of the items. Nothing was written."""


class Table(Protocol):
    def get_many(self, keys: Iterable[Key]) -> dict[Key, Item]:
        """Reads consistently. Missing items are left out."""

    def query(
        self, partition: str, keys: KeyRange = EVERYTHING, limit: int | None = None, *, descending: bool = False
    ) -> list[Item]:
        """Reads consistently, in the order of the sort keys."""

    def query_index(
        self, partitions: Sequence[str], keys: KeyRange, limit: int, *, descending: bool
    ) -> list[list[IndexEntry]]:
        """Reads up to `limit` entries of each partition. The index may lag behind writes."""

    def transact(self, writes: Sequence[Write]) -> None:
        """Applies every write, or none and raises `WriteConflict`."""

    def write_each(self, writes: Sequence[Put | Delete]) -> list[bool]:
        """Applies any number of independent writes, at half a transaction's price. Says which were applied."""

    def scrub(self) -> None:
        """Leaves no remains of deleted items in files that the adapter owns."""
