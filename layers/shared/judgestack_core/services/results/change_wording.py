"""Says in a sentence or two what changed."""

from collections.abc import Collection, Mapping

from judgestack_core.api.slices import Changes
from judgestack_core.domain.judges.verdict_types import Metric, yes_or_no
from judgestack_core.domain.traces.dimensions import in_words

_SUBJECTS = {"pass_rate": "the pass rate", "fail_rate": "the fail rate", "mean": "the mean score"}


def of_finding(
    metric: Metric, where: Mapping[str, str | None], before: float, after: float, new: Collection[str] = ()
) -> str:
    """`new` has the keys whose value is new or is being rolled out, so that `before` is not narrowed by them."""
    if not new:
        return f"For {in_words(where)}, {_movement(metric, before, after)}."
    verb = "is lower" if after < before else "is higher"
    figures = f"{_figure(metric, after)}, against {_figure(metric, before)} for what came before"
    return f"For {in_words(where)}, {_subject(metric)} {verb}: {figures}."


def of_changes(metric: Metric, changes: Changes) -> str:
    before, after = changes.overall.before, changes.overall.after
    if before is None or after is None:
        side = "earlier" if before is None else "later"
        return f"There is nothing to compare, because the {side} side has no verdicts."
    figures = f"{_subject(metric)} was {_figure(metric, before)} before and {_figure(metric, after)} after"
    low, high = changes.overall.interval or (0, 0)
    overall = f"Overall, {_movement(metric, before, after)}."
    if low <= 0 <= high:
        overall = f"Overall, {figures}, which could be chance."
    alike = changes.like_for_like or 0
    match changes.explanation:
        case "slices":
            return f"{changes.findings[0].summary} {overall}"
        case "mix":
            return f"{overall} The mix of traffic explains it: {_shift(changes)}."
        case "everywhere" if changes.mix and (alike * (after - before) < 0 or low <= 0 <= high):
            size = _figure(metric, abs(alike)).replace("%", " points")
            moved = f"Like for like, {_subject(metric)} {'fell' if alike < 0 else 'rose'} by {size}."
            return f"{moved} The mix of traffic hides that: {_shift(changes)}. {overall}"
        case "everywhere":
            return f"{overall} No slice stands out from the rest."
        case _:
            return f"No change stands out from chance: {figures}."


def _shift(changes: Changes) -> str:
    key, value, old, new = dict(changes.mix[0]).values()
    return f"{in_words({key: value})} went from {old:.0%} to {new:.0%} of the verdicts"


def _movement(metric: Metric, before: float, after: float) -> str:
    old, new = _figure(metric, before), _figure(metric, after)
    if old == new:
        return f"{_subject(metric)} stayed at {old}"
    return f"{_subject(metric)} {'fell' if after < before else 'rose'} from {old} to {new}"


def _subject(metric: Metric) -> str:
    counted = yes_or_no(metric.counted) if isinstance(metric.counted, bool) else metric.counted
    return _SUBJECTS.get(metric.name, f"the share of {counted}")


def _figure(metric: Metric, value: float) -> str:
    return f"{round(value, 2):,.10g}" if metric.counted is None else f"{value:.1%}"
