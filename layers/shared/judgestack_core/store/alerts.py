"""Alerts, their states, and the log of their messages."""

from collections.abc import Callable, Iterable, Sequence

from judgestack_core.domain.base import Record
from judgestack_core.domain.evaluation.evaluation import Evaluation
from judgestack_core.domain.monitoring.alert import Alert, AlertState, Delivery
from judgestack_core.domain.queue_messages import Deliver
from judgestack_core.ports.table import ABSENT, Put, Table
from judgestack_core.store.documents import Collection, until_written
from judgestack_core.store.outbox import Outbox
from judgestack_core.store.traces.repository import Traces

MAX_MATCHES = 80
"""As many as fit in one transaction, beside the alert's state and its deliveries."""
BACKSTOP_SECONDS = 15

Decide = Callable[[AlertState, list[str]], list[Delivery]]
"""Changes a state in place, given the ids of newly matched traces, and returns the messages to send."""


class Alerts:
    def __init__(self, table: Table, traces: Traces, outbox: Outbox, workspace_id: str) -> None:
        self._table, self._traces, self._outbox, self._workspace_id = table, traces, outbox, workspace_id
        self._alerts = Collection(table, Alert, f"{workspace_id}#alerts")
        self._states = Collection(table, AlertState, f"{workspace_id}#alert-states")

    def get(self, alert_id: str) -> Alert | None:
        return self._alerts.get(alert_id)

    def all(self, limit: int | None = None) -> list[Alert]:
        return self._alerts.all(limit)

    def of_judge(self, judge_id: str) -> list[Alert]:
        return [alert for alert in self.all() if alert.judge_id == judge_id]

    def create(self, alert: Alert) -> bool:
        """False if its id is taken."""
        return self._alerts.create(alert.id, alert)

    def save(self, alert: Alert) -> None:
        self._alerts.save(alert.id, alert)

    def delete(self, alert_id: str) -> None:
        self._alerts.delete(alert_id)
        self._states.delete(alert_id)
        self._deliveries(alert_id).clear()

    def states(self, alert_ids: Iterable[str]) -> dict[str, AlertState]:
        return self._states.get_many(alert_ids)

    def reset_states(self, alert_ids: Iterable[str]) -> None:
        self._states.delete(*alert_ids)

    def change_state(self, alert_id: str, decide: Decide, now: float, matches: Sequence[Evaluation] = ()) -> None:
        """Commits the new state together with the messages that it causes, and sends them.

        A marker beside each of `matches` makes it count once, however often it is announced.
        """
        markers = {row.trace_id or "": self._marker(alert_id, row) for row in matches}

        def attempt() -> list[Delivery]:
            stored = self._states.read(alert_id)
            state = stored.value.model_copy(deep=True) if stored else AlertState()
            counted = self._table.get_many(marker.key for marker in markers.values())
            new = {trace_id: marker for trace_id, marker in markers.items() if marker.key not in counted}
            deliveries = decide(state, list(new))
            if stored and state == stored.value and not new:
                return []
            put = self._states.put(alert_id, state, stored.revision if stored else ABSENT)
            self._table.transact([*new.values(), put, *self._delivery_writes(deliveries, now)])
            return deliveries

        self._outbox.send(list(map(self._message, until_written(attempt))))

    def send(self, deliveries: Sequence[Delivery], now: float) -> None:
        self._table.write_each(self._delivery_writes(deliveries, now))
        self._outbox.send(list(map(self._message, deliveries)))

    def deliveries(self, alert_id: str, limit: int, cursor: str | None) -> list[Delivery]:
        """Newest first. A delivery's id is the cursor after it."""
        return self._deliveries(alert_id).all(limit, after=cursor, descending=True)

    def change_delivery(
        self, alert_id: str, delivery_id: str, decide: Callable[[Delivery], Delivery | None]
    ) -> Delivery | None:
        return self._deliveries(alert_id).change(delivery_id, lambda old: decide(old) if old else None)

    def _delivery_writes(self, deliveries: Sequence[Delivery], now: float) -> list[Put]:
        """Each delivery, and a timer that sends it should the process die before it has queued the message."""
        records = [self._deliveries(each.alert_id).put(each.id, each) for each in deliveries]
        return records + [self._outbox.timer(self._message(each), now + BACKSTOP_SECONDS) for each in deliveries]

    def _message(self, delivery: Delivery) -> Deliver:
        return Deliver(workspace_id=self._workspace_id, alert_id=delivery.alert_id, delivery_id=delivery.id)

    def _marker(self, alert_id: str, row: Evaluation) -> Put:
        markers = Collection(self._table, Record, self._traces.partition(row.trace_id or ""), "alerted#")
        return markers.put(f"{alert_id}#{row.id}", Record(), ABSENT)

    def _deliveries(self, alert_id: str) -> Collection[Delivery]:
        return Collection(self._table, Delivery, f"{self._workspace_id}#deliveries#{alert_id}")
