"""Facts: signed changes to a judge's counters, each with the codes of its dimensions.

Counters for every combination of dimensions would be as many as the verdicts, and each would cost a write. So one
item of facts joins each transaction that changes the tallies, and sums are taken when they are read.
"""

import os
import random
import re
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from judgestack_core.domain import jsontext
from judgestack_core.domain.archive import Fact
from judgestack_core.domain.identifiers import digest
from judgestack_core.domain.stats.tally import Series
from judgestack_core.domain.traces.dimensions import code_of
from judgestack_core.ports.table import Put
from judgestack_core.store.documents import pack

SHARDS = 4
LABELS = {"minute": "BIGINT", "version": "INTEGER", "scale": "VARCHAR", "replaced": "BOOLEAN"}
LABELS |= {"class": "VARCHAR", "notes": "VARCHAR"}
"""A fact's `n` is added to the counter of its class, and to each counter that its notes name."""
COUNTERS = ("latency_ms", "sum", "squares", "siblings", "nanodollars", "unpriced")
AMOUNTS = ("n", "stored", *COUNTERS)
"""`stored` is like `n`, but falls again when the trace is deleted."""
NOTE_SEPARATOR = "\x1f"


@lru_cache(maxsize=1024)
def column_of(key: str) -> str:
    """A key can be any text. Its column's name is safe in SQL."""
    return f"d{digest(key, length=10)}"


def columns_in(facts: Iterable[Fact]) -> set[str]:
    """The dimensions' columns. No other name can get into SQL this way."""
    return {name for name in set().union(*facts) if re.fullmatch("d[0-9a-f]{10}", name)}


def log_partition(workspace_id: str, judge_id: str, shard: int) -> str:
    return f"{workspace_id}#facts#{judge_id}#{shard}"


def log_position() -> str:
    return f"{time.time_ns() // 1000:014x}"


class _Label(NamedTuple):
    minute: int
    series: Series
    names: tuple[str, ...]
    dimensions: tuple[tuple[str, str], ...]


class Facts:
    def __init__(self) -> None:
        self._amounts: dict[_Label, Counter[str]] = defaultdict(Counter)

    def __len__(self) -> int:
        return len(self._amounts)

    def amounts(self, minute: int, series: Series, names: Iterable[str], dimensions: Mapping[str, str]) -> Counter[str]:
        """The amounts to add to, for a row that has these counters."""
        named = tuple(name for name in names if name not in COUNTERS)
        return self._amounts[_Label(minute, series, named, tuple(dimensions.items()))]

    def add_bucket(self, start: int, series: Series, counters: Mapping[str, int]) -> None:
        """Takes in a tally of rows that have no dimensions."""
        for name, amount in counters.items():
            if name == "cost":  # Format 1 counted millionths of a dollar.
                self.amounts(start, series, (), {})["nanodollars"] += amount * 1000
            else:
                self.amounts(start, series, [name], {})[name if name in COUNTERS else "n"] += amount

    def as_json(self) -> bytes:
        """The objects of a JSON array, without its brackets, so that several can be joined."""
        listed = (_as_object(label, amounts) for label, amounts in self._amounts.items() if any(amounts.values()))
        return jsontext.dump(list(listed))[1:-1]

    def as_item(self, workspace_id: str, judge_id: str) -> Put | None:
        """Two lines: the columns of the dimensions, and the facts."""
        if not (data := self.as_json()):
            return None
        columns = {column_of(key) for label in self._amounts for key, _ in label.dimensions}
        key = (log_partition(workspace_id, judge_id, random.randrange(SHARDS)), log_position() + os.urandom(3).hex())
        return Put(key, pack(b"%s\n%s" % (" ".join(columns).encode(), data)))


def _as_object(label: _Label, amounts: Mapping[str, int]) -> dict[str, Any]:
    minute, series, names, dimensions = label
    fact: dict[str, Any] = {
        "minute": minute,
        "version": series.version,
        "scale": series.scale.key,
        "replaced": series.replaced,
    }
    fact["notes"] = NOTE_SEPARATOR.join(name for name in names if not name.startswith("class:"))
    fact["class"] = next((name.removeprefix("class:") for name in names if name.startswith("class:")), None)
    return fact | dict(amounts) | {column_of(key): code_of(key, value) for key, value in dimensions}
