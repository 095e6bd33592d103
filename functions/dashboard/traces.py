"""Traces."""

from functools import partial

from judgestack_core.api.traces import TraceQuery
from judgestack_core.api.verdicts import ExplainRequest
from judgestack_core.errors import JudgestackError
from judgestack_core.http.api import Routes
from judgestack_core.http.request import Request
from judgestack_core.http.responses import Reply
from judgestack_core.services.context import Context
from judgestack_core.services.deletion import erasure
from judgestack_core.services.evaluation import on_demand
from judgestack_core.services.judges.lookup import judges_by_id
from judgestack_core.services.monitoring import behaviors
from judgestack_core.services.results import trace_detail, verdicts
from judgestack_core.services.traces import refusals

from . import span_tree
from .judges import ROWS_PER_PAGE
from .pages import attempt, filled, page, redirect

routes = Routes("/app")


@routes.add("GET", "/traces", "read")
def list_traces(context: Context, request: Request) -> Reply[str]:
    found = behaviors.find_traces(context, filled(TraceQuery, request.query, limit=ROWS_PER_PAGE))
    refused = refusals.of_last_day(context)
    return page(context, request, "traces.html", traces=found, behaviors=behaviors.listing(context), refused=refused)


def _trace_page(
    context: Context, request: Request, trace_id: str, problem: JudgestackError | None = None, **values: object
) -> Reply[str]:
    trace = trace_detail.detail(context, trace_id)
    judged = judges_by_id(context, (verdict.judge_id for verdict in trace.verdicts)).values()
    names, tree = {judge.id: judge.spec.name for judge in judged}, span_tree.of_trace(trace)
    return page(context, request, "trace.html", problem, trace=trace, names=names, tree=tree, **values)


@routes.add("GET", "/traces/{trace_id+}", "read")
def show_trace(context: Context, request: Request, trace_id: str) -> Reply[str]:
    return _trace_page(context, request, trace_id)


@routes.add("POST", "/explain", "write")
def explain(context: Context, request: Request) -> Reply[str]:
    verdict = verdicts.get(context, request.form.get("verdict_id", ""))
    show = partial(_trace_page, context, request, verdict.trace_id or "")
    return attempt(lambda: show(explanation=on_demand.explain(context, verdict.id, ExplainRequest())), show)


@routes.add("POST", "/delete-trace", "write")
def delete_trace(context: Context, request: Request) -> Reply[str]:
    erased = erasure.delete_trace(context, request.form.get("trace_id", ""))
    return page(context, request, "erased.html", erased=erased) if erased.quoted_by else redirect("/app/traces")
