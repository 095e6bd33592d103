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
    cost_usd: float | None = None
    """None once the price of any call is unknown."""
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

    def spend(self, *costs_usd: float | None) -> None:
        for cost in costs_usd:
            self.cost_usd = None if cost is None or self.cost_usd is None else self.cost_usd + cost


class ErasurePlan(Record):
    """What is left to delete."""

    chosen_ids: list[str] = []
    """The traces of the round in hand."""
    is_searched: bool = False
    search_from: tuple[str, int] | None = None
    user_key: str | None = None
    """The end user whose traces make up further rounds, from `cursor` on."""
    cursor: str | None = None
    trace_ids: list[str] = []
    """Traces that may be an erased user's, since a piece that was refused named them both."""
    user_id: str | None = None
    """What format 1 has in place of `user_key`."""
