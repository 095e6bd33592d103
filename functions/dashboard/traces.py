"""Traces."""

from judgestack_core.api.traces import TraceQuery
from judgestack_core.http.api import Routes
from judgestack_core.http.request import Request
from judgestack_core.http.responses import Reply
from judgestack_core.services.context import Context
from judgestack_core.services.deletion import erasure
from judgestack_core.services.judges.lookup import judges_by_id
from judgestack_core.services.monitoring import behaviors
from judgestack_core.services.results import trace_detail
from judgestack_core.services.traces import refusals

from . import span_tree
from .judges import ROWS_PER_PAGE
from .pages import filled, page, redirect

routes = Routes("/app")


@routes.add("GET", "/traces", "read")
def list_traces(context: Context, request: Request) -> Reply[str]:
    found = behaviors.find_traces(context, filled(TraceQuery, request.query, limit=ROWS_PER_PAGE))
    refused = refusals.of_last_day(context)
    return page(context, request, "traces.html", traces=found, behaviors=behaviors.listing(context), refused=refused)


@routes.add("GET", "/traces/{trace_id+}", "read")
def show_trace(context: Context, request: Request, trace_id: str) -> Reply[str]:
    trace = trace_detail.detail(context, trace_id)
    judged = judges_by_id(context, (verdict.judge_id for verdict in trace.verdicts)).values()
    names = {judge.id: judge.spec.name for judge in judged}
    return page(context, request, "trace.html", trace=trace, names=names, tree=span_tree.of_trace(trace))


@routes.add("POST", "/delete-trace", "write")
def delete_trace(context: Context, request: Request) -> Reply[str]:
    erased = erasure.delete_trace(context, request.form.get("trace_id", ""))
    return page(context, request, "erased.html", erased=erased) if erased.quoted_by else redirect("/app/traces")
