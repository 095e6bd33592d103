"""What this process knows of providers' caches, so that a prefix is written once, and only to be read again."""

import asyncio
import time
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from judgestack_core.providers.request import ModelRequest, Prefix

LIFE_SECONDS = 280
"""A little under the shortest that any provider keeps an entry."""
MAX_MARKS = 4
MAX_REMEMBERED = 50_000


class _Recent:
    def __init__(self) -> None:
        self._noted_at: OrderedDict[int, float] = OrderedDict()

    def __contains__(self, key: int) -> bool:
        return key in self._noted_at and self._noted_at[key] > time.monotonic() - LIFE_SECONDS

    def add(self, key: int) -> None:
        self._noted_at[key] = time.monotonic()
        self._noted_at.move_to_end(key)
        if len(self._noted_at) > MAX_REMEMBERED:
            self._noted_at.popitem(last=False)


class PromptCache:
    """Used on the proxy's loop only."""

    def __init__(self) -> None:
        self._warm, self._seen = _Recent(), _Recent()
        self._writing: dict[int, asyncio.Future[None]] = {}

    def being_written(self, request: ModelRequest[Any]) -> asyncio.Future[None] | None:
        """Ends with the call that is writing one of the request's prefixes. An entry can be read only after that."""
        return next((self._writing[each.key] for each in request.prefixes if each.key in self._writing), None)

    @contextmanager
    def marks_for(self, request: ModelRequest[Any]) -> Iterator[list[Prefix]]:
        """The prefixes to mark in a call, which is made inside the block."""
        marks = [each for each in request.prefixes if each.key in self._warm or self._is_worth_writing(request, each)]
        marks = [*marks[:1], *marks[1:][1 - MAX_MARKS :]]
        new = {each.key: asyncio.get_running_loop().create_future() for each in marks if each.key not in self._warm}
        self._writing |= new
        for each in (each for each in request.prefixes if each.is_stable):
            self._seen.add(each.key)
        try:
            yield marks
        finally:
            for key in new:
                self._writing.pop(key).set_result(None)

    def note_answered(self, marks: list[Prefix]) -> None:
        for each in marks:
            self._warm.add(each.key)

    def _is_worth_writing(self, request: ModelRequest[Any], prefix: Prefix) -> bool:
        """Another request is waiting to read it, or it has come before and so is likely to come again."""
        return prefix.key not in self._writing and (prefix.key in request.shared or prefix.key in self._seen)
