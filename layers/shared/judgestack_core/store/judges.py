"""Judges and their versions.

A judge's partition holds its latest version under `head` and every version under `version#`. Two small directories
list a workspace's judges and its continuous ones, so that neither list reads a prompt that it does not return.
"""

from collections.abc import Iterable

from judgestack_core.domain.base import Record
from judgestack_core.domain.judges.judge import Judge
from judgestack_core.domain.judges.verdict_types import YesOrNo
from judgestack_core.ports import ABSENT, Add, Delete, Key, Put, Table, Write
from judgestack_core.store.documents import Collection, Stored, decode


class JudgeTombstone(Record):
    """What is needed to read the verdicts that a deleted judge leaves."""

    pass_on: YesOrNo = "yes"


class Judges:
    def __init__(self, table: Table, workspace_id: str) -> None:
        self._table, self._workspace_id = table, workspace_id
        self._directory, self._continuous = f"{workspace_id}#judges", f"{workspace_id}#continuous"
        self._count: Key = (f"{workspace_id}#counts", "judges")
        self._tombstones = Collection(table, JudgeTombstone, f"{workspace_id}#deleted-judges")

    def partition(self, judge_id: str) -> str:
        return f"{self._workspace_id}#judge#{judge_id[:200]}"

    def read(self, judge_id: str) -> Stored[Judge] | None:
        return self._heads(judge_id).read("head")

    def get(self, judge_id: str) -> Judge | None:
        return self._heads(judge_id).get("head")

    def get_many(self, judge_ids: Iterable[str]) -> list[Judge]:
        keys = [(self.partition(judge_id), "head") for judge_id in judge_ids]
        items = self._table.get_many(keys)
        return [decode(Judge, items[key]).value for key in keys if key in items]

    def version(self, judge_id: str, version: int) -> Judge | None:
        return self._versions(judge_id).get(f"{version:09d}")

    def versions(self, judge_id: str, limit: int, before: int | None = None) -> list[Judge]:
        """Newest first."""
        return self._versions(judge_id).all(limit, after=f"{before:09d}" if before else None, descending=True)

    def ids(self, limit: int | None = None) -> list[str]:
        """Oldest first."""
        return [item.key[1] for item in self._table.query(self._directory, limit=limit)]

    def count(self) -> int:
        item = self._table.get_many([self._count]).get(self._count)
        return item.counters["judges"] if item else 0

    def continuous(self) -> list[Judge]:
        return self.get_many(item.key[1] for item in self._table.query(self._continuous))

    def save(self, judge: Judge, revision: int) -> None:
        """Adds a version, if the head still has that revision."""
        marker = (self._continuous, judge.id)
        writes: list[Write] = [
            self._heads(judge.id).put("head", judge, revision),
            self._versions(judge.id).put(f"{judge.version:09d}", judge, ABSENT),
            Put(marker) if judge.spec.evaluation_settings.mode == "continuous" else Delete(marker),
        ]
        if revision == ABSENT:
            writes += [Put((self._directory, judge.id)), Add(self._count, {"judges": 1})]
        self._table.transact(writes)

    def delete(self, judge: Judge, revision: int) -> None:
        judge_id = judge.id
        self._table.transact(
            [
                self._tombstones.put(judge_id, JudgeTombstone(pass_on=judge.spec.pass_on)),
                Delete((self.partition(judge_id), "head"), revision),
                Delete((self._directory, judge_id)),
                Delete((self._continuous, judge_id)),
                Add(self._count, {"judges": -1}),
            ]
        )

    def last_pass_on(self, judge_id: str) -> YesOrNo:
        """Which answer passed when the judge was deleted."""
        return (self._tombstones.get(judge_id) or JudgeTombstone()).pass_on

    def _heads(self, judge_id: str) -> Collection[Judge]:
        return Collection(self._table, Judge, self.partition(judge_id))

    def _versions(self, judge_id: str) -> Collection[Judge]:
        return Collection(self._table, Judge, self.partition(judge_id), "version#")
