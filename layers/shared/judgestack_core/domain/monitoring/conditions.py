"""Conditions on verdicts, as alerts and release gates write them: `passed == false`, `pass_rate < 0.9`."""

import operator
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from judgestack_core.domain.evaluation.evaluation import Evaluation
from judgestack_core.domain.judges.scale import Scale, Value
from judgestack_core.domain.judges.verdict_types import COVERAGE, BadAnswer, Metric, VerdictType
from judgestack_core.domain.stats import intervals
from judgestack_core.domain.stats.tally import Sample
from judgestack_core.errors import Invalid

FALSE_ALARM = 0.003
"""How often one look may fire when the truth sits right on the threshold. It is far under the usual 0.05 because a
window is looked at every minute, and two spans each time."""

_OPERATORS: dict[str, Callable[[Any, Any], bool]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "=": operator.eq,
    "!=": operator.ne,
}
_WRITTEN = re.compile(r"([a-z_]+)(?:\((.+)\))?\s*(<=|>=|==|!=|<|>|=)\s*(.+)", re.IGNORECASE)
_SYNONYMS = {"mean_score": "mean", "share": "rate"}


@dataclass(frozen=True)
class ValueCondition:
    """Met by one verdict, such as `passed == false` or `score < 3`."""

    kind: ClassVar = "verdict"
    scale: Scale
    symbol: str
    threshold: Value

    def matches(self, row: Evaluation, current: Callable[[Value], Value] = lambda value: value) -> bool:
        """`current` gives a category's name today."""
        if row.answer is None or row.scale != self.scale:
            return False
        return _OPERATORS[self.symbol](current(row.answer.value), self.threshold)


@dataclass(frozen=True)
class FailureCondition:
    """`status == failed`, which is met by one evaluation that gave no verdict."""

    kind: ClassVar = "verdict"

    def matches(self, row: Evaluation) -> bool:
        return row.state == "failed"


@dataclass(frozen=True)
class HealthCondition:
    """`health != ok`."""

    kind: ClassVar = "health"


@dataclass(frozen=True)
class WindowCondition:
    """Met by a figure over many verdicts, such as `pass_rate < 0.9`."""

    kind: ClassVar = "window"
    metric: Metric
    symbol: str
    threshold: float

    def holds(self, figure: float) -> bool:
        return _OPERATORS[self.symbol](round(figure, 7), self.threshold)

    def is_example(self, value: Value) -> bool:
        """Whether a verdict pulls the figure towards meeting the condition."""
        if self.metric == COVERAGE:
            return False
        if self.metric.counted is None:
            return self.holds(float(value))
        return (value == self.metric.counted) == self.symbol.startswith(">")

    def surely_holds(self, samples: Sequence[Sample], groups: int = 1) -> bool:
        """The groups of one alert share its allowance of false alarms."""
        return self.doubt(samples) < FALSE_ALARM / groups

    def doubt(self, samples: Sequence[Sample]) -> float:
        """The first sample is the window, and must meet the condition. Any sample may supply the certainty."""
        if not samples[0].verdicts or not self.holds(samples[0].value(self.metric)):
            return 1
        rate = self.metric.scale.share_of(self.threshold)
        if self.symbol.startswith("<"):
            return min(intervals.chance_of_at_most(n, trials, rate) for _, n, trials in samples)
        return min(intervals.chance_of_at_most(trials - n, trials, 1 - rate) for _, n, trials in samples)


Condition = ValueCondition | FailureCondition | HealthCondition | WindowCondition
_FOR_ANY_JUDGE: dict[tuple[str, str, str], Condition] = {
    ("status", "==", "failed"): FailureCondition(),
    ("health", "!=", "ok"): HealthCondition(),
}


def parse_condition(verdict_type: VerdictType, text: str) -> Condition:
    written = _WRITTEN.fullmatch(text.strip())
    try:
        condition = written and _read(verdict_type, *written.groups())
    except BadAnswer as problem:
        raise Invalid(f"condition: {problem}") from None
    if condition is None:
        raise Invalid(
            f"condition: {text[:100]!r} is not one that a {verdict_type.scale.type} judge supports; "
            f"write one like {verdict_type.example_conditions()}, coverage < 0.9, status == failed or health != ok"
        )
    return condition


def parse_value_condition(verdict_type: VerdictType, text: str) -> ValueCondition:
    condition = parse_condition(verdict_type, text)
    if not isinstance(condition, ValueCondition):
        raise Invalid(f"condition: give one that a single verdict can meet, such as {verdict_type.example_condition}")
    return condition


def why_unfit(verdict_type: VerdictType, text: str) -> str | None:
    try:
        parse_condition(verdict_type, text)
    except Invalid as error:
        return (
            f"the judge has changed, and the condition no longer fits it: {error.message.removeprefix('condition: ')}"
        )
    return None


def fitting_condition(verdict_type: VerdictType, text: str) -> Condition | None:
    """None once the judge has been edited so that the condition no longer fits it."""
    try:
        return parse_condition(verdict_type, text)
    except Invalid:
        return None


def _read(verdict_type: VerdictType, name: str, argument: str | None, symbol: str, written: str) -> Condition | None:
    name, value, is_order = _SYNONYMS.get(name.lower(), name.lower()), _unquoted(written), symbol[0] in "<>"
    if fixed := _FOR_ANY_JUDGE.get((name, symbol, value)):
        return fixed
    if is_order and (metric := verdict_type.metric(name, argument and _unquoted(argument))):
        threshold = float(verdict_type.read_label(value)) if metric.counted is None else _rate(value)
        return WindowCondition(metric, symbol, threshold)
    if is_order and not verdict_type.is_numeric:
        return None
    wanted = verdict_type.read_field(name, value)
    return None if wanted is None else ValueCondition(verdict_type.scale, symbol, wanted)


def _unquoted(written: str) -> str:
    return written.strip("\"' ")


def _rate(written: str) -> float:
    if re.fullmatch(r"([0-9]+(\.[0-9]+)?|\.[0-9]+)%?", written):
        rate = float(written.rstrip("%")) / (100 if written.endswith("%") else 1)
        if rate <= 1:
            return rate
    raise BadAnswer("invalid_rate", f"a rate is a number from 0 to 1, or a percentage, not {written[:40]!r}")
