"""Behaviors."""

from judgestack_core.api.behaviors import BehaviorFields
from judgestack_core.api.stats import RangeQuery
from judgestack_core.errors import JudgestackError
from judgestack_core.http.api import Routes
from judgestack_core.http.request import Request
from judgestack_core.http.responses import Reply
from judgestack_core.services.context import Context
from judgestack_core.services.monitoring import behaviors
from judgestack_core.services.results import dimensions, totals

from .charts import MAX_LINES, Chart, share_of
from .judges import offered_judges
from .pages import already_gone, attempt, filled, page, redirect, retry_of

routes = Routes("/app")


def _behaviors(context: Context, request: Request, problem: JudgestackError | None = None) -> Reply[str]:
    offered = [judge for judge in offered_judges(context) if not judge.spec.verdict_type.is_numeric]
    return page(context, request, "behaviors.html", problem, behaviors=behaviors.listing(context), judges=offered)


@routes.add("GET", "/behaviors", "read")
def list_behaviors(context: Context, request: Request) -> Reply[str]:
    return _behaviors(context, request)


@routes.add("POST", "/behaviors", "write")
def create_behavior(context: Context, request: Request) -> Reply[str]:
    def create() -> Reply[str]:
        detected = [
            {"name": each.strip(), "detected": True}
            for each in request.form.get("detected", "").split(",")
            if each.strip()
        ]
        made = behaviors.create(context, filled(BehaviorFields, request.form, options=detected), retry_of(request))
        return redirect(f"/app/behaviors/{made.id}")

    return attempt(create, lambda problem: _behaviors(context, request, problem))


@routes.add("GET", "/behaviors/{behavior_id}", "read")
def show_behavior(context: Context, request: Request, behavior_id: str) -> Reply[str]:
    query = filled(RangeQuery, request.query)
    found, chart = behaviors.statistics(context, behavior_id, query), None
    if found.activity:
        step = totals.resolution_for(totals.range_seconds(context, query.range))
        chart = Chart(found.since or found.activity[0].start, max(context.now, found.activity[-1].start), step)
        for option in ([each for each in found.options if each.detected] or found.options)[:MAX_LINES]:
            chart.add(
                option.name,
                [
                    (each.start, share_of(each.options[option.name], each.scored, each.design_effect))
                    for each in found.activity
                ],
            )
    behavior = behaviors.view(*behaviors.require(context, behavior_id))
    return page(
        context,
        request,
        "behavior.html",
        behavior=behavior,
        stats=found,
        chart=chart,
        span=query.range,
        keys=dimensions.keys(context),
    )


@routes.add("POST", "/behaviors/{behavior_id}/delete", "write")
def delete_behavior(context: Context, request: Request, behavior_id: str) -> Reply[str]:
    with already_gone(request):
        behaviors.delete(context, behavior_id)
    return redirect("/app/behaviors")
