"""Labels, the review queue and alignment."""

from typing import Any

from pydantic import Field, PositiveInt

from judgestack_core.api.common import Interval, Rejection, SpanId, TraceId
from judgestack_core.api.fields import Name
from judgestack_core.api.stats import Corrected
from judgestack_core.domain.alignment.summary import AlignmentStatus
from judgestack_core.domain.base import Input, Record
from judgestack_core.domain.judges.scale import Value
from judgestack_core.domain.times import Moment
from judgestack_core.domain.traces.trace import span_subject

LABELS_PER_REQUEST = 5_000


class Drawing(Input):
    """How the review queue came to choose a trace. It gives a label its weight."""

    frame_id: str = Field(max_length=100)
    stratum: str = Field(max_length=200)
    share: float = Field(gt=0, le=1)
    sizes: dict[Name, PositiveInt] | None = Field(None, max_length=200, description="The verdicts to draw from.")
    since: Moment | None = None
    until: Moment | None = None


class NewLabel(Input):
    trace_id: TraceId
    span_id: SpanId | None = None
    value: bool | int | float | str = Field(description="For a binary judge, true means yes, whichever answer passes.")
    labelled_by: Name | None = Field(None, description="By default the key's name. One label is kept for each person.")
    note: str | None = Field(None, max_length=1000)
    labelled_at: Moment | None = Field(None, description="This and the next two restore a label that was listed.")
    drawn: bool | None = None
    draw: Drawing | None = None

    @property
    def subject_id(self) -> str:
        return span_subject(self.trace_id, self.span_id)


class NewLabels(Input):
    labels: list[NewLabel] = Field(max_length=LABELS_PER_REQUEST)


class LabelView(Record):
    trace_id: str
    span_id: str | None = None
    value: Value
    labelled_by: str
    labelled_at: Moment
    note: str | None
    drawn: bool = Field(description="Whether the review queue chose the trace.")
    draw: Drawing | None = None
    verdict: Value | None = Field(description="What the judge says now, if it has judged the trace.")


class LabelsSaved(Record):
    saved: int
    labels: list[LabelView]
    rejected: list[Rejection] = Field(description="Labels whose traces are not stored.")


class LabellerQuery(Input):
    labelled_by: Name | None = None


class ReviewRequest(Input):
    limit: int = Field(20, ge=1, le=100)
    skip: list[TraceId] = Field([], max_length=100, description="Drawn traces that nobody can label.")


class ReviewItem(Record):
    """It holds nothing from which the verdict could be told."""

    trace_id: str
    conversation: list[dict[str, Any]] | None
    prompt: str | None = Field(description="What the judge was asked: the first 20,000 characters.")


class ReviewQueue(Record):
    items: list[ReviewItem]


class Disagreement(Record):
    trace_id: str
    label: Value
    verdict: Value


class Alignment(Record):
    judge_id: str
    status: AlignmentStatus
    reason: str = Field(description="Why it has this status, and which labels it needs.")
    alignment: float | None = None
    interval: Interval | None = None
    kappa: float | None = None
    kappa_interval: Interval | None = None
    labels: int = Field(0, description="The labelled traces that were used.")
    drawn_labels: int = 0
    left_out: dict[str, int] = Field({}, description="The labelled traces that were not, by reason.")
    confusion: dict[str, dict[str, int]] = Field({}, description="By people's answer, then the judge's.")
    recall: dict[str, float] = Field({}, description="For each of people's answers, how often the judge agrees.")
    recall_intervals: dict[str, Interval] = {}
    tolerance: float | None = None
    pearson: float | None = None
    spearman: float | None = None
    rmse: float | None = None
    agreed: int | None = Field(None, description="On how many of the labels the judge agrees, with no weighting.")
    people_agreement: float | None = None
    labelled_by_several: int = 0
    disagreements: list[Disagreement] = Field([], description="The latest 100.")
    ties: list[str] = Field([], description="Up to 100 traces on which people are evenly split.")
    corrected: Corrected | None = None
    updating: bool = Field(False, description="Labelled traces are being judged, and the figures will change.")
