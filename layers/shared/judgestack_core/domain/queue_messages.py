"""The messages that the functions send each other. They carry ids, never text."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from judgestack_core.domain.base import Record
from judgestack_core.domain.evaluation.evaluation import Evaluation

ROWS_PER_MESSAGE = 25
SHARED_ROWS = 70
BYTES_PER_READER = 2_000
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
    judge_id: str
    trace_ids: list[str]
    also: list[str] = []
    """Other judges, which read these traces with the same model, and save by being asked with this one."""
    size: int = 0
    """The memory that the prompts take."""

    @classmethod
    def for_rows(cls, workspace_id: str, pending: Iterable[Evaluation]) -> list[Score]:
        """Other judges have messages of their own, since a quick one would wait in the queue with a slow one."""
        readers: dict[tuple[str, str], dict[str, int]] = defaultdict(dict)
        for row in pending:
            readers[row.trace_id or "", row.shares or row.judge_id][row.judge_id] = row.size or 0
        messages: dict[tuple[str, ...], list[Score]] = defaultdict(list)
        for (trace_id, _), sizes in readers.items():
            first, *others = judges = tuple(sorted(sizes))
            listed = messages[judges]
            if not listed or listed[-1]._is_full:
                listed.append(cls(workspace_id=workspace_id, judge_id=first, also=others, trace_ids=[]))
            listed[-1].trace_ids.append(trace_id)
            listed[-1].size += max(sizes.values()) + BYTES_PER_READER * len(others)
        return [message for judges in sorted(messages) for message in messages[judges]]

    @property
    def _is_full(self) -> bool:
        traces = len(self.trace_ids)
        return traces >= ROWS_PER_MESSAGE or traces * len(self.also) >= SHARED_ROWS or self.size > BYTES_PER_MESSAGE

    @property
    def group(self) -> str:
        return self.judge_id


class Follow(Work):
    """The judge has settled these traces, and other judges run after it."""

    queue = "scoring"
    judgestack: Literal["follow"] = "follow"
    judge_id: str
    trace_ids: list[str]


class Compact(Work):
    """The log of the judge's counts by slice has grown long."""

    queue = "scoring"
    judgestack: Literal["compact"] = "compact"
    judge_id: str

    @property
    def group(self) -> str:
        return f"compact {self.workspace_id}"


class PushVerdicts(Work):
    queue = "scoring"
    judgestack: Literal["push_verdicts"] = "push_verdicts"

    @property
    def group(self) -> str:
        return f"push {self.workspace_id}"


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
        Arrived
        | Score
        | Follow
        | Compact
        | PushVerdicts
        | RunJob
        | FinishRemoval
        | FinishErasure
        | CheckAlignment
        | Judged
        | CheckAlerts
        | Deliver,
        Field(discriminator="judgestack"),
    ]
