"""Behaviors."""

import builtins
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict, Unpack

from judgestack.calls import Awaiting, Blocking, Call, Resource, Steps, fetch, find, operation, path, send
from judgestack.resources.judges import Where
from judgestack_core.api.behaviors import BehaviorStats, BehaviorView


class BehaviorFields(TypedDict, total=False):
    judge_id: str
    name: str
    description: str
    categories: Sequence[str]
    options: Sequence[Mapping[str, Any]]
    evaluation_mode: Literal["continuous", "on_demand"]
    sampling_rate: float
    session_scoring: Literal["enabled", "disabled"]


class Behaviors[Mode: (Blocking, Awaiting)](Resource[Mode]):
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
    def stats(
        self,
        id: str,
        range: str = "30d",
        *,
        all_versions: bool = False,
        where: Where = None,
        group_by: str | None = None,
    ) -> Steps[BehaviorStats]:
        query = {"range": range, "all_versions": all_versions or None, "where": where, "group_by": group_by}
        return fetch(BehaviorStats, Call("GET", path("/v1/behaviors/{}/stats", id), query=query))
