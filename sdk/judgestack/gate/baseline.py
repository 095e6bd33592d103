"""Compares a candidate with a baseline, row by row."""

from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Literal

from pydantic import TypeAdapter, ValidationError

from judgestack.gate.checks import Check
from judgestack.gate.results import CheckResult, Comparison, Flip, RowResult
from judgestack_core.domain.figures import as_change, as_figure
from judgestack_core.domain.judges.verdict_types import COVERAGE
from judgestack_core.domain.stats import intervals
from judgestack_core.errors import Invalid

SIGNIFICANCE = 0.05
MAX_NAMED = 5

_DIRECTIONS: dict[bool, Literal["better", "worse"]] = {True: "better", False: "worse"}


def earlier_results(file: Path, checks: Sequence[Check]) -> list[CheckResult] | None:
    """The result for each check, if the file is what an earlier gate printed with `--json`."""
    try:
        listed = TypeAdapter(list[CheckResult]).validate_json(file.read_text("utf-8-sig", errors="replace"))
    except ValidationError:
        return None
    by_judge = {(each.judge_id, each.version): each for each in listed}
    for check in checks:
        if (check.judge.id, check.version) not in by_judge:
            raise Invalid(
                f"{file.name} has no verdicts of version {check.version} of {check.judge.name!r}; pin the version "
                "that it has, or give the baseline's answers instead"
            )
    return [by_judge[check.judge.id, check.version] for check in checks]


def compare(check: Check, baseline: CheckResult, candidate: CheckResult) -> Comparison | None:
    """None if no row counts in both."""
    metric, sign = check.condition.metric, 1 if check.wants_more else -1
    old, new = ({row.id: row for row in each.rows} for each in (baseline, candidate))
    before, after = (
        {row.id: share for row in each.rows if (share := _share(check, row)) is not None}
        for each in (baseline, candidate)
    )
    changes = {row_id: after[row_id] - before[row_id] for row_id in after if row_id in before}
    if not changes:
        return None
    worse, better = (
        [
            Flip(id=row_id, before=old[row_id].verdict, after=new[row_id].verdict, reason=new[row_id].reason)
            for row_id, change in sorted(changes.items(), key=lambda pair: -abs(pair[1]))
            if change * direction > 0
        ]
        for direction in (-sign, sign)
    )
    is_mean = metric.counted is None
    span = metric.scale.high - metric.scale.low if is_mean else 1
    difference, low, high = (each * span for each in intervals.paired_difference(list(changes.values())))
    p_value = None if is_mean else intervals.paired_p_value(len(worse), len(better))
    is_clear = not low <= 0 <= high if p_value is None else p_value < SIGNIFICANCE
    return Comparison(
        pairs=len(changes),
        before=metric.value_at(fmean(before[each] for each in changes)),
        after=metric.value_at(fmean(after[each] for each in changes)),
        difference=difference,
        interval=(low, high),
        p_value=p_value,
        outcome=_DIRECTIONS[difference * sign > 0] if is_clear else "no clear change",
        worse=worse,
        better=better,
        unpaired=sorted(before.keys() ^ after.keys()),
        added=len(after.keys() - old.keys()),
    )


def _share(check: Check, row: RowResult) -> float | None:
    """What the row adds to the check's figure, from 0 to 1."""
    metric = check.condition.metric
    if metric == COVERAGE:
        return None if row.status == "filtered" else float(row.status == "scored")
    if row.status == "no_answer":
        return float(not check.wants_more)
    if row.value is None:
        return None
    return metric.scale.share_of(float(row.value)) if metric.counted is None else float(row.value == metric.counted)


def fall_in(comparison: Comparison | None, max_failed: float) -> str | None:
    """Why a gate that forbids a fall does not pass."""
    if comparison is None:
        return "no row has a verdict in both the baseline and the candidate"
    if comparison.outcome == "worse":
        return f"worse than the baseline: {summary(comparison)}"
    lost = len(comparison.unpaired) - comparison.added
    if lost > max_failed * (lost + comparison.pairs):
        return f"{lost} of the baseline's rows are missing from the candidate, or have a verdict on only one side"
    return None


def summary(comparison: Comparison) -> str:
    low, high = comparison.interval
    named = ", ".join(each.id for each in comparison.worse[:MAX_NAMED])
    return (
        f"from {as_figure(comparison.before, 4)} to {as_figure(comparison.after, 4)} on {comparison.pairs} rows, "
        f"a change of {as_change(comparison.difference)} ({as_change(low)} to {as_change(high)}); "
        f"{len(comparison.better)} got better and "
        f"{len(comparison.worse)} worse{f', such as {named}' if named else ''}"
    )
