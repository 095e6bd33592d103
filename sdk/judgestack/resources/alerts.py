"""Alerts."""

import builtins
from collections.abc import Sequence
from typing import TypedDict, Unpack

from judgestack.calls import Awaiting, Blocking, Call, Resource, Steps, fetch, find, operation, path, send
from judgestack.resources.judges import Where
from judgestack_core.api.alerts import AlertView, DeliveryView, HealthReport
from judgestack_core.api.common import Paged


class AlertFields(TypedDict, total=False):
    name: str
    judge_id: str
    behavior_id: str
    condition: str
    window: str
    cooldown: str
    notify: str | Sequence[str]
    webhook_url: str | None
    slack_webhook_url: str | None
    emails: Sequence[str] | None
    dataset_id: str | None
    allow_noisy: bool
    where: Where
    group_by: str | None
    paused: bool


class Alerts[Mode: (Blocking, Awaiting)](Resource[Mode]):
    @operation
    def create(self, **fields: Unpack[AlertFields]) -> Steps[AlertView]:
        """The result has `webhook_secret`, which is not shown again."""
        return fetch(AlertView, Call("POST", "/v1/alerts", fields))

    @operation
    def list(self) -> Steps[builtins.list[AlertView]]:
        return fetch(list[AlertView], Call("GET", "/v1/alerts"))

    @operation
    def get(self, id: str) -> Steps[AlertView | None]:
        return find(AlertView, Call("GET", path("/v1/alerts/{}", id)))

    @operation
    def update(self, id: str, **fields: Unpack[AlertFields]) -> Steps[AlertView]:
        return fetch(AlertView, Call("PATCH", path("/v1/alerts/{}", id), fields))

    @operation
    def delete(self, id: str) -> Steps[None]:
        return send(Call("DELETE", path("/v1/alerts/{}", id), repeatable=False))

    @operation
    def test(self, id: str) -> Steps[builtins.list[DeliveryView]]:
        return fetch(list[DeliveryView], Call("POST", path("/v1/alerts/{}/test", id), repeatable=False))

    @operation
    def deliveries(self, id: str, *, limit: int = 100, cursor: str | None = None) -> Steps[Paged[DeliveryView]]:
        return fetch(
            Paged[DeliveryView],
            Call("GET", path("/v1/alerts/{}/deliveries", id), query={"limit": limit, "cursor": cursor}),
        )

    @operation
    def health(self) -> Steps[builtins.list[HealthReport]]:
        return fetch(list[HealthReport], Call("GET", "/v1/judge-health"))
