"""The traces that this process has just read, so that fan-out and each judge's worker put one together only once."""

import threading
from collections import deque
from collections.abc import Callable
from contextlib import nullcontext
from weakref import WeakValueDictionary

from judgestack_core.domain.traces.trace import Trace
from judgestack_core.ports.table import Item, Key

BYTES_FOR_OBJECTS = 1_000
"""What even the shortest trace counts for."""
LARGE_BYTES = 200_000

_Name = tuple[Key, bytes]
"""The whole of a trace's first item, which changes with each piece and with its deletion. So none is ever stale."""


class RecentTraces:
    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._lock = threading.Lock()
        self._in_use: WeakValueDictionary[_Name, Trace] = WeakValueDictionary()
        self._reading: WeakValueDictionary[_Name, threading.Lock] = WeakValueDictionary()
        self._kept: deque[Trace] = deque()
        self._size = 0

    def find(self, item: Item) -> Trace | None:
        return self._in_use.get((item.key, item.body))

    def share(self, item: Item, size: int, read: Callable[[], Trace | None]) -> Trace | None:
        """Reads a trace and keeps it. Of the threads that want a large one, one reads it for all."""
        name = (item.key, item.body)
        with self._reading.setdefault(name, threading.Lock()) if size > LARGE_BYTES else nullcontext():
            trace = self._in_use.get(name)
            if trace is None and (trace := read()):
                self._in_use[name] = trace
                self._keep(trace)
            return trace

    def _keep(self, trace: Trace) -> None:
        with self._lock:
            self._kept.append(trace)
            self._size += trace.head.size + BYTES_FOR_OBJECTS
            while self._size > self._max_bytes:
                self._size -= self._kept.popleft().head.size + BYTES_FOR_OBJECTS

    def clear(self) -> None:
        with self._lock:
            self._kept.clear()
            self._size = 0
