"""What an evaluation adds to its judge's counters, and what those counters say."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from judgestack_core.domain.evaluation.evaluation import Evaluation
from judgestack_core.domain.judges.scale import Scale, Value
from judgestack_core.domain.judges.verdict_types import COVERAGE, Metric
from judgestack_core.domain.stats import intervals
from judgestack_core.domain.stats.intervals import Estimate

SCORE_UNIT = 1_000_000_000
"""Counters are integers, so scores are counted in billionths of their range."""
NOT_MEANT = ("filtered", "sampled_out", "own_call", "not_triggered")
"""The skips that the judge's author chose."""
QUEUEING = ("model_busy", "budget_reserved", "cancelled", "model_loading")
"""The causes of waiting that are no fault."""


class Series(NamedTuple):
    """Counters are kept apart by whatever a reader may want to select or must not mix."""

    version: int
    scale: Scale
    replaced: bool
    """Verdicts that a newer version replaced count only when their own version is asked for."""
    is_sliced: bool = False
    """Whether these rows have dimensions, and so are also counted by slice."""


def series_of(evaluation: Evaluation) -> Series:
    is_replaced = evaluation.replaced_by == "version"
    return Series(evaluation.judge_version, evaluation.scale, is_replaced, bool(evaluation.dimensions))


def counts_of(evaluation: Evaluation) -> list[tuple[str, int]]:
    if evaluation.replaced_by == "content":
        return []
    breakdown = [(f"breakdown:{evaluation.breakdown}", 1)] if evaluation.breakdown else []
    return _counts_of_state(evaluation) + breakdown


def _counts_of_state(evaluation: Evaluation) -> list[tuple[str, int]]:
    if evaluation.skip:
        return [(f"skipped:{evaluation.skip.code}", evaluation.weight)]
    if evaluation.state == "failed" and evaluation.failure:
        return [(f"failed:{evaluation.failure.code}", 1)]
    if not evaluation.answer:
        waiting = [(f"waiting:{evaluation.failure.code}", 1)] if evaluation.failure else []
        return [("pending", 1), *waiting]
    latency = [("latency_ms", evaluation.receipt.latency_ms)] if evaluation.receipt else []
    shortened = [("shortened", 1)] if evaluation.shortened else []
    siblings = []
    if evaluation.siblings:
        size, name = 1 << evaluation.siblings.bit_length(), evaluation.scale.class_of(evaluation.answer.value)
        siblings = [("siblings", evaluation.siblings), (f"among:{size}:{name}", 1)]
    return counts_of_value(evaluation.answer.value, evaluation.scale) + latency + shortened + siblings


def counts_of_value(value: Value, scale: Scale) -> list[tuple[str, int]]:
    counts = [("scored", 1), (f"class:{scale.class_of(value)}", 1)]
    if isinstance(value, float):
        share = scale.share_of(value)
        counts += [("sum", round(share * SCORE_UNIT)), ("squares", round(share * share * SCORE_UNIT))]
    return counts


def count_of_cost(usd: float | None) -> tuple[str, int]:
    return ("unpriced", 1) if usd is None else ("nanodollars", round(usd * 1e9))


def cost_in(counters: Counter[str]) -> float | None:
    """In dollars, or None if that of any call is unknown. Format 1 counted `cost` in millionths."""
    return None if counters["unpriced"] > 0 else (counters["cost"] * 1000 + counters["nanodollars"]) / 1e9


class Sample(NamedTuple):
    """Verdicts as the successes and trials of a proportion."""

    verdicts: int
    successes: float
    trials: float

    def value(self, metric: Metric) -> float:
        return metric.value_at(self.successes / self.trials)

    def estimate(self, metric: Metric) -> Estimate:
        share = intervals.proportion(self.successes, self.trials)
        return share.scaled(metric.scale.low, metric.scale.high).rounded() if metric.counted is None else share


@dataclass
class Totals:
    """Counters added up over time. Values are added only from verdicts on `scale`."""

    scale: Scale
    counters: Counter[str] = field(default_factory=Counter)

    @classmethod
    def of_all(cls, scale: Scale, parts: Iterable[Totals]) -> Totals:
        whole = cls(scale)
        for part in parts:
            whole.counters.update(part.counters)
        return whole

    def add(self, series: Series, counters: dict[str, int], current: Callable[[str], Value] = str) -> None:
        """`current` gives a category's name today."""
        for name, amount in counters.items():
            if series.scale != self.scale and name.startswith(("class:", "among:", "sum", "squares")):
                continue
            *kind, in_class = name.split(":", {"class": 1, "among": 2}.get(name[:5], 0))
            self.counters[":".join([*kind, str(current(in_class))]) if kind else name] += amount

    def by(self, kind: str) -> dict[str, int]:
        """The counts of one kind (`class`, `skipped`, `failed` or `waiting`), largest first."""
        prefix = f"{kind}:"
        return {
            name.removeprefix(prefix): n for name, n in self.counters.most_common() if n and name.startswith(prefix)
        }

    @property
    def scored(self) -> int:
        return self.counters["scored"]

    @property
    def pending(self) -> int:
        return self.counters["pending"]

    @property
    def failed(self) -> int:
        return sum(self.by("failed").values())

    @property
    def seen(self) -> int:
        return self.scored + self.failed + self.pending + sum(self.by("skipped").values())

    @property
    def rated(self) -> int:
        """The number of verdicts behind a rate or a mean."""
        return sum(self.by("class").values())

    @property
    def missing(self) -> dict[str, int]:
        """The traces that the judge was meant for and that have no verdict, by cause, largest first."""
        counts = Counter({code: n for code, n in self.by("skipped").items() if code not in NOT_MEANT})
        counts.update(self.by("failed"), pending=self.pending)
        return {code: n for code, n in counts.most_common() if n}

    @property
    def meant(self) -> int:
        return self.scored + sum(self.missing.values())

    @property
    def runs(self) -> int:
        """The traces that the judge was meant for, with those that its sample left out."""
        return self.meant + self.counters["skipped:sampled_out"]

    @property
    def coverage(self) -> float | None:
        return self.scored / self.meant if self.meant else None

    def count_of(self, value: Value) -> int:
        return self.counters[f"class:{self.scale.class_of(value)}"]

    def sample(self, metric: Metric) -> Sample:
        verdicts, successes, trials = self._as_if_independent(metric)
        return Sample(verdicts, successes / self.design_effect, trials / self.design_effect)

    def sample_of_traces(self, metric: Metric) -> Sample:
        """Each trace's spans count as one verdict at most, so that one long trace cannot drown out many short ones."""
        if metric.counted is None or metric == COVERAGE:
            return self.sample(metric)
        successes, trials = float(self.count_of(metric.counted)), float(self.rated)
        for name, count in self.by("among").items():
            size, _, in_class = name.partition(":")
            excess = count - count / int(size)
            trials -= excess
            successes -= excess if in_class == self.scale.class_of(metric.counted) else 0
        return Sample(self.rated, min(max(successes, 0), trials), max(trials, 0))

    @property
    def design_effect(self) -> float:
        """How many verdicts are worth one. A trace's spans are taken to agree wholly, which is the safe side."""
        return 1 + self.counters["siblings"] / self.scored if self.scored else 1

    def share_of(self, count: int) -> Estimate:
        """Of the verdicts behind a rate."""
        effect = self.design_effect
        return intervals.proportion(count / effect, self.rated / effect)._replace(value=count / self.rated)

    def _as_if_independent(self, metric: Metric) -> Sample:
        if metric == COVERAGE:
            # A trace that is only waiting its turn says nothing yet. One that waits out an outage does.
            decided = (
                self.meant - self.pending + sum(n for code, n in self.by("waiting").items() if code not in QUEUEING)
            )
            return Sample(decided, self.scored, decided)
        if metric.counted is not None:
            return Sample(self.rated, self.count_of(metric.counted), self.rated)
        if not self.rated:
            return Sample(0, 0, 0)
        total, squares = (self.counters[name] / SCORE_UNIT for name in ("sum", "squares"))
        return Sample(self.rated, *intervals.as_trials(self.rated, total, squares))

    def estimate(self, metric: Metric) -> Estimate | None:
        sample = self.sample(metric)
        if not sample.verdicts:
            return None
        return sample.estimate(metric)._replace(value=self._as_if_independent(metric).value(metric))
