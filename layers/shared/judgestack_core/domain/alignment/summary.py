"""How far a judge can be trusted, in the few figures that lists, statistics and alerts show."""

from typing import Literal

from judgestack_core.domain.base import Record
from judgestack_core.domain.identifiers import digest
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

    def for_judge(self, spec: JudgeSpec) -> Correction | None:
        renamed = self.model_copy()
        renamed.estimates = {str(spec.verdict_type.current(name)): each for name, each in self.estimates.items()}
        return renamed if self.scale == spec.scale else None

    def estimate(self, metric: Metric) -> Estimate | None:
        """None for a category that the judge did not have at the time."""
        if metric.counted is False:  # Format 1 stored only the share of yes.
            yes = self.estimates["true"]
            return Estimate(1 - yes.value, 1 - yes.high, 1 - yes.low)
        return self.estimates.get("mean" if metric.counted is None else self.scale.class_of(metric.counted))


class AlignmentSummary(Record):
    basis: str | None = None
    """What it was measured on: the judge's own basis, the model that answered, and the frame that asked it."""
    alignment: float | None = None
    status: AlignmentStatus = "uncalibrated"
    correction: Correction | None = None
    answered_by: list[str] = []
    """The names under which the provider answered on the labelled traces."""
    stale_before: float = 0
    """When it last began to answer under another name, which is how a provider says that it has changed a model."""
    noisy_on: list[str] = []
    """The judge's own bases on which it was last found noisy, for whoever pins or restores such a version."""

    def basis_for(self, spec_basis: str, asker: str | None) -> str:
        return digest(spec_basis, asker or "", repr(float(self.stale_before)), length=12)

    def for_judge(self, spec: JudgeSpec, basis: str) -> AlignmentSummary:
        """A change voids the figures until the labelled traces are judged again, but a noisy judge stays noisy."""
        is_current = self.basis == basis
        summary = self.model_copy() if is_current else AlignmentSummary()
        if not is_current and (self.status == "noisy" or spec.basis in self.noisy_on):
            summary.status = "noisy"
        summary.correction = self.correction and self.correction.for_judge(spec)
        return summary
