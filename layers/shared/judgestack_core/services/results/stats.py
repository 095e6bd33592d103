"""A judge's live statistics and health, from its tallies."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

from judgestack_core.api.stats import Corrected, Point, Rate, Stats, StatsQuery
from judgestack_core.domain.alignment.summary import Correction
from judgestack_core.domain.judges.judge import Judge
from judgestack_core.domain.judges.verdict_types import Metric, VerdictType
from judgestack_core.domain.stats import intervals
from judgestack_core.domain.stats.intervals import Estimate
from judgestack_core.domain.stats.tally import Series, Totals, cost_in
from judgestack_core.domain.times import CLOCK_SKEW, DAY, END_OF_TIME, HOUR, MINUTE, parse_duration
from judgestack_core.errors import Invalid
from judgestack_core.services.context import Context
from judgestack_core.services.judges.lookup import alignment_summary, require_judge
from judgestack_core.services.results.health import health_of
from judgestack_core.services.results.lineage import Lineage


def resolution_for(seconds: float) -> int:
    if seconds <= 6 * HOUR:
        return MINUTE
    return HOUR if seconds <= 7 * DAY else DAY


def totals_since(
    context: Context, judge: Judge, seconds: float, *, all_versions: bool = False
) -> tuple[int, dict[int, Totals]]:
    """The start of the bucket in which the range begins, and the totals of each bucket from there on.

    By default they cover the versions that ask what this one does.
    """
    since, wanted, _ = _split_totals(
        context, judge, judge.spec.verdict_type, seconds, _counted(context, judge, all_versions)
    )
    return since, wanted


def _counted(context: Context, judge: Judge, all_versions: bool) -> Callable[[Series], bool]:
    lineage = Lineage(context, judge)
    return lambda series: not series.replaced and (all_versions or lineage.is_alike(series.version))


def _split_totals(
    context: Context, judge: Judge, verdict_type: VerdictType, seconds: float, is_wanted: Callable[[Series], bool]
) -> tuple[int, dict[int, Totals], dict[int, Totals]]:
    resolution = resolution_for(seconds)
    since = int(max(context.now - seconds, 0)) // resolution * resolution
    # A trace that is dated in the future is in no range yet, except in all of time.
    until = context.now + CLOCK_SKEW if since else END_OF_TIME
    wanted: dict[int, Totals] = defaultdict(lambda: Totals(judge.spec.scale))
    others: dict[int, Totals] = defaultdict(lambda: Totals(judge.spec.scale))
    for start, series, counters in context.store.tallies.buckets(judge.id, resolution, since, until):
        if is_wanted(series):
            wanted[start].add(series, counters, verdict_type.current)
        elif not series.replaced:
            others[start].add(series, counters, verdict_type.current)
    return since, wanted, others


def overall(judge: Judge, buckets: dict[int, Totals]) -> Totals:
    whole = Totals(judge.spec.scale)
    for totals in buckets.values():
        whole.counters.update(totals.counters)
    return whole


def range_seconds(context: Context, written: str) -> float:
    try:
        return context.now if written == "all" else parse_duration(written)
    except ValueError as error:
        raise Invalid(f"range: {error}") from None


def for_judge(context: Context, judge_id: str, query: StatsQuery) -> Stats:
    latest = require_judge(context, judge_id)
    judge = require_judge(context, judge_id, query.version) if query.version else latest
    verdict_type = judge.spec.verdict_type_under(latest.spec)
    seconds = range_seconds(context, query.range)
    since, buckets, others = _split_totals(context, judge, verdict_type, seconds, _selection(context, judge, query))
    whole, summary = overall(judge, buckets), alignment_summary(context, judge)
    correction = summary.correction
    return Stats(
        **_figures(verdict_type, whole),
        judge_id=judge.id,
        type=judge.spec.type,
        version=query.version,
        since=since,
        bucket_seconds=resolution_for(seconds),
        failures=whole.by("failed"),
        waiting=whole.by("waiting"),
        category_rates=_category_rates(verdict_type, whole),
        mean_latency_ms=round(whole.counters["latency_ms"] / whole.scored, 1) if whole.scored else None,
        alignment=summary.alignment,
        alignment_status=summary.status,
        corrected=corrected(verdict_type, correction) if correction and correction.until >= since else None,
        health=health_of(context, latest),
        series=_points(verdict_type, buckets),
        changes=Lineage(context, latest).changes(since),
        other_versions=_points(verdict_type, others),
    )


def _selection(context: Context, judge: Judge, query: StatsQuery) -> Callable[[Series], bool]:
    if query.version:
        return lambda series: series.version == query.version
    return _counted(context, judge, query.all_versions)


def _points(verdict_type: VerdictType, buckets: dict[int, Totals]) -> list[Point]:
    return [Point(start=start, **_figures(verdict_type, each)) for start, each in buckets.items() if each.seen]


def _figures(verdict_type: VerdictType, totals: Totals) -> dict[str, Any]:
    return {
        "seen": totals.seen,
        "scored": totals.scored,
        "failed": totals.failed,
        "pending": totals.pending,
        "skipped": totals.by("skipped"),
        "shortened": totals.counters["shortened"],
        "coverage": totals.coverage,
        "missing": totals.missing,
        "cost_usd": cost_in(totals.counters),
        "categories": _category_counts(verdict_type, totals),
        **_headline(verdict_type, totals.estimate),
    }


def _category_counts(verdict_type: VerdictType, totals: Totals) -> dict[str, int] | None:
    """Includes the categories that only earlier versions had."""
    return dict.fromkeys(verdict_type.breakdown, 0) | totals.by("class") if verdict_type.breakdown else None


def _category_rates(verdict_type: VerdictType, totals: Totals) -> dict[str, Rate] | None:
    counts = _category_counts(verdict_type, totals)
    if not counts or not totals.rated:
        return None
    return {name: _rate(intervals.proportion(count, totals.rated)) for name, count in counts.items()}


def _headline(verdict_type: VerdictType, estimate_of: Callable[[Metric], Estimate | None]) -> dict[str, Any]:
    """The pass rate or the mean score, with its interval."""
    metric = verdict_type.headline
    estimate = metric and estimate_of(metric)
    return {metric.name: estimate.value, "interval": (estimate.low, estimate.high)} if metric and estimate else {}


def _rate(estimate: Estimate) -> Rate:
    return Rate(value=estimate.value, interval=(estimate.low, estimate.high))


def corrected(verdict_type: VerdictType, correction: Correction) -> Corrected:
    rates = {name: _rate(estimate) for name, estimate in correction.estimates.items()}
    return Corrected(
        **_headline(verdict_type, correction.estimate),
        categories=rates if verdict_type.breakdown else None,
        labels=correction.labels,
        traces=correction.traces,
        since=correction.since,
        until=correction.until,
    )


class Glance(NamedTuple):
    """A judge's last 30 days. A classification judge is shown by its commonest category."""

    figure: Estimate | None
    category: str | None
    daily_shares: list[float]
    """The figure on each day that has verdicts, from 0 to 1."""
    coverage: float | None


def glance(context: Context, judge: Judge) -> Glance:
    _, buckets = totals_since(context, judge, 30 * DAY)
    whole, verdict_type = overall(judge, buckets), judge.spec.verdict_type
    commonest = next(iter(whole.by("class")), "")
    metric = verdict_type.headline or Metric("rate", verdict_type.scale, commonest)
    samples = [totals.sample(metric) for totals in buckets.values() if totals.rated]
    shares = [sample.successes / sample.trials for sample in samples]
    return Glance(whole.estimate(metric), None if verdict_type.headline else commonest, shares, whole.coverage)
