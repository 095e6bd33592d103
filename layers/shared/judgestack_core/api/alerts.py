"""Alerts and their deliveries."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, StringConstraints

from judgestack_core.api.common import Interval, WhereInput, WhereText, where_as_text
from judgestack_core.api.fields import Name
from judgestack_core.api.stats import JudgeHealth
from judgestack_core.domain.base import Input, Record
from judgestack_core.domain.monitoring.alert import AlertEvent, AlertStatus, Channel
from judgestack_core.domain.times import Moment


def _split(value: Any) -> Any:
    return [part.strip() for part in value.split(",") if part.strip()] if isinstance(value, str) else value


Address = Annotated[
    str, StringConstraints(pattern=r"^[A-Za-z0-9.!#$%&'*+/=?^_`{|}~-]+@[A-Za-z0-9.-]+$", max_length=254)
]
Url = Annotated[str, StringConstraints(max_length=2000)]


class AlertFields(Input):
    """A new alert, or the fields of one to change."""

    id: Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$")] | None = None
    name: Name | None = None
    judge_id: str | None = Field(
        None, max_length=200, description="May be left out where only one judge could be meant."
    )
    eval_id: str | None = Field(None, max_length=200, description="Polarity's name for `judge_id`.")
    behavior_id: str | None = Field(None, max_length=200, description="Lets the condition name the behavior's options.")
    condition: str | None = Field(None, max_length=300)
    window: str | None = Field(None, max_length=40, description="For a rate or a mean: 1m to 30d, 1h by default.")
    cooldown: str | None = Field(None, max_length=40, description="By default 15m for a window and 1m for verdicts.")
    notify: Annotated[list[Channel], BeforeValidator(_split, json_schema_input_type=list[Channel] | str)] | None = (
        Field(None, description="By default, every channel that has a destination.")
    )
    webhook_url: Url | None = None
    slack_webhook_url: Url | None = None
    slack_channel: Url | None = Field(None, description="Taken only as an incoming webhook's URL.")
    emails: (
        Annotated[
            list[Address], Field(max_length=20), BeforeValidator(_split, json_schema_input_type=list[Address] | str)
        ]
        | None
    ) = None
    dataset_id: str | None = Field(None, max_length=200)
    allow_noisy: bool | None = None
    where: Annotated[WhereText, BeforeValidator(where_as_text, json_schema_input_type=WhereInput)] | None = None
    group_by: str | None = Field(None, max_length=200, description="Watch each of this dimension's values.")
    paused: bool | None = None


class AlertView(Record):
    id: str
    name: str
    kind: Literal["verdict", "window", "health"] | None
    judge_id: str
    eval_id: str
    condition: str
    window: str
    cooldown_seconds: int
    notify: str
    webhook_url: str = Field(description="Only the host is shown.")
    slack_channel: str = Field(description="Only the host is shown.")
    emails: list[str]
    dataset_id: str | None
    allow_noisy: bool
    where: dict[str, str | None] = {}
    group_by: str | None = None
    firing_for: list[str | None] = Field([], description="With `group_by`, the values that meet the condition.")
    paused: bool = False
    status: AlertStatus
    detail: str | None = Field(None, description="What the status alone does not say.")
    delivery_failing: bool = Field(False, description="Whether its last message has not reached its channel.")
    last_notified_at: Moment | None
    created_at: Moment
    webhook_secret: str | None = Field(None, description="Given once, when the webhook is saved.")


class DeliveryView(Record):
    id: str
    event: AlertEvent
    channel: Channel
    status: Literal["pending", "delivered", "failed"]
    attempts: int
    error: str | None
    value: float | None
    interval: Interval | None
    verdicts: int
    detail: str | None = None
    watched_judge_id: str | None = Field(None, description="Set on a message of the built-in health watch.")
    created_at: Moment
    delivered_at: Moment | None


class HealthReport(JudgeHealth):
    judge_id: str
    judge_name: str
