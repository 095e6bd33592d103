"""A judge's counters over a range of time: from its tallies, or for a slice, from its facts."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from judgestack_core.domain.judges.judge import Judge
from judgestack_core.domain.judges.verdict_types import VerdictType
from judgestack_core.domain.queue_messages import Compact
from judgestack_core.domain.stats.tally import Series, Totals
from judgestack_core.domain.times import CLOCK_SKEW, DAY, END_OF_TIME, HOUR, MINUTE, parse_duration
from judgestack_core.errors import Invalid
from judgestack_core.services.context import Context
from judgestack_core.services.results.lineage import Lineage
from judgestack_core.services.traces.slices import Slice
from judgestack_core.store.slices.cube import Cube
from judgestack_core.store.slices.facts import Facts

Bucket = tuple[int, Series, dict[str, int]]


def resolution_for(seconds: float) -> int:
    if seconds <= 6 * HOUR:
        return MINUTE
    return HOUR if seconds <= 7 * DAY else DAY


def range_seconds(context: Context, written: str, name: str = "range") -> float:
    try:
        return context.now if written == "all" else parse_duration(written)
    except ValueError as error:
        raise Invalid(f"{name}: {error}") from None


def start_of_range(context: Context, seconds: float) -> int:
    """The start of the bucket in which the range begins."""
    resolution = resolution_for(seconds)
    return int(max(context.now - seconds, 0)) // resolution * resolution


@dataclass
class Counted:
    since: int
    whole: Totals
    by_time: dict[int, Totals]
    other_versions: dict[int, Totals]
    groups: dict[int, Totals]
    """By the code of their value."""
    first_minutes: dict[int, int] = field(default_factory=dict)


class Counting:
    """Adds up the versions that ask what the judge does, unless told otherwise."""

    def __init__(
        self,
        context: Context,
        judge: Judge,
        chosen: Slice | None = None,
        *,
        all_versions: bool = False,
        only_as: VerdictType | None = None,
    ) -> None:
        """With `only_as`, just this version is counted, and is read as that type."""
        self._context, self._judge, self._slice = context, judge, chosen or Slice(context)
        self._current = (only_as or judge.spec.verdict_type).current
        lineage = Lineage(context, judge)
        self._is_wanted: Callable[[Series], bool] = lambda series: (
            not series.replaced and (all_versions or lineage.is_alike(series.version))
        )
        if only_as:
            self._is_wanted = lambda series: series.version == judge.version

    def last(self, seconds: float, group_by: str | None = None) -> Counted:
        return self.since(start_of_range(self._context, seconds), resolution_for(seconds), group_by)

    def since(self, since: int, resolution: int, group_by: str | None = None) -> Counted:
        context, where = self._context, self._slice.where
        # A trace that is dated in the future is in no range yet, except in all of time.
        until = context.now + CLOCK_SKEW if since else END_OF_TIME
        end = int(until // resolution + 1) * resolution
        buckets: Sequence[Bucket] = list(context.store.tallies.buckets(self._judge.id, resolution, since, until))
        groups = []
        if where or group_by:
            named = self._slice.named(*filter(None, [group_by]))
            with open_cube(context, self._judge.id, named, since, buckets) as cube:
                if where:
                    sums = cube.by_time(where, since, end, resolution)
                    buckets = [(each.group, each.series, each.counters) for each in sums]
                groups = list(cube.by_value(group_by, where, since, end)) if group_by else []
        by_time = self._add_up(each for each in buckets if self._is_wanted(each[1]))
        others = self._add_up(each for each in buckets if not (self._is_wanted(each[1]) or each[1].replaced))
        groups = [each for each in groups if self._is_wanted(each.series)]
        by_value = self._add_up((each.group, each.series, each.counters) for each in groups)
        # The groups are read at another moment than the tallies, and must add up to the whole.
        whole = Totals.of_all(self._judge.spec.scale, (by_value if group_by else by_time).values())
        counted = Counted(since, whole, by_time, others, {code: each for code, each in by_value.items() if each.seen})
        for each in groups:
            counted.first_minutes[each.group] = min(each.first_minute, counted.first_minutes.get(each.group, end))
        return counted

    def _add_up(self, buckets: Iterable[Bucket]) -> dict[int, Totals]:
        totals: dict[int, Totals] = defaultdict(lambda: Totals(self._judge.spec.scale))
        for start, series, counters in buckets:
            totals[start].add(series, counters, self._current)
        return dict(totals)


@contextmanager
def open_cube(
    context: Context, judge_id: str, named: Mapping[str, Mapping[int, str]], since: int, buckets: Iterable[Bucket]
) -> Iterator[Cube]:
    """Rows that have no dimensions are only in the tallies, so those of `buckets` are added to the facts."""
    unsliced = Facts()
    for start, series, counters in buckets:
        if not series.is_sliced:
            unsliced.add_bucket(start, series, counters)
    with context.store.slices.open(judge_id, named, since, unsliced) as cube:
        yield cube


def compact(context: Context, work: Compact) -> None:
    context.store.slices.compact(work.judge_id)
