"""Typed documents over the table port, and the helpers that every repository shares."""

import random
import time
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from pydantic import BaseModel

from judgestack_core import FORMAT, telemetry
from judgestack_core.errors import Unavailable, Unreadable
from judgestack_core.ports.table import (
    ABSENT,
    MAX_TRANSACTION_BYTES,
    MAX_TRANSACTION_WRITES,
    Delete,
    Item,
    Key,
    KeyRange,
    Put,
    Table,
    Write,
    WriteConflict,
    starting_with,
)

COMPRESS_ABOVE = 720
"""DynamoDB charges by the kilobyte written, keys included."""
MAX_CONFLICTS = 40


def pack(data: bytes) -> bytes:
    return zlib.compress(data) if len(data) > COMPRESS_ABOVE else data


def unpack(item: Item) -> bytes:
    if item.format > FORMAT:
        raise Unavailable(
            f"the store holds format {item.format}, and this release reads up to {FORMAT}; upgrade Judgestack",
            "newer_format",
        )
    # JSON never starts with zlib's first byte.
    return zlib.decompress(item.body) if item.body.startswith(b"x") else item.body


def to_json(document: BaseModel) -> bytes:
    """Leaves out None, to save space. So a stored field that may be None must have None as its default."""
    return document.__pydantic_serializer__.to_json(document, exclude_none=True)


@dataclass(slots=True)
class Stored[M: BaseModel]:
    value: M
    revision: int


def decode[M: BaseModel](model: type[M], item: Item) -> Stored[M]:
    return parse(item, lambda data: Stored(model.model_validate_json(data), item.revision))


def parse[T](item: Item, read: Callable[[bytes], T]) -> T:
    try:
        return read(unpack(item))
    except ValueError, zlib.error:
        # Pydantic's own message would quote the item. Keys hold only ids and digests.
        telemetry.logger().error("unreadable item", extra={"key": item.key})
        telemetry.emit_counts({"UnreadableItems": 1})
        raise Unreadable(f"the stored item {' '.join(item.key)} is damaged, and cannot be read") from None


def readable[T](items: Iterable[Item], read: Callable[[Item], T]) -> Iterator[T]:
    """Leaves out what is damaged, so that one item does not stop its neighbours."""
    for item in items:
        try:
            value = read(item)
        except Unreadable:
            continue
        yield value


def decode_each[M: BaseModel](model: type[M], items: Iterable[Item]) -> dict[Key, Stored[M]]:
    return dict(readable(items, lambda item: (item.key, decode(model, item))))


def until_written[T](attempt: Callable[[], T]) -> T:
    """Repeats a read-then-write until no other writer gets in between."""
    for conflicts in range(MAX_CONFLICTS):
        try:
            return attempt()
        except WriteConflict:
            time.sleep(random.uniform(0, min(0.002 * 2**conflicts, 0.25)))
    raise Unavailable("too many writers are changing the same record; try again", "write_contention", retry_after=1)


def transact_groups(table: Table, groups: Iterable[Sequence[Write]]) -> None:
    """Writes each group atomically, with as many groups to a transaction as fit."""
    writes: list[Write] = []
    size = 0
    for group in groups:
        group_size = sum(len(write.body) + 1024 for write in group if isinstance(write, Put))
        if len(writes) + len(group) > MAX_TRANSACTION_WRITES or size + group_size > MAX_TRANSACTION_BYTES:
            table.transact(writes)
            writes, size = [], 0
        writes += group
        size += group_size
    if writes:
        table.transact(writes)


class Collection[M: BaseModel]:
    """The documents of one kind in one partition, in the order of their names."""

    def __init__(self, table: Table, model: type[M], partition: str, prefix: str = "") -> None:
        self._table, self._model, self._partition, self._prefix = table, model, partition, prefix

    def key(self, name: str) -> Key:
        # A name from a URL can be longer than any key, and then names nothing.
        return (self._partition, self._prefix + name[:200])

    def get_many(self, names: Iterable[str]) -> dict[str, M]:
        keys = {self.key(name): name for name in names if name}
        found = decode_each(self._model, self._table.get_many(keys).values())
        return {keys[key]: stored.value for key, stored in found.items()}

    def read(self, name: str) -> Stored[M] | None:
        item = self._table.get_many([self.key(name)]).get(self.key(name)) if name else None
        return decode(self._model, item) if item else None

    def get(self, name: str) -> M | None:
        stored = self.read(name)
        return stored.value if stored else None

    def all(self, limit: int | None = None, *, after: str | None = None, descending: bool = False) -> list[M]:
        found: list[M] = []
        whole, passed = starting_with(self._prefix), self.key(after) if after else None
        while True:
            keys = whole
            if passed:
                keys = KeyRange(whole.first, passed[1]) if descending else KeyRange(passed[1], whole.last)
            wanted = limit and limit - len(found) + bool(passed)
            items = self._table.query(self._partition, keys, wanted, descending=descending)
            fresh = (item for item in items if item.key != passed)
            found += readable(fresh, lambda item: decode(self._model, item).value)
            # Only damaged items leave a full read short of its limit.
            if limit is None or len(found) >= limit or len(items) != wanted:
                return found[:limit]
            passed = items[-1].key

    def put(self, name: str, document: M, expect: int | None = None) -> Put:
        return Put(self.key(name), pack(to_json(document)), expect)

    def save(self, name: str, document: M, expect: int | None = None) -> None:
        self._table.transact([self.put(name, document, expect)])

    def create(self, name: str, document: M) -> bool:
        """False if the name is taken."""
        return all(self._table.write_each([self.put(name, document, ABSENT)]))

    def delete(self, *names: str) -> None:
        self._table.write_each([Delete(self.key(name)) for name in names])

    def clear(self) -> None:
        while items := self._table.query(self._partition, starting_with(self._prefix), 1000):
            self._table.write_each([Delete(item.key) for item in items])

    def change(self, name: str, decide: Callable[[M | None], M | None]) -> M | None:
        """Replaces a document with what `decide` makes of it, and returns that. None leaves it alone."""
        return self.change_many([name], lambda _, old: decide(old)).get(name)

    def change_many(self, names: Iterable[str], decide: Callable[[str, M | None], M | None]) -> dict[str, M]:
        """Like `change`. A damaged document counts as a missing one, and so can be replaced."""
        waiting = dict.fromkeys(filter(None, names))
        changed: dict[str, M] = {}

        def attempt() -> None:
            items = self._table.get_many(self.key(name) for name in waiting)
            found = decode_each(self._model, items.values())
            planned: list[tuple[str, M, Put]] = []
            for name in list(waiting):
                old, item = found.get(self.key(name)), items.get(self.key(name))
                new = decide(name, old.value if old else None)
                if new is None:
                    del waiting[name]
                else:
                    planned.append((name, new, self.put(name, new, item.revision if item else ABSENT)))
            applied = self._table.write_each([put for _, _, put in planned])
            for (name, new, _), written in zip(planned, applied, strict=True):
                if written:
                    changed[name] = new
                    del waiting[name]
            if waiting:
                raise WriteConflict

        until_written(attempt)
        return changed
