"""Verdicts, and the requests that make and find them."""

from typing import Any, Literal

from pydantic import Field

from judgestack_core.api.common import Limit, Rejection, SpanId, TimeQuery, TraceId, Version, WhereText
from judgestack_core.api.judges import JudgeFields
from judgestack_core.domain.base import Input, Record
from judgestack_core.domain.evaluation.evaluation import Origin
from judgestack_core.domain.evaluation.verdict import Usage
from judgestack_core.domain.judges.scale import JudgeType, Value
from judgestack_core.domain.judges.verdict_types import YesOrNo
from judgestack_core.domain.times import Moment


class EvaluateRequest(Input):
    inputs: dict[str, Any] | None = None
    trace_id: TraceId | None = None
    span_id: SpanId | None = None
    trace: dict[str, Any] | None = Field(None, description="A trace in our own JSON, judged without being stored.")
    version: Version | None = None
    reuse: bool = Field(False, description="With `trace`: give the last verdict on the same text, if there is one.")


class TryRequest(Input):
    """Runs a judge that has not been saved."""

    judge: JudgeFields
    inputs: dict[str, Any] | None = None
    trace_id: TraceId | None = None
    span_id: SpanId | None = None
    trace: dict[str, Any] | None = Field(None, description="A trace in our own JSON, judged without being stored.")


class VerdictError(Record):
    code: str
    message: str
    raw_reply: str | None = None


class Verdict(Record):
    id: str
    judge_id: str
    judge_version: int
    type: JudgeType
    status: Literal["scored", "failed"]
    passed: bool | None = Field(None, description="Whether `answer` is the judge's current `pass_on`.")
    answer: YesOrNo | None = None
    outcome: str | None = Field(None, description="The judge's name for `answer`, if it has `outcomes`.")
    category: str | None = None
    score: float | None = None
    reason: str | None = None
    probability: float | None = Field(None, description="From a decision model or a screen: that of this answer.")
    screened: bool = Field(False, description="The judge's screen gave it, and its own model was not asked.")
    error: VerdictError | None = None
    trace_id: str | None = None
    span_id: str | None = None
    origin: Origin
    model: str | None = None
    answered_by: str | None = None
    usage: Usage | None = None
    calls: int = 0
    latency_ms: int = 0
    cost_usd: float | None = None
    adjustments: list[str] = []
    unresolved: list[str] = []
    incomplete: bool = Field(False, description="The trace had gone idle without ending.")
    shortened: bool = Field(False, description="The model was shown only part of the text, with the cuts marked.")
    what_if: bool = Field(
        False, description="Inputs took the place of the trace's own text, so it is not on the trace."
    )
    superseded: bool = Field(False, description="A later verdict on this trace has taken its place in rates.")
    reused: bool = Field(False, description="An earlier request paid for it, and no model was called.")
    created_at: Moment
    trace_timestamp: Moment | None = None
    dimensions: dict[str, str] = Field({}, description="Its trace's values.")

    @property
    def value(self) -> Value | None:
        """The answer as a label would give it: true for yes and false for no, the category, or the score."""
        if self.answer:
            return self.answer == "yes"
        return self.score if self.category is None else self.category

    @property
    def summary(self) -> str:
        """The verdict in a few words, such as `not passed (refused)`."""
        if self.answer:
            return f"{'passed' if self.passed else 'not passed'} ({self.outcome or self.answer})"
        return self.category or ("" if self.score is None else f"{self.score:g}")


class VerdictFeed(Record):
    items: list[Verdict]
    next_cursor: str = Field(description="Never null. Keep it, and ask again for the verdicts that are made later.")


class ExternalVerdict(Input):
    trace_id: TraceId
    value: bool | int | float | str = Field(description="For a binary judge, true means yes.")
    reason: str | None = Field(None, max_length=10_000)
    timestamp: Moment | None = Field(None, description="When it was given, so that a late resend replaces nothing.")


class ExternalVerdicts(Input):
    verdicts: list[Any] = Field(
        max_length=5_000, description="Each has `trace_id` and `value`, and may have `reason` and `timestamp`."
    )


class VerdictsTaken(Record):
    accepted: int
    rejected: list[Rejection]


class ExplainRequest(Input):
    model: str = Field("medium", max_length=300, description="A chat model.")


class Explanation(Record):
    """What a chat model makes of the same question. It cannot know why another model answered as it did."""

    reason: str
    agrees: bool = Field(description="Whether it gives the verdict's answer.")
    verdict: Verdict = Field(description="Its own verdict, which is not stored.")


class Trial(Record):
    prompt: str
    unresolved: list[str]
    verdict: Verdict


class VerdictQuery(TimeQuery):
    status: Literal["scored", "failed", "all"] = "scored"
    passed: bool | None = None
    category: str | None = None
    min_score: float | None = None
    max_score: float | None = None
    version: Version | None = None
    origin: Origin | None = None
    superseded: bool | None = None
    trace_id: TraceId | None = None
    where: WhereText | None = None
    counted: bool = Field(
        False, description="Only those that statistics count. `since` and `until` then go by the time of the trace."
    )


class ExportQuery(VerdictQuery):
    limit: Limit = 500
    format: Literal["csv", "jsonl"] = "csv"
