"""What an alert's message says, in the form that each channel takes. Text from models and traces stays text."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from judgestack_core.api.verdicts import Verdict
from judgestack_core.domain.figures import as_figure
from judgestack_core.domain.monitoring.alert import Alert, Notice
from judgestack_core.domain.times import iso
from judgestack_core.domain.traces.dimensions import in_words

if TYPE_CHECKING:
    from email.message import EmailMessage

REASON_CHARACTERS = 400
SLACK_SECTION_CHARACTERS = 3_000
_ALIGNMENT_NOTES = {
    "trusted": "The judge is trusted: it agrees with people's labels.",
    "uncalibrated": "The judge is uncalibrated: too few labels say whether it can be trusted.",
    "noisy": "The judge is noisy: it often disagrees with people's labels.",
}


class Slices(NamedTuple):
    where: dict[str, str | None] = {}
    groups: Sequence[dict[str, str | None]] = ()
    finding: dict[str, Any] | None = None


class Content(NamedTuple):
    alert: Alert
    judge_name: str
    notice: Notice
    examples: Sequence[Verdict]
    link: str
    slices: Slices = Slices()

    @property
    def title(self) -> str:
        verb = {"matched": "fired", "held": "is held", "invalid": "can no longer fire"}.get(
            self.notice.event, self.notice.event
        )
        groups = f" ({', '.join(map(in_words, self.slices.groups[:3]))})" if self.slices.groups else ""
        return " ".join(f"Alert {verb}: {self.alert.name}{groups}".split())

    @property
    def summary(self) -> str:
        notice, judge = self.notice, f"Judge {self.judge_name} (version {self.notice.judge_version})"
        groups = self.slices.groups if notice.event == "fired" else ()
        if where := self.slices.where | (groups[0] if groups else {}):
            judge += f", for {in_words(where)}"
        if notice.event == "test":
            return f"{judge}: this is a test message for the condition {self.alert.condition}."
        if notice.event == "held":
            return (
                f"{judge} is noisy: {notice.detail}. The alert will not fire until that changes, or allow_noisy is set."
            )
        if notice.figure:
            value, low, high = notice.figure
            over = f"{notice.verdicts:,} verdicts in the last {self.alert.window}"
            if self.alert.condition.strip().lower().startswith("coverage"):
                over = over.replace("verdicts", "traces")
            elif notice.coverage is not None and notice.coverage < 0.995:
                over += f", which cover {notice.coverage:.0%} of the traces meant for the judge"
            figure = f"{as_figure(value)} (95% interval {as_figure(low)} to {as_figure(high)})"
            also = f" It is also met for {', '.join(map(in_words, groups[1:]))}." if groups[1:] else ""
            return f"{judge}: {figure} over {over}. The condition is {self.alert.condition}.{also}{self._finding}"
        if notice.detail:
            return f"{judge}: {notice.detail}."
        return (
            f"{judge}: {notice.verdicts:,} {'verdict' if notice.verdicts == 1 else 'verdicts'} matched "
            f"{self.alert.condition}."
        )

    @property
    def _finding(self) -> str:
        return f" Against the week before: {self.slices.finding['summary']}" if self.slices.finding else ""

    @property
    def paragraphs(self) -> list[str]:
        note = [] if self.notice.detail else [_ALIGNMENT_NOTES[self.notice.trust]]
        return [self.summary, *note, *map(_example, self.examples)]

    def webhook_body(self) -> dict[str, Any]:
        notice = self.notice
        data = {
            "alert_id": self.alert.id,
            "alert_name": self.alert.name,
            "condition": self.alert.condition,
            "window": self.alert.window,
            "judge_id": self.alert.judge_id,
            "judge_name": self.judge_name,
            "judge_version": notice.judge_version,
            "alignment_status": notice.trust,
            "summary": self.summary,
            "value": notice.figure and notice.figure.value,
            "interval": notice.figure and notice.figure[1:],
            "verdicts": notice.verdicts,
            "coverage": notice.coverage,
            "where": self.slices.where,
            "groups": self.slices.groups,
            "finding": self.slices.finding,
            "examples": [
                {
                    "trace_id": verdict.trace_id,
                    "span_id": verdict.span_id,
                    "verdict_id": verdict.id,
                    "value": verdict.value,
                    "passed": verdict.passed,
                    "reason": _reason(verdict),
                }
                for verdict in self.examples
            ],
            "link": self.link,
        }
        return {"type": f"alert.{notice.event}", "timestamp": iso(notice.at), "data": data}

    def slack_body(self) -> dict[str, Any]:
        def section(text: str) -> dict[str, Any]:
            return {"type": "section", "text": {"type": "plain_text", "text": _for_slack(text), "emoji": False}}

        link = {"type": "mrkdwn", "text": f"<{_for_slack(self.link)}|Open in Judgestack>", "verbatim": True}
        blocks = [*map(section, [self.title, *self.paragraphs]), {"type": "context", "elements": [link]}]
        return {"text": _for_slack(self.title), "mrkdwn": False, "unfurl_links": False, "blocks": blocks}

    def email(self, sender: str, recipients: Sequence[str], delivery_id: str) -> EmailMessage:
        from email.message import EmailMessage
        from email.policy import SMTP
        from email.utils import formatdate

        message = EmailMessage(SMTP)
        # A mail reader would decode "=?...?=" in a subject, and could find a line break there.
        message["Subject"] = "[Judgestack] " + re.sub(r"[\x00-\x1f\x7f]", " ", self.title).replace("=?", "= ?")
        message["From"], message["To"] = sender, ", ".join(recipients)
        message["Date"], message["Message-ID"] = formatdate(self.notice.at), f"<{delivery_id}@judgestack.invalid>"
        message.set_content("\n\n".join([*self.paragraphs, self.link]), cte="quoted-printable")
        return message


def _example(verdict: Verdict) -> str:
    return f"Trace {verdict.trace_id}, {verdict.summary or 'no verdict'}: {_reason(verdict)}"


def _reason(verdict: Verdict) -> str:
    return (verdict.error.message if verdict.error else verdict.reason or "")[:REASON_CHARACTERS]


def _for_slack(text: str) -> str:
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")[:SLACK_SECTION_CHARACTERS]
