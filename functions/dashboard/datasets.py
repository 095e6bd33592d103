"""Datasets."""

from judgestack_core.api.datasets import NewDataset, NewRecord, RecordQuery
from judgestack_core.domain.identifiers import digest
from judgestack_core.domain.limits import PAGE_SIZE
from judgestack_core.errors import JudgestackError
from judgestack_core.files import exports
from judgestack_core.http.api import Routes
from judgestack_core.http.request import Request
from judgestack_core.http.responses import Reply
from judgestack_core.services.context import Context
from judgestack_core.services.monitoring import datasets

from .judges import ROWS_PER_PAGE
from .pages import already_gone, attempt, download, filled, page, redirect, retry_of

routes = Routes("/app")


@routes.add("GET", "/datasets", "read")
def list_datasets(context: Context, request: Request) -> Reply[str]:
    return page(context, request, "datasets.html", datasets=datasets.listing(context))


@routes.add("POST", "/datasets", "write")
def create_dataset(context: Context, request: Request) -> Reply[str]:
    return attempt(
        lambda: redirect(
            f"/app/datasets/{datasets.create(context, filled(NewDataset, request.form), retry_of(request)).id}"
        ),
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
        datasets.add(context, dataset_id, [filled(NewRecord, request.form)], digest(request.body))
        return redirect(f"/app/datasets/{dataset_id}")

    return attempt(add, lambda problem: _dataset(context, request, dataset_id, problem))


@routes.add("GET", "/datasets/{dataset_id}/export", "read")
def export_dataset(context: Context, request: Request, dataset_id: str) -> Reply[str]:
    query = filled(RecordQuery, request.query, limit=PAGE_SIZE)
    found = datasets.records(context, dataset_id, query)
    rows = (record.model_dump(mode="json") for record in found.items)
    return download(
        exports.as_file(rows, "csv", exports.RECORD_COLUMNS, header=not query.cursor), "dataset", found.next_cursor
    )


@routes.add("POST", "/datasets/{dataset_id}/remove", "write")
def remove_record(context: Context, request: Request, dataset_id: str) -> Reply[str]:
    with already_gone(request):
        datasets.remove_record(context, dataset_id, request.form.get("record_id", ""))
    return redirect(f"/app/datasets/{dataset_id}")


@routes.add("POST", "/datasets/{dataset_id}/delete", "write")
def delete_dataset(context: Context, request: Request, dataset_id: str) -> Reply[str]:
    def delete() -> Reply[str]:
        with already_gone(request):
            datasets.delete(context, dataset_id)
        return redirect("/app/datasets")

    return attempt(delete, lambda problem: _dataset(context, request, dataset_id, problem))
