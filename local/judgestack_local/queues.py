"""The queue port on SQLite. Messages are served from memory, and kept on disk until they are acknowledged."""

import heapq
import re
import threading
import time
import uuid
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from judgestack_core.domain.jsontext import unwrap
from judgestack_core.ports.queues import MAX_DELAY_SECONDS, MAX_MESSAGE_BYTES, Message, QueueName
from judgestack_local.database import Database

MAIN = 0
MAX_RECEIVES = 10
MAX_PLACES_FOR_GROUP = 32
MIN_BYTES_FOR_A_PLACE = 250_000
_SCHEMA = """CREATE TABLE IF NOT EXISTS messages (
    id TEXT PRIMARY KEY, queue TEXT NOT NULL, grp TEXT NOT NULL, body TEXT NOT NULL,
    sent_at REAL NOT NULL, visible_at REAL NOT NULL, receives INTEGER NOT NULL
)"""
_REFUSED_BY_SQS = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


@dataclass
class Queued:
    id: str
    queue: str
    group: str
    body: str
    sent_at: float
    visible_at: float
    receives: int = 0
    worker: int = MAIN
    """The process that has it or, on the scoring queue, that is to get it. A restart forgets this."""

    @cached_property
    def size(self) -> int:
        """The memory that its prompts will take."""
        work = unwrap(self.body) if self.queue == "scoring" else None
        return int(work.get("size", 0)) if isinstance(work, dict) else 0


class _Reader(NamedTuple):
    queue: str
    worker: int

    @property
    def source(self) -> _Reader:
        """Whose messages it takes. Traces go to any process, and are scored in the one that has parsed them."""
        return self if self.queue == "scoring" else _Reader(self.queue, MAIN)


class SqliteQueues:
    def __init__(self, path: Path, clock: Callable[[], float] = time.time, text_in_memory: int = 0) -> None:
        self._bytes_for_a_place = max(text_in_memory // MAX_PLACES_FOR_GROUP, MIN_BYTES_FOR_A_PLACE)
        self._database, self._clock = Database(path, _SCHEMA), clock
        self._changed = threading.Condition()
        self._delayed: list[tuple[float, str, Queued]] = []
        self._ready: dict[_Reader, dict[str, deque[Queued]]] = defaultdict(dict)
        self._held: dict[_Reader, Counter[str]] = defaultdict(Counter)
        self._readers: set[_Reader] = set()
        self.has_news = threading.Event()
        """Set by any work that may have changed what an alert watches."""
        # Whatever was in flight when the last process ended is offered again at once.
        self._offer(self._load("receives < ? ORDER BY sent_at", MAX_RECEIVES))

    def send(self, queue: QueueName, messages: Sequence[Message], worker: int = MAIN) -> None:
        for body, _, delay, _ in messages:
            if (
                len(body.encode(errors="replace")) > MAX_MESSAGE_BYTES
                or delay > MAX_DELAY_SECONDS
                or _REFUSED_BY_SQS.search(body)
            ):
                raise ValueError("SQS takes 1 MiB of printable text, delayed by 15 minutes at most")
        now = self._clock()
        queued = [
            Queued(str(uuid.uuid4()), queue, group, body, now, now + delay, worker=worker)
            for body, group, delay, _ in messages
        ]
        self._save(queued)
        self._offer(queued)

    def receive(self, queue: QueueName, size: int, places: int, wait: float, worker: int = MAIN) -> list[Queued]:
        """Messages of the group that holds the fewest of the queue's `places`, which is what makes the queue fair.

        A batch holds one place, or more if its traces are large. A group may take only a part of those that are free,
        so that neither slow work nor large work leaves none for the next.
        """
        reader = _Reader(queue, worker)
        with self._changed:
            self._readers.add(reader)
            group = self._next_group(reader, places)
            if group is None and wait:
                soonest = self._delayed[0][0] - self._clock() if self._delayed else wait
                self._changed.wait(min(wait, max(soonest, 0.001)))
                group = self._next_group(reader, places)
            if group is None:
                return []
            waiting = self._ready[reader.source].pop(group)
            sharers = sum(each.source == reader.source for each in self._readers)
            if sharers > 1:  # Smaller batches share the work out more evenly.
                size = min(size, len(waiting) // (2 * sharers))
            batch, room = [waiting.popleft()], self._room_for(reader, group, places)
            while waiting and len(batch) < size and self._places_for([*batch, waiting[0]]) <= max(room, 1):
                batch.append(waiting.popleft())
            if waiting:
                self._ready[reader.source][group] = waiting
            self._held[reader][group] += self._places_for(batch)
            for message in batch:
                message.worker = worker
            return batch

    def _places_for(self, batch: Sequence[Queued]) -> int:
        return 1 + sum(message.size for message in batch) // self._bytes_for_a_place

    def _next_group(self, reader: _Reader, places: int) -> str | None:
        now = self._clock()
        while self._delayed and self._delayed[0][0] <= now:
            message = heapq.heappop(self._delayed)[2]
            self._ready[_Reader(message.queue, message.worker).source].setdefault(message.group, deque()).append(
                message
            )
            self._changed.notify_all()
        group = min(self._ready[reader.source], key=self._held[reader].__getitem__, default=None)
        return group if group is not None and self._room_for(reader, group, places) > 0 else None

    def _room_for(self, reader: _Reader, group: str, places: int) -> float:
        held = self._held[reader]
        return min((places - held.total()) / 4, MAX_PLACES_FOR_GROUP) - held[group]

    def finish(self, batch: Sequence[Queued], failed_ids: Collection[str]) -> None:
        """Deletes what was handled. The rest comes again after a growing delay, and in the end is a dead letter."""
        failed = [message for message in batch if message.id in failed_ids]
        for message in failed:
            message.receives += 1
            message.visible_at = self._clock() + min(2 ** (message.receives - 1), 300)
        first = batch[0]
        with self._changed:
            self._held[_Reader(first.queue, first.worker)] -= Counter({first.group: self._places_for(batch)})
        if first.queue != "alerts":
            self.has_news.set()
        self._offer([message for message in failed if message.receives < MAX_RECEIVES])
        self._save(failed, [message.id for message in batch if message.id not in failed_ids])

    def redrive(self, queue: QueueName, limit: int) -> int:
        dead = self._load("queue = ? AND receives >= ? LIMIT ?", queue, MAX_RECEIVES, limit)
        for message in dead:
            message.receives, message.visible_at = 0, 0
        self._save(dead)
        self._offer(dead)
        return len(dead)

    def _offer(self, messages: Sequence[Queued]) -> None:
        with self._changed:
            for message in messages:
                heapq.heappush(self._delayed, (message.visible_at, message.id, message))
            self._changed.notify_all()

    def _load(self, condition: str, *values: object) -> list[Queued]:
        with self._database.connection() as connection:
            return [Queued(*row) for row in connection.execute(f"SELECT * FROM messages WHERE {condition}", values)]

    def _save(self, messages: Sequence[Queued], deleted: Sequence[str] = ()) -> None:
        rows = [
            (each.id, each.queue, each.group, each.body, each.sent_at, each.visible_at, each.receives)
            for each in messages
        ]
        with self._database.transaction() as connection:
            connection.executemany("INSERT OR REPLACE INTO messages VALUES (?, ?, ?, ?, ?, ?, ?)", rows)
            connection.executemany("DELETE FROM messages WHERE id = ?", [(each,) for each in deleted])

    def scrub(self) -> None:
        """An id in an acknowledged message may be personal."""
        self._database.scrub()

    def close(self) -> None:
        self._database.close()
