"""What is known of a judge's screen."""

from pydantic import Field

from judgestack_core.domain.base import Record
from judgestack_core.domain.judges.judge import JudgeSpec, Screen
from judgestack_core.domain.stats.screening import Bounds, Evidence

MAX_NAMES = 20


class ScreenState(Record):
    basis: str
    """A digest of the question, the bounds and the two models. The evidence holds for nothing else."""
    version: int
    evidence: Evidence = Field(default_factory=Evidence)
    answered_by: list[tuple[str | None, str | None]] = []
    """The names that the screen and the judge's model have answered under."""
    model_cost_usd: float = 0
    """The mean cost of asking the judge's own model."""
    stopped: tuple[str, float] | None = None
    """Why the screen last stopped deciding, and when."""
    paused_by: str | None = None
    """The code of what keeps the judge's own model from answering. The screen is not asked until it answers again."""
    answers_owed: int = 0
    """How many verdicts that model has yet to give, to make up for the calls that have lately failed for good."""
    error: str | None = None
    """The code with which the screen's own latest calls failed."""

    def start_over(self, cause: str, now: float) -> None:
        self.stopped = (cause, now) if self.evidence.threshold else self.stopped
        self.evidence = Evidence()

    def note_names(self, names: tuple[str | None, str | None], now: float) -> None:
        if names not in self.answered_by and len(self.answered_by) < MAX_NAMES:
            if self.answered_by:
                self.start_over("a provider now answers with another version of its model", now)
            self.answered_by.append(names)


def bounds_of(spec: JudgeSpec, screen: Screen) -> Bounds:
    """A binary judge's failures are guarded, and each of a classification judge's categories."""
    guarded = (value for value in spec.verdict_type.values if not spec.verdict_type.passed(value))
    return Bounds(screen.max_disagreement, screen.max_missed, list(map(spec.scale.class_of, guarded)))
