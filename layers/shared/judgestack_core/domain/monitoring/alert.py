"""Alerts, their state, and the messages that they send."""

from typing import Literal

from judgestack_core.domain.alignment.summary import AlignmentStatus
from judgestack_core.domain.base import Record
from judgestack_core.domain.stats.intervals import Estimate

Channel = Literal["webhook", "slack", "email", "dataset"]
AlertStatus = Literal["ok", "firing", "no_data", "held", "invalid"]
AlertEvent = Literal["fired", "matched", "recovered", "held", "test"]
MAX_EXAMPLES = 5


class Alert(Record):
    id: str
    name: str
    judge_id: str
    condition: str
    window: str | None = None
    channels: list[Channel]
    webhook_url: str | None = None
    slack_webhook_url: str | None = None
    emails: list[str] = []
    dataset_id: str | None = None
    secret: str
    cooldown_seconds: int
    allow_noisy: bool = False
    created_at: float


class Notice(Record):
    """What a message says. It names its examples by id, so deleting a trace leaves none of its text here."""

    event: AlertEvent
    at: float
    judge_version: int
    trust: AlignmentStatus
    figure: Estimate | None = None
    verdicts: int = 0
    detail: str | None = None
    trace_ids: list[str] = []


class AlertState(Record):
    status: AlertStatus = "no_data"
    is_open: bool = False
    """It has fired and not yet recovered, whatever has become of the data since."""
    told_of_hold: bool = False
    notified_at: float | None = None
    matches: int = 0
    """The matching verdicts that wait for the next digest."""
    examples: list[str] = []


class Delivery(Record):
    id: str
    alert_id: str
    channel: Channel
    notice: Notice
    status: Literal["pending", "delivered", "failed"] = "pending"
    attempts: int = 0
    error: str | None = None
    due_at: float = 0
    leased_at: float | None = None
    delivered_at: float | None = None
