"""Stops calling a model that is down, and probes it until it is back."""

import threading
from collections.abc import Callable

from judgestack_core.domain.evaluation.verdict import Failure

FAILURES_TO_OPEN = 8
"""Of different requests, with no answer between them, so that one bad trace cannot stop the others."""
MAX_PAUSE = 15
MAX_REMEMBERED = 1_000
PROBE_SECONDS = 2


class Breaker:
    """One model's, in one process. A request is known to it by a hash of its text."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock, self._lock = clock, threading.Lock()
        self._failed: set[int] = set()
        self._cause: Failure | None = None
        """Set while it is open."""
        self._pause = self._probed_at = self._batch_at = 0.0

    def note(self, request: int, failure: Failure | None) -> None:
        """Any answer closes it, even one that refuses that input. Rate limits are the limiter's business."""
        with self._lock:
            if failure is None or failure.remedy == "fail":
                self._failed.clear()
                self._cause = None
            elif failure.code != "rate_limited":
                if len(self._failed) < MAX_REMEMBERED:
                    self._failed.add(request)
                if len(self._failed) >= FAILURES_TO_OPEN:
                    self._open(failure)

    def _open(self, cause: Failure) -> None:
        if self._cause is None:
            self._pause, self._probed_at, self._batch_at = 1, self._clock(), self._clock()
        self._cause = cause

    def refusal(self, request: int) -> Failure | None:
        """None if the call may be made, which while it is open makes it the probe."""
        with self._lock:
            if self._cause is None:
                return None
            # A request that has failed before may be at fault itself, so others get the first chance.
            pause = self._pause * (2 if request in self._failed else 1)
            if self._clock() >= self._probed_at + pause:
                self._probed_at, self._pause = self._clock(), min(2 * self._pause, MAX_PAUSE)
                return None
            code, remedy = self._cause.code, self._cause.remedy
        # The cause's own message could quote another workspace's text.
        message = f"calls to the model are paused after many failed as {code}; `judgestack models check` says why"
        return Failure(code=code, message=message, remedy=remedy)

    @property
    def is_open(self) -> bool:
        return self._cause is not None

    def delay_for_batch(self, usual: float) -> float:
        """How long queued work should stay queued. While it is open, one batch at a time goes ahead, to probe."""
        with self._lock:
            since = self._clock() - self._batch_at
            if self._cause is None or since >= self._pause:
                self._batch_at = self._clock()
                return 0
            return PROBE_SECONDS if since < PROBE_SECONDS else usual
