"""Datasets."""

from judgestack_core.api.datasets import NewDataset, NewRecord, RecordQuery
from judgestack_core.errors import JudgestackError
from judgestack_core.files import exports
from judgestack_core.http.api import Routes
from judgestack_core.http.request import Request
from judgestack_core.http.responses import Reply
from judgestack_core.services.context import Context
from judgestack_core.services.monitoring import datasets

from .judges import ROWS_PER_PAGE
from .pages import attempt, filled, page, redirect

routes = Routes("/app")


@routes.add("GET", "/datasets", "read")
def list_datasets(context: Context, request: Request) -> Reply[str]:
    return page(context, request, "datasets.html", datasets=datasets.listing(context))


@routes.add("POST", "/datasets", "write")
def create_dataset(context: Context, request: Request) -> Reply[str]:
    return attempt(
        lambda: redirect(f"/app/datasets/{datasets.create(context, filled(NewDataset, request.form)).id}"),
        lambda problem: page(context, request, "datasets.html", problem, datasets=datasets.listing(context)),
    )


def _dataset(context: Context, request: Request, dataset_id: str, problem: JudgestackError | None = None) -> Reply[str]:
    records = datasets.records(context, dataset_id, filled(RecordQuery, request.query, limit=ROWS_PER_PAGE))
    return page(
        context, request, "dataset.html", problem, dataset=datasets.require(context, dataset_id), records=records
    )


@routes.add("GET", "/datasets/{dataset_id}", "read")
def show_dataset(context: Context, request: Request, dataset_id: str) -> Reply[str]:
    return _dataset(context, request, dataset_id)


@routes.add("POST", "/datasets/{dataset_id}", "write")
def add_record(context: Context, request: Request, dataset_id: str) -> Reply[str]:
    def add() -> Reply[str]:
        datasets.add(context, dataset_id, [filled(NewRecord, request.form)], request.seed)
        return redirect(f"/app/datasets/{dataset_id}")

    return attempt(add, lambda problem: _dataset(context, request, dataset_id, problem))


@routes.add("GET", "/datasets/{dataset_id}/export", "read")
def export_dataset(context: Context, dataset_id: str) -> Reply[str]:
    rows = (record.model_dump(mode="json") for record in datasets.records(context, dataset_id, RecordQuery()).items)
    text = exports.as_file(rows, "csv", exports.RECORD_COLUMNS, header=True)
    return Reply(
        text,
        headers={"content-disposition": 'attachment; filename="dataset.csv"'},
        media_type=exports.MEDIA_TYPES["csv"],
    )


@routes.add("POST", "/datasets/{dataset_id}/delete", "write")
def delete_dataset(context: Context, request: Request, dataset_id: str) -> Reply[str]:
    def delete() -> Reply[str]:
        datasets.delete(context, dataset_id)
        return redirect("/app/datasets")

    return attempt(delete, lambda problem: _dataset(context, request, dataset_id, problem))
