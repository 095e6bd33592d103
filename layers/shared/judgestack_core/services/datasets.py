"""Datasets. A record made from a trace holds only the trace's id, so deleting the trace deletes the text."""

from collections.abc import Sequence

from judgestack_core.api.common import Paged
from judgestack_core.api.datasets import Dataset, DatasetRecord, NewDataset, NewRecord, RecordQuery, RecordsAdded
from judgestack_core.domain import jsontext, limits
from judgestack_core.domain.identifiers import new_id
from judgestack_core.domain.monitoring.alert import Alert
from judgestack_core.errors import Conflict, Invalid, NotFound, TooLarge
from judgestack_core.ports import MAX_TRANSACTION_BYTES, Delete, Write
from judgestack_core.services import idempotency, traces
from judgestack_core.services.context import Context
from judgestack_core.store.documents import Collection, Stored, chunks, until_written
from judgestack_core.store.traces import trace_key
from judgestack_core.store.workspace import Use

RECORD_BYTES = 300 * 1024
RECORDS_PER_TRANSACTION = 99
PAGE_BYTES = 2 * limits.MB


def _datasets(context: Context) -> Collection[Dataset]:
    return context.store.collection(Dataset, "datasets")


def _records(context: Context, dataset_id: str) -> Collection[DatasetRecord]:
    return context.store.collection(DatasetRecord, f"dataset#{dataset_id}")


def _read(context: Context, dataset_id: str) -> Stored[Dataset]:
    stored = _datasets(context).read(dataset_id)
    if stored is None:
        raise NotFound(f"there is no dataset {dataset_id[:80]!r} in this workspace", "dataset_not_found")
    return stored


def require(context: Context, dataset_id: str) -> Dataset:
    return _read(context, dataset_id).value


def listing(context: Context) -> list[Dataset]:
    return _datasets(context).all()


def create(context: Context, new: NewDataset, retry: idempotency.Retry | None = None) -> Dataset:
    def make(dataset_id: str) -> Dataset:
        dataset = Dataset(id=dataset_id, name=new.name, description=new.description, created_at=context.now)
        _datasets(context).save(dataset_id, dataset)
        return dataset

    return idempotency.once(context, retry, new_id("dst"), _datasets(context).get, make)


def delete(context: Context, dataset_id: str) -> None:
    require(context, dataset_id)
    if names := [
        repr(each.name) for each in context.store.collection(Alert, "alerts").all() if each.dataset_id == dataset_id
    ]:
        raise Conflict(
            f"the alerts {', '.join(names)} add to this dataset; change or delete them first", "dataset_in_use"
        )
    _records(context, dataset_id).clear()
    _datasets(context).delete(dataset_id)
    context.stack.table.scrub()


def add(context: Context, dataset_id: str, given: Sequence[NewRecord], seed: str) -> RecordsAdded:
    """`seed` names the request, so that a record without an id gets the same one when the request is repeated."""
    version = require(context, dataset_id).version + 1
    stored = traces.still_stored(context, (each.trace_id for each in given if each.trace_id))
    records: dict[str, DatasetRecord] = {}
    for position, each in enumerate(given):
        if (each.input is None) == (each.trace_id is None):
            raise Invalid(f"records.{position}: give either an input or a trace_id")
        if each.trace_id and each.trace_id not in stored:
            raise traces.not_found(each.trace_id)
        record_id = each.id or (f"rec_{trace_key(each.trace_id)}" if each.trace_id else f"rec_{seed}{position:04x}")
        fields = each.model_dump(exclude_none=True) | {"id": record_id, "version": version, "created_at": context.now}
        records[record_id] = DatasetRecord.model_validate(fields)
        if len(jsontext.dump(fields)) > RECORD_BYTES:
            raise TooLarge(
                f"records.{position}: larger than the limit of 300 KB; store it as a trace and give its trace_id"
            )
    for record in records.values():
        if record.trace_id:
            context.store.note_use(Use(kind="dataset", owner_id=dataset_id, record_id=record.id), [record.trace_id])
    largest = max((len(jsontext.dump(record)) for record in records.values()), default=0)
    for part in chunks(
        list(records.values()), min(RECORDS_PER_TRANSACTION, MAX_TRANSACTION_BYTES // (largest + 2048) - 1)
    ):
        _write(context, dataset_id, {record.id: record for record in part}, version)
    return RecordsAdded(added=len(records), ids=list(records), version=version if records else version - 1)


def add_traces(context: Context, dataset_id: str, trace_ids: Sequence[str]) -> None:
    """Adds the traces that still exist and are not in the dataset yet."""
    present = _records(context, dataset_id).read_many(f"rec_{trace_key(trace_id)}" for trace_id in trace_ids)
    missing = [each for each in traces.still_stored(context, trace_ids) if f"rec_{trace_key(each)}" not in present]
    if missing and _datasets(context).get(dataset_id):
        add(context, dataset_id, [NewRecord(trace_id=trace_id) for trace_id in missing], "")


def holds(context: Context, dataset_id: str, record_id: str, trace_id: str) -> bool:
    record = _records(context, dataset_id).get(record_id)
    return record is not None and record.trace_id == trace_id


def remove_record(context: Context, dataset_id: str, record_id: str) -> None:
    require(context, dataset_id)
    if _records(context, dataset_id).get(record_id) is None:
        raise NotFound(f"the dataset has no record {record_id[:80]!r}", "record_not_found")
    _write(context, dataset_id, {record_id: None}, 0)


def _write(context: Context, dataset_id: str, changes: dict[str, DatasetRecord | None], version: int) -> None:
    """The count changes in the same transaction as the records."""
    records = _records(context, dataset_id)

    def attempt() -> None:
        stored = _read(context, dataset_id)
        dataset = stored.value
        dataset.record_count += sum(record is not None for record in changes.values()) - len(records.read_many(changes))
        dataset.version = max(dataset.version, version)
        writes: list[Write] = [
            records.put(name, new) if new else Delete(records.key(name)) for name, new in changes.items()
        ]
        context.stack.table.transact([_datasets(context).put(dataset_id, dataset, stored.revision), *writes])

    until_written(attempt)


def records(context: Context, dataset_id: str, query: RecordQuery) -> Paged[DatasetRecord]:
    """In the order of their ids. With no limit, all of them."""
    require(context, dataset_id)
    tags = set(filter(None, (query.tags or "").split(",")))
    found: list[DatasetRecord] = []
    after, size = query.cursor, 0
    while stored := _records(context, dataset_id).all(query.limit or limits.PAGE_SIZE, after=after):
        for record in _with_their_traces(context, stored):
            after = record.id
            if tags.issubset(record.tags) and (query.version is None or record.version <= query.version):
                found.append(record)
                size += len(jsontext.dump(record))
            if query.limit and size > PAGE_BYTES:
                return Paged(items=found, next_cursor=after)
            if size > limits.RESPONSE_BYTES:
                raise TooLarge(
                    "the records exceed the response limit of 5 MB; page them with limit and cursor",
                    "response_too_large",
                )
        if query.limit:
            return Paged(items=found, next_cursor=after if len(stored) == query.limit else None)
    return Paged(items=found)


def _with_their_traces(context: Context, stored: list[DatasetRecord]) -> list[DatasetRecord]:
    for part in context.store.traces.load_in_parts(record.trace_id for record in stored if record.trace_id):
        for record in stored:
            if trace := part.get(record.trace_id or ""):
                record.input, record.output = trace.variable("input"), trace.variable("output")
                record.metadata = trace.metadata | record.metadata
    return stored
