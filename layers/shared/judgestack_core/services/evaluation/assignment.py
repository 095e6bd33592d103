"""One judge's work on one subject, as the runner carries it."""

from dataclasses import dataclass

from judgestack_core.domain.evaluation.evaluation import Evaluation, Skip
from judgestack_core.domain.evaluation.verdict import Answer, Failure, Receipt
from judgestack_core.domain.judges.judge import Judge
from judgestack_core.domain.judges.template import Rendered
from judgestack_core.providers.request import ModelRequest, Outcome


@dataclass(eq=False, slots=True)
class Assignment:
    judge: Judge
    evaluation: Evaluation
    """Pending, or else skipped."""
    prompt: Rendered | None
    answer: Answer | None = None
    """In place of a prompt, where no model is needed."""
    content: str = ""
    """The whole digest, of which the evaluation keeps the start."""
    is_flex: bool = False
    request: ModelRequest[Answer] | None = None
    """The latest one made for it."""
    spent: Receipt | None = None
    """What the requests before the latest took."""

    @property
    def trace_id(self) -> str:
        return self.evaluation.trace_id or ""


Requests = dict[Assignment, ModelRequest[Answer]]
Result = Outcome[Answer] | Answer | Skip | Failure
Results = dict[Assignment, Result]
