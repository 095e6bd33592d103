"""Alerts, their state, and the messages that they send."""

from typing import Literal

from judgestack_core.domain.alignment.summary import AlignmentStatus
from judgestack_core.domain.base import Record
from judgestack_core.domain.judges.judge import Judge
from judgestack_core.domain.stats.intervals import Estimate
from judgestack_core.domain.times import MINUTE
from judgestack_core.domain.traces.dimensions import Where

Channel = Literal["webhook", "slack", "email", "dataset"]
AlertStatus = Literal["ok", "firing", "no_data", "held", "invalid", "paused"]
AlertEvent = Literal["fired", "matched", "recovered", "held", "restarted", "invalid", "test"]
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
    where: Where = {}
    group_by: str | None = None
    paused: bool = False
    created_at: float

    @classmethod
    def health_watch(cls, judge: Judge) -> Alert:
        """The alert that every continuous judge has without anyone adding it."""
        return cls(
            id=f"health:{judge.id}",
            name=f"Health of {judge.spec.name}",
            judge_id=judge.id,
            condition="health != ok",
            channels=[],
            secret="",
            cooldown_seconds=15 * MINUTE,
            created_at=0,
        )

    def without_secrets(self) -> Alert:
        """For an export. It is paused, so that a copy of a workspace tells nobody anything."""
        is_quiet = self.paused or self.channels != ["dataset"]
        return self.model_copy(
            update={"webhook_url": None, "slack_webhook_url": None, "secret": "", "paused": is_quiet}
        )

    def destination(self, channel: Channel) -> object:
        return {"webhook": self.webhook_url, "slack": self.slack_webhook_url, "email": frozenset(self.emails)}.get(
            channel
        )


class Cause(Record):
    """The slice that best explains why an alert fired."""

    where: Where
    before: float
    after: float


class Notice(Record):
    """What a message says. It has ids and codes, so deleting a trace leaves none of its text here."""

    event: AlertEvent
    at: float
    judge_version: int
    trust: AlignmentStatus
    figure: Estimate | None = None
    verdicts: int = 0
    detail: str | None = None
    trace_ids: list[str] = []
    coverage: float | None = None
    groups: list[int] = []
    """The codes of the values that it is about. When it fires, the figure is the first one's."""
    cause: Cause | None = None
    watched_id: str | None = None
    """Set where the built-in health watch borrows the alert's channels, to speak of this judge."""


class AlertState(Record):
    status: AlertStatus = "no_data"
    is_open: bool = False
    """It has fired and not yet recovered, whatever has become of the data since."""
    open_groups: list[int] = []
    owed: Notice | None = None
    """The message that it has fired, while the cooldown holds that back."""
    detail: str | None = None
    version: int | None = None
    """The judge's, when it was last checked."""
    model: str | None = None
    """The name of the model behind the judge, then."""
    model_since: float = 0
    restarted: tuple[str, float] | None = None
    """Why the window last started afresh, and when."""
    was_continuous: bool = False
    told_of_hold: bool = False
    told_of_fault: bool = False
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
