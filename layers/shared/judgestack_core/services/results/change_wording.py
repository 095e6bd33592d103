"""Says in a sentence or two what changed."""

from collections.abc import Mapping

from judgestack_core.api.slices import Changes
from judgestack_core.domain.judges.verdict_types import Metric, yes_or_no
from judgestack_core.domain.traces.dimensions import in_words

_SUBJECTS = {"pass_rate": "the pass rate", "fail_rate": "the fail rate", "mean": "the mean score"}


def of_finding(metric: Metric, where: Mapping[str, str | None], before: float, after: float) -> str:
    return f"For {in_words(where)}, {_movement(metric, before, after)}."


def of_changes(metric: Metric, changes: Changes) -> str:
    before, after = changes.overall.before, changes.overall.after
    if before is None or after is None:
        side = "earlier" if before is None else "later"
        return f"There is nothing to compare, because the {side} side has no verdicts."
    overall = f"Overall, {_movement(metric, before, after)}."
    match changes.explanation:
        case "slices":
            return f"{changes.findings[0].summary} {overall}"
        case "mix":
            key, value, old, new = dict(changes.mix[0]).values()
            return (
                f"{overall} The mix of traffic explains it: {in_words({key: value})} went from {old:.0%} to {new:.0%}."
            )
        case "everywhere":
            return f"{overall} No slice stands out from the rest."
        case _:
            figures = f"{_figure(metric, before)} before and {_figure(metric, after)} after"
            return f"No change stands out from chance: {_subject(metric)} was {figures}."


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
