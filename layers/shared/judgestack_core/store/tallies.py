"""Counters by judge and time. Every statistic is read from here or from `slices`, never from the verdicts."""

import random
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from judgestack_core.domain.evaluation.evaluation import Evaluation
from judgestack_core.domain.evaluation.verdict import Receipt
from judgestack_core.domain.judges.scale import scale_with_key
from judgestack_core.domain.stats.tally import Series, count_of_cost, counts_of, series_of
from judgestack_core.domain.times import DAY, END_OF_TIME, HOUR, MINUTE
from judgestack_core.ports.table import LAST, Add, Key, KeyRange, Table, Write
from judgestack_core.store.documents import until_written
from judgestack_core.store.slices.facts import COUNTERS, Facts

RESOLUTIONS = (MINUTE, HOUR, DAY)
MAX_SHARDS = 64
REFUSAL_SHARDS = 4
_SLICED = "s"

Counts = Sequence[tuple[str, int]]


class TallyChange:
    """What one transaction adds to one judge's counters."""

    def __init__(self, workspace_id: str, judge_id: str) -> None:
        self._workspace_id, self._judge_id = workspace_id, judge_id
        self._minutes: dict[tuple[int, Series], dict[str, int]] = {}
        self._buckets: set[tuple[int, int, Series]] = set()
        self._moves: set[tuple[int, Series]] = set()
        self._lifetime: Counter[str] = Counter()
        self._today: Counter[str] = Counter()
        self.facts = Facts()

    def __len__(self) -> int:
        """The most writes that it takes."""
        return len(self._buckets) + 3

    def count(self, evaluation: Evaluation, sign: int) -> None:
        counts = counts_of(evaluation)
        self._add(evaluation, counts, sign)
        if evaluation.dimensions and counts:
            amounts = self._amounts(evaluation, counts)
            amounts["n"] += sign * evaluation.weight
            amounts["stored"] += sign * evaluation.weight

    def count_deletion(self, evaluation: Evaluation) -> None:
        """The row's counts stay, but no longer keep its values' names alive."""
        if evaluation.dimensions and (counts := counts_of(evaluation)):
            self._amounts(evaluation, counts)["stored"] -= evaluation.weight

    def move(self, old: Evaluation, new: Evaluation) -> None:
        """For the same row with another placement."""
        self.count_with_cost(old, -1)
        self.count_with_cost(new, 1)
        if new.dimensions:  # A move between slices changes no count, and an export must still notice it.
            self._moves.add((int(new.trace_time or 0) // DAY * DAY, series_of(new)))

    def count_with_cost(self, evaluation: Evaluation, sign: int) -> None:
        self.count(evaluation, sign)
        if evaluation.receipt:
            self._add(evaluation, [count_of_cost(evaluation.receipt.cost_usd)], sign)

    def count_run(self) -> None:
        self._lifetime["runs"] += 1

    def spend(self, receipt: Receipt, live: Evaluation | None = None) -> None:
        """Money is never taken off again, whatever becomes of the verdict."""
        name, amount = count_of_cost(receipt.cost_usd)
        self._lifetime[name] += amount
        self._today[name] += amount
        self._today["cache_saved"] += round((receipt.cache_saved_usd or 0) * 1e9)
        self._today["screen_saved"] += round((receipt.screen_saved_usd or 0) * 1e9)
        if live:
            self._add(live, [(name, amount)], 1)

    def _add(self, evaluation: Evaluation, counts: Counts, sign: int) -> None:
        minute, series = int(evaluation.trace_time or 0) // MINUTE * MINUTE, series_of(evaluation)
        counters = self._minutes.get((minute, series))
        if counters is None:
            counters = self._minutes[minute, series] = defaultdict(int)
            self._buckets.update((size, minute // size * size, series) for size in RESOLUTIONS)
        for name, amount in counts:
            counters[name] += sign * amount
        if evaluation.dimensions:
            amounts = self._amounts(evaluation, counts_of(evaluation))
            amounts.update({name: sign * amount for name, amount in counts if name in COUNTERS})

    def _amounts(self, evaluation: Evaluation, counts: Counts) -> Counter[str]:
        minute, names = int(evaluation.trace_time or 0) // MINUTE * MINUTE, (name for name, _ in counts)
        return self.facts.amounts(minute, series_of(evaluation), names, evaluation.dimensions or {})

    def writes(self, conflicts: int = 0) -> list[Write]:
        """A quiet judge keeps to one shard, which is cheap to read. Each conflict spreads a writer over more."""
        shard = random.randrange(min(8**conflicts, MAX_SHARDS))
        merged: dict[Key, Counter[str]] = defaultdict(Counter)
        for (minute, series), counters in self._minutes.items():
            for size in RESOLUTIONS:
                merged[self._key(size, minute, series, shard)].update(counters)
        for day, series in self._moves:
            merged[self._key(DAY, day, series, shard)]["moves"] += 1
        merged[f"{self._workspace_id}#lifetime", f"{self._judge_id}#{shard}"] = self._lifetime
        merged[f"{self._workspace_id}#spend", f"{int(time.time()) // DAY * DAY}#{self._judge_id}#{shard}"] = self._today
        changed = {key: {name: n for name, n in counters.items() if n} for key, counters in merged.items()}
        log = self.facts.as_item(self._workspace_id, self._judge_id) if self.facts else None
        return [*(Add(key, counters) for key, counters in changed.items() if counters), *([log] if log else [])]

    def _key(self, size: int, moment: int, series: Series, shard: int) -> Key:
        name = f"{moment // size * size:010d}#{series.version}#{series.scale.key}#{series.replaced:d}#{shard}"
        return _partition(self._workspace_id, self._judge_id, size), name + (_SLICED if series.is_sliced else "")


def _partition(workspace_id: str, judge_id: str, resolution: int) -> str:
    return f"{workspace_id}#tally#{judge_id}#{resolution}"


class Tallies:
    def __init__(self, table: Table, workspace_id: str) -> None:
        self._table, self._workspace_id = table, workspace_id

    def buckets(
        self, judge_id: str, resolution: int, since: float, until: float = END_OF_TIME
    ) -> Iterator[tuple[int, Series, dict[str, int]]]:
        """The counters of every bucket that starts from `since` to `until`, oldest first."""
        partition = _partition(self._workspace_id, judge_id, resolution)
        for item in self._table.query(partition, KeyRange(f"{max(int(since), 0):010d}", f"{int(until):010d}#{LAST}")):
            start, version, scale, replaced, shard = item.key[1].split("#")
            series = Series(int(version), scale_with_key(scale), replaced == "1", shard.endswith(_SLICED))
            yield int(start), series, dict(item.counters)

    def between(self, judge_id: str, since: int, until: int) -> Iterator[tuple[int, Series, dict[str, int]]]:
        """The fewest buckets that cover just the minutes from `since` up to `until`."""

        def cover(first: int, end: int, sizes: Sequence[int]) -> Iterator[tuple[int, Series, dict[str, int]]]:
            if first < end and sizes:
                start = min(-(-first // sizes[-1]) * sizes[-1], end)
                stop = max(end // sizes[-1] * sizes[-1], start)
                yield from cover(first, start, sizes[:-1])
                yield from self.buckets(judge_id, sizes[-1], start, stop - 1) if start < stop else ()
                yield from cover(stop, end, sizes[:-1])

        return cover(since, until, RESOLUTIONS)

    def failures(self, judge_id: str) -> int:
        days = self.buckets(judge_id, DAY, 0)
        return sum(n for _, _, counters in days for name, n in counters.items() if name.startswith("failed:"))

    def spend(self, since: int) -> Iterator[tuple[int, str, Mapping[str, int]]]:
        """The start of a day on which money was spent, the judge's id, and the counters."""
        for item in self._table.query(f"{self._workspace_id}#spend", KeyRange(f"{since:010d}")):
            day, judge_id, _ = item.key[1].split("#")
            yield int(day), judge_id, item.counters

    def lifetime(self, judge_ids: Sequence[str]) -> dict[str, Counter[str]]:
        """The runs and the cost of judges whose ids are neighbours, as those on one page are."""
        totals: dict[str, Counter[str]] = defaultdict(Counter)
        if judge_ids:
            keys = KeyRange(min(judge_ids), f"{max(judge_ids)}#{LAST}")
            for item in self._table.query(f"{self._workspace_id}#lifetime", keys):
                totals[item.key[1].partition("#")[0]].update(item.counters)
        return totals


class Refusals:
    """How many requests and traces ingest has refused, by the hour and the cause."""

    def __init__(self, table: Table, owner: str) -> None:
        self._table, self._partition = table, f"{owner}#refusals"

    def add(self, counts: Mapping[str, int], now: float) -> None:
        def attempt() -> None:
            name = f"{int(now) // HOUR * HOUR:010d}#{random.randrange(REFUSAL_SHARDS)}"
            self._table.transact([Add((self._partition, name), counts)])

        until_written(attempt)

    def since(self, moment: float) -> Counter[str]:
        totals: Counter[str] = Counter()
        for item in self._table.query(self._partition, KeyRange(f"{int(moment):010d}")):
            totals.update(item.counters)
        return totals
