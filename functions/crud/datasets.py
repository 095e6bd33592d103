"""Datasets."""

from judgestack_core.api.datasets import Dataset, DatasetRecord, NewDataset, NewRecords, RecordQuery, RecordsAdded
from judgestack_core.http.api import Routes
from judgestack_core.http.request import Request
from judgestack_core.http.responses import Reply, cursor_header
from judgestack_core.services.context import Context
from judgestack_core.services.monitoring import datasets

routes = Routes("/v1/datasets")


@routes.add("POST", "", "write", 201)
def create_dataset(context: Context, request: Request, body: NewDataset) -> Dataset:
    return datasets.create(context, body, request.retry)


@routes.add("GET", "", "read")
def list_datasets(context: Context) -> list[Dataset]:
    return datasets.listing(context)


@routes.add("GET", "/{dataset_id}", "read")
def get_dataset(context: Context, dataset_id: str) -> Dataset:
    return datasets.require(context, dataset_id)


@routes.add("DELETE", "/{dataset_id}", "write", 204)
def delete_dataset(context: Context, dataset_id: str) -> None:
    datasets.delete(context, dataset_id)


@routes.add("POST", "/{dataset_id}/records", "write")
def add_records(context: Context, request: Request, dataset_id: str, body: NewRecords) -> RecordsAdded:
    return datasets.add(context, dataset_id, body.records, request.seed)


@routes.add("GET", "/{dataset_id}/records", "read")
def list_records(context: Context, dataset_id: str, query: RecordQuery) -> Reply[list[DatasetRecord]]:
    page = datasets.records(context, dataset_id, query)
    return Reply(page.items, headers=cursor_header(page.next_cursor))


@routes.add("DELETE", "/{dataset_id}/records/{record_id+}", "write", 204)
def delete_record(context: Context, dataset_id: str, record_id: str) -> None:
    datasets.remove_record(context, dataset_id, record_id)
