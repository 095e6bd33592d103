"""Dimensions, and what changed between two releases or two periods."""

from typing import Any, Literal

from pydantic import Field, model_validator

from judgestack_core.api.common import DimensionKey, Interval, WhereText
from judgestack_core.domain.base import Input, Record
from judgestack_core.domain.stats.changes import Explanation
from judgestack_core.domain.times import Moment


class DimensionKeys(Input):
    keys: list[DimensionKey] = Field(max_length=100, description="Metadata keys. They replace those declared so far.")

    @model_validator(mode="before")
    @classmethod
    def _allow_round_trip(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        return {name: value for name, value in data.items() if name == "keys" or name not in Dimensions.model_fields}


class Recount(Record):
    """Stored verdicts are being given their dimensions. Until then they count as having no value."""

    job_id: str
    status: Literal["pending", "running", "failed", "cancelled"]
    done: int
    total: int | None


class Suggestion(Record):
    key: str
    traces: int = Field(description="How many of the latest traces have it.")
    values: int
    examples: list[str]


class Dimensions(Record):
    keys: list[str]
    built_in: list[str]
    suggested: list[Suggestion]
    recounting: Recount | None
    job_id: str | None = Field(description="The recount that began with the last change.")


class ChangesQuery(Input):
    dimension: DimensionKey | None = Field(None, description="Compare two of its values, by default its two latest.")
    from_value: str | None = Field(None, alias="from", max_length=1000)
    to_value: str | None = Field(None, alias="to", max_length=1000)
    range: str | None = Field(None, max_length=20, description="For periods 24h by default, and for values `all`.")
    baseline: str | None = Field(None, max_length=20, description="How long the earlier period is: 7d by default.")
    until: Moment | None = Field(None, description="When `range` ends: now by default.")
    where: WhereText | None = None
    category: str | None = Field(None, max_length=200, description="By default, the one whose share moved most.")


class Difference(Record):
    before: float | None
    after: float | None
    change: float | None = None
    interval: Interval | None = Field(None, description="95%, around `change`.")
    p_value: float | None = Field(None, description="Not corrected for the search.")
    verdicts_before: int
    verdicts_after: int


class Finding(Difference):
    where: dict[str, str | None]
    new: list[str] = Field(description="The keys whose value is new, so that `before` is not narrowed by them.")
    summary: str


class MixShift(Record):
    key: str
    value: str | None
    share_before: float
    share_after: float


class Side(Record):
    since: Moment
    until: Moment
    where: dict[str, str | None]


class Changes(Record):
    judge_id: str
    metric: str = Field(description="`pass_rate`, `mean` or `rate(CATEGORY)`.")
    category: str | None
    before: Side
    after: Side
    explanation: Explanation
    summary: str
    overall: Difference
    like_for_like: float | None = Field(description="The overall change with the mix of traffic held still.")
    findings: list[Finding]
    mix: list[MixShift]
    recounting: Recount | None
