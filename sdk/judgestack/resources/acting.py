"""Behaviors, alerts and datasets."""

import builtins
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, TypedDict, Unpack
from urllib.parse import unquote

from judgestack.calls import Call, Mode, Resource, Steps, fetch, find, operation, parse, path, send
from judgestack_core.api.alerts import AlertView, DeliveryView, HealthReport
from judgestack_core.api.behaviors import BehaviorStats, BehaviorView
from judgestack_core.api.common import Paged
from judgestack_core.api.datasets import Dataset, DatasetRecord, RecordsAdded


class BehaviorFields(TypedDict, total=False):
    judge_id: str
    name: str
    description: str
    categories: Sequence[str]
    options: Sequence[Mapping[str, Any]]
    evaluation_mode: Literal["continuous", "on_demand"]
    sampling_rate: float
    session_scoring: Literal["enabled", "disabled"]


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


class Behaviors(Resource[Mode]):
    @operation
    def create(self, **fields: Unpack[BehaviorFields]) -> Steps[BehaviorView]:
        return fetch(BehaviorView, Call("POST", "/v1/behaviors", fields))

    @operation
    def list(self) -> Steps[builtins.list[BehaviorView]]:
        return fetch(list[BehaviorView], Call("GET", "/v1/behaviors"))

    @operation
    def get(self, id: str) -> Steps[BehaviorView | None]:
        return find(BehaviorView, Call("GET", path("/v1/behaviors/{}", id)))

    @operation
    def update(self, id: str, **fields: Unpack[BehaviorFields]) -> Steps[BehaviorView]:
        return fetch(BehaviorView, Call("PATCH", path("/v1/behaviors/{}", id), fields))

    @operation
    def delete(self, id: str) -> Steps[None]:
        return send(Call("DELETE", path("/v1/behaviors/{}", id), repeatable=False))

    @operation
    def stats(self, id: str, range: str = "30d") -> Steps[BehaviorStats]:
        return fetch(BehaviorStats, Call("GET", path("/v1/behaviors/{}/stats", id), query={"range": range}))


class Alerts(Resource[Mode]):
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


class Datasets(Resource[Mode]):
    @operation
    def create(self, name: str, description: str = "") -> Steps[Dataset]:
        return fetch(Dataset, Call("POST", "/v1/datasets", {"name": name, "description": description}))

    @operation
    def list(self) -> Steps[builtins.list[Dataset]]:
        return fetch(list[Dataset], Call("GET", "/v1/datasets"))

    @operation
    def get(self, id: str) -> Steps[Dataset | None]:
        return find(Dataset, Call("GET", path("/v1/datasets/{}", id)))

    @operation
    def delete(self, id: str) -> Steps[None]:
        return send(Call("DELETE", path("/v1/datasets/{}", id), repeatable=False))

    @operation
    def add_records(self, id: str, records: Iterable[Mapping[str, Any]]) -> Steps[RecordsAdded]:
        return fetch(RecordsAdded, Call("POST", path("/v1/datasets/{}/records", id), {"records": [*records]}))

    @operation
    def records(
        self, id: str, *, tags: Sequence[str] = (), limit: int = 500, cursor: str | None = None
    ) -> Steps[Paged[DatasetRecord]]:
        query = {"tags": ",".join(tags) or None, "limit": limit, "cursor": cursor}
        response = yield Call("GET", path("/v1/datasets/{}/records", id), query=query)
        return Paged(
            items=parse(list[DatasetRecord], response),
            next_cursor=unquote(response.headers.get("x-next-cursor", "")) or None,
        )

    @operation
    def delete_record(self, id: str, record_id: str) -> Steps[None]:
        return send(Call("DELETE", path("/v1/datasets/{}/records/{}", id, record_id), repeatable=False))
