"""Everything that one workspace stores. Every key in it starts with the workspace's id."""

from collections.abc import Iterable
from typing import Literal, TypeVar

from pydantic import BaseModel

from judgestack_core.domain.alignment.labels import Case
from judgestack_core.domain.base import Record
from judgestack_core.domain.identifiers import digest
from judgestack_core.ports import Blobs, Table
from judgestack_core.store.budgets import DailyBudget
from judgestack_core.store.documents import Collection, decode
from judgestack_core.store.end_users import EndUsers
from judgestack_core.store.evaluations import Evaluations
from judgestack_core.store.judges import Judges
from judgestack_core.store.tallies import Tallies
from judgestack_core.store.traces import Traces

M = TypeVar("M", bound=BaseModel)


class Use(Record):
    """Something outside a trace's partition that rests on the trace, and must go when it is deleted."""

    kind: Literal["label", "dataset", "job"]
    owner_id: str
    record_id: str | None = None

    @property
    def name(self) -> str:
        return f"{self.owner_id}#{digest(self.record_id)}" if self.record_id else self.owner_id


class WorkspaceStore:
    def __init__(self, table: Table, blobs: Blobs, workspace_id: str) -> None:
        self._table, self._workspace_id = table, workspace_id
        self.judges = Judges(table, workspace_id)
        self.traces = Traces(table, blobs, workspace_id)
        self.evaluations = Evaluations(table, self.traces, workspace_id)
        self.tallies = Tallies(table, workspace_id)
        self.end_users = EndUsers(table, workspace_id)

    def collection(self, model: type[M], name: str, prefix: str = "") -> Collection[M]:
        return Collection(self._table, model, f"{self._workspace_id}#{name}", prefix)

    def of_judge(self, model: type[M], judge_id: str, prefix: str = "") -> Collection[M]:
        return Collection(self._table, model, self.judges.partition(judge_id), prefix)

    def of_each_judge(self, model: type[M], judge_ids: Iterable[str], name: str) -> dict[str, M]:
        keys = {(self.judges.partition(judge_id), name): judge_id for judge_id in judge_ids}
        return {keys[key]: decode(model, item).value for key, item in self._table.get_many(keys).items()}

    def of_trace(self, model: type[M], trace_id: str, prefix: str) -> Collection[M]:
        return Collection(self._table, model, self.traces.partition(trace_id), prefix)

    def uses(self, trace_id: str) -> Collection[Use]:
        return self.of_trace(Use, trace_id, "use#")

    def note_use(self, use: Use, trace_ids: Iterable[str]) -> None:
        self._table.write_each([self.uses(trace_id).put(use.name, use) for trace_id in set(trace_ids)])

    def cases(self, judge_id: str) -> Collection[Case]:
        """Named by `trace_key`. They are kept with the judge, so that alignment reads them together."""
        return self.collection(Case, f"cases#{judge_id[:200]}")

    def budget(self, judge_id: str, now: float) -> DailyBudget:
        return DailyBudget(self._table, self.judges.partition(judge_id), now)
