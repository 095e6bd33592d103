"""Work that takes longer than a request: one record, advanced in bounded steps."""

from typing import Any, Literal

from judgestack_core.domain.base import Record

JobKind = Literal[
    "backfill", "calibration", "compare", "improve", "draft", "evaluation", "erasure", "retention", "import"
]
JobStatus = Literal["pending", "running", "succeeded", "failed", "cancelled"]


class Job(Record):
    id: str
    kind: JobKind
    judge_id: str | None = None
    status: JobStatus = "pending"
    created_at: float
    created_by: str
    started_at: float | None = None
    finished_at: float | None = None
    done: int = 0
    total: int | None = None
    cost_usd: float | None = 0
    error: str | None = None
    plan: dict[str, Any]
    """What the job is to do and how far it has come, in a model of its kind's own."""
    result: dict[str, Any] | None = None
    leased_at: float | None = None
    waiting_since: float | None = None
    round: int = 0
    """Raised when a job that is kept for a purpose is asked to start over."""

    @property
    def is_over(self) -> bool:
        return self.status not in ("pending", "running")

    def spend(self, cost_usd: float | None) -> None:
        self.cost_usd = None if cost_usd is None or self.cost_usd is None else self.cost_usd + cost_usd


class ErasurePlan(Record):
    """All of one end user's traces, or some traces by id."""

    user_id: str | None = None
    trace_ids: list[str] = []
