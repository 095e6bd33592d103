"""How far a judge can be trusted, in the few figures that lists, statistics and alerts show."""

from typing import Literal

from judgestack_core.domain.base import Record
from judgestack_core.domain.judges.judge import JudgeSpec
from judgestack_core.domain.judges.scale import Scale
from judgestack_core.domain.judges.verdict_types import Metric
from judgestack_core.domain.stats.intervals import Estimate

AlignmentStatus = Literal["uncalibrated", "noisy", "trusted"]


class Correction(Record):
    """People's rate over a span of traces. It says nothing about the judge, so it outlives the judge's edits."""

    scale: Scale
    estimates: dict[str, Estimate]
    """By class, or under `mean` for scores."""
    labels: int
    traces: int
    since: float
    until: float

    def estimate(self, metric: Metric) -> Estimate | None:
        """None for a category that the judge did not have at the time."""
        if metric.counted is False:  # Format 1 stored only the share of yes.
            yes = self.estimates["true"]
            return Estimate(1 - yes.value, 1 - yes.high, 1 - yes.low)
        return self.estimates.get("mean" if metric.counted is None else self.scale.class_of(metric.counted))


class AlignmentSummary(Record):
    basis: str | None = None
    alignment: float | None = None
    status: AlignmentStatus = "uncalibrated"
    correction: Correction | None = None

    def for_judge(self, spec: JudgeSpec) -> "AlignmentSummary":
        """An edit voids the figures until the labelled traces are judged again, but a noisy judge stays noisy."""
        correction = self.correction if self.correction and self.correction.scale == spec.scale else None
        if self.basis == spec.basis:
            return self.model_copy(update={"correction": correction})
        return AlignmentSummary(status="noisy" if self.status == "noisy" else "uncalibrated", correction=correction)
