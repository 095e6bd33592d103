"""A judge's live statistics and health, from its tallies."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

from judgestack_core.api.stats import Corrected, JudgeHealth, Point, Rate, Stats, StatsQuery
from judgestack_core.domain.alignment.summary import AlignmentSummary, Correction
from judgestack_core.domain.judges.judge import Judge
from judgestack_core.domain.judges.verdict_types import Metric, VerdictType
from judgestack_core.domain.stats import intervals
from judgestack_core.domain.stats.intervals import Estimate
from judgestack_core.domain.stats.tally import Totals
from judgestack_core.domain.times import DAY, HOUR, MINUTE, parse_duration
from judgestack_core.errors import Invalid
from judgestack_core.services import judges
from judgestack_core.services.context import Context

FAILING_SHARE = 0.2
MIN_FAILURES = 3
MIN_UNMATCHED = 10
_NOT_FAULTS = ("model_busy", "budget_reserved", "cancelled", "model_loading")


def resolution_for(seconds: float) -> int:
    return MINUTE if seconds <= 6 * HOUR else HOUR if seconds <= 7 * DAY else DAY


def totals_since(context: Context, judge: Judge, seconds: float, version: int | None) -> tuple[int, dict[int, Totals]]:
    """The start of the bucket in which the range begins, and the totals of each bucket from there on."""
    resolution = resolution_for(seconds)
    since = int(max(context.now - seconds, 0)) // resolution * resolution
    buckets: dict[int, Totals] = defaultdict(lambda: Totals(judge.spec.scale))
    for start, series, counters in context.store.tallies.buckets(judge.id, resolution, since):
        if series.version == version or (version is None and not series.replaced):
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


def standing_of(context: Context, judge: Judge) -> AlignmentSummary:
    return (
        context.store.of_judge(AlignmentSummary, judge.id).get(AlignmentSummary.NAME) or AlignmentSummary()
    ).for_judge(judge.spec)


def for_judge(context: Context, judge_id: str, query: StatsQuery) -> Stats:
    latest = judges.require(context, judge_id)
    judge = judges.require(context, judge_id, query.version) if query.version else latest
    verdict_type = judge.spec.verdict_type_under(latest.spec)
    seconds = range_seconds(context, query.range)
    since, buckets = totals_since(context, judge, seconds, query.version)
    whole, standing = overall(judge, buckets), standing_of(context, judge)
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
        alignment=standing.alignment,
        alignment_status=standing.status,
        corrected=standing.correction and corrected(verdict_type, standing.correction),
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
        "cost_usd": None if totals.counters["unpriced"] else totals.counters["cost"] / 1_000_000,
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


def health(context: Context, judge: Judge) -> JudgeHealth:
    """From the current version's traces of this hour and the last."""
    if judge.continuous_since is None:
        return JudgeHealth(status="idle", detail="the judge runs only on demand")
    totals = Totals(judge.spec.scale)
    for _, series, counters in context.store.tallies.buckets(judge.id, HOUR, context.now // HOUR * HOUR - HOUR):
        if series.version == judge.version:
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
