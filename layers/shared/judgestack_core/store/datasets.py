"""Datasets, and their records in the order of their ids."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import batched

from judgestack_core.domain.monitoring.dataset import Dataset, DatasetRecord
from judgestack_core.domain.traces.trace import trace_in
from judgestack_core.ports.table import MAX_TRANSACTION_BYTES, MAX_TRANSACTION_WRITES, Delete, Table, Write
from judgestack_core.store.documents import Collection, to_json, until_written
from judgestack_core.store.traces.uses import TraceUses, Use


class Datasets:
    def __init__(self, table: Table, uses: TraceUses, workspace_id: str) -> None:
        self._table, self._workspace_id = table, workspace_id
        self._datasets = Collection(table, Dataset, f"{workspace_id}#datasets")
        self._note_uses = uses.register("dataset", self)

    def get(self, dataset_id: str) -> Dataset | None:
        return self._datasets.get(dataset_id)

    def all(self, limit: int | None = None) -> list[Dataset]:
        return self._datasets.all(limit)

    def save(self, dataset: Dataset) -> None:
        self._datasets.save(dataset.id, dataset)

    def delete(self, dataset_id: str) -> None:
        self._records(dataset_id).clear()
        self._datasets.delete(dataset_id)

    def records(self, dataset_id: str, limit: int, after: str | None) -> list[DatasetRecord]:
        return self._records(dataset_id).all(limit, after=after)

    def records_by_id(self, dataset_id: str, record_ids: Iterable[str]) -> dict[str, DatasetRecord]:
        return self._records(dataset_id).get_many(record_ids)

    def add_records(self, dataset_id: str, records: Sequence[DatasetRecord]) -> bool:
        """Replaces any with the same ids. False if the dataset has been deleted."""
        self._note_uses(dataset_id, ((record.trace_id, record.id) for record in records if record.trace_id))
        largest = max((len(to_json(record)) for record in records), default=0)
        at_once = min(MAX_TRANSACTION_WRITES, MAX_TRANSACTION_BYTES // (largest + 2048)) - 1
        return all(self._write(dataset_id, {each.id: each for each in part}) for part in batched(records, at_once))

    def remove_record(self, dataset_id: str, record_id: str) -> None:
        self._write(dataset_id, {record_id: None})

    def keeps(self, use: Use, trace_id: str) -> bool:
        record = self._records(use.owner_id).get(use.record_id or "")
        return record is not None and trace_in(record.trace_id or "") == trace_id

    def erase(self, use: Use, trace_id: str) -> None:
        if self.keeps(use, trace_id):
            self.remove_record(use.owner_id, use.record_id or "")

    def redact(self, use: Use, session_id: str) -> None:
        """A record holds only the session's id, and so shows what is left of it."""

    def _write(self, dataset_id: str, changes: Mapping[str, DatasetRecord | None]) -> bool:
        """The dataset's count and version change in the same transaction as its records."""
        records, added = self._records(dataset_id), [record for record in changes.values() if record]

        def attempt() -> bool:
            stored = self._datasets.read(dataset_id)
            if stored is None:
                return False
            dataset = stored.value
            dataset.record_count += len(added) - len(self._table.get_many(map(records.key, changes)))
            dataset.version = max([dataset.version, *(record.version for record in added)])
            writes: list[Write] = [
                records.put(name, new) if new else Delete(records.key(name)) for name, new in changes.items()
            ]
            self._table.transact([self._datasets.put(dataset_id, dataset, stored.revision), *writes])
            return True

        return until_written(attempt)

    def _records(self, dataset_id: str) -> Collection[DatasetRecord]:
        return Collection(self._table, DatasetRecord, f"{self._workspace_id}#dataset#{dataset_id}")
