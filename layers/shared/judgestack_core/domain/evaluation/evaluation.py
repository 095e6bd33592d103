"""The state of one judge's work on one input."""

from typing import Literal, NamedTuple

from judgestack_core.domain.base import Record
from judgestack_core.domain.evaluation.verdict import Answer, Failure, Receipt
from judgestack_core.domain.judges.scale import Scale

Origin = Literal["live", "backfill", "on_demand", "experiment"]
State = Literal["pending", "scored", "skipped", "failed"]

REDACTED = "(removed, because a trace of this session was deleted)"


class Skip(NamedTuple):
    code: str
    message: str


class Evaluation(Record):
    id: str | None = None
    """Set once there is a verdict or a failure."""
    judge_id: str
    judge_version: int
    scale: Scale
    basis: str
    origin: Origin
    state: State
    trace_id: str | None = None
    trace_time: float | None = None
    trace_revision: int | None = None
    content: str | None = None
    """A digest of what the judge sees, so that a change which it cannot see costs nothing."""
    incomplete: bool | None = None
    changed_at: float
    """When it was queued, while it is pending; afterwards, when it was settled."""
    leased_at: float | None = None
    skip: Skip | None = None
    answer: Answer | None = None
    failure: Failure | None = None
    receipt: Receipt | None = None
    unresolved: list[str] | None = None
    replaced_by: Literal["content", "version"] | None = None
    """Set on the copy that is kept when a verdict gives way to a newer one."""

    def without_words(self, note: str) -> "Evaluation":
        """With `note` in place of anything that the model said."""
        answer = self.answer and Answer(value=self.answer.value, reason=note)
        failure = self.failure and Failure(code=self.failure.code, message=note, remedy=self.failure.remedy)
        return self.model_copy(update={"answer": answer, "failure": failure})
