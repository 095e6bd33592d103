"""Taking a long list a part at a time."""

import time
from collections.abc import Iterable
from typing import NamedTuple

GATHERING_SECONDS = 10


class Window(NamedTuple):
    """Which page of a list to read. `since` is included and `until` is not."""

    limit: int = 100
    cursor: str | None = None
    since: float | None = None
    until: float | None = None


class Page[T](NamedTuple):
    items: list[T]
    next_cursor: str | None


class Gathered[T](NamedTuple):
    items: list[T]
    is_whole: bool


def gather[T](batches: Iterable[Iterable[T]]) -> Gathered[T]:
    """Reads a list for its total, or as much of it as there is time for."""
    deadline, items = time.monotonic() + GATHERING_SECONDS, list[T]()
    for number, batch in enumerate(batches):
        items += batch
        if number and time.monotonic() > deadline:
            return Gathered(items, False)
    return Gathered(items, True)
