"""The state of one judge's work on one input."""

from typing import Literal, NamedTuple

from judgestack_core.domain.base import Record
from judgestack_core.domain.evaluation.verdict import Answer, Failure, Receipt
from judgestack_core.domain.judges.scale import Scale

Origin = Literal["live", "backfill", "on_demand", "experiment"]
Breakdown = Literal["agent_error", "blank_answer"]
State = Literal["pending", "scored", "skipped", "failed"]

REDACTED = "(removed, because a trace of this session was deleted)"


class Skip(NamedTuple):
    code: str
    message: str


NOT_TRIGGERED = "not_triggered"
TRACE_DELETED = Skip("trace_deleted", "the trace was deleted while it was queued")


class Evaluation(Record):
    id: str | None = None
    """Set once there is a verdict or a failure."""
    judge_id: str
    judge_version: int
    scale: Scale
    basis: str
    asker: str | None = None
    """A digest of the model that was asked, and of the frame."""
    origin: Origin
    what_if: bool | None = None
    """Someone's inputs took the place of the trace's own text."""
    state: State
    trace_id: str | None = None
    """The subject: a trace, a session or a span, each named as a trace is."""
    root_span_id: str | None = None
    """Where a trace came as OTLP, the span that a tracing tool is to show its verdict on."""
    trace_time: float | None = None
    trace_revision: int | None = None
    dimensions: dict[str, str] | None = None
    """Its trace's values. A row that has any is counted by slice as well as in the tallies."""
    siblings: int | None = None
    """How many other spans of its trace the judge is asked about."""
    stands_for: int | None = None
    """For the one row that accounts for a trace's spans which have none: how many those are."""
    given_at: float | None = None
    """When its sender says that an external verdict was given."""
    size: int | None = None
    """The memory that its text takes, while it is pending, so that workers take no more at once than they can hold."""
    shares: str | None = None
    """While it is pending: the same for the judges of a trace that save money by being asked together."""
    content: str | None = None
    """A digest of what the judge sees, so that a change which it cannot see costs nothing."""
    incomplete: bool | None = None
    shortened: bool | None = None
    screened: bool | None = None
    """The judge's screen gave the verdict."""
    breakdown: Breakdown | None = None
    """How the run itself went wrong, whether or not it was sampled or judged."""
    changed_at: float
    """When it was queued, while it is pending; afterwards, when it was settled."""
    leased_at: float | None = None
    skip: Skip | None = None
    answer: Answer | None = None
    failure: Failure | None = None
    receipt: Receipt | None = None
    paid_calls: int | None = None
    """While it may be tried again: how many calls for it may have been charged."""
    unresolved: list[str] | None = None
    replaced_by: Literal["content", "version"] | None = None
    """Set on the copy that is kept when a verdict gives way to a newer one."""

    @property
    def placement(self) -> tuple[object, ...]:
        """What decides where and how its verdict is counted, and can change while the verdict stays."""
        return self.dimensions, self.siblings, self.trace_time

    @property
    def weight(self) -> int:
        return 1 if self.stands_for is None else self.stands_for

    @property
    def is_tallied(self) -> bool:
        return self.origin in ("live", "backfill")

    @property
    def is_current(self) -> bool:
        """Whether this is the one row that stands for its trace in the judge's statistics."""
        return self.is_tallied and not self.replaced_by

    @property
    def current_answer(self) -> Answer | None:
        """The answer, if this is a verdict that counts in rates."""
        return self.answer if self.is_current else None

    @property
    def answered_by(self) -> str | None:
        return self.receipt.answered_by if self.receipt else None

    @property
    def may_succeed_later(self) -> bool:
        return self.failure is not None and self.failure.remedy != "fail"

    def shows_the_same(self, other: Evaluation) -> bool:
        """The one test of whether a verdict is current: the same basis, and the same text before the model."""
        return self.content == other.content

    def covers(self, other: Evaluation) -> bool:
        """Whether this is a verdict, or will be one, on just what `other` would show the model."""
        return self.state in ("scored", "pending") and self.shows_the_same(other)

    def settles(self, other: Evaluation) -> bool:
        """Whether this is a verdict or a failure on that, so that asking again would add nothing."""
        return self.id is not None and self.shows_the_same(other)

    def is_as_new_as(self, revision: int) -> bool:
        """Whether it was decided on this revision of its trace, or on a later one."""
        return (self.trace_revision or 0) >= revision

    def awaits(self, claimed: Evaluation, finished: Evaluation) -> bool:
        """Whether this row still wants the result of work on it. A late piece may have asked for another since."""
        is_same_work = self.judge_version == claimed.judge_version and self.state == "pending"
        return is_same_work and (self.shows_the_same(claimed) or self.shows_the_same(finished))

    def as_skipped(self, skip: Skip, now: float) -> Evaluation:
        changes = {"state": "skipped", "skip": skip, "changed_at": now, "leased_at": None, "failure": None}
        return self.model_copy(update=changes)

    def without_trace(self) -> Evaluation:
        return self.model_copy(
            update=dict.fromkeys(
                ("trace_id", "trace_time", "trace_revision", "incomplete", "dimensions", "root_span_id")
            )
        )

    def without_words(self, note: str) -> Evaluation:
        """With `note` in place of anything that the model said."""
        answer = self.answer and Answer(value=self.answer.value, reason=note)
        failure = self.failure and Failure(code=self.failure.code, message=note, remedy=self.failure.remedy)
        return self.model_copy(update={"answer": answer, "failure": failure})
