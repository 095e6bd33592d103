"""Notes, in a trace's partition, of whatever elsewhere rests on the trace and must go when it is deleted.

A repository can make such a note only by registering as a `TextHolder`, which says how its copies are erased.
"""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Protocol

from judgestack_core.domain.base import Record
from judgestack_core.domain.identifiers import digest
from judgestack_core.domain.traces.trace import trace_in
from judgestack_core.ports.table import Table, starting_with
from judgestack_core.store.documents import Collection, decode
from judgestack_core.store.traces.repository import Traces

PREFIX = "use#"


class Use(Record):
    kind: str
    owner_id: str
    record_id: str | None = None

    @property
    def name(self) -> str:
        return f"{self.owner_id}#{digest(self.record_id)}" if self.record_id else self.owner_id


class TextHolder(Protocol):
    def keeps(self, use: Use, trace_id: str) -> bool:
        """Whether the trace must outlive the retention period, because a person chose to keep it here."""

    def erase(self, use: Use, trace_id: str) -> None:
        """Removes what rests on a deleted trace. It must be safe to repeat."""

    def redact(self, use: Use, session_id: str) -> None:
        """Removes what may quote a session that has lost one of its traces."""


NoteUses = Callable[[str, Iterable[tuple[str, str | None]]], None]
"""Takes an owner's id, and pairs of a trace's id and the id of the owner's record that uses it, if it has records."""


class TraceUses:
    def __init__(self, table: Table, traces: Traces) -> None:
        self._table, self._traces = table, traces
        self._holders: dict[str, TextHolder] = {}

    def register(self, kind: str, holder: TextHolder) -> NoteUses:
        self._holders[kind] = holder
        return partial(self._note, kind)

    def forget(self, trace_id: str, use: Use) -> None:
        self._uses(trace_id).delete(use.name)

    def owners(self, trace_id: str, kind: str) -> set[str]:
        return {use.owner_id for _, use in self._of(trace_id) if use.kind == kind}

    def is_kept(self, trace_id: str) -> bool:
        return any(holder.keeps(use, trace_id) for holder, use in self._of(trace_id))

    def erase(self, trace_id: str) -> None:
        for holder, use in self._of(trace_id):
            holder.erase(use, trace_id)

    def redact(self, session_id: str) -> None:
        for holder, use in self._of(session_id):
            holder.redact(use, session_id)

    def _note(self, kind: str, owner_id: str, pairs: Iterable[tuple[str, str | None]]) -> None:
        distinct = {(trace_in(trace_id), record_id) for trace_id, record_id in pairs}
        uses = [(trace_id, Use(kind=kind, owner_id=owner_id, record_id=record_id)) for trace_id, record_id in distinct]
        self._table.write_each([self._uses(trace_id).put(use.name, use) for trace_id, use in uses])

    def _of(self, trace_id: str) -> list[tuple[TextHolder, Use]]:
        """A use that is damaged or of an unknown kind is an error here: passing over it would keep deleted text."""
        items = self._table.query(self._traces.partition(trace_id), starting_with(PREFIX))
        uses = [decode(Use, item).value for item in items]
        return [(self._holders[use.kind], use) for use in uses]

    def _uses(self, trace_id: str) -> Collection[Use]:
        return Collection(self._table, Use, self._traces.partition(trace_id), PREFIX)
