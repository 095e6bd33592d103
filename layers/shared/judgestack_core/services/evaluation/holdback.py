"""Keeps a screen from skewing a rate when the judge's own model is down, or its budget is spent.

A screen decides the easy traces, and the failures need the model. If only those went without a verdict, the pass rate
would rise. So the screen's decisions wait for the model's calls beside them, and share their fate.
"""

from dataclasses import dataclass, field

from judgestack_core.domain.evaluation.evaluation import Skip
from judgestack_core.domain.evaluation.verdict import Answer, Failure
from judgestack_core.providers.request import Outcome
from judgestack_core.services.evaluation.assignment import Assignment, Result, Results


@dataclass
class Holdback:
    held: list[Assignment] = field(default_factory=list)
    """Those that the screen may decide."""
    asked: set[Assignment] = field(default_factory=set)
    """Those that are with the judge's model."""
    answers: dict[Assignment, Result] = field(default_factory=dict)
    obstacles: list[Skip | Failure] = field(default_factory=list)
    """What kept the model from each of the others."""

    def note(self, results: Results) -> None:
        for assignment in self.asked.intersection(results):
            self.asked.remove(assignment)
            if obstacle := _obstacle_in(results[assignment]):
                self.obstacles.append(obstacle)
            else:
                self.answers[assignment] = results[assignment]

    def release(self) -> dict[Assignment, Outcome[Answer] | Skip | Failure | None]:
        """What becomes of each that is held. None means that the screen decides it."""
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


def _obstacle_in(result: Result) -> Skip | Failure | None:
    """A failure that concerns one trace alone is no obstacle."""
    cause = result.failure if isinstance(result, Outcome) else result
    return cause if isinstance(cause, Skip) or (isinstance(cause, Failure) and cause.remedy != "fail") else None
