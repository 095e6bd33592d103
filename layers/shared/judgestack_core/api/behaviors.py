"""Behaviors, and the gallery of ready judges."""

from typing import Literal

from pydantic import Field

from judgestack_core.api.common import Interval
from judgestack_core.api.fields import Name, Note, Share
from judgestack_core.api.slices import Recount
from judgestack_core.domain.alignment.summary import AlignmentStatus
from judgestack_core.domain.base import Input, Record
from judgestack_core.domain.times import Moment


class Option(Input):
    name: Name
    value: bool | str | None = Field(None, description="A category, or true for yes. By default, its name.")
    description: Note = ""
    detected: bool | None = Field(None, description="Whether it counts in the detection rate.")


class BehaviorFields(Input):
    """A new behavior, or the fields of one to change. The last four are its judge's settings."""

    judge_id: str | None = Field(None, max_length=200)
    name: Name | None = None
    description: Note | None = None
    flavor: Literal["binary", "classifier"] | None = None
    categories: list[Name] | None = Field(
        None, max_length=100, description="For a classifier, those that count as detected."
    )
    options: list[Option] | None = Field(None, max_length=100)
    evaluation_mode: Literal["continuous", "on_demand"] | None = None
    sampling_rate: Share | None = None
    span_triggers: Literal["all"] | None = Field(None, description="To narrow by span, give the judge a `filter`.")
    session_scoring: Literal["disabled", "enabled"] | None = None


class BehaviorView(Record):
    id: str
    judge_id: str
    name: str
    description: str
    flavor: Literal["binary", "classifier"]
    categories: list[str]
    options: list[Option]
    evaluation_mode: Literal["continuous", "on_demand"]
    sampling_rate: float
    span_triggers: Literal["all"] = "all"
    session_scoring: Literal["disabled", "enabled"]
    created_at: Moment


class ExampleTrace(Record):
    trace_id: str
    reason: str


class OptionStats(Record):
    name: str
    detected: bool
    count: int
    share: float | None
    interval: Interval | None
    examples: list[ExampleTrace]


class Activity(Record):
    start: Moment
    scored: int
    detected: int
    options: dict[str, int]
    design_effect: float = 1


class BehaviorGroup(Record):
    value: str | None
    seen: int
    scored: int
    detected: int
    detection_rate: float | None
    interval: Interval | None
    options: dict[str, int]


class BehaviorStats(Record):
    behavior_id: str
    since: Moment
    scored: int
    detected: int
    detection_rate: float | None = Field(description="Null with no verdicts, or if no option counts as detected.")
    interval: Interval | None
    coverage: float | None = Field(None, description="The share of the traces that it was meant for that are scored.")
    missing: dict[str, int] = Field({}, description="The rest of those traces, by cause.")
    alignment_status: AlignmentStatus
    options: list[OptionStats]
    activity: list[Activity]
    groups: list[BehaviorGroup] | None = None
    recounting: Recount | None = None
