"""Keeps a screen from skewing a rate when the judge's own model is down, or its budget is spent.

A screen decides the easy traces, and the failures need the model. If only those went without a verdict, the pass rate
would rise. So the screen's decisions wait for the model's calls beside them, and share their fate.
"""

from dataclasses import dataclass, field

from judgestack_core.domain.evaluation.evaluation import Skip
from judgestack_core.domain.evaluation.verdict import Answer, Failure
from judgestack_core.providers.request import CANCELLED, Outcome
from judgestack_core.services.evaluation.assignment import Assignment, Result, Results

OWED_FOR_A_FAILURE, MAX_OWED = 4, 20
"""So a screen stays paused while over a fifth of the model's calls fail for good."""


@dataclass
class Holdback:
    held: list[Assignment] = field(default_factory=list)
    """Those that the screen may decide."""
    asked: set[Assignment] = field(default_factory=set)
    """Those that are with the judge's model."""
    answers: dict[Assignment, Result] = field(default_factory=dict)
    obstacles: list[Skip | Failure] = field(default_factory=list)
    """What kept the model from each of the others."""
    failures: list[Failure] = field(default_factory=list)
    """Where it was asked, and gave no verdict for good."""

    def note(self, results: Results) -> None:
        for assignment in self.asked.intersection(results):
            self.asked.remove(assignment)
            result = results[assignment]
            cause = result.failure if isinstance(result, Outcome) else result
            if isinstance(cause, Failure) and cause.remedy == "fail":
                self.failures.append(cause)
            elif isinstance(cause, Skip | Failure):
                self.obstacles.append(cause)
            else:
                self.answers[assignment] = result

    def answers_owed(self, before: int) -> int:
        """How many verdicts the model has to give before the screen may decide again."""
        return min(max(before + OWED_FOR_A_FAILURE * len(self.failures) - len(self.answers), 0), MAX_OWED)

    def release(self, answers_owed: int) -> dict[Assignment, Outcome[Answer] | Skip | Failure | None]:
        """What becomes of each that is held. None means that the screen decides it."""
        if answers_owed:  # They come again, and then go to the model.
            return dict.fromkeys(self.held, CANCELLED)
        by_content = {
            each.content: one for each, one in self.answers.items() if isinstance(one, Outcome) and one.result
        }
        kept_back = round(len(self.held) * len(self.obstacles) / max(len(self.obstacles) + len(self.answers), 1))
        fates: dict[Assignment, Outcome[Answer] | Skip | Failure | None] = {}
        for number, assignment in enumerate(self.held):
            if number < kept_back:
                fates[assignment] = self.obstacles[number % len(self.obstacles)]
            else:  # Where the model has just judged the very same text, its verdict is the better one.
                fates[assignment] = (twin := by_content.get(assignment.content)) and twin.for_twin()
        return fates
