"""The table port on SQLite, with DynamoDB's limits."""

import io
import json
import sqlite3
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from judgestack_core import FORMAT
from judgestack_core.ports.table import (
    ABSENT,
    EVERYTHING,
    MAX_ITEM_BYTES,
    MAX_TRANSACTION_BYTES,
    MAX_TRANSACTION_WRITES,
    Add,
    Delete,
    IndexEntry,
    Item,
    Key,
    KeyRange,
    Put,
    Write,
    WriteConflict,
)
from judgestack_local.database import Database

_SCHEMA = """
CREATE TABLE IF NOT EXISTS items (
    pk TEXT NOT NULL, sk TEXT NOT NULL, revision INTEGER NOT NULL, format INTEGER NOT NULL, counters TEXT,
    ipk TEXT, isk TEXT, expires_at INTEGER, body BLOB NOT NULL, PRIMARY KEY (pk, sk)
);
CREATE INDEX IF NOT EXISTS timeline ON items (ipk, isk) WHERE ipk IS NOT NULL;
CREATE INDEX IF NOT EXISTS expiring ON items (expires_at) WHERE expires_at IS NOT NULL;
"""
_COLUMNS = "pk, sk, revision, format, counters, ipk, isk"
_UPSERT = "INSERT INTO items VALUES {} ON CONFLICT DO UPDATE SET " + ", ".join(
    f"{name} = excluded.{name}" for name in ("revision", "format", "counters", "ipk", "isk", "expires_at", "body")
)
# Python gives up the interpreter's lock, and waits for it, at each row that it fetches. So these give one row for all.
_WITH_KEYS = "FROM (VALUES {}) AS wanted CROSS JOIN items ON pk = column1 AND sk = column2"
_REVISIONS_WITH_KEYS = f"SELECT json_group_array(json_array(pk, sk, revision, counters)) {_WITH_KEYS}"
_ITEMS_WITH_KEYS = f"""
SELECT json_group_array(json_array(length(body), {_COLUMNS})), CAST(group_concat(body, '') AS BLOB) {_WITH_KEYS}
"""
_DELETE = f"DELETE FROM items WHERE rowid IN (SELECT items.rowid {_WITH_KEYS})"
ROWS_PER_STATEMENT = 200
MAX_PARTITION_KEY_BYTES, MAX_SORT_KEY_BYTES = 2048, 1024


class SqliteTable:
    def __init__(self, path: Path) -> None:
        self._database = Database(path, _SCHEMA)

    def get_many(self, keys: Iterable[Key]) -> dict[Key, Item]:
        unique = list(dict.fromkeys(keys))
        if not unique:
            return {}
        with self._database.connection() as connection:
            parts = _execute_for(connection, _ITEMS_WITH_KEYS, unique)
        return {item.key: item for part in parts for item in _items_in(*part)}

    def query(
        self, partition: str, keys: KeyRange = EVERYTHING, limit: int | None = None, *, descending: bool = False
    ) -> list[Item]:
        statement = (
            f"SELECT body, {_COLUMNS} FROM items "
            f"WHERE pk = ? AND sk BETWEEN ? AND ? ORDER BY sk {_order(descending)} LIMIT ?"
        )
        with self._database.connection() as connection:
            rows = connection.execute(statement, (partition, *keys, -1 if limit is None else limit)).fetchall()
        return [_item(*row) for row in rows]

    def query_index(
        self, partitions: Sequence[str], keys: KeyRange, limit: int, *, descending: bool
    ) -> list[list[IndexEntry]]:
        statement = (
            "SELECT isk, pk, "
            f"sk FROM items WHERE ipk = ? AND isk BETWEEN ? AND ? ORDER BY isk {_order(descending)} LIMIT ?"
        )
        with self._database.connection() as connection:
            shards = [connection.execute(statement, (partition, *keys, limit)).fetchall() for partition in partitions]
        return [[IndexEntry(position, (pk, sk)) for position, pk, sk in rows] for rows in shards]

    def transact(self, writes: Sequence[Write]) -> None:
        if len(writes) > MAX_TRANSACTION_WRITES or sum(map(_size, writes)) > MAX_TRANSACTION_BYTES:
            raise ValueError("DynamoDB takes 100 writes and 4 MB to a transaction")
        self._write(writes, all_or_none=True)

    def write_each(self, writes: Sequence[Put | Delete]) -> list[bool]:
        return self._write(writes, all_or_none=False) if writes else []

    def _write(self, writes: Sequence[Write], *, all_or_none: bool) -> list[bool]:
        _check_limits(writes)
        is_synced = any(not isinstance(write, Put) or write.is_synced for write in writes)
        with self._database.transaction(is_synced=is_synced) as connection:
            needed = [write.key for write in writes if isinstance(write, Add) or write.expect is not None]
            stored = {
                (pk, sk): (revision, counters)
                for (listed,) in _execute_for(connection, _REVISIONS_WITH_KEYS, needed)
                for pk, sk, revision, counters in json.loads(listed)
            }
            rows = [_row(write, *stored.get(write.key, (ABSENT, None))) for write in writes]
            if all_or_none and None in rows:
                raise WriteConflict
            _execute_for(connection, _UPSERT, [row for row in rows if row and len(row) > 2])
            _execute_for(connection, _DELETE, [row for row in rows if row and len(row) == 2])
        return [row is not None for row in rows]

    def scrub(self) -> None:
        self._database.scrub()

    def finish_scrub(self) -> None:
        if self._database.is_scrub_owed:
            self.scrub()

    def drop_expired(self) -> None:
        with self._database.connection() as connection:
            connection.execute("DELETE FROM items WHERE expires_at < ?", (time.time(),))

    def close(self) -> None:
        self._database.close()


def _row(write: Write, revision: int, counters: str | None) -> tuple[Any, ...] | None:
    """The row to store, the key to delete, or None if the write's condition does not hold."""
    if isinstance(write, Add):
        totals = Counter(json.loads(counters or "{}"))
        totals.update(write.counters)
        if write.at_most and totals[write.at_most[0]] > write.at_most[1]:
            return None
        return (*write.key, revision, FORMAT, json.dumps(totals), None, None, None, b"")
    if write.expect not in (None, revision):
        return None
    if isinstance(write, Delete):
        return write.key
    counters = json.dumps(write.counters) if write.counters else None
    return (*write.key, write.revision, FORMAT, counters, *(write.index or (None, None)), write.expires_at, write.body)


def _execute_for(connection: sqlite3.Connection, statement: str, rows: Sequence[Sequence[Any]]) -> list[Any]:
    """One statement for many rows. `executemany` would give up the interpreter's lock, and wait for it, at each."""
    found: list[Any] = []
    for start in range(0, len(rows), ROWS_PER_STATEMENT):
        part = rows[start : start + ROWS_PER_STATEMENT]
        places = ",".join([f"({','.join('?' * len(part[0]))})"] * len(part))
        found += connection.execute(statement.format(places), list(chain.from_iterable(part))).fetchall()
    return found


def _items_in(listed: str, bodies: bytes | None) -> list[Item]:
    stream = io.BytesIO(bodies or b"")
    return [_item(stream.read(length), *columns) for length, *columns in json.loads(listed)]


def _item(body: bytes, *columns: Any) -> Item:
    pk, sk, revision, stored_format, counters, ipk, isk = columns
    return Item((pk, sk), body, revision, stored_format, json.loads(counters) if counters else {}, ipk and (ipk, isk))


def _order(descending: bool) -> str:
    return "DESC" if descending else "ASC"


def _size(write: Write) -> int:
    return len(write.key[0]) + len(write.key[1]) + (len(write.body) if isinstance(write, Put) else 0)


def _check_limits(writes: Sequence[Write]) -> None:
    if len({write.key for write in writes}) < len(writes):
        raise ValueError("DynamoDB takes one write to an item at a time")
    for write in writes:
        pk, sk = write.key
        if (
            _size(write) > MAX_ITEM_BYTES
            or not 0 < len(sk.encode()) <= MAX_SORT_KEY_BYTES
            or len(pk.encode()) > MAX_PARTITION_KEY_BYTES
        ):
            raise ValueError("DynamoDB takes items of 400 KB, with a partition key of 2 KB and a sort key of 1 KB")
