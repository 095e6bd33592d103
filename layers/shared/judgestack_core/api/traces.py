"""Traces, and scoring the ones already stored."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from judgestack_core.api.common import Rejection, TimeQuery, TraceId, Version, WhereText
from judgestack_core.api.fields import Share
from judgestack_core.api.judges import JudgeFields
from judgestack_core.api.verdicts import Verdict
from judgestack_core.domain import limits
from judgestack_core.domain.base import Input, Record
from judgestack_core.domain.times import Moment
from judgestack_core.domain.traces.identity import shortened_id
from judgestack_core.domain.traces.trace import Source

OwnerId = Annotated[str, Field(min_length=1, max_length=10_000), AfterValidator(shortened_id)]
"""A user's or a session's."""


class TraceBatch(Record):
    """A trace is any object. `id`, `input`, `output`, `metadata`, `timestamp`, `spans` and `complete` are special."""

    traces: list[dict[str, Any]] = Field(max_length=limits.TRACES_PER_REQUEST)


class Ingested(Record):
    ids: list[str]
    rejected: list[Rejection]


class Refused(Record):
    """What ingest did not take. A request that was refused whole counts once, however many traces it held."""

    since: Moment
    total: int
    causes: dict[str, int] = Field(description="By error code. `unauthorized` is counted over all workspaces.")


class TraceSummary(Record):
    id: str
    source: Source
    timestamp: Moment
    received_at: Moment
    user_id: str | None
    session_id: str | None
    ended: bool
    user_message: str | None = Field(description="The first 300 characters.")
    agent_response: str | None = Field(description="The first 300 characters.")


class NoVerdict(Record):
    judge_id: str
    judge_name: str
    state: Literal["pending", "skipped", "failed", "not_run"]
    code: str
    reason: str


class TraceView(TraceSummary):
    input: Any = None
    output: Any = None
    metadata: dict[str, Any] = {}
    fields: dict[str, Any] = Field({}, description="The trace's other top-level fields.")
    spans: list[dict[str, Any]] = []
    trace_ids: list[str] = Field([], description="For a session, its traces in order.")
    variables: dict[str, Any] = {}
    dimensions: dict[str, str] = {}
    verdicts: list[Verdict] = []
    other_judges: list[NoVerdict] = []
    download_url: str | None = Field(
        None, description="Set if all this would be over 5 MB. What is large is then left out."
    )


class TraceQuery(TimeQuery):
    user_id: OwnerId | None = None
    session_id: OwnerId | None = None
    source: Source | None = Field(None, description="`session` lists whole sessions.")
    search: str | None = Field(None, max_length=200, description="Text in the id, any turn or a tool call.")
    behavior_id: str | None = None
    option: str | None = None
    where: WhereText | None = None


class UserQuery(Input):
    user_id: OwnerId


class Quotation(Record):
    judge_id: str
    judge_name: str
    version: int


class Erased(Record):
    deleted: int
    job_id: str | None = Field(
        None, description="Set if there were too many for one request; the job deletes the rest."
    )
    quoted_by: list[Quotation] = Field(
        [], description="Judge versions that quote the deleted text. Delete those judges."
    )


class PreviewRequest(Input):
    limit: int = Field(10, ge=1, le=100)
    changes: JudgeFields | None = Field(None, description="Preview the judge as it would be with these changes.")


class Preview(Record):
    trace_id: str
    span_id: str | None = None
    would_score: bool
    code: str | None = None
    reason: str | None = None
    prompt: str | None = Field(None, description="The first 20,000 characters.")
    unresolved: list[str] = []


class BackfillRequest(Input):
    trace_ids: list[TraceId] | None = Field(None, max_length=1000, description="Scored whatever the sampling rate.")
    since: Moment | None = None
    until: Moment | None = None
    limit: int | None = Field(None, ge=1, le=1_000_000_000, description="Look at no more than this many, newest first.")
    sampling_rate: Share | None = None
    version: Version | None = None
    failed_only: bool = False
    half_price: bool = Field(False, description="Use the provider's flex tier, which is slower.")


class Replayed(Record):
    dead_letters: dict[str, int]
    job_ids: list[str]
