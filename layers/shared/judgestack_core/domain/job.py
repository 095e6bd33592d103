"""Work that takes longer than a request: one record, advanced in bounded steps."""

from typing import Any, Literal

from judgestack_core.domain.base import Record

JobKind = Literal[
    "backfill",
    "calibration",
    "compare",
    "improve",
    "draft",
    "themes",
    "evaluation",
    "erasure",
    "retention",
    "import",
    "recount",
    "migration",
]
KINDS_THAT_CALL_MODELS = ("backfill", "calibration", "compare", "improve", "draft", "themes", "evaluation")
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
    """None once the cost of any call is unknown."""
    error: str | None = None
    plan: dict[str, Any]
    """What the job is to do and how far it has come, in a model of its kind's own."""
    result: dict[str, Any] | None = None
    leased_at: float | None = None
    waiting_since: float | None = None
    crashes: int = 0
    """How many steps in a row have broken off with nothing done."""
    paid_calls: dict[str, int] = {}
    """For each prompt that is to be tried again, by its digest: how many calls may have been charged."""
    round: int = 0
    """Raised when a job that is kept for a purpose is asked to start over."""

    @property
    def is_over(self) -> bool:
        return self.status not in ("pending", "running")

    def with_progress_of(self, running: Job) -> Job | None:
        """This stored job with what a step of it has done and spent since. None if that changes nothing."""
        progress: dict[str, Any] = {"done": running.done, "cost_usd": running.cost_usd}
        if self.kind == "backfill":  # Its result is counts, where that of other kinds is no use until it is whole.
            progress["result"] = running.result
        updated = self.model_copy(update=progress)
        return updated if self.round == running.round and updated != self else None

    def note_paid_calls(self, prompt_digest: str, count: int | None) -> None:
        if count:
            self.paid_calls[prompt_digest] = count
        else:
            self.paid_calls.pop(prompt_digest, None)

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
