"""Delivers alerts' messages: queued, retried under one id, and logged."""

from collections.abc import Sequence
from urllib.parse import urlencode

from judgestack_core.api.alerts import DeliveryView
from judgestack_core.api.common import Paged, PageQuery, where_as_text
from judgestack_core.domain import jsontext, limits
from judgestack_core.domain.identifiers import new_id
from judgestack_core.domain.judges.judge import Judge
from judgestack_core.domain.monitoring.alert import Alert, Channel, Delivery, Notice
from judgestack_core.domain.monitoring.conditions import WindowCondition, fitting_condition
from judgestack_core.domain.queue_messages import Deliver
from judgestack_core.domain.times import HOUR, MINUTE
from judgestack_core.errors import Invalid, JudgestackError, Unavailable
from judgestack_core.notify import webhook
from judgestack_core.notify.content import Content, Slices
from judgestack_core.services import idempotency
from judgestack_core.services.context import LEASE_SECONDS, Context
from judgestack_core.services.judges.lookup import alignment_summary, require_judge
from judgestack_core.services.monitoring import alerts, datasets
from judgestack_core.services.results import change_wording
from judgestack_core.services.results.verdicts import VerdictReader
from judgestack_core.services.traces.slices import Slice

RETRY_AFTER = (2, 10, 30, 2 * MINUTE, 10 * MINUTE, HOUR, 5 * HOUR, 18 * HOUR)
MAX_CARRIERS = 20
MAX_NAMED = 20

Carriers = Sequence[tuple[str, Channel]]
"""Alerts' ids, each with one of its channels."""


def carriers_for(judge: Judge, listed: Sequence[Alert]) -> Carriers:
    """The channels that hear of a judge's health: those of its own alerts, or else the workspace's. Each only once."""
    active = (alert for alert in listed if not alert.paused)
    speaking = [(alert, channel) for alert in active for channel in alert.channels if channel != "dataset"]
    chosen = [(alert, channel) for alert, channel in speaking if alert.judge_id == judge.id] or speaking
    by_destination = {alert.destination(channel): (alert.id, channel) for alert, channel in reversed(chosen)}
    return list(by_destination.values())[-MAX_CARRIERS:]


def prepare(alert: Alert, notice: Notice, carriers: Carriers = ()) -> list[Delivery]:
    # A per-verdict alert adds each trace to its dataset as it matches, so only a window's examples are left to add.
    has_examples = notice.event == "fired" and notice.trace_ids
    own = [(alert.id, channel) for channel in alert.channels if channel != "dataset" or has_examples]
    return [
        Delivery(id=new_id("msg"), alert_id=each, channel=channel, notice=notice) for each, channel in carriers or own
    ]


def send_test(context: Context, alert_id: str, retry: idempotency.Retry | None = None) -> list[DeliveryView]:
    alert = alerts.require(context, alert_id)
    judge = require_judge(context, alert.judge_id)
    notice = Notice(
        event="test", at=context.now, judge_version=judge.version, trust=alignment_summary(context, judge).status
    )
    queued = prepare(alert, notice)
    if not queued:
        raise Invalid("the alert only adds to a dataset, so it has no message to send")

    def send(_moment: str) -> list[Delivery]:
        context.store.alerts.send(queued, context.now)
        return queued

    def find(moment: str) -> list[Delivery] | None:
        latest = context.store.alerts.deliveries(alert_id, limits.PAGE_SIZE, None)
        return [each for each in latest if each.notice.event == "test" and each.notice.at == float(moment)] or None

    return list(map(_view, idempotency.once(context, retry, str(notice.at), find, send)))


def log(context: Context, alert_id: str, query: PageQuery) -> Paged[DeliveryView]:
    alerts.require(context, alert_id)
    found = context.store.alerts.deliveries(alert_id, query.limit, query.cursor)
    return Paged(items=list(map(_view, found)), next_cursor=found[-1].id if len(found) == query.limit else None)


def _view(delivery: Delivery) -> DeliveryView:
    notice = delivery.notice
    return DeliveryView(
        id=delivery.id,
        event=notice.event,
        channel=delivery.channel,
        status=delivery.status,
        attempts=delivery.attempts,
        error=delivery.error,
        value=notice.figure.value if notice.figure else None,
        interval=(notice.figure.low, notice.figure.high) if notice.figure else None,
        verdicts=notice.verdicts,
        detail=notice.detail,
        watched_judge_id=notice.watched_id,
        created_at=notice.at,
        delivered_at=delivery.delivered_at,
    )


def _lease(context: Context, work: Deliver) -> Delivery | None:
    def take(delivery: Delivery) -> Delivery | None:
        # Before it is due, this is a duplicate, and the retry has a timer of its own.
        if delivery.status != "pending" or delivery.due_at > context.now:
            return None
        if context.stack.is_leased(delivery.leased_at):
            context.outbox.send_at([work], context.now + LEASE_SECONDS)
            return None
        return delivery.model_copy(update={"leased_at": context.now})

    return context.store.alerts.change_delivery(work.alert_id, work.delivery_id, take)


def deliver(context: Context, work: Deliver) -> None:
    alert = context.store.alerts.get(work.alert_id)
    delivery = _lease(context, work) if alert else None
    if alert is None or delivery is None:
        return
    leased_at, delivery.leased_at = delivery.leased_at, None
    delivery.attempts += 1
    try:
        _send(context, alert, delivery)
    except JudgestackError as error:
        delivery.error = error.message
        if isinstance(error, Unavailable) and delivery.attempts <= len(RETRY_AFTER):
            delivery.due_at = context.now + RETRY_AFTER[delivery.attempts - 1]
            context.outbox.send_at([work], delivery.due_at + 0.001)
        else:
            delivery.status = "failed"
    else:
        delivery.status, delivery.error, delivery.delivered_at = "delivered", None, context.now
    context.store.alerts.change_delivery(
        alert.id, delivery.id, lambda stored: delivery if stored.leased_at == leased_at else None
    )


def _slices(context: Context, alert: Alert, judge: Judge, notice: Notice) -> Slices:
    """Values are named only now, so that one which has been erased is not sent."""
    names, key, cause = Slice(context), alert.group_by or "", notice.cause
    slices = Slices(names.written(alert.where), [{key: names.name(key, code)} for code in notice.groups[:MAX_NAMED]])
    condition = fitting_condition(judge.spec.verdict_type, alert.condition)
    if cause and isinstance(condition, WindowCondition):
        where = names.written(cause.where)
        summary = change_wording.of_finding(condition.metric, where, cause.before, cause.after)
        return slices._replace(
            finding={"where": where, "before": cause.before, "after": cause.after, "summary": summary}
        )
    return slices


def _link(context: Context, judge: Judge, slices: Slices) -> str:
    """To the judge's page, narrowed to the slice that the alert watches."""
    query = {"workspace": context.workspace_id} | ({"where": where_as_text(slices.where)} if slices.where else {})
    return f"{context.stack.settings.public_url.rstrip('/')}/app/judges/{judge.id}?{urlencode(query)}"


def _send(context: Context, alert: Alert, delivery: Delivery) -> None:
    settings, notice = context.stack.settings, delivery.notice
    if delivery.channel not in alert.channels:
        raise Invalid("the alert no longer has this channel")
    if delivery.channel == "dataset":
        datasets.add_traces(context, alert.dataset_id or "", notice.trace_ids)
        return
    rows = context.store.evaluations.live(alert.judge_id, notice.trace_ids)
    judge = require_judge(context, notice.watched_id or alert.judge_id)
    reader = VerdictReader(context, [judge])
    slices = Slices() if notice.watched_id else _slices(context, alert, judge, notice)
    content = Content(
        Alert.health_watch(judge) if notice.watched_id else alert,
        judge.spec.name,
        notice,
        [reader.view(rows[each]) for each in notice.trace_ids if each in rows and rows[each].id],
        _link(context, judge, slices),
        slices,
    )
    if delivery.channel == "email":
        context.stack.mailer.send(content.email(settings.mail_from, alert.emails, delivery.id))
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
