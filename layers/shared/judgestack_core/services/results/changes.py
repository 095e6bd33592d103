"""What changed in a judge's verdicts between two periods or two values of a dimension, and in which slices."""

import math
from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from judgestack_core.api import slices as wire
from judgestack_core.domain import limits
from judgestack_core.domain.judges.judge import Judge
from judgestack_core.domain.judges.verdict_types import BadAnswer, Metric, VerdictType
from judgestack_core.domain.stats import changes
from judgestack_core.domain.stats.changes import Finding, Report
from judgestack_core.domain.stats.contrast import Contrast
from judgestack_core.domain.times import CLOCK_SKEW, DAY, MINUTE
from judgestack_core.domain.traces.dimensions import BUILT_IN, NONE, OTHER, Where, in_words
from judgestack_core.errors import Invalid
from judgestack_core.services.context import Context
from judgestack_core.services.judges.lookup import require_judge
from judgestack_core.services.results import change_wording, recount
from judgestack_core.services.results.lineage import Lineage
from judgestack_core.services.results.totals import Counting, open_cube, range_seconds
from judgestack_core.services.traces import slices
from judgestack_core.services.traces.slices import Slice
from judgestack_core.store.slices.cube import Cube, Figure, Side

BASELINE = 7 * DAY


class Comparison(NamedTuple):
    metric: Metric
    report: Report


def for_judge(context: Context, judge_id: str, query: wire.ChangesQuery) -> wire.Changes:
    judge, chosen = require_judge(context, judge_id), slices.read(context, query.where)
    by_value = query.dimension or query.from_value is not None or query.to_value is not None
    before, after = _values(context, judge, chosen, query) if by_value else _periods(context, chosen.where, query)
    metric, report = compare(context, judge, chosen, before, after, _metric(judge.spec.verdict_type, query.category))
    width = metric.scale.high - metric.scale.low
    found = wire.Changes(
        judge_id=judge.id,
        metric=f"rate({metric.counted})" if metric.name == "rate" else metric.name,
        category=str(metric.counted) if metric.name == "rate" else None,
        before=wire.Side(since=before.since, until=before.until, where=chosen.written(before.where)),
        after=wire.Side(since=after.since, until=after.until, where=chosen.written(after.where)),
        explanation=report.explanation,
        summary="",
        overall=_difference(metric, report.overall),
        like_for_like=report.like_for_like and report.like_for_like.shift.change * width,
        findings=[_finding(metric, chosen, each) for each in report.findings],
        mix=[
            wire.MixShift(key=key, value=chosen.name(key, code), share_before=old, share_after=new)
            for key, code, old, new in report.mix
        ],
        recounting=recount.progress(context),
    )
    compared = f"This compares {in_words(found.after.where)} with {in_words(found.before.where)}. " if by_value else ""
    found.summary = compared + change_wording.of_changes(metric, found)
    return found


def periods(since: int, until: float, where: Where, baseline: float = BASELINE) -> tuple[Side, Side]:
    """A period, and the one before it."""
    return Side(max(since - int(baseline), 0), since, where), Side(since, math.ceil(until / MINUTE) * MINUTE, where)


def compare(
    context: Context, judge: Judge, chosen: Slice, before: Side, after: Side, metric: Metric | None
) -> Comparison:
    """Without a metric, that of the category which moved most."""
    tallies, verdict_type, lineage = context.store.tallies, judge.spec.verdict_type, Lineage(context, judge)
    buckets = [each for span in {before[:2], after[:2]} for each in tallies.between(judge.id, *span)]
    versions = {series.version for _, series, _ in buckets if lineage.is_alike(series.version)}
    names = {name.removeprefix("class:") for *_, counters in buckets for name in counters if name.startswith("class:")}
    keys = [key for key in context.store.dimensions.all_keys() if key not in after.where]
    if recount.progress(context):  # A key that is half counted would look like a shift in the mix.
        keys = [key for key in keys if key in BUILT_IN]
    figure, searches = Figure(versions, judge.spec.scale, None), 1 if metric else len(verdict_type.values)
    with open_cube(context, judge.id, chosen.named(*after.where, *keys), before.since, buckets) as cube:
        metric = metric or _most_moved(verdict_type, cube, figure, (before, after))
        if metric.counted is not None:
            wanted = judge.spec.scale.class_of(metric.counted)
            figure = figure._replace(
                classes=[wanted, *(name for name in names if verdict_type.current(name) == wanted)]
            )
        keys = [key for key in keys if chosen.names(key)]
        return Comparison(metric, changes.explain(partial(cube.contrasts, figure, before, after, keys), searches))


def _metric(verdict_type: VerdictType, category: str | None) -> Metric | None:
    if category is None:
        return verdict_type.headline
    if not verdict_type.breakdown:
        raise Invalid(
            f"category: only a classification judge has categories, and this one is {verdict_type.scale.type}"
        )
    try:
        return verdict_type.metric("rate", category)
    except BadAnswer as problem:
        raise Invalid(f"category: {problem}") from None


def _most_moved(verdict_type: VerdictType, cube: Cube, figure: Figure, sides: Sequence[Side]) -> Metric:
    before, after = counts = [Counter[object]() for _ in sides]
    for side, counted in zip(sides, counts, strict=True):
        for name, count in cube.classes(figure, side).items():
            counted[verdict_type.current(name)] += count

    def movement(name: str) -> tuple[float, bool]:
        # Taking the angle gives the same noise to a rare category as to a common one.
        old, new = (math.asin(math.sqrt(each[name] / max(each.total(), 1))) for each in (before, after))
        return round(abs(new - old), 9), new > old

    return verdict_type.breakdown[max(verdict_type.breakdown, key=movement)]


def _periods(context: Context, where: Where, query: wire.ChangesQuery) -> tuple[Side, Side]:
    if query.range == "all":
        raise Invalid(
            "range: `all` leaves no earlier period to compare with; give a duration such as 24h, or a dimension"
        )
    baseline = range_seconds(context, query.baseline, "baseline") if query.baseline else BASELINE
    since, until = _span(context, query, "24h")
    return periods(since, until, where, baseline // MINUTE * MINUTE)


def _span(context: Context, query: wire.ChangesQuery, default: str) -> tuple[int, int]:
    """In whole minutes."""
    since = max((query.until or context.now) - range_seconds(context, query.range or default), 0)
    until = query.until or context.now + CLOCK_SKEW
    return 0 if (query.range or default) == "all" else int(since // MINUTE) * MINUTE, math.ceil(until / MINUTE) * MINUTE


def _values(context: Context, judge: Judge, chosen: Slice, query: wire.ChangesQuery) -> tuple[Side, Side]:
    key = slices.require_key(context, "dimension", query.dimension or "release")
    if key in chosen.where or query.baseline:
        raise Invalid(
            f"two values of {key} are compared, so leave out {'baseline' if query.baseline else 'the where on it'}"
        )
    since, until = _span(context, query, "all")
    if query.from_value is None and query.to_value is None:
        old, new = _latest_two(context, judge, chosen, key, since)
    elif query.from_value is None or query.to_value is None:
        raise Invalid(f"give both from and to, or leave both out to compare the two latest values of {key}")
    else:
        old, new = chosen.require_value("from", key, query.from_value), chosen.require_value("to", key, query.to_value)
    if old == new:
        raise Invalid("from and to must differ")
    return Side(since, until, chosen.where | {key: old}), Side(since, until, chosen.where | {key: new})


def _latest_two(context: Context, judge: Judge, chosen: Slice, key: str, since: int) -> Sequence[int]:
    counted = Counting(context, judge, chosen).since(since // DAY * DAY, DAY, key)
    codes = [code for code, totals in counted.groups.items() if code not in (NONE, OTHER) and totals.rated]
    codes.sort(key=lambda code: (counted.first_minutes[code], chosen.name(key, code)))
    if OTHER in counted.groups and len(chosen.names(key)) >= limits.DIMENSION_VALUES:
        message = f"{key} has more than the limit of {limits.DIMENSION_VALUES:,} values, so its newest are (other)"
        raise Invalid(f"dimension: {message}; compare two periods instead", "too_many_values")
    if len(codes) < 2:
        raise Invalid(f"dimension: the judge has verdicts for fewer than two values of {key}", "nothing_to_compare")
    return codes[-2:]


def _difference(metric: Metric, contrast: Contrast | None) -> wire.Difference:
    if contrast is None:
        return wire.Difference(before=None, after=None, verdicts_before=0, verdicts_after=0)
    sides, width = (contrast.before, contrast.after), metric.scale.high - metric.scale.low
    before, after = (metric.value_at(side.mean) if side.verdicts else None for side in sides)
    old, new = (round(side.verdicts * contrast.design_effect) for side in sides)
    difference = wire.Difference(before=before, after=after, verdicts_before=old, verdicts_after=new)
    if contrast.has_both_sides:
        change, low, high = (each * width for each in contrast.difference(is_rate=metric.counted is not None))
        difference.change, difference.interval, difference.p_value = change, (low, high), math.exp(contrast.log_p)
    return difference


def _finding(metric: Metric, chosen: Slice, finding: Finding) -> wire.Finding:
    difference, where = _difference(metric, finding.contrast), chosen.written(finding.only_after | finding.where)
    summary = change_wording.of_finding(
        metric, where, difference.before or 0, difference.after or 0, finding.only_after
    )
    return wire.Finding(**dict(difference), where=where, new=list(finding.only_after), summary=summary)
