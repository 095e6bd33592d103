"""A judge's live statistics and health, from its tallies."""

from collections import defaultdict
from collections.abc import Callable, Container
from typing import Any, NamedTuple

from judgestack_core.api.alerts import HealthReport
from judgestack_core.api.stats import Corrected, JudgeHealth, Point, Rate, Stats, StatsQuery
from judgestack_core.domain.alignment.summary import Correction
from judgestack_core.domain.judges.judge import Judge
from judgestack_core.domain.judges.verdict_types import Metric, VerdictType
from judgestack_core.domain.stats import intervals
from judgestack_core.domain.stats.intervals import Estimate
from judgestack_core.domain.stats.tally import Totals, cost_in
from judgestack_core.domain.times import CLOCK_SKEW, DAY, END_OF_TIME, HOUR, MINUTE, parse_duration
from judgestack_core.errors import Invalid
from judgestack_core.services.context import Context
from judgestack_core.services.judges.lookup import alignment_summary, require_judge

FAILING_SHARE = 0.2
MIN_FAILURES = 3
MIN_UNMATCHED = 10
_NOT_FAULTS = ("model_busy", "budget_reserved", "cancelled", "model_loading")


def resolution_for(seconds: float) -> int:
    if seconds <= 6 * HOUR:
        return MINUTE
    return HOUR if seconds <= 7 * DAY else DAY


def totals_since(
    context: Context, judge: Judge, seconds: float, versions: Container[int] | None
) -> tuple[int, dict[int, Totals]]:
    """The start of the bucket in which the range begins, and the totals of each bucket from there on."""
    resolution = resolution_for(seconds)
    since = int(max(context.now - seconds, 0)) // resolution * resolution
    # A trace that is dated in the future is in no range yet, except in all of time.
    until = context.now + CLOCK_SKEW if since else END_OF_TIME
    buckets: dict[int, Totals] = defaultdict(lambda: Totals(judge.spec.scale))
    for start, series, counters in context.store.tallies.buckets(judge.id, resolution, since, until):
        is_wanted = not series.replaced if versions is None else series.version in versions
        if is_wanted:
            buckets[start].add(series, counters)
    return since, buckets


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
    since, buckets = totals_since(context, judge, seconds, [query.version] if query.version else None)
    whole, summary = overall(judge, buckets), alignment_summary(context, judge)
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
        corrected=summary.correction and corrected(verdict_type, summary.correction),
        health=health(context, latest),
        series=[Point(start=start, **_figures(verdict_type, each)) for start, each in buckets.items() if each.seen],
    )


def _figures(verdict_type: VerdictType, totals: Totals) -> dict[str, Any]:
    return {
        "seen": totals.seen,
        "scored": totals.scored,
        "failed": totals.failed,
        "pending": totals.pending,
        "skipped": totals.by("skipped"),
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


def glance(context: Context, judge: Judge) -> Glance:
    _, buckets = totals_since(context, judge, 30 * DAY, None)
    whole, verdict_type = overall(judge, buckets), judge.spec.verdict_type
    commonest = next(iter(whole.by("class")), "")
    metric = verdict_type.headline or Metric("rate", verdict_type.scale, commonest)
    samples = [totals.sample(metric) for totals in buckets.values() if totals.rated]
    shares = [sample.successes / sample.trials for sample in samples]
    return Glance(whole.estimate(metric), None if verdict_type.headline else commonest, shares)


def health_reports(context: Context) -> list[HealthReport]:
    """The watch that every continuous judge is under, with or without an alert."""
    found = ((judge, health(context, judge)) for judge in context.store.judges.continuous())
    return [
        HealthReport(status=each.status, detail=each.detail, judge_id=judge.id, judge_name=judge.spec.name)
        for judge, each in found
    ]


def health(context: Context, judge: Judge) -> JudgeHealth:
    """From the current version's traces of this hour and the last."""
    if judge.continuous_since is None:
        return JudgeHealth(status="idle", detail="the judge runs only on demand")
    totals = Totals(judge.spec.scale)
    since, until = context.now // HOUR * HOUR - HOUR, context.now + CLOCK_SKEW
    for _, series, counters in context.store.tallies.buckets(judge.id, HOUR, since, until):
        if series.version in judge.alike_versions:
            totals.add(series, counters)
    faults = totals.by("failed") | {code: n for code, n in totals.by("waiting").items() if code not in _NOT_FAULTS}
    skips = {code: n for code, n in totals.by("skipped").items() if code not in ("sampled_out", "own_call")}
    broken = sum(faults.values())
    if broken >= MIN_FAILURES and broken >= FAILING_SHARE * (broken + totals.scored):
        detail = f"{broken} recent traces have no verdict, most because of {max(faults, key=faults.__getitem__)}"
        return JudgeHealth(status="failing", detail=detail)
    if "over_budget" in skips:
        return JudgeHealth(
            status="over_budget", detail=f"the daily budget left {skips['over_budget']} recent traces unscored"
        )
    if sum(skips.values()) >= MIN_UNMATCHED and not totals.scored + totals.pending + totals.failed:
        return JudgeHealth(
            status="matching_nothing", detail=f"every recent trace was skipped, most as {next(iter(skips))}"
        )
    return (
        JudgeHealth(status="ok", detail="scoring")
        if totals.seen
        else JudgeHealth(status="idle", detail="this version has seen no recent traces")
    )
