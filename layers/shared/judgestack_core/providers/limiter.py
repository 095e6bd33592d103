"""Limits the calls in flight, shares them fairly between judges, and adapts to a provider's rate limit."""

import asyncio
import time
from collections import Counter, deque

MAX_KEPT = 32


class ConcurrencyLimiter:
    """A semaphore with lanes, which are named `group/lane`. Used on the proxy's loop only."""

    def __init__(self, maximum: int) -> None:
        self._maximum = maximum
        self._limit = float(maximum)
        self._in_flight = 0
        self._held: Counter[str] = Counter()
        self._held_by_group: Counter[str] = Counter()
        self._waiting: dict[str, deque[asyncio.Future[None]]] = {}
        self._cut_at = 0.0
        self.closed_until = 0.0

    async def enter(self, lane: str) -> None:
        if lane not in self._waiting and self._has_room(lane):
            self._take(lane)
            return
        turn = asyncio.get_running_loop().create_future()
        self._waiting.setdefault(lane, deque()).append(turn)
        self._admit()
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():
                self.leave(lane)
            raise

    def is_open_to(self, lane: str) -> bool:
        """Whether a call could start at once."""
        return lane not in self._waiting and self._has_room(lane) and self.closed_until <= time.monotonic()

    def leave(self, lane: str) -> None:
        self._in_flight -= 1
        for held, name in ((self._held, lane), (self._held_by_group, _group(lane))):
            held[name] -= 1
            if not held[name]:
                del held[name]
        self._admit()

    def succeeded(self) -> None:
        """After a cut, the limit grows back by a tenth with each round of calls."""
        self._limit = min(self._limit + 0.1, self._maximum)

    def throttled(self, started: float, retry_after: float | None) -> None:
        now = time.monotonic()
        # Calls that were already in flight at the last cut say nothing about the new limit.
        if started > self._cut_at:
            self._limit, self._cut_at = max(self._limit / 2, 1), now
        if retry_after:
            self.closed_until = max(self.closed_until, now + retry_after)

    def _has_room(self, lane: str) -> bool:
        """Of the last few places a lane gets only a part, so that even many slow judges leave some for the next."""
        limit = int(self._limit)
        free, kept = limit - self._in_flight, min(limit // 8, MAX_KEPT)
        if free > kept:
            return True
        if free > kept // 4:
            return self._held[lane] < free / 5
        # The very last are shared between groups, so that no number of lanes in one group can take them.
        return self._held_by_group[_group(lane)] < free / 3

    def _take(self, lane: str) -> None:
        self._in_flight += 1
        self._held[lane] += 1
        self._held_by_group[_group(lane)] += 1

    def _admit(self) -> None:
        while lane := next((lane for lane in self._waiting if self._has_room(lane)), None):
            turns = self._waiting.pop(lane)
            turn = turns.popleft()
            if turns:
                self._waiting[lane] = turns  # To the back, so that lanes take turns.
            if not turn.done():
                self._take(lane)
                turn.set_result(None)


def _group(lane: str) -> str:
    return lane.partition("/")[0]
