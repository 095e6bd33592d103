"""The model proxy: synchronous to its callers, with every call on one long-lived event loop."""

import asyncio
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, Generic, TypeVar

from judgestack_core.domain.evaluation.verdict import Failure
from judgestack_core.providers.call import ModelCall
from judgestack_core.providers.connection import Connections
from judgestack_core.providers.limiter import ConcurrencyLimiter
from judgestack_core.providers.request import ModelRequest, Outcome

COLLECT_SECONDS = 0.5

T = TypeVar("T")


class Batch(Generic[T]):
    """Requests in flight."""

    def __init__(self, loop: asyncio.AbstractEventLoop, size: int) -> None:
        self._loop, self._uncollected, self._unfinished = loop, size, size
        self._finished: deque[tuple[int, Outcome[T] | BaseException]] = deque()
        self._all_finished = threading.Event()
        self._tasks: list[asyncio.Task[Outcome[T]]] = []

    def start(self, calls: Callable[[], Iterator[ModelCall[T]]]) -> None:
        for position, call in enumerate(calls()):
            self._tasks.append(self._loop.create_task(call.run()))
            self._tasks[-1].add_done_callback(partial(self._finish, position, call))

    def _finish(self, position: int, call: ModelCall[T], task: asyncio.Task[Outcome[T]]) -> None:
        if task.cancelled():
            stopped = Failure(code="cancelled", message="the call was stopped", remedy="retry", retry_after=0)
            self._finished.append((position, call.outcome(None, stopped)))
        else:
            self._finished.append((position, task.exception() or task.result()))
        self._unfinished -= 1
        if not self._unfinished:
            self._all_finished.set()

    def __iter__(self) -> Iterator[dict[int, Outcome[T]]]:
        """The outcomes by position, in groups, so that a quick answer does not wait for a slow one."""
        while self._uncollected:
            self._all_finished.wait(COLLECT_SECONDS)
            group: dict[int, Outcome[T]] = {}
            while self._finished:
                position, outcome = self._finished.popleft()
                if isinstance(outcome, BaseException):
                    self.cancel()
                    raise outcome
                group[position] = outcome
            self._uncollected -= len(group)
            yield group

    @property
    def is_finished(self) -> bool:
        return not self._unfinished

    def cancel(self) -> None:
        if not self.is_finished:
            self._loop.call_soon_threadsafe(lambda: [task.cancel() for task in self._tasks])


class Proxy:
    def __init__(
        self, connections: Connections, concurrency: int, new_loop: Callable[[], asyncio.AbstractEventLoop]
    ) -> None:
        self._connections, self._concurrency = connections, concurrency
        self._everything = ConcurrencyLimiter(concurrency)
        self._limiters: dict[str, ConcurrencyLimiter] = {}
        self._is_closed = False
        self._loop = new_loop()
        threading.Thread(target=self._loop.run_forever, name="model-proxy", daemon=True).start()

    def submit(self, requests: Sequence[ModelRequest[T]], seconds: float, mark: str) -> Batch[T]:
        """Starts every request. Each has an outcome within `seconds`."""
        deadline = time.monotonic() + seconds
        for request in requests:
            _ = request.model.cost  # May import the price library, which must not stall the loop.

        def calls() -> Iterator[ModelCall[T]]:
            return (ModelCall(each, self._connections, self._limiters_for(each), deadline, mark) for each in requests)

        batch: Batch[T] = Batch(self._loop, len(requests))
        self._loop.call_soon_threadsafe(batch.start, calls)
        if self._is_closed:
            batch.cancel()
        return batch

    def ask(self, requests: Sequence[ModelRequest[T]], seconds: float, mark: str) -> list[Outcome[T]]:
        outcomes = {
            position: each for group in self.submit(requests, seconds, mark) for position, each in group.items()
        }
        return [outcomes[position] for position in range(len(requests))]

    def _limiters_for(self, request: ModelRequest[Any]) -> tuple[ConcurrencyLimiter, ConcurrencyLimiter]:
        model = request.model
        if model.reference not in self._limiters:
            self._limiters[model.reference] = ConcurrencyLimiter(
                min(model.profile.max_concurrency or self._concurrency, self._concurrency)
            )
        return self._limiters[model.reference], self._everything

    def close(self, grace_seconds: float) -> None:
        """Starts no more calls, and stops those that outlast the grace. Their outcomes ask for a retry."""

        async def stop() -> None:
            self._everything.closed_until = time.monotonic() + 2 * grace_seconds + 1
            self._is_closed = True
            if tasks := asyncio.all_tasks() - {asyncio.current_task()}:
                await asyncio.wait(tasks, timeout=grace_seconds)
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            await self._connections.close()

        asyncio.run_coroutine_threadsafe(stop(), self._loop).result()
