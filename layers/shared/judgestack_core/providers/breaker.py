"""Stops calling a model that is down, and probes it until it is back.

Calls are stopped lane by lane, so that a judge whose own traces break the model stops no other judge.
"""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from judgestack_core.domain.evaluation.verdict import Failure

FAILURES_TO_OPEN = 8
"""Of different requests, with no answer between them, so that one bad trace cannot stop the others."""
FIRST_TRIAL_SECONDS = 0.3
MAX_PAUSE = 15
MAX_REMEMBERED = 20_000
NEWCOMER_SECONDS = 5
PROBE_SECONDS = 2
SECONDS_BETWEEN_TRIALS = 0.05


@dataclass
class _Trouble:
    """What has happened in one lane since its last answer."""

    failed: set[int] = field(default_factory=set)
    cause: Failure | None = None
    """Set while the lane is stopped."""
    pause: float = 1
    probed_at: float = 0
    batch_at: float = 0
    refused: set[int] = field(default_factory=set)
    newcomers: int = 0
    newcomers_at: float = 0

    def lets_in_newcomer(self, request: int, now: float) -> bool:
        """The requests that are waiting may be at fault themselves, so a few that have just come are tried too."""
        if now >= self.newcomers_at + NEWCOMER_SECONDS:
            self.newcomers, self.newcomers_at = 0, now
        is_new = request not in self.refused and request not in self.failed and len(self.refused) < MAX_REMEMBERED
        self.newcomers += is_new
        return is_new and self.newcomers <= FAILURES_TO_OPEN


class Breaker:
    """One model's, in one process. A request is known to it by a hash of its text."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock, self._lock = clock, threading.Lock()
        self._lanes: dict[str, _Trouble] = {}
        self._next_trial: float | None = None
        """Set from when a lane is stopped until the model answers anyone."""
        self._first_trials: dict[str, float] = {}

    def note(self, lane: str, request: int, failure: Failure | None) -> None:
        """Any answer lets the lane go on, even one that refuses that input. Rate limits are the limiter's business."""
        with self._lock:
            if failure is None or failure.remedy == "fail":
                self._lanes.pop(lane, None)
                self._next_trial = None
                self._first_trials.clear()
            elif failure.code != "rate_limited":
                trouble = self._lanes.setdefault(lane, _Trouble())
                if len(trouble.failed) < MAX_REMEMBERED:
                    trouble.failed.add(request)
                if len(trouble.failed) >= FAILURES_TO_OPEN:
                    self._stop(trouble, failure)

    def _stop(self, trouble: _Trouble, cause: Failure) -> None:
        if trouble.cause is None:
            trouble.probed_at = trouble.batch_at = self._clock()
            self._next_trial = self._next_trial or time.monotonic()
        trouble.cause = cause

    @property
    def is_calm(self) -> bool:
        return self._next_trial is None

    def holds_back(self, lane: str) -> bool:
        """While the model may be down for all, the lanes that are not stopped find out with a trickle of calls.

        A lane whose first call has not failed within a moment goes ahead, since waiting for a slow answer would be
        another lane's trouble holding it up.
        """
        with self._lock:
            if self._next_trial is None or self.has_stopped(lane):
                return False
            if lane not in self._lanes:
                is_first = lane not in self._first_trials
                began = self._first_trials.setdefault(lane, time.monotonic())
                return not is_first and time.monotonic() < began + FIRST_TRIAL_SECONDS
            if time.monotonic() < self._next_trial:
                return True
            self._next_trial = time.monotonic() + SECONDS_BETWEEN_TRIALS
            return False

    def refusal(self, lane: str, request: int) -> Failure | None:
        """None if the call may be made, which in a stopped lane makes it the probe."""
        with self._lock:
            trouble = self._lanes.get(lane)
            if trouble is None or trouble.cause is None:
                return None
            if trouble.lets_in_newcomer(request, self._clock()):
                return None
            trouble.refused.update([request] if len(trouble.refused) < MAX_REMEMBERED else [])
            # A request that has failed before may be at fault itself, so others get the first chance.
            pause = trouble.pause * (2 if request in trouble.failed else 1)
            if self._clock() >= trouble.probed_at + pause:
                trouble.probed_at, trouble.pause = self._clock(), min(2 * trouble.pause, MAX_PAUSE)
                return None
            code, remedy = trouble.cause.code, trouble.cause.remedy
        # The cause's own message could quote another trace's text.
        message = f"calls to the model are paused after many failed with {code}; `judgestack models check` says why"
        return Failure(code=code, message=message, remedy=remedy)

    def has_stopped(self, lane: str) -> bool:
        trouble = self._lanes.get(lane)
        return trouble is not None and trouble.cause is not None

    def delay_for_batch(self, lane: str, usual: float) -> float:
        """How long queued work should stay queued. In a stopped lane, one batch at a time goes ahead, to probe."""
        with self._lock:
            trouble = self._lanes.get(lane)
            if trouble is None or trouble.cause is None:
                return 0
            since = self._clock() - trouble.batch_at
            if since >= trouble.pause:
                trouble.batch_at = self._clock()
                return 0
            return PROBE_SECONDS if since < PROBE_SECONDS else usual
