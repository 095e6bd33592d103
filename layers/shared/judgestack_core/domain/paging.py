"""Taking a long list a part at a time."""

import time
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Generic, NamedTuple, TypeVar

GATHERING_SECONDS = 10

T = TypeVar("T")


class Window(NamedTuple):
    """Which page of a list to read. `since` is included and `until` is not."""

    limit: int = 100
    cursor: str | None = None
    since: float | None = None
    until: float | None = None


class Page(NamedTuple, Generic[T]):
    items: list[T]
    next_cursor: str | None


def chunks(items: Sequence[T], size: int) -> Iterator[Sequence[T]]:
    return (items[start : start + size] for start in range(0, len(items), size))


class Gathered(NamedTuple, Generic[T]):
    items: list[T]
    is_whole: bool


def gather(batches: Iterable[Iterable[T]]) -> Gathered[T]:
    """Reads a list for its total, or as much of it as there is time for."""
    deadline, items = time.monotonic() + GATHERING_SECONDS, list[T]()
    for number, batch in enumerate(batches):
        items += batch
        if number and time.monotonic() > deadline:
            return Gathered(items, False)
    return Gathered(items, True)


def batched(items: Iterable[T], size: int) -> Iterator[list[T]]:
    left = iter(items)
    while batch := list(islice(left, size)):
        yield batch
