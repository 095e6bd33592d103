"""Alerts."""

from typing import Any
from urllib.parse import parse_qsl, urlencode

from judgestack_core.api.alerts import AlertFields, AlertView
from judgestack_core.api.common import PageQuery, where_as_text
from judgestack_core.domain.times import DAY, HOUR, MINUTE
from judgestack_core.errors import JudgestackError
from judgestack_core.http.api import Routes
from judgestack_core.http.request import Request
from judgestack_core.http.responses import Reply
from judgestack_core.services.context import Context
from judgestack_core.services.judges.lookup import require_judge
from judgestack_core.services.monitoring import alerts, datasets, delivery
from judgestack_core.services.results import dimensions, health

from .judges import ROWS_PER_PAGE, offered_judges
from .pages import already_gone, attempt, filled, page, redirect, retry_of

routes = Routes("/app")


def _alerts(context: Context, request: Request, problem: JudgestackError | None = None) -> Reply[str]:
    lists = {
        "judges": offered_judges(context),
        "datasets": datasets.listing(context),
        "keys": dimensions.keys(context),
        "health": health.health_reports(context),
    }
    return page(context, request, "alerts.html", problem, alerts=alerts.listing(context), **lists)


@routes.add("GET", "/alerts", "read")
def list_alerts(context: Context, request: Request) -> Reply[str]:
    return _alerts(context, request)


def _as_form(alert: AlertView) -> dict[str, object]:
    written = {"cooldown": _duration(alert.cooldown_seconds), "emails": ", ".join(alert.emails)}
    shown = alert.model_dump(include={"name", "condition", "window", "group_by", "dataset_id"}, exclude_none=True)
    return shown | written | {"where": where_as_text(alert.where), "allow_noisy": alert.allow_noisy}


def _duration(seconds: int) -> str:
    units = (("d", DAY), ("h", HOUR), ("m", MINUTE))
    return next((f"{seconds // size}{unit}" for unit, size in units if seconds and not seconds % size), f"{seconds}s")


def _alert(
    context: Context, request: Request, alert_id: str, problem: JudgestackError | None = None, **values: Any
) -> Reply[str]:
    alert = alerts.get(context, alert_id)
    log = delivery.log(context, alert_id, filled(PageQuery, request.query, limit=ROWS_PER_PAGE))
    return page(
        context,
        request,
        "alert.html",
        problem,
        alert=alert,
        log=log,
        judge=require_judge(context, alert.judge_id),
        keys=dimensions.keys(context),
        datasets=datasets.listing(context),
        edited=request.form if problem and "condition" in request.form else _as_form(alert),
        opened=(problem and request.form.get("opened")) or urlencode(_as_form(alert)),
        **values,
    )


@routes.add("POST", "/alerts", "write")
def create_alert(context: Context, request: Request) -> Reply[str]:
    def create() -> Reply[str]:
        made = alerts.create(context, filled(AlertFields, request.form), retry_of(request))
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
        delivery.send_test(context, alert_id, retry_of(request))
        return redirect(f"/app/alerts/{alert_id}")

    return attempt(send, lambda problem: _alert(context, request, alert_id, problem))


@routes.add("POST", "/alerts/{alert_id}", "write")
def change_alert(context: Context, request: Request, alert_id: str) -> Reply[str]:
    """Saves only what was changed since the form was opened. An emptied field is cleared, but the form shows no URL."""
    form, opened = request.form, dict(parse_qsl(request.form.get("opened", "")))
    touched = {name: value for name, value in form.items() if value != opened.get(name, "")}
    cleared = {name: None for name in ("where", "group_by", "dataset_id", "emails") if touched.get(name) == ""}
    cleared |= {name: None for name in ("webhook_url", "slack_webhook_url") if f"remove_{name}" in form}
    touched.pop("allow_noisy", None)
    is_toggled = ("allow_noisy" in form) != (opened.get("allow_noisy") == "True")
    ticked = {"allow_noisy": "allow_noisy" in form} if is_toggled else {}

    def change() -> Reply[str]:
        secret = alerts.update(context, alert_id, filled(AlertFields, touched, **cleared, **ticked)).webhook_secret
        return _alert(context, request, alert_id, secret=secret) if secret else redirect(f"/app/alerts/{alert_id}")

    return attempt(change, lambda problem: _alert(context, request, alert_id, problem))


@routes.add("POST", "/alerts/{alert_id}/delete", "write")
def delete_alert(context: Context, request: Request, alert_id: str) -> Reply[str]:
    with already_gone(request):
        alerts.delete(context, alert_id)
    return redirect("/app/alerts")
