"""Which traces belong to which end user, so that all of them can be erased. Users are known here only by their keys."""

from collections.abc import Iterable

from judgestack_core.domain.base import Record
from judgestack_core.ports.table import Delete, Put, Table
from judgestack_core.store.documents import Collection, decode
from judgestack_core.store.timeline import unlisted
from judgestack_core.store.traces.layout import trace_key

ERASED = "erased"


class Link(Record):
    trace_id: str


class Erasure(Record):
    erased_at: float


class Relinking(Record):
    """How far the search for the users of older traces has come."""

    cursor: str | None = None
    is_done: bool = False


class EndUsers:
    def __init__(self, table: Table, workspace_id: str) -> None:
        self._table, self._workspace_id = table, workspace_id
        self._relinkings = Collection(table, Relinking, f"{workspace_id}#migrations")

    def link(self, pairs: Iterable[tuple[str, str]]) -> None:
        """Each pair is a user's key and a trace's id."""
        self._table.write_each([self.link_write(key, trace_id) for key, trace_id in set(pairs)])

    def link_unstored(self, user_key: str, trace_id: str) -> None:
        """For a trace of which only a verdict is kept."""
        self._save_unlisted(self.link_write(user_key, trace_id))

    def link_write(self, user_key: str, trace_id: str) -> Put:
        return self._links(user_key).put(trace_key(trace_id), Link(trace_id=trace_id))

    def unlink(self, pairs: Iterable[tuple[str, str]]) -> None:
        self._table.write_each([Delete(self._links(key).key(trace_key(trace_id))) for key, trace_id in set(pairs)])

    def trace_ids(self, user_key: str, limit: int, cursor: str | None = None) -> list[str]:
        return [link.trace_id for link in self._links(user_key).all(limit, after=cursor)]

    def cursor_after(self, trace_id: str) -> str:
        return trace_key(trace_id)

    def mark_erased(self, user_key: str, now: float) -> None:
        self._save_unlisted(
            Collection(self._table, Erasure, self._partition(user_key)).put(ERASED, Erasure(erased_at=now))
        )

    def erased_at(self, user_keys: Iterable[str]) -> dict[str, float]:
        keys = {(self._partition(user_key), ERASED): user_key for user_key in user_keys}
        return {keys[key]: decode(Erasure, item).value.erased_at for key, item in self._table.get_many(keys).items()}

    def relinking(self) -> Relinking:
        return self._relinkings.get("users") or Relinking()

    def save_relinking(self, progress: Relinking) -> None:
        self._relinkings.save("users", progress)

    def _save_unlisted(self, put: Put) -> None:
        put.index = unlisted(self._workspace_id, put.key)
        self._table.transact([put])

    def _links(self, user_key: str) -> Collection[Link]:
        return Collection(self._table, Link, self._partition(user_key), "trace#")

    def _partition(self, user_key: str) -> str:
        return f"{self._workspace_id}#user#{user_key}"
