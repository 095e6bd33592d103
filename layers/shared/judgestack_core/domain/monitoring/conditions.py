"""Conditions on verdicts, as alerts and release gates write them: `passed == false`, `pass_rate < 0.9`."""

import operator
import re
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

from judgestack_core.domain.evaluation.evaluation import Evaluation
from judgestack_core.domain.evaluation.verdict import VALUE_FIELDS, BadAnswer, Value, read_value, share_of_range
from judgestack_core.domain.judges.judge import JudgeSpec
from judgestack_core.domain.stats import intervals
from judgestack_core.domain.stats.intervals import Estimate
from judgestack_core.domain.stats.tally import Totals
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
_WINDOW_METRICS = {"pass_rate": "binary", "fail_rate": "binary", "mean": "score", "rate": "classification"}
_EXAMPLES = {
    "binary": "passed == false, pass_rate < 0.9",
    "classification": "category == {0}, rate({0}) > 0.2",
    "score": "score < {1:g}, mean < {1:g}",
}


class Sample(NamedTuple):
    """A window's verdicts as the successes and trials of a proportion."""

    verdicts: int
    successes: float
    trials: float


class VerdictCondition(NamedTuple):
    kind: Literal["verdict", "window", "health"]
    metric: str
    symbol: str
    threshold: Value
    category: str | None = None

    def holds(self, value: Value) -> bool:
        return _OPERATORS[self.symbol](value, self.threshold)

    def matches(self, spec: JudgeSpec, row: Evaluation) -> bool:
        if self.metric == "status":
            return row.state == "failed"
        return row.answer is not None and row.scale == spec.scale and self.holds(row.answer.value)

    def is_example(self, value: Value) -> bool:
        """Whether a verdict pulls a window's figure towards breaking the threshold."""
        if self.metric == "mean":
            return self.holds(value)
        counted = {"pass_rate": True, "fail_rate": False}.get(self.metric, self.category)
        return (value == counted) == self.symbol.startswith(">")

    def sample(self, totals: Totals) -> Sample:
        if self.metric == "mean":
            return (
                Sample(totals.rated, *intervals.as_trials(totals.rated, *totals.score_sums))
                if totals.rated
                else Sample(0, 0, 0)
            )
        counted = {"pass_rate": "true", "fail_rate": "false"}.get(self.metric, self.category)
        return Sample(totals.rated, totals.counters[f"class:{counted}"], totals.rated)

    def estimate(self, spec: JudgeSpec, sample: Sample) -> Estimate:
        found = intervals.proportion(sample.successes, sample.trials)
        found = found.scaled(spec.score_min, spec.score_max) if self.metric == "mean" else found
        return found._replace(value=round(found.value, 7))

    def is_surely_broken(self, spec: JudgeSpec, samples: Sequence[Sample]) -> bool:
        """The first sample is the window, and must hold the condition. Any sample may supply the certainty."""
        if not samples[0].verdicts or not self.holds(self.estimate(spec, samples[0]).value):
            return False
        rate = share_of_range(float(self.threshold), spec.scale) if self.metric == "mean" else float(self.threshold)
        if self.symbol.startswith("<"):
            return any(intervals.chance_of_at_most(n, trials, rate) < FALSE_ALARM for _, n, trials in samples)
        return any(intervals.chance_of_at_most(trials - n, trials, 1 - rate) < FALSE_ALARM for _, n, trials in samples)


def parse_condition(spec: JudgeSpec, text: str) -> VerdictCondition:
    written = _WRITTEN.fullmatch(text.strip())
    metric = written and _SYNONYMS.get(written[1].lower(), written[1].lower())
    if written and metric:
        symbol, value = written[3], written[4].strip("\"' ")
        try:
            if (metric, symbol, value) in (("status", "==", "failed"), ("health", "!=", "ok")):
                return VerdictCondition("verdict" if metric == "status" else "health", metric, symbol, value)
            if metric == VALUE_FIELDS[spec.type] and (spec.type == "score" or symbol in ("==", "=", "!=")):
                return VerdictCondition("verdict", metric, symbol, read_value(spec, value))
            if (
                _WINDOW_METRICS.get(metric) == spec.type
                and symbol[0] in "<>"
                and (metric == "rate") == bool(written[2])
            ):
                category = str(read_value(spec, written[2].strip("\"' "))) if written[2] else None
                return VerdictCondition(
                    "window", metric, symbol, read_value(spec, value) if metric == "mean" else _rate(value), category
                )
        except BadAnswer as problem:
            raise Invalid(f"condition: {problem}") from None
    first = spec.categories[0].name if spec.categories else ""
    examples = _EXAMPLES[spec.type].format(first, (spec.score_min + spec.score_max) / 2)
    raise Invalid(
        f"condition: {text[:100]!r} is not one that a {spec.type} judge supports; "
        f"write one like {examples}, status == failed or health != ok"
    )


def _rate(written: str) -> float:
    if re.fullmatch(r"[0-9]*\.?[0-9]+%?", written):
        rate = float(written.rstrip("%")) / (100 if written.endswith("%") else 1)
        if rate <= 1:
            return rate
    raise BadAnswer("invalid_rate", f"a rate is a number from 0 to 1, or a percentage, not {written[:40]!r}")
