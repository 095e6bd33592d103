"""A judge's live statistics and health, as a whole and by slice."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from judgestack_core.api.stats import Corrected, Group, Point, Rate, Stats, StatsQuery
from judgestack_core.domain.alignment.summary import Correction
from judgestack_core.domain.judges.judge import Judge
from judgestack_core.domain.judges.verdict_types import Metric, VerdictType
from judgestack_core.domain.stats.intervals import Estimate
from judgestack_core.domain.stats.tally import Totals, cost_in
from judgestack_core.domain.times import DAY, HOUR
from judgestack_core.services.context import Context
from judgestack_core.services.judges.lookup import alignment_summary, require_judge
from judgestack_core.services.results import recount
from judgestack_core.services.results.health import health_of
from judgestack_core.services.results.lineage import Lineage
from judgestack_core.services.results.totals import Counted, Counting, range_seconds, resolution_for
from judgestack_core.services.traces import slices


def for_judge(context: Context, judge_id: str, query: StatsQuery) -> Stats:
    latest = require_judge(context, judge_id)
    judge = require_judge(context, judge_id, query.version) if query.version else latest
    verdict_type = judge.spec.verdict_type_under(latest.spec)
    seconds, chosen = range_seconds(context, query.range), slices.read(context, query.where)
    key = query.group_by and slices.require_key(context, "group_by", query.group_by)
    counting = Counting(
        context, judge, chosen, all_versions=query.all_versions, only_as=verdict_type if query.version else None
    )
    counted, summary = counting.last(seconds, key), alignment_summary(context, judge)
    since, whole = counted.since, counted.whole
    correction = None if chosen.where else summary.correction  # The labels stand for all of the traffic.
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
        series=_points(verdict_type, counted.by_time),
        changes=Lineage(context, latest).changes(since),
        other_versions=_points(verdict_type, counted.other_versions),
        groups=_groups(verdict_type, counted, partial(chosen.name, key)) if key else None,
        recounting=recount.progress(context) if key or chosen.where else None,
    )


def _groups(verdict_type: VerdictType, counted: Counted, name_of: Callable[[int], str | None]) -> list[Group]:
    groups = [
        Group(
            value=name_of(code),
            first_seen=counted.first_minutes[code],
            category_rates=_category_rates(verdict_type, totals),
            **_figures(verdict_type, totals),
        )
        for code, totals in counted.groups.items()
    ]
    return sorted(groups, key=lambda group: (-group.seen, group.value or ""))


def rates(verdict_type: VerdictType, totals: Totals) -> dict[str, Any]:
    figures = {"verdicts": totals.rated, "category_rates": _category_rates(verdict_type, totals)}
    return figures | _headline(verdict_type, totals.estimate)


def _points(verdict_type: VerdictType, buckets: dict[int, Totals]) -> list[Point]:
    return [Point(start=start, **_figures(verdict_type, each)) for start, each in buckets.items() if each.seen]


def _figures(verdict_type: VerdictType, totals: Totals) -> dict[str, Any]:
    return {
        "seen": totals.seen,
        "scored": totals.scored,
        "rated": totals.rated,
        "failed": totals.failed,
        "pending": totals.pending,
        "skipped": totals.by("skipped"),
        "design_effect": totals.design_effect,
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
    return {name: _rate(totals.share_of(count)) for name, count in counts.items()}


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
    metric: Metric
    trend: list[float]
    """The figure on each day that has verdicts, from 0 to 1. If only one day has any, in each of its hours."""
    coverage: float | None


def glance(context: Context, judge: Judge) -> Glance:
    counting = Counting(context, judge)
    counted = counting.last(30 * DAY)
    whole = counted.whole
    metric = judge.spec.verdict_type.summary_metric(whole.by("class"))
    days = [start for start, totals in counted.by_time.items() if totals.rated]
    points = counting.since(days[0], HOUR).by_time if len(days) == 1 else counted.by_time
    samples = [totals.sample(metric) for totals in points.values() if totals.rated]
    shares = [sample.successes / sample.trials for sample in samples]
    return Glance(whole.estimate(metric), metric, shares, whole.coverage)
