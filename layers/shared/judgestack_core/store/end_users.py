"""Which traces belong to which end user, so that all of them can be erased."""

from collections.abc import Iterable

from judgestack_core.domain.base import Record
from judgestack_core.domain.identifiers import digest
from judgestack_core.ports import Table
from judgestack_core.store.documents import Collection, decode
from judgestack_core.store.traces import trace_key


class Link(Record):
    trace_id: str


class Erasure(Record):
    erased_at: float


class EndUsers:
    def __init__(self, table: Table, workspace_id: str) -> None:
        self._table, self._workspace_id = table, workspace_id

    def link(self, pairs: Iterable[tuple[str, str]]) -> None:
        """Each pair is a user's id and a trace's."""
        self._table.write_each(
            [self._links(user_id).put(trace_key(trace_id), Link(trace_id=trace_id)) for user_id, trace_id in set(pairs)]
        )

    def trace_ids(self, user_id: str, limit: int, after: str | None = None) -> list[str]:
        return [link.trace_id for link in self._links(user_id).all(limit, after=after)]

    def cursor_after(self, trace_id: str) -> str:
        return trace_key(trace_id)

    def unlink(self, user_id: str, trace_ids: Iterable[str]) -> None:
        self._links(user_id).delete(*map(trace_key, trace_ids))

    def mark_erased(self, user_id: str, now: float) -> None:
        Collection(self._table, Erasure, self._partition(user_id)).save("erased", Erasure(erased_at=now))

    def erased_at(self, user_ids: Iterable[str]) -> dict[str, float]:
        keys = {(self._partition(user_id), "erased"): user_id for user_id in user_ids}
        return {keys[key]: decode(Erasure, item).value.erased_at for key, item in self._table.get_many(keys).items()}

    def _links(self, user_id: str) -> Collection[Link]:
        return Collection(self._table, Link, self._partition(user_id), "trace#")

    def _partition(self, user_id: str) -> str:
        return f"{self._workspace_id}#user#{digest(user_id)}"
