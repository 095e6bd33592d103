"""A judge's live statistics."""

from typing import Literal

from pydantic import Field

from judgestack_core.api.common import Interval, Version
from judgestack_core.domain.alignment.summary import AlignmentStatus
from judgestack_core.domain.base import Input, Record
from judgestack_core.domain.judges.scale import JudgeType
from judgestack_core.domain.times import Moment


class RangeQuery(Input):
    range: str = Field("30d", max_length=20, description="Such as 15m, 24h or 30d, or `all`.")


class StatsQuery(RangeQuery):
    version: Version | None = None


class Figures(Record):
    seen: int
    scored: int
    failed: int
    pending: int
    skipped: dict[str, int]
    pass_rate: float | None = None
    mean: float | None = None
    interval: Interval | None = Field(None, description="95%, around `pass_rate` or `mean`.")
    categories: dict[str, int] | None = None
    cost_usd: float | None = Field(description="Null if the cost of any call is unknown.")


class Point(Figures):
    start: Moment


class Rate(Record):
    value: float
    interval: Interval


class Corrected(Record):
    """What people would have said of the traces that the review queue could draw from."""

    pass_rate: float | None = None
    mean: float | None = None
    interval: Interval | None = None
    categories: dict[str, Rate] | None = None
    labels: int
    traces: int
    since: Moment
    until: Moment


class JudgeHealth(Record):
    status: Literal["ok", "idle", "failing", "over_budget", "matching_nothing"]
    detail: str


class Stats(Figures):
    judge_id: str
    type: JudgeType
    version: int | None
    since: Moment
    bucket_seconds: int
    failures: dict[str, int]
    waiting: dict[str, int] = Field(description="The pending traces that wait to be tried again, by cause.")
    category_rates: dict[str, Rate] | None = None
    mean_latency_ms: float | None
    alignment: float | None
    alignment_status: AlignmentStatus
    corrected: Corrected | None
    health: JudgeHealth
    series: list[Point] = Field(description="The buckets that have traffic, oldest first.")
