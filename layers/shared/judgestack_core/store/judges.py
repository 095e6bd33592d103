"""Judges and their versions.

A judge's partition holds its latest version under `head` and every version under `version#`. Two small directories
list a workspace's judges and its continuous ones, so that neither list reads a prompt that it does not return.
"""

from collections.abc import Callable, Iterable

from judgestack_core.domain.base import Record
from judgestack_core.domain.judges.judge import Judge, Revision
from judgestack_core.domain.judges.verdict_types import YesOrNo
from judgestack_core.domain.monitoring.screen import ScreenState
from judgestack_core.ports.table import ABSENT, Add, Delete, Key, Put, Table, Write, starting_with
from judgestack_core.store.documents import Collection, decode_each, until_written
from judgestack_core.store.traces.uses import TraceUses, Use

_FOLLOWER = "follower#"


class JudgeTombstone(Record):
    """What is needed to read the verdicts that a deleted judge leaves."""

    pass_on: YesOrNo = "yes"


class Judges:
    def __init__(self, table: Table, uses: TraceUses, workspace_id: str) -> None:
        self._table, self._workspace_id = table, workspace_id
        self._uses, self._note_uses = uses, uses.register("judge", self)
        self._directory, self._continuous = f"{workspace_id}#judges", f"{workspace_id}#continuous"
        self._count: Key = (f"{workspace_id}#counts", "judges")
        self._tombstones = Collection(table, JudgeTombstone, f"{workspace_id}#deleted-judges")

    def partition(self, judge_id: str) -> str:
        return f"{self._workspace_id}#judge#{judge_id[:200]}"

    def get(self, judge_id: str) -> Judge | None:
        return self._heads(judge_id).get("head")

    def get_many(self, judge_ids: Iterable[str]) -> list[Judge]:
        keys = [(self.partition(judge_id), "head") for judge_id in judge_ids]
        found = decode_each(Judge, self._table.get_many(keys).values())
        return [found[key].value for key in keys if key in found]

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

    def followers(self, judge_id: str) -> list[Judge]:
        """The judges that run after this one."""
        listed = self._table.query(self.partition(judge_id), starting_with(_FOLLOWER))
        found = self.get_many(item.key[1].removeprefix(_FOLLOWER) for item in listed)
        return [judge for judge in found if judge.follows == judge_id]

    def screen(self, judge_id: str) -> ScreenState | None:
        return self._screens(judge_id).get("screen")

    def change_screen(
        self, judge_id: str, decide: Callable[[ScreenState | None], ScreenState | None]
    ) -> ScreenState | None:
        return self._screens(judge_id).change("screen", decide)

    def note_sources(self, judge_id: str, trace_ids: Iterable[str]) -> None:
        """For a judge that a model wrote from these traces."""
        self._note_uses(judge_id, ((trace_id, None) for trace_id in trace_ids))

    def written_from(self, trace_ids: Iterable[str]) -> set[str]:
        return {judge_id for trace_id in trace_ids for judge_id in self._uses.owners(trace_id, "judge")}

    def keeps(self, use: Use, trace_id: str) -> bool:
        return False

    def erase(self, use: Use, trace_id: str) -> None:
        """A version cannot be changed. Whoever asked for the deletion is told of it instead."""

    def redact(self, use: Use, session_id: str) -> None:
        """As for `erase`."""

    def create(self, judge: Judge) -> None:
        until_written(lambda: self._save(judge, ABSENT))

    def revise(self, judge_id: str, next_version: Callable[[Judge], Judge]) -> Revision | None:
        """Adds the version that `next_version` makes of the latest, unless that is the latest itself."""

        def attempt() -> Revision | None:
            stored = self._heads(judge_id).read("head")
            if stored is None:
                return None
            judge = next_version(stored.value)
            if judge is not stored.value:
                self._save(judge, stored.revision)
            return Revision(stored.value, judge)

        return until_written(attempt)

    def _save(self, judge: Judge, revision: int) -> None:
        marker = (self._continuous, judge.id)
        writes: list[Write] = [
            self._heads(judge.id).put("head", judge, revision),
            self._versions(judge.id).put(f"{judge.version:09d}", judge, ABSENT),
            Put(marker) if judge.spec.evaluation_settings.mode == "continuous" else Delete(marker),
        ]
        if judge.follows:
            writes.append(Put((self.partition(judge.follows), _FOLLOWER + judge.id)))
        if revision == ABSENT:
            writes += [Put((self._directory, judge.id)), Add(self._count, {"judges": 1})]
        self._table.transact(writes)

    def delete(self, judge_id: str) -> None:
        """Also clears the judge's partition of all else that it holds."""

        def attempt() -> None:
            if stored := self._heads(judge_id).read("head"):
                self._table.transact(
                    [
                        self._tombstones.put(judge_id, JudgeTombstone(pass_on=stored.value.spec.pass_on)),
                        Delete((self.partition(judge_id), "head"), stored.revision),
                        Delete((self._directory, judge_id)),
                        Delete((self._continuous, judge_id)),
                        Add(self._count, {"judges": -1}),
                    ]
                )

        until_written(attempt)
        self._heads(judge_id).clear()

    def deleted_ids(self) -> list[str]:
        return [item.key[1] for item in self._table.query(f"{self._workspace_id}#deleted-judges")]

    def last_pass_on(self, judge_id: str) -> YesOrNo:
        """Which answer passed when the judge was deleted."""
        return (self._tombstones.get(judge_id) or JudgeTombstone()).pass_on

    def _heads(self, judge_id: str) -> Collection[Judge]:
        return Collection(self._table, Judge, self.partition(judge_id))

    def _screens(self, judge_id: str) -> Collection[ScreenState]:
        return Collection(self._table, ScreenState, self.partition(judge_id))

    def _versions(self, judge_id: str) -> Collection[Judge]:
        return Collection(self._table, Judge, self.partition(judge_id), "version#")
