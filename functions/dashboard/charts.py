"""The geometry of the inline SVG charts. Templates draw it."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from judgestack_core.api.stats import Group, Point, Stats
from judgestack_core.domain.figures import as_figure
from judgestack_core.domain.judges.judge import JudgeSpec
from judgestack_core.domain.stats.intervals import Estimate, proportion
from judgestack_core.domain.times import DAY

WIDTH, HEIGHT = 880, 240
LEFT, RIGHT, TOP, BOTTOM = 46, 16, 12, 28
MAX_LINES = 6
MAX_RELEASES = 12
LABEL_WIDTH = 70


class Dot(NamedTuple):
    x: float
    y: float
    low: float
    high: float
    title: str


class Line(NamedTuple):
    name: str
    dots: list[Dot]

    @property
    def path(self) -> str:
        return " ".join(f"{dot.x},{dot.y}" for dot in self.dots)

    @property
    def band(self) -> str:
        return " ".join(
            [*(f"{dot.x},{dot.high}" for dot in self.dots), *(f"{dot.x},{dot.low}" for dot in reversed(self.dots))]
        )


class Chart:
    def __init__(self, first: float, last: float, step: int, bounds: tuple[float, float] | None = None) -> None:
        """Without `bounds` it shows shares, as percentages."""
        self._first, self._last, self._step = first, max(last, first + step), step
        self._bounds = bounds
        self.lines: list[Line] = []
        self.marks: list[tuple[float, str]] = []
        self.releases: list[tuple[float, str, bool]] = []
        """Each with whether there is room for its name."""
        self.others: list[Dot] = []
        """The figures of versions that ask something else, which no line joins to today's."""
        self.corrected: tuple[Dot, Dot] | None = None
        self.width, self.height, self.left, self.right = WIDTH, HEIGHT, LEFT, WIDTH - RIGHT

    def add(self, name: str, points: Sequence[tuple[float, Estimate]]) -> None:
        self.lines.append(Line(name, [self.dot(moment, estimate) for moment, estimate in points]))

    def mark(self, moment: float, text: str) -> None:
        self.marks.append((self._x(moment), text))

    def mark_release(self, moment: float, name: str) -> None:
        x, named = self._x(moment), [x for x, _, has_room in self.releases if has_room]
        self.releases.append((x, name, not named or x - named[-1] > LABEL_WIDTH))

    def dot(self, moment: float, estimate: Estimate) -> Dot:
        value, low, high = map(self._written, estimate)
        title = f"{self._date(moment)}: {value} ({low} to {high})"
        return Dot(self._x(moment), self._y(estimate.value), self._y(estimate.low), self._y(estimate.high), title)

    @property
    def levels(self) -> list[tuple[float, str]]:
        low, high = self._bounds or (0, 1)
        return [(self._y(value), self._written(value)) for value in (low + (high - low) * n / 4 for n in range(5))]

    @property
    def dates(self) -> list[tuple[float, str]]:
        steps = int((self._last - self._first) // self._step)
        moments = (self._first + n * self._step for n in range(0, steps + 1, steps // 6 + 1))
        return [(self._x(moment), self._date(moment)) for moment in moments]

    def _x(self, moment: float) -> float:
        share = min(max((moment - self._first) / (self._last - self._first), 0), 1)
        return round(LEFT + 12 + share * (WIDTH - LEFT - RIGHT - 30), 1)

    def _y(self, value: float) -> float:
        low, high = self._bounds or (0, 1)
        return round(TOP + (high - value) / (high - low) * (HEIGHT - TOP - BOTTOM), 1)

    def _written(self, value: float) -> str:
        return as_figure(value) if self._bounds else f"{value:.0%}"

    def _date(self, moment: float) -> str:
        time = datetime.fromtimestamp(moment, UTC)
        if self._step == DAY:
            return time.strftime("%d %b")
        return time.strftime("%H:%M" if self._last - self._first < 2 * DAY else "%d %b %H:%M")


def of_judge(spec: JudgeSpec, stats: Stats, releases: Sequence[Group], now: float) -> Chart | None:
    points = [point for point in stats.series if point.scored]
    others = [point for point in stats.other_versions if point.interval]
    if not points and not others:
        return None
    starts = [point.start for point in (*points, *others)]
    bounds = (spec.scale.low, spec.scale.high) if spec.verdict_type.is_numeric else None
    chart = Chart(stats.since or min(starts), max(now, *starts), stats.bucket_seconds, bounds)
    for change in stats.changes:
        chart.mark(change.at, f"v{change.version}")
    for release in releases[1:][-MAX_RELEASES:]:
        chart.mark_release(release.first_seen, release.value or "")
    chart.others = [chart.dot(start, figure) for start, figure in _figures(others)]
    if stats.categories:
        counted = [
            (point.start, point.categories, point.design_effect)
            for point in points
            if point.categories and any(point.categories.values())
        ]
        for name in sorted(stats.categories, key=stats.categories.__getitem__, reverse=True)[:MAX_LINES]:
            chart.add(
                name,
                [(start, share_of(each.get(name, 0), sum(each.values()), effect)) for start, each, effect in counted],
            )
        return chart
    chart.add("Mean score" if bounds else "Pass rate", _figures(points))
    if (corrected := stats.corrected) and corrected.interval and corrected.until >= stats.since:
        estimate = Estimate(corrected.pass_rate or corrected.mean or 0, *corrected.interval)
        start = corrected.since // stats.bucket_seconds * stats.bucket_seconds
        chart.corrected = (chart.dot(start, estimate), chart.dot(corrected.until, estimate))
    return chart


def share_of(count: int, total: int, design_effect: float) -> Estimate:
    return proportion(count / design_effect, total / design_effect)


def _figures(points: Sequence[Point]) -> list[tuple[float, Estimate]]:
    return [
        (each.start, Estimate(each.pass_rate or each.mean or 0, *each.interval)) for each in points if each.interval
    ]


def sparkline(shares: Sequence[float]) -> str:
    """Points in a box of 100 by 28."""
    return " ".join(
        f"{2 + 96 * n / max(len(shares) - 1, 1):.1f},{26 - 24 * share:.1f}" for n, share in enumerate(shares)
    )
