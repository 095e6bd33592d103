"""Delivers alerts' messages: queued, retried under one id, and logged."""

from judgestack_core.api.alerts import DeliveryView
from judgestack_core.api.common import Paged, PageQuery
from judgestack_core.domain import jsontext
from judgestack_core.domain.identifiers import new_id
from judgestack_core.domain.monitoring.alert import Alert, Delivery, Notice
from judgestack_core.domain.queue_messages import Deliver
from judgestack_core.domain.times import HOUR, MINUTE
from judgestack_core.errors import Invalid, JudgestackError, Unavailable
from judgestack_core.notify import webhook
from judgestack_core.notify.content import Content
from judgestack_core.ports import Put
from judgestack_core.services import alerts, datasets, judges, stats
from judgestack_core.services.context import LEASE_SECONDS, Context
from judgestack_core.services.verdicts import VerdictReader

RETRY_AFTER = (2, 10, 30, 2 * MINUTE, 10 * MINUTE, HOUR, 5 * HOUR, 18 * HOUR)


def prepare(alert: Alert, notice: Notice) -> list[Delivery]:
    # A per-verdict alert adds each trace to its dataset as it matches, so only a window's examples are left to add.
    channels = [
        channel for channel in alert.channels if channel != "dataset" or (notice.event == "fired" and notice.trace_ids)
    ]
    return [Delivery(id=new_id("msg"), alert_id=alert.id, channel=channel, notice=notice) for channel in channels]


def _work(context: Context, delivery: Delivery) -> Deliver:
    return Deliver(workspace_id=context.workspace_id, alert_id=delivery.alert_id, delivery_id=delivery.id)


def writes(context: Context, queued: list[Delivery]) -> list[Put]:
    """Each delivery, and a timer that sends it should the process die before `send_now`."""
    records = [alerts.deliveries(context, each.alert_id).put(each.id, each) for each in queued]
    return records + [context.stack.outbox.timer(_work(context, each), context.now + 15) for each in queued]


def send_now(context: Context, queued: list[Delivery]) -> None:
    context.stack.outbox.send([_work(context, each) for each in queued])


def send_test(context: Context, alert_id: str) -> list[DeliveryView]:
    alert = alerts.require(context, alert_id)
    judge = judges.require(context, alert.judge_id)
    notice = Notice(
        event="test", at=context.now, judge_version=judge.version, trust=stats.standing_of(context, judge).status
    )
    queued = prepare(alert, notice)
    if not queued:
        raise Invalid("the alert only adds to a dataset, so it has no message to send")
    context.stack.table.write_each(writes(context, queued))
    send_now(context, queued)
    return list(map(_view, queued))


def log(context: Context, alert_id: str, query: PageQuery) -> Paged[DeliveryView]:
    alerts.require(context, alert_id)
    found = alerts.deliveries(context, alert_id).all(query.limit, after=query.cursor, descending=True)
    return Paged(items=list(map(_view, found)), next_cursor=found[-1].id if len(found) == query.limit else None)


def _view(delivery: Delivery) -> DeliveryView:
    notice = delivery.notice
    figure = {"value": notice.figure and notice.figure.value, "interval": notice.figure and notice.figure[1:]}
    return DeliveryView.model_validate(delivery.__dict__ | notice.__dict__ | figure | {"created_at": notice.at})


def deliver(context: Context, work: Deliver) -> None:
    stored, alert = alerts.deliveries(context, work.alert_id), alerts.stored(context).get(work.alert_id)
    found = stored.read(work.delivery_id)
    # Before it is due, this is a duplicate, and the retry has a timer of its own.
    if alert is None or found is None or found.value.status != "pending" or found.value.due_at > context.now:
        return
    delivery = found.value
    claim = stored.put(delivery.id, delivery.model_copy(update={"leased_at": context.now}), found.revision)
    if context.stack.is_leased(delivery.leased_at) or not all(context.stack.table.write_each([claim])):
        context.stack.outbox.send_at([work], context.now + LEASE_SECONDS)
        return
    delivery.attempts += 1
    delivery.leased_at = None
    try:
        _send(context, alert, delivery)
    except JudgestackError as error:
        delivery.error = error.message
        if isinstance(error, Unavailable) and delivery.attempts <= len(RETRY_AFTER):
            delivery.due_at = context.now + RETRY_AFTER[delivery.attempts - 1]
            context.stack.outbox.send_at([work], delivery.due_at + 0.001)
        else:
            delivery.status = "failed"
    else:
        delivery.status, delivery.error, delivery.delivered_at = "delivered", None, context.now
    context.stack.table.write_each([stored.put(delivery.id, delivery, claim.revision)])


def _send(context: Context, alert: Alert, delivery: Delivery) -> None:
    settings, notice = context.stack.settings, delivery.notice
    if delivery.channel not in alert.channels:
        raise Invalid("the alert no longer has this channel")
    if delivery.channel == "dataset":
        datasets.add_traces(context, alert.dataset_id or "", notice.trace_ids)
        return
    rows = context.store.evaluations.read(alert.judge_id, notice.trace_ids)
    judge = judges.require(context, alert.judge_id)
    reader = VerdictReader(context, [judge])
    content = Content(
        alert,
        judge.spec.name,
        notice,
        [reader.view(rows[each].value) for each in notice.trace_ids if each in rows and rows[each].value.id],
        f"{settings.public_url.rstrip('/')}/app/judges/{alert.judge_id}?workspace={context.workspace_id}",
    )
    if delivery.channel == "email":
        context.stack.mailer.send(content.email(settings.mail_from, delivery.id))
    elif delivery.channel == "slack":
        webhook.post(
            alert.slack_webhook_url or "",
            jsontext.dump(content.slack_body()),
            {},
            allow_private=settings.allow_private_webhooks,
        )
    else:
        body = jsontext.dump(content.webhook_body())
        headers = webhook.signature_headers(alert.secret, delivery.id, context.now, body)
        webhook.post(alert.webhook_url or "", body, headers, allow_private=settings.allow_private_webhooks)
