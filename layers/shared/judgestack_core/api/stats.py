"""A judge's live statistics."""

from typing import Literal

from pydantic import Field

from judgestack_core.api.common import DimensionKey, Interval, Version, WhereText
from judgestack_core.api.slices import Recount
from judgestack_core.domain.alignment.summary import AlignmentStatus
from judgestack_core.domain.base import Input, Record
from judgestack_core.domain.judges.scale import JudgeType
from judgestack_core.domain.times import Moment


class RangeQuery(Input):
    range: str = Field("30d", max_length=20, description="Such as 15m, 24h or 30d, or `all`.")
    all_versions: bool = Field(False, description="Also count the judge's versions that ask something else.")
    where: WhereText | None = None
    group_by: DimensionKey | None = None


class StatsQuery(RangeQuery):
    version: Version | None = None


class Figures(Record):
    seen: int
    scored: int
    failed: int
    pending: int
    skipped: dict[str, int]
    rated: int = Field(0, description="How many of the verdicts are on today's scale, and so in the rate or the mean.")
    shortened: int = Field(0, description="How many of the verdicts are on a shortened trace.")
    design_effect: float = Field(1, description="For spans: how many verdicts the intervals count as one.")
    coverage: float | None = Field(None, description="The share of the traces that it was meant for that are scored.")
    missing: dict[str, int] = Field({}, description="The rest of those traces, by cause.")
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


class Group(Figures):
    value: str | None = Field(description="Null for the traces that have none.")
    first_seen: Moment
    category_rates: dict[str, Rate] | None = None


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


class Change(Record):
    """An edit after which the judge asks something else."""

    version: int
    at: Moment


HealthCause = Literal["agent_errors", "no_verdicts", "traces_refused", "skips_rose", "traffic_stopped"]


class JudgeHealth(Record):
    status: Literal["ok", "idle", "failing", "over_budget", "matching_nothing"]
    cause: HealthCause | None = Field(None, description="Why it is `failing`.")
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
    changes: list[Change] = []
    other_versions: list[Point] = Field([], description="Like `series`, for the versions that ask something else.")
    groups: list[Group] | None = Field(
        None, description="With `group_by`, the largest first. They add up to the whole."
    )
    recounting: Recount | None = None


class RelationQuery(Input):
    other: str = Field(max_length=200, description="The other judge's id.")
    range: str = Field("30d", max_length=20)
    where: WhereText | None = None


class RelationRow(Record):
    """The other judge's figures, on the traces to which this one gave `answer`."""

    answer: str
    passed: bool | None
    verdicts: int
    pass_rate: float | None = None
    mean: float | None = None
    interval: Interval | None = None
    category_rates: dict[str, Rate] | None = None


class Relation(Record):
    judge_id: str
    other_id: str
    is_partial: bool = Field(description="Only the latest 5,000 verdicts were read.")
    rows: list[RelationRow]


class SpendQuery(Input):
    range: str = Field("30d", max_length=20)
    judge_id: str | None = Field(None, max_length=200)


class Spent(Record):
    cost_usd: float | None = Field(description="Null if the cost of any call is unknown.")
    known_cost_usd: float
    cache_saved_usd: float = Field(description="By providers' caches, shared requests and reused verdicts, net.")
    screen_saved_usd: float = Field(description="Net of the screens' own cost.")


class DaySpend(Spent):
    day: Moment


class JudgeSpend(Spent):
    judge_id: str
    name: str


class Spend(Spent):
    """By the UTC day on which the model was called, whatever the call was for."""

    since: Moment
    days: list[DaySpend]
    judges: list[JudgeSpend] = Field(description="The dearest first.")
