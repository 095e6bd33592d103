"""The workspace as a whole: its spend, its feed of verdicts, and how to move it."""

from judgestack_core import FORMAT
from judgestack_core.api.common import PageQuery
from judgestack_core.api.stats import SpendQuery
from judgestack_core.http.api import Routes
from judgestack_core.http.request import Request
from judgestack_core.http.responses import Reply
from judgestack_core.services.context import Context
from judgestack_core.services.judges.lookup import judges_by_id
from judgestack_core.services.results import feed, spend
from judgestack_core.services.workers import moving

from .judges import ROWS_PER_PAGE
from .pages import filled, page

routes = Routes("/app")


@routes.add("GET", "/data", "read")
def show_data(context: Context, request: Request) -> Reply[str]:
    found = feed.page(context, filled(PageQuery, request.query, limit=ROWS_PER_PAGE))
    judged = judges_by_id(context, (verdict.judge_id for verdict in found.items)).values()
    return page(
        context,
        request,
        "data.html",
        feed=found,
        names={judge.id: judge.spec.name for judge in judged},
        importing=moving.unfinished_import(context),
        format=FORMAT,
        is_pushed=bool(context.stack.settings.otlp_endpoint),
    )


@routes.add("GET", "/spend", "read")
def show_spend(context: Context, request: Request) -> Reply[str]:
    query = filled(SpendQuery, request.query)
    return page(context, request, "spend.html", spend=spend.of_workspace(context, query), span=query.range)
