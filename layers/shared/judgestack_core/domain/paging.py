"""Taking a long list a part at a time."""

from collections.abc import Iterator, Sequence
from typing import Generic, NamedTuple, TypeVar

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
