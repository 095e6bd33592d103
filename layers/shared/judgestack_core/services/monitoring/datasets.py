"""Datasets of examples, typed in or made from traces."""

from collections.abc import Sequence

from judgestack_core.api import datasets as wire
from judgestack_core.api.common import Paged
from judgestack_core.domain import jsontext, limits
from judgestack_core.domain.identifiers import new_id
from judgestack_core.domain.monitoring.dataset import Dataset, DatasetRecord, record_id_for
from judgestack_core.errors import Conflict, Invalid, NotFound, TooLarge
from judgestack_core.services import idempotency
from judgestack_core.services.context import Context
from judgestack_core.services.traces.lookup import trace_not_found

RECORD_BYTES = 300 * 1024
PAGE_BYTES = 2 * limits.MB


def _not_found(dataset_id: str) -> NotFound:
    return NotFound(f"there is no dataset {dataset_id[:80]!r} in this workspace", "dataset_not_found")


def _view(dataset: Dataset) -> wire.Dataset:
    return wire.Dataset(
        id=dataset.id,
        name=dataset.name,
        description=dataset.description,
        version=dataset.version,
        record_count=dataset.record_count,
        created_at=dataset.created_at,
    )


def require(context: Context, dataset_id: str) -> wire.Dataset:
    dataset = context.store.datasets.get(dataset_id)
    if dataset is None:
        raise _not_found(dataset_id)
    return _view(dataset)


def listing(context: Context) -> list[wire.Dataset]:
    return list(map(_view, context.store.datasets.all()))


def create(context: Context, new: wire.NewDataset, retry: idempotency.Retry | None = None) -> wire.Dataset:
    def make(dataset_id: str) -> Dataset:
        dataset = Dataset(id=dataset_id, name=new.name, description=new.description, created_at=context.now)
        context.store.datasets.save(dataset)
        return dataset

    return _view(idempotency.once(context, retry, new_id("dst"), context.store.datasets.get, make))


def delete(context: Context, dataset_id: str) -> None:
    require(context, dataset_id)
    if names := [repr(alert.name) for alert in context.store.alerts.all() if alert.dataset_id == dataset_id]:
        raise Conflict(
            f"the alerts {', '.join(names)} add to this dataset; change or delete them first", "dataset_in_use"
        )
    context.store.datasets.delete(dataset_id)
    context.store.scrub()


def add(context: Context, dataset_id: str, given: Sequence[wire.NewRecord], seed: str) -> wire.RecordsAdded:
    """`seed` names the request, so that a record without an id gets the same one when the request is repeated."""
    version = require(context, dataset_id).version + 1
    stored = context.store.traces.still_stored(each.trace_id for each in given if each.trace_id)
    records: dict[str, DatasetRecord] = {}
    present = context.store.datasets.records_by_id(dataset_id, map(record_id_for, stored))
    for position, each in enumerate(given):
        if (each.input is None) == (each.trace_id is None):
            raise Invalid(f"records.{position}: give either an input or a trace_id")
        if each.trace_id and each.trace_id not in stored:
            raise trace_not_found(each.trace_id)
        record = DatasetRecord(
            id=each.id or (record_id_for(each.trace_id) if each.trace_id else f"rec_{seed}{position:04x}"),
            input=each.input,
            expected=each.expected,
            metadata=each.metadata or {},
            tags=each.tags or [],
            trace_id=each.trace_id,
            version=version,
            created_at=context.now,
        )
        if not each.id and (old := present.get(record.id)):  # Adding a trace again loses nothing that was said of it.
            unsaid = {"expected", "metadata", "tags"} - each.model_fields_set
            record = record.model_copy(update={name: getattr(old, name) for name in unsaid})
        if len(jsontext.dump(record)) > RECORD_BYTES:
            raise TooLarge(
                f"records.{position}: larger than the limit of 300 KB; store it as a trace and give its trace_id"
            )
        records[record.id] = record
    if not context.store.datasets.add_records(dataset_id, list(records.values())):
        raise _not_found(dataset_id)
    return wire.RecordsAdded(added=len(records), ids=list(records), version=version if records else version - 1)


def add_traces(context: Context, dataset_id: str, trace_ids: Sequence[str]) -> None:
    """Adds the traces that still exist and are not in the dataset yet."""
    present = context.store.datasets.records_by_id(dataset_id, map(record_id_for, trace_ids))
    missing = [each for each in context.store.traces.still_stored(trace_ids) if record_id_for(each) not in present]
    if missing and context.store.datasets.get(dataset_id):
        add(context, dataset_id, [wire.NewRecord(trace_id=trace_id) for trace_id in missing], "")


def remove_record(context: Context, dataset_id: str, record_id: str) -> None:
    require(context, dataset_id)
    if not context.store.datasets.records_by_id(dataset_id, [record_id]):
        raise NotFound(f"the dataset has no record {record_id[:80]!r}", "record_not_found")
    context.store.datasets.remove_record(dataset_id, record_id)
    context.store.scrub()


def records(context: Context, dataset_id: str, query: wire.RecordQuery) -> Paged[wire.DatasetRecord]:
    """In the order of their ids. With no limit, all of them."""
    require(context, dataset_id)
    tags = set(filter(None, (query.tags or "").split(",")))
    found: list[wire.DatasetRecord] = []
    after, size = query.cursor, 0
    while stored := context.store.datasets.records(dataset_id, query.limit or limits.PAGE_SIZE, after):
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


def _with_their_traces(context: Context, stored: list[DatasetRecord]) -> list[wire.DatasetRecord]:
    views = [
        wire.DatasetRecord(
            id=record.id,
            input=record.input,
            expected=record.expected,
            metadata=record.metadata,
            tags=record.tags,
            trace_id=record.trace_id,
            version=record.version,
            created_at=record.created_at,
        )
        for record in stored
    ]
    for part in context.store.traces.load_in_parts(view.trace_id for view in views if view.trace_id):
        for view in views:
            if trace := part.get(view.trace_id or ""):
                view.input, view.output = trace.variable("input"), trace.variable("output")
                view.metadata = trace.metadata | view.metadata
    return views
