"""A workspace's dimensions, and the names of their values. Nothing else in the statistics holds a value's text."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import batched

from judgestack_core.domain import limits
from judgestack_core.domain.base import Record
from judgestack_core.domain.identifiers import new_id
from judgestack_core.domain.traces.dimensions import BUILT_IN, OTHER, code_of
from judgestack_core.ports.table import ABSENT, Add, Delete, Key, Put, Table, starting_with
from judgestack_core.store.documents import Collection, until_written
from judgestack_core.store.slices.facts import column_of

NAMES_AT_ONCE = 90
_PREFIX = "value#"


class Declaration(Record):
    keys: list[str] = []
    former_keys: list[str] = []
    """Those that were removed. A write that was under way may still have named one of their values."""
    recount_id: str | None = None
    """The job that began with the last change."""


class Dimensions:
    def __init__(self, table: Table, workspace_id: str) -> None:
        self._table, self._workspace_id = table, workspace_id
        self._declarations = Collection(table, Declaration, f"{workspace_id}#dimensions")
        self._unswept = f"{workspace_id}#unswept"

    def declaration(self) -> Declaration:
        return self._declarations.get("keys") or Declaration()

    def all_keys(self) -> list[str]:
        return [*BUILT_IN, *self.declaration().keys]

    def declare(self, keys: Sequence[str], recount_id: str) -> None:
        def replace(old: Declaration | None) -> Declaration:
            former = {*old.keys, *old.former_keys} - set(keys) if old else set()
            return Declaration(keys=list(keys), former_keys=sorted(former), recount_id=recount_id)

        self._declarations.change("keys", replace)

    def names(self, key: str) -> dict[int, str]:
        items = self._table.query(self._partition(key), starting_with(_PREFIX))
        return {int(item.key[1].removeprefix(_PREFIX), 16): item.body.decode() for item in items}

    def name_of(self, key: str, code: int) -> str | None:
        item = self._table.get_many([self._key(key, code)]).get(self._key(key, code))
        return item.body.decode() if item else None

    def name(self, listed: Iterable[Mapping[str, str]]) -> None:
        """Keeps the text of each new value, while its dimension has room."""
        pairs = {pair for values in listed for pair in values.items() if code_of(*pair) != OTHER}
        wanted = {self._key(key, code_of(key, value)): (key, value) for key, value in sorted(pairs)}

        def attempt() -> None:
            found = self._table.get_many(wanted)
            new = [pair for place, pair in wanted.items() if place not in found]
            for key in {key for key, _ in new}:
                self._add(key, [value for each, value in new if each == key])

        until_written(attempt)

    def _add(self, key: str, values: Sequence[str]) -> None:
        counter = self._table.get_many([self._count(key)]).get(self._count(key))
        room = limits.DIMENSION_VALUES - (counter.counters["values"] if counter else 0)
        for part in batched(values[: max(room, 0)], NAMES_AT_ONCE):
            count = Add(self._count(key), {"values": len(part)}, at_most=("values", limits.DIMENSION_VALUES))
            puts = (Put(self._key(key, code_of(key, value)), value.encode(), ABSENT) for value in part)
            self._table.transact([count, *puts])

    def forget(self, key: str, codes: Iterable[int]) -> None:
        places = [self._key(key, code) for code in codes]

        def attempt() -> None:
            for part in batched(list(self._table.get_many(places).values()), NAMES_AT_ONCE):
                deletes = (Delete(item.key, item.revision) for item in part)
                self._table.transact([Add(self._count(key), {"values": -len(part)}), *deletes])

        until_written(attempt)

    def sweep_mark(self) -> Put:
        """A write that says that some value may have lost its last trace."""
        return Put((self._unswept, new_id("mark")))

    def sweep_marks(self) -> list[str]:
        return [item.key[1] for item in self._table.query(self._unswept)]

    def clear_sweep_marks(self, marks: Iterable[str]) -> None:
        self._table.write_each([Delete((self._unswept, mark)) for mark in marks])

    def _partition(self, key: str) -> str:
        return f"{self._workspace_id}#dimension#{column_of(key)}"

    def _count(self, key: str) -> Key:
        return (self._partition(key), "count")

    def _key(self, key: str, code: int) -> Key:
        return (self._partition(key), f"{_PREFIX}{code:012x}")
