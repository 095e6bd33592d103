"""The messages that the functions send each other. They carry ids, never text."""

from collections.abc import Iterable
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, model_validator

from judgestack_core.domain.base import Record
from judgestack_core.domain.evaluation.evaluation import Evaluation

ROWS_PER_MESSAGE = 25
MAX_ROWS_PER_MESSAGE = 50
BYTES_PER_MESSAGE = 2_000_000
"""Keeps a batch of large traces within a function's memory."""


class Work(Record):
    queue: ClassVar[Literal["traces", "scoring", "alerts"]]
    workspace_id: str

    @property
    def group(self) -> str:
        return self.workspace_id


class Arrived(Work):
    queue = "traces"
    judgestack: Literal["arrived"] = "arrived"
    trace_ids: list[str]


class Score(Work):
    queue = "scoring"
    judgestack: Literal["score"] = "score"
    trace_ids_by_judge: dict[str, list[str]]
    size: int = 0
    """The memory that the prompts take."""

    @model_validator(mode="before")
    @classmethod
    def _read_format_1(cls, data: Any) -> Any:
        """Its messages are for one judge each."""
        if isinstance(data, dict) and "judge_id" in data:
            return data | {"trace_ids_by_judge": {data["judge_id"]: data.get("trace_ids")}}
        return data

    @classmethod
    def for_rows(cls, workspace_id: str, pending: Iterable[Evaluation]) -> list["Score"]:
        """The messages for pending rows. Those of one trace stay together, as far as memory allows."""
        by_trace: dict[str, list[Evaluation]] = {}
        for row in pending:
            by_trace.setdefault(row.trace_id or "", []).append(row)
        messages: list[Score] = []
        count = 0
        for trace_id, rows in by_trace.items():
            for position, row in enumerate(rows):
                is_full = count >= ROWS_PER_MESSAGE and (position == 0 or count >= MAX_ROWS_PER_MESSAGE)
                if not messages or is_full or messages[-1].size > BYTES_PER_MESSAGE:
                    messages.append(cls(workspace_id=workspace_id, trace_ids_by_judge={}))
                    count = 0
                messages[-1].trace_ids_by_judge.setdefault(row.judge_id, []).append(trace_id)
                messages[-1].size += row.size or 0
                count += 1
        return messages

    @property
    def group(self) -> str:
        return min(self.trace_ids_by_judge)


class RunJob(Work):
    queue = "scoring"
    judgestack: Literal["run_job"] = "run_job"
    job_id: str

    @property
    def group(self) -> str:
        return self.job_id


class FinishRemoval(Work):
    """These traces were being removed, and these judges had labels on them."""

    queue = "scoring"
    judgestack: Literal["finish_removal"] = "finish_removal"
    trace_ids: list[str]
    judge_ids: list[str]


class FinishErasure(Work):
    """This end user was being erased."""

    queue = "scoring"
    judgestack: Literal["finish_erasure"] = "finish_erasure"
    user_key: str


class CheckAlignment(Work):
    """The stack has started, perhaps with other models or as another release."""

    queue = "scoring"
    judgestack: Literal["check_alignment"] = "check_alignment"


class Judged(Work):
    """These traces have new verdicts, which an alert may match."""

    queue = "alerts"
    judgestack: Literal["judged"] = "judged"
    judge_id: str
    trace_ids: list[str]


class CheckAlerts(Work):
    queue = "alerts"
    judgestack: Literal["check_alerts"] = "check_alerts"


class Deliver(Work):
    queue = "alerts"
    judgestack: Literal["deliver"] = "deliver"
    alert_id: str
    delivery_id: str

    @property
    def group(self) -> str:
        return self.alert_id


class Envelope(Record):
    work: Annotated[
        Arrived | Score | RunJob | FinishRemoval | FinishErasure | CheckAlignment | Judged | CheckAlerts | Deliver,
        Field(discriminator="judgestack"),
    ]
