"""Creating, listing, changing and deleting alerts."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

from judgestack_core.api.alerts import AlertFields, AlertView
from judgestack_core.domain.identifiers import new_id, new_webhook_secret
from judgestack_core.domain.judges.judge import Judge
from judgestack_core.domain.judges.scale import Value
from judgestack_core.domain.judges.verdict_types import fold, yes_or_no
from judgestack_core.domain.monitoring.alert import Alert, AlertState, Channel
from judgestack_core.domain.monitoring.conditions import fitting_condition, parse_condition, why_unfit
from judgestack_core.domain.times import DAY, MINUTE, parse_duration
from judgestack_core.errors import Conflict, Invalid, NotFound
from judgestack_core.notify import webhook
from judgestack_core.services import idempotency
from judgestack_core.services.context import Context
from judgestack_core.services.judges.lookup import judges_by_id, require_judge
from judgestack_core.services.traces import slices
from judgestack_core.services.traces.slices import Slice

DEFAULT_WINDOW = "1h"
MAX_WINDOW = 30 * DAY
DEFAULT_COOLDOWNS = {"verdict": MINUTE, "window": 15 * MINUTE, "health": 15 * MINUTE}
MAX_JUDGES_CONSIDERED = 500
_DESTINATIONS: dict[Channel, str] = {
    "webhook": "webhook_url",
    "slack": "slack_webhook_url",
    "email": "emails",
    "dataset": "dataset_id",
}


def require(context: Context, alert_id: str) -> Alert:
    alert = context.store.alerts.get(alert_id)
    if alert is None:
        raise NotFound(f"there is no alert {alert_id[:80]!r} in this workspace", "alert_not_found")
    return alert


def create(context: Context, fields: AlertFields, retry: idempotency.Retry | None = None) -> AlertView:
    if not fields.name or not fields.condition:
        raise Invalid(f"{'condition' if fields.name else 'name'}: an alert needs a name and a condition")
    alert = _build(context, fields, None)

    def make(alert_id: str) -> Alert:
        alert.id = alert_id
        if not context.store.alerts.create(alert):
            raise Conflict(f"id: there is already an alert {alert_id!r}", "id_taken")
        return alert

    return _view_of_saved(
        context, idempotency.once(context, retry, fields.id or new_id("alr"), context.store.alerts.get, make)
    )


def update(context: Context, alert_id: str, fields: AlertFields) -> AlertView:
    old = require(context, alert_id)
    alert = _build(context, fields, old)
    context.store.alerts.save(alert)
    watched = {"judge_id", "condition", "window", "where", "group_by"}
    if alert.model_dump(include=watched) != old.model_dump(include=watched):
        context.store.alerts.reset_states([alert_id])
    return _view_of_saved(context, alert, old)


def delete(context: Context, alert_id: str) -> None:
    require(context, alert_id)
    context.store.alerts.delete(alert_id)


def _build(context: Context, fields: AlertFields, old: Alert | None) -> Alert:
    judge, condition = _subject(context, fields, old)
    if outcomes := judge.spec.outcomes:
        condition = _without_names(condition, "answer|outcome", "answer", {outcomes.yes: True, outcomes.no: False})
    kind = parse_condition(judge.spec.verdict_type, condition).kind
    window = (fields.window or (old and old.window) or DEFAULT_WINDOW) if kind == "window" else None
    if window and _seconds("window", window) > MAX_WINDOW:
        raise Invalid("window: the longest is 30d")
    # Between digests, "at most once in this long" is the only thing that a window could mean.
    cooldown = fields.cooldown or (fields.window if kind != "window" else None)
    values: dict[str, Any] = (
        old.model_dump() if old else {"id": "", "secret": new_webhook_secret(), "created_at": context.now}
    )
    values |= fields.model_dump(include={"name", "allow_noisy", "paused"}, exclude_none=True)
    values |= _destinations(context, fields, values)
    values |= _slice(context, fields, values, kind)
    values.setdefault("cooldown_seconds", DEFAULT_COOLDOWNS[kind])
    if cooldown:
        values["cooldown_seconds"] = 0 if cooldown in ("0", "0s") else _seconds("cooldown", cooldown)
    return Alert.model_validate(values | {"judge_id": judge.id, "condition": condition, "window": window})


def _slice(context: Context, fields: AlertFields, old: dict[str, Any], kind: str) -> dict[str, Any]:
    where, group_by = old.get("where", {}), old.get("group_by")
    if "where" in fields.model_fields_set:
        where = slices.read(context, fields.where).where
    if "group_by" in fields.model_fields_set:
        group_by = slices.require_key(context, "group_by", fields.group_by) if fields.group_by else None
    if group_by and kind != "window":
        raise Invalid("group_by: this needs a condition on a rate or a mean")
    if where and kind == "health":
        raise Invalid("where: an alert on health covers the whole judge, and cannot be sliced")
    return {"where": where, "group_by": group_by}


def _seconds(field: str, written: str) -> int:
    try:
        return parse_duration(written)
    except ValueError as error:
        raise Invalid(f"{field}: {error}; windows that count runs are not supported") from None


def _subject(context: Context, fields: AlertFields, old: Alert | None) -> tuple[Judge, str]:
    """The judge, and the condition in the judge's own terms."""
    condition = fields.condition or (old.condition if old else "")
    if fields.behavior_id:
        behavior = context.store.behaviors.get(fields.behavior_id)
        if behavior is None or fields.judge_id not in (None, behavior.judge_id):
            raise NotFound("behavior_id: there is no such behavior, or it wraps another judge", "behavior_not_found")
        judge = require_judge(context, behavior.judge_id)
        field = judge.spec.verdict_type.answer_field
        return judge, _without_names(condition, "option", field, {each.name: each.value for each in behavior.options})
    if judge_id := fields.judge_id or fields.eval_id or (old and old.judge_id):
        return require_judge(context, judge_id), condition
    everyone = context.store.judges.get_many(context.store.judges.ids(MAX_JUDGES_CONSIDERED))
    fitting = (
        everyone
        if len(everyone) == 1
        else [judge for judge in everyone if fitting_condition(judge.spec.verdict_type, condition)]
    )
    if len(fitting) != 1 or len(everyone) == MAX_JUDGES_CONSIDERED:
        names = (
            ", ".join(f"{judge.spec.name!r} ({judge.id})" for judge in fitting[:5]) or "none of this workspace's judges"
        )
        raise Invalid(
            "judge_id: say which judge the alert watches (as eval_id in Polarity's client); "
            f"the condition fits {names}",
            "judge_needed",
        )
    return fitting[0], condition


def _without_names(condition: str, written_as: str, field: str, named: Mapping[str, Value]) -> str:
    """Turns `option == upset` and `rate(upset) > 0.1` into conditions on the answer, which no rename changes."""
    values = {fold(name): value for name, value in named.items()}

    def value_of(name: str) -> str:
        found = values.get(fold(name.strip("\"' ")), name)
        return yes_or_no(found) if isinstance(found, bool) else str(found)

    if written := re.fullmatch(rf"\s*(?:{written_as})\s*(==?|!=)\s*(.+)", condition, re.IGNORECASE):
        return f"{field} {written[1]} {value_of(written[2])}"
    if written := re.fullmatch(r"\s*rate\((.+)\)(.+)", condition, re.IGNORECASE):
        return f"rate({value_of(written[1])}){written[2]}"
    return condition


def _destinations(context: Context, fields: AlertFields, old: dict[str, Any]) -> dict[str, Any]:
    given = fields.model_dump(include=set(_DESTINATIONS.values()), exclude_unset=True)
    if fields.slack_channel and fields.slack_channel.startswith("http"):
        given["slack_webhook_url"] = fields.slack_channel
    elif fields.notify and "slack" in fields.notify and "webhook" not in fields.notify and fields.webhook_url:
        given.setdefault("slack_webhook_url", given.pop("webhook_url"))
    elif fields.slack_channel and not fields.slack_webhook_url:
        raise Invalid("slack_channel: a channel's name is not enough; give the URL of a Slack incoming webhook")
    found = {name: given.get(name, old.get(name)) or None for name in _DESTINATIONS.values()}
    available = [channel for channel, name in _DESTINATIONS.items() if found[name]]
    # An alert that was imported has channels without their URLs, which must not be dropped unnoticed.
    awaited = [
        each for each in old.get("channels", ()) if not old[_DESTINATIONS[each]] and _DESTINATIONS[each] not in given
    ]
    channels = list(dict.fromkeys(fields.notify or [*available, *awaited]))
    if not channels:
        raise Invalid("notify: give a webhook_url, a slack_webhook_url, emails or a dataset_id")
    for channel, name in _DESTINATIONS.items():
        if channel in channels and not found[name]:
            raise Invalid(f"{name}: needed to notify by {channel}")
        if channel not in channels and given.get(name):
            raise Invalid(f"{name}: given, but notify does not include {channel}")
    _check_destinations(context, given)
    kept = {name: found[name] if channel in channels else None for channel, name in _DESTINATIONS.items()}
    return kept | {"channels": channels, "emails": kept["emails"] or []}


def _check_destinations(context: Context, given: dict[str, Any]) -> None:
    settings = context.stack.settings
    for name in ("webhook_url", "slack_webhook_url"):
        if given.get(name):
            webhook.check_url(name, given[name], allow_private=settings.allow_private_webhooks)
    if given.get("emails") and not settings.mail_from:
        raise Invalid(
            "emails: the operator has not set a sender for mail (JUDGESTACK_MAIL_FROM, or the stack's MailFrom)"
        )
    if given.get("dataset_id") and not context.store.datasets.get(given["dataset_id"]):
        raise NotFound("dataset_id: there is no such dataset in this workspace", "dataset_not_found")


def listing(context: Context) -> list[AlertView]:
    return _views(context, context.store.alerts.all())


def get(context: Context, alert_id: str) -> AlertView:
    return _views(context, [require(context, alert_id)])[0]


def _views(context: Context, listed: list[Alert]) -> list[AlertView]:
    states = context.store.alerts.states(alert.id for alert in listed)
    judges = judges_by_id(context, (alert.judge_id for alert in listed))
    views = [_view(alert, states.get(alert.id), judges.get(alert.judge_id), Slice(context)) for alert in listed]
    for view in views:
        recent = context.store.alerts.deliveries(view.id, len(_DESTINATIONS), None)
        for last in {each.channel: each for each in reversed(recent)}.values():
            if last.error and last.status != "delivered":
                problem = f"its last message has not reached its {last.channel} channel: {last.error}"
                view.delivery_failing, view.detail = True, view.detail or problem
    return views


def _view(alert: Alert, state: AlertState | None, judge: Judge | None, names: Slice) -> AlertView:
    condition = fitting_condition(judge.spec.verdict_type, alert.condition) if judge else None
    state = state or AlertState(status="no_data" if alert.window else "ok")
    if judge and condition is None:
        state.detail = why_unfit(judge.spec.verdict_type, alert.condition)
    elif judge and judge.continuous_since is None and state.status in ("ok", "no_data"):
        state.status, state.detail = "no_data", "the judge is not continuous, so no live trace reaches it"
    firing_for = state.open_groups if state.is_open else []
    status = state.status if condition else "invalid"
    return AlertView(
        id=alert.id,
        name=alert.name,
        kind=condition.kind if condition else None,
        judge_id=alert.judge_id,
        eval_id=alert.judge_id,
        condition=alert.condition,
        window=alert.window or "",
        cooldown_seconds=alert.cooldown_seconds,
        notify=",".join(alert.channels),
        webhook_url=_host_of(alert.webhook_url),
        slack_channel=_host_of(alert.slack_webhook_url),
        emails=alert.emails,
        dataset_id=alert.dataset_id,
        allow_noisy=alert.allow_noisy,
        where=names.written(alert.where),
        group_by=alert.group_by,
        firing_for=[names.name(alert.group_by or "", code) for code in firing_for],
        paused=alert.paused,
        status="paused" if alert.paused else status,
        detail=state.detail,
        last_notified_at=state.notified_at,
        created_at=alert.created_at,
    )


def _host_of(url: str | None) -> str:
    """The rest of a webhook's URL is often its only secret."""
    return f"{urlsplit(url).scheme}://{urlsplit(url).hostname}/..." if url else ""


def _view_of_saved(context: Context, alert: Alert, old: Alert | None = None) -> AlertView:
    (view,) = _views(context, [alert])
    view.webhook_secret = alert.secret if alert.webhook_url and not (old and old.webhook_url) else None
    return view
