"""Taking a long list a part at a time."""

import time
from collections.abc import Iterator, Sequence
from typing import Generic, NamedTuple, TypeVar

from judgestack_core.errors import Invalid

COUNTING_SECONDS = 20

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


def check_deadline(deadline: float) -> None:
    """For a total that needs a whole list to be read. A refusal is better than a total that is too low."""
    if time.monotonic() > deadline:
        message = "there are too many to search or count in one request; use the lists under /v1, which page by cursor"
        raise Invalid(message, "too_many_to_count")
