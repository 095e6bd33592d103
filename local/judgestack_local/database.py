"""A SQLite file that survives a crash, shared between threads."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from judgestack_core.errors import Unavailable


class Database:
    def __init__(self, path: Path, schema: str) -> None:
        path.touch(0o600)
        self.is_scrub_owed = False
        """Whether the last scrub was kept from finishing by another program's read, such as a backup."""
        self._lock = threading.Lock()
        self._connection = sqlite3.connect(path, isolation_level=None, check_same_thread=False, timeout=10)
        # FULL makes each commit wait for the disk, and secure_delete overwrites deleted text.
        pragmas = (
            "journal_mode = WAL",
            "synchronous = FULL",
            "secure_delete = ON",
            "cache_size = -16000",
            "wal_autocheckpoint = 8000",
        )
        with self.connection() as connection:
            connection.executescript("".join(f"PRAGMA {each};" for each in pragmas) + schema)

    @contextmanager
    def connection(self) -> Iterator[sqlite3.Connection]:
        with self._lock:
            try:
                yield self._connection
            except sqlite3.DatabaseError as error:
                raise Unavailable(
                    f"the data folder cannot be used ({error})", "storage_unavailable", retry_after=5
                ) from error

    @contextmanager
    def transaction(self, *, is_synced: bool = True) -> Iterator[sqlite3.Connection]:
        """Commits the block's writes together. If it is not synced, they reach the disk with the next commit."""
        with self.connection() as connection:
            if not is_synced:
                connection.execute("PRAGMA synchronous = NORMAL")
            try:
                with connection:
                    connection.execute("BEGIN IMMEDIATE")
                    yield connection
            finally:
                if not is_synced:
                    connection.execute("PRAGMA synchronous = FULL")

    def scrub(self) -> None:
        """Empties the write-ahead log, in which old copies of pages stay until then."""
        with self.connection() as connection:
            is_busy, *_ = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
            self.is_scrub_owed = bool(is_busy)

    def close(self) -> None:
        with self._lock:
            self._connection.close()
