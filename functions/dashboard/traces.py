"""Traces."""

from functools import partial

from judgestack_core.api.traces import TraceQuery, UserQuery
from judgestack_core.api.verdicts import ExplainRequest
from judgestack_core.domain.base import validate
from judgestack_core.errors import JudgestackError
from judgestack_core.http.api import Routes
from judgestack_core.http.request import Request
from judgestack_core.http.responses import Reply
from judgestack_core.services.context import Context
from judgestack_core.services.deletion import erasure
from judgestack_core.services.evaluation import on_demand
from judgestack_core.services.judges.lookup import judges_by_id, page_of_judges
from judgestack_core.services.monitoring import behaviors, datasets
from judgestack_core.services.results import trace_detail, verdicts
from judgestack_core.services.traces import refusals
from judgestack_core.services.traces.lookup import has_traces

from . import span_tree
from .judges import ROWS_PER_PAGE
from .pages import already_gone, attempt, filled, page, redirect, render, since_of

routes = Routes("/app")
JUDGES_SHOWN = 12


@routes.add("GET", "/traces", "read")
def list_traces(context: Context, request: Request) -> Reply[str]:
    shown = page_of_judges(context, 1, JUDGES_SHOWN)[0]
    show = partial(page, context, request, "traces.html", behaviors=behaviors.listing(context))

    def find() -> Reply[str]:
        query = filled(TraceQuery, request.query, limit=ROWS_PER_PAGE, **since_of(context, request))
        found = behaviors.find_traces(context, query)
        return show(
            traces=found,
            said=verdicts.current_on(context, shown, [each.id for each in found.items]),
            names={judge.id: judge.spec.name for judge in shown},
            refused=refusals.of_last_day(context),
        )

    return attempt(find, show)


@routes.add("GET", "/first-trace", "read")
def await_first_trace(context: Context) -> Reply[str]:
    return render("first_trace.html") if has_traces(context) else Reply("", 204)


def _trace_page(
    context: Context, request: Request, trace_id: str, problem: JudgestackError | None = None, **values: object
) -> Reply[str]:
    trace = trace_detail.detail(context, trace_id)
    judged = judges_by_id(context, (verdict.judge_id for verdict in trace.verdicts)).values()
    names, tree = {judge.id: judge.spec.name for judge in judged}, span_tree.of_trace(trace)
    shown = {"trace": trace, "names": names, "tree": tree, "datasets": datasets.listing(context)}
    return page(context, request, "trace.html", problem, **shown, **values)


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
    with already_gone(request):
        erased = erasure.delete_trace(context, request.form.get("trace_id", ""))
        if erased.quoted_by:
            return page(context, request, "erased.html", erased=erased)
    return redirect("/app/traces")


@routes.add("POST", "/erase-user", "write")
def erase_user(context: Context, request: Request) -> Reply[str]:
    erased = erasure.erase_user(context, validate(UserQuery, {"user_id": request.form.get("user_id")}).user_id)
    return page(context, request, "erased.html", erased=erased)
