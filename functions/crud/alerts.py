"""Alerts."""

from judgestack_core.api.alerts import AlertFields, AlertView, DeliveryView, HealthReport
from judgestack_core.api.common import Paged, PageQuery
from judgestack_core.http.api import Routes
from judgestack_core.http.request import Request
from judgestack_core.services.context import Context
from judgestack_core.services.monitoring import alerts, delivery
from judgestack_core.services.results import health

routes = Routes("/v1")


@routes.add("POST", "/alerts", "write", 201)
def create_alert(context: Context, request: Request, body: AlertFields) -> AlertView:
    return alerts.create(context, body, request.retry)


@routes.add("GET", "/alerts", "read")
def list_alerts(context: Context) -> list[AlertView]:
    return alerts.listing(context)


@routes.add("GET", "/judge-health", "read")
def list_judge_health(context: Context) -> list[HealthReport]:
    """Every continuous judge is watched. Once an alert has a channel, what goes wrong is sent there."""
    return health.health_reports(context)


@routes.add("GET", "/alerts/{alert_id}", "read")
def get_alert(context: Context, alert_id: str) -> AlertView:
    return alerts.get(context, alert_id)


@routes.add("PUT PATCH", "/alerts/{alert_id}", "write")
def update_alert(context: Context, alert_id: str, body: AlertFields) -> AlertView:
    return alerts.update(context, alert_id, body)


@routes.add("DELETE", "/alerts/{alert_id}", "write", 204)
def delete_alert(context: Context, alert_id: str) -> None:
    alerts.delete(context, alert_id)


@routes.add("POST", "/alerts/{alert_id}/test", "write", 202)
def send_test_message(context: Context, request: Request, alert_id: str) -> list[DeliveryView]:
    return delivery.send_test(context, alert_id, request.retry)


@routes.add("GET", "/alerts/{alert_id}/deliveries", "read")
def list_deliveries(context: Context, alert_id: str, query: PageQuery) -> Paged[DeliveryView]:
    return delivery.log(context, alert_id, query)
