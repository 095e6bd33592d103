"""Behaviors, alerts and datasets."""

from typing import Any

from judgestack_core.api.alerts import AlertFields
from judgestack_core.api.behaviors import BehaviorFields
from judgestack_core.api.common import PageQuery
from judgestack_core.api.datasets import NewDataset, NewRecord, RecordQuery
from judgestack_core.api.stats import RangeQuery
from judgestack_core.domain.judges.judge import Judge
from judgestack_core.domain.stats.intervals import proportion
from judgestack_core.errors import JudgestackError
from judgestack_core.files import exports
from judgestack_core.http.api import Routes
from judgestack_core.http.request import Request
from judgestack_core.http.responses import Reply
from judgestack_core.services import alerting, alerts, behaviors, datasets, delivery, judges, stats
from judgestack_core.services.context import Context

from .charts import MAX_LINES, Chart
from .judges import ROWS_PER_PAGE
from .pages import attempt, filled, page, redirect

routes = Routes("/app")
MAX_JUDGES_OFFERED = 200


def _judges(context: Context) -> list[Judge]:
    return context.store.judges.get_many(context.store.judges.ids(MAX_JUDGES_OFFERED))


def _behaviors(context: Context, request: Request, problem: JudgestackError | None = None) -> Reply[str]:
    offered = [judge for judge in _judges(context) if judge.spec.type != "score"]
    return page(context, request, "behaviors.html", problem, behaviors=behaviors.listing(context), judges=offered)


@routes.add("GET", "/behaviors", "read")
def list_behaviors(context: Context, request: Request) -> Reply[str]:
    return _behaviors(context, request)


@routes.add("POST", "/behaviors", "write")
def create_behavior(context: Context, request: Request) -> Reply[str]:
    def create() -> Reply[str]:
        detected = [
            {"name": each.strip(), "detected": True}
            for each in request.form.get("detected", "").split(",")
            if each.strip()
        ]
        return redirect(
            f"/app/behaviors/{behaviors.create(context, filled(BehaviorFields, request.form, options=detected)).id}"
        )

    return attempt(create, lambda problem: _behaviors(context, request, problem))


@routes.add("GET", "/behaviors/{behavior_id}", "read")
def show_behavior(context: Context, request: Request, behavior_id: str) -> Reply[str]:
    span = filled(RangeQuery, request.query).range
    found, chart = behaviors.statistics(context, behavior_id, span), None
    if found.activity:
        step = stats.resolution_for(stats.range_seconds(context, span))
        chart = Chart(found.since or found.activity[0].start, max(context.now, found.activity[-1].start), step)
        for option in ([each for each in found.options if each.detected] or found.options)[:MAX_LINES]:
            chart.add(
                option.name,
                [(each.start, proportion(each.options[option.name], each.scored)) for each in found.activity],
            )
    behavior = behaviors.view(*behaviors.require(context, behavior_id))
    return page(context, request, "behavior.html", behavior=behavior, stats=found, chart=chart, span=span)


@routes.add("POST", "/behaviors/{behavior_id}/delete", "write")
def delete_behavior(context: Context, behavior_id: str) -> Reply[str]:
    behaviors.delete(context, behavior_id)
    return redirect("/app/behaviors")


def _alerts(context: Context, request: Request, problem: JudgestackError | None = None) -> Reply[str]:
    lists = {
        "judges": _judges(context),
        "datasets": datasets.listing(context),
        "health": alerting.health_reports(context),
    }
    return page(
        context, request, "alerts.html", problem, alerts=alerts.views(context, alerts.stored(context).all()), **lists
    )


@routes.add("GET", "/alerts", "read")
def list_alerts(context: Context, request: Request) -> Reply[str]:
    return _alerts(context, request)


def _alert(
    context: Context, request: Request, alert_id: str, problem: JudgestackError | None = None, **values: Any
) -> Reply[str]:
    (alert,) = alerts.views(context, [alerts.require(context, alert_id)])
    log = delivery.log(context, alert_id, filled(PageQuery, request.query, limit=ROWS_PER_PAGE))
    return page(
        context,
        request,
        "alert.html",
        problem,
        alert=alert,
        log=log,
        judge=judges.require(context, alert.judge_id),
        **values,
    )


@routes.add("POST", "/alerts", "write")
def create_alert(context: Context, request: Request) -> Reply[str]:
    def create() -> Reply[str]:
        made = alerts.create(context, filled(AlertFields, request.form))
        return (
            _alert(context, request, made.id, secret=made.webhook_secret)
            if made.webhook_secret
            else redirect(f"/app/alerts/{made.id}")
        )

    return attempt(create, lambda problem: _alerts(context, request, problem))


@routes.add("GET", "/alerts/{alert_id}", "read")
def show_alert(context: Context, request: Request, alert_id: str) -> Reply[str]:
    return _alert(context, request, alert_id)


@routes.add("POST", "/alerts/{alert_id}/test", "write")
def send_test(context: Context, request: Request, alert_id: str) -> Reply[str]:
    def send() -> Reply[str]:
        delivery.send_test(context, alert_id)
        return redirect(f"/app/alerts/{alert_id}")

    return attempt(send, lambda problem: _alert(context, request, alert_id, problem))


@routes.add("POST", "/alerts/{alert_id}/delete", "write")
def delete_alert(context: Context, alert_id: str) -> Reply[str]:
    alerts.delete(context, alert_id)
    return redirect("/app/alerts")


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
