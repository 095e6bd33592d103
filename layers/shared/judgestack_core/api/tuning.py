"""Comparing, improving and drafting judges. Each runs as a job, whose `result` has one of these shapes."""

from typing import Any, Literal

from pydantic import Field

from judgestack_core.api.common import CostEstimate, Interval
from judgestack_core.api.judges import JudgeFields
from judgestack_core.domain.base import Input, Record
from judgestack_core.domain.judges.scale import Value

Effort = Literal["light", "medium", "heavy"]


class CompareRequest(Input):
    candidates: list[JudgeFields] = Field([], max_length=5, description="Each is a set of changes to the judge.")
    tiers: bool = Field(False, description="Also try the judge on each tier's model.")


class Flip(Record):
    trace_id: str
    label: Value
    before: Value
    after: Value


class CandidateResult(Record):
    changes: dict[str, Any]
    model: str
    labels: int = Field(description="The labelled traces on which both it and the current judge gave a verdict.")
    no_verdict: int
    agreement: float | None
    interval: Interval | None
    kappa: float | None
    current_agreement: float | None
    fixed: int
    broken: int
    p_value: float = Field(description="McNemar's exact test: how often chance alone would give so uneven a split.")
    cost_per_1000_usd: float | None
    good_enough: bool
    outcome: Literal["better", "worse", "too close to tell"] = Field(
        "too close to tell", description="Against the current judge. One that often gives no verdict is worse."
    )
    flipped: list[Flip] = Field(description="The first 100.")


class Comparison(Record):
    version: int
    basis: str
    current: CandidateResult
    candidates: list[CandidateResult]
    cheapest_good_enough: str | None = Field(None, description="The model of the cheapest that is good enough.")
    promoted_version: int | None = None
    promoted_at: float | None = None


class ImproveRequest(Input):
    budget: Effort = "medium"
    writer_model: str = Field("medium", max_length=300, description="The model that proposes prompts.")


class ImproveEstimate(CostEstimate):
    labels: int
    budget: Effort


class Improvement(Comparison):
    """Measured only on labels that the search never saw. `candidates` is empty if it found nothing better."""

    prompts_tried: int
    search_labels: int
    held_out_labels: int


class PromoteRequest(Input):
    candidate: int = Field(0, ge=0)


class DraftRequest(Input):
    goal: str = Field(min_length=3, max_length=2000, description="What to watch for, in a sentence.")
    writer_model: str = Field("medium", max_length=300)


class DraftVerdict(Record):
    trace_id: str
    value: Value | None = Field(description="True means yes.")
    reason: str


class Draft(Record):
    judge: dict[str, Any] = Field(description="Ready to edit and send to `POST /v1/judges`.")
    verdicts: list[DraftVerdict]
