"""Requests in flight, as the thread that made them sees them."""

import asyncio
import threading
from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from judgestack_core import telemetry
from judgestack_core.domain.evaluation.verdict import Failure
from judgestack_core.providers import merging
from judgestack_core.providers.request import CANCELLED, ModelRequest, Outcome

if TYPE_CHECKING:
    from judgestack_core.providers.call import ModelCall

COLLECT_SECONDS = 0.5
_CRASHED = Failure(code="evaluation_failed", message="Judgestack hit an internal error; its log says where")

Twins = dict[str, list[Callable[[Outcome[Any]], None]]]
"""For the identity of each request in flight in any batch, who else waits for its outcome."""


class Batch[K: Hashable, T]:
    """Each request has a key of the caller's choosing, under which its outcome is collected."""

    def __init__(
        self,
        loop: asyncio.AbstractEventLoop,
        call_for: Callable[[ModelRequest[T]], ModelCall[T] | None],
        twins: Twins,
    ) -> None:
        """`call_for` runs on the loop, and gives None once no more calls are to be made."""
        self._loop, self._call_for, self._twins = loop, call_for, twins
        self.unfinished: set[K] = set()
        """The keys whose outcomes have not been collected."""
        self._finished: dict[K, Outcome[T]] = {}
        self._changed = threading.Condition()
        self._tasks: dict[K, tuple[ModelCall[T], asyncio.Task[Outcome[T]], set[K]]] = {}
        """Each key's call, with all the keys that still want it."""

    def start(self, requests: Mapping[K, ModelRequest[T]]) -> None:
        for request in requests.values():
            _ = request.model.cost  # May import the price library, which must not stall the loop.
        if requests:
            self.unfinished.update(requests)
            self._loop.call_soon_threadsafe(self._create_tasks, dict(requests))

    def collect(self) -> dict[K, Outcome[T]]:
        """Waits a moment at most, so that a quick answer does not wait for a slow one, and returns what has come."""
        with self._changed:
            self._changed.wait_for(self._is_all_in, COLLECT_SECONDS)
            finished, self._finished = self._finished, {}
        self.unfinished.difference_update(finished)
        return finished

    def cancel(self, keys: Iterable[K], *, abandon: bool = False) -> None:
        """Their outcomes ask for a retry. A call in flight is left to finish, unless it is abandoned."""
        if listed := list(keys):
            self._loop.call_soon_threadsafe(self._cancel_tasks, listed, abandon)

    def _is_all_in(self) -> bool:
        return 0 < len(self._finished) == len(self.unfinished)

    def _create_tasks(self, requests: dict[K, ModelRequest[T]]) -> None:
        firsts = {}
        for key, request in requests.items():
            if request.identity in self._twins:
                self._twins[request.identity].append(partial(self._hand_over, key))
            else:
                firsts[key] = request
                self._twins |= {request.identity: []} if request.identity else {}
        for group in merging.groups_of(firsts):
            if call := self._call_for(merging.merged(group)):
                task = self._loop.create_task(call.run())
                task.add_done_callback(partial(self._end_task, group, call))
                self._tasks |= dict.fromkeys(group, (call, task, set(group)))
            else:
                self._end(group, Outcome.without_a_call(CANCELLED))

    def _cancel_tasks(self, keys: list[K], abandon: bool) -> None:
        for key in self._tasks.keys() & keys:
            call, task, wanted_by = self._tasks[key]
            wanted_by.discard(key)
            if not wanted_by:
                call.stop()
                if abandon or not call.in_flight:
                    task.cancel()

    def _end_task(self, group: dict[K, ModelRequest[T]], call: ModelCall[T], task: asyncio.Task[Outcome[T]]) -> None:
        for key in group:
            del self._tasks[key]
        if task.cancelled():
            self._end(group, call.outcome(None, CANCELLED))
        elif isinstance(error := task.exception(), Exception):
            # Its neighbours' answers are paid for, and asking again would most likely break in the same way.
            telemetry.log_crash(error)
            self._end(group, call.outcome(None, _CRASHED))
        else:
            self._end(group, task.result())

    def _end(self, group: dict[K, ModelRequest[T]], outcome: Outcome[T]) -> None:
        for key, own in merging.shared_out(group, outcome):
            for hand_over in self._twins.pop(group[key].identity or "", ()):
                hand_over(own.for_twin())
            self._hand_over(key, own)

    def _hand_over(self, key: K, outcome: Outcome[T]) -> None:
        with self._changed:
            self._finished[key] = outcome
            if self._is_all_in():
                self._changed.notify()
