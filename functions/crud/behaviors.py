"""Behaviors."""

from judgestack_core.api.behaviors import BehaviorFields, BehaviorStats, BehaviorView
from judgestack_core.api.stats import RangeQuery
from judgestack_core.http.api import Routes
from judgestack_core.http.request import Request
from judgestack_core.services.context import Context
from judgestack_core.services.monitoring import behaviors

routes = Routes("/v1/behaviors")


@routes.add("POST", "", "write", 201)
def create_behavior(context: Context, request: Request, body: BehaviorFields) -> BehaviorView:
    """Also sets its judge's mode, which is `continuous` unless another is given."""
    return behaviors.create(context, body, request.retry)


@routes.add("GET", "", "read")
def list_behaviors(context: Context) -> list[BehaviorView]:
    return behaviors.listing(context)


@routes.add("GET", "/{behavior_id}", "read")
def get_behavior(context: Context, behavior_id: str) -> BehaviorView:
    return behaviors.view(*behaviors.require(context, behavior_id))


@routes.add("PUT PATCH", "/{behavior_id}", "write")
def update_behavior(context: Context, behavior_id: str, body: BehaviorFields) -> BehaviorView:
    return behaviors.update(context, behavior_id, body)


@routes.add("DELETE", "/{behavior_id}", "write", 204)
def delete_behavior(context: Context, behavior_id: str) -> None:
    behaviors.delete(context, behavior_id)


@routes.add("GET", "/{behavior_id}/stats", "read")
def behavior_stats(context: Context, behavior_id: str, query: RangeQuery) -> BehaviorStats:
    return behaviors.statistics(context, behavior_id, query)
