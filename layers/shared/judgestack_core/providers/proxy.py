"""The model proxy: synchronous to its callers, with every call on one long-lived event loop."""

import asyncio
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

from judgestack_core.providers.batch import Batch, Twins
from judgestack_core.providers.breaker import Breaker
from judgestack_core.providers.call import ModelCall
from judgestack_core.providers.connection import Connections
from judgestack_core.providers.limiter import ConcurrencyLimiter
from judgestack_core.providers.prompt_cache import PromptCache
from judgestack_core.providers.request import ModelRequest, Outcome


class Proxy:
    def __init__(
        self,
        connections: Connections,
        concurrency: int,
        new_loop: Callable[[], asyncio.AbstractEventLoop],
        clock: Callable[[], float],
    ) -> None:
        self._connections, self._concurrency = connections, concurrency
        self._everything = ConcurrencyLimiter(concurrency)
        self._limiters: dict[str, ConcurrencyLimiter] = {}
        self._breakers: dict[str, Breaker] = defaultdict(partial(Breaker, clock))
        self._cache = PromptCache()
        self._twins: Twins = {}
        self._is_closed = False
        self._loop = new_loop()
        threading.Thread(target=self._loop.run_forever, name="model-proxy", daemon=True).start()

    def batch(self, deadline: float, mark: str) -> Batch[Any, Any]:
        """An empty batch. Each request started in it has an outcome by `deadline`, which is monotonic."""

        def call_for[T](request: ModelRequest[T]) -> ModelCall[T] | None:
            if self._is_closed:
                return None
            limiters, breaker = self._limiters_for(request), self.breaker(request.model.reference)
            return ModelCall(request, self._connections, limiters, breaker, self._cache, deadline, mark)

        return Batch(self._loop, call_for, self._twins)

    def ask[T](self, request: ModelRequest[T], deadline: float, mark: str) -> Outcome[T]:
        batch: Batch[None, T] = self.batch(deadline, mark)
        batch.start({None: request})
        while not (outcomes := batch.collect()):
            pass
        return outcomes[None]

    def breaker(self, model: str) -> Breaker:
        return self._breakers[model]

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
