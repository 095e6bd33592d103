"""Stored traces, and scoring them after the fact."""

from judgestack_core.api.common import CostEstimate, JobView, Paged
from judgestack_core.api.traces import (
    BackfillRequest,
    Erased,
    Preview,
    PreviewRequest,
    Refused,
    Replayed,
    TraceQuery,
    TraceSummary,
    TraceView,
    UserQuery,
)
from judgestack_core.errors import NotSupported
from judgestack_core.http.api import Routes
from judgestack_core.http.request import Request
from judgestack_core.services import jobs
from judgestack_core.services.context import Context
from judgestack_core.services.deletion import erasure
from judgestack_core.services.evaluation import previews
from judgestack_core.services.monitoring import behaviors
from judgestack_core.services.results import trace_detail
from judgestack_core.services.scoring import backfill
from judgestack_core.services.traces import refusals

routes = Routes("/v1")


@routes.add("GET", "/traces", "read")
def list_traces(context: Context, request: Request, query: TraceQuery) -> Paged[TraceSummary]:
    """Newest first."""
    _refuse_event_export(request)
    return behaviors.find_traces(context, query)


@routes.add("GET", "/refusals", "read")
def list_refusals(context: Context) -> Refused:
    """How many requests and traces ingest refused in the last day, and why."""
    return refusals.of_last_day(context)


@routes.add("GET", "/traces/{trace_id+}", "read")
def get_trace(context: Context, request: Request, trace_id: str) -> TraceView:
    """With its variables, its verdicts, and why each other judge gave none. `session:<id>` names a whole session."""
    _refuse_event_export(request)
    view = trace_detail.detail_or_link(context, trace_id)
    view.download_url = view.download_url and request.absolute(view.download_url)
    return view


def _refuse_event_export(request: Request) -> None:
    """Polarity's client reads these paths as raw events, and would silently take our traces for them."""
    if request.headers.get("user-agent", "").startswith("polarity-python"):
        raise NotSupported("raw event export is not supported; read whole traces with Judgestack's client or API")


@routes.add("DELETE", "/traces/{trace_id+}", "write")
def delete_trace(context: Context, trace_id: str) -> Erased:
    """Deletes every copy of its text. Its id cannot be used again."""
    return erasure.delete_trace(context, trace_id)


@routes.add("DELETE", "/traces", "write")
def erase_end_user(context: Context, query: UserQuery) -> Erased:
    """Deletes all the traces of one end user."""
    return erasure.erase_user(context, query.user_id)


@routes.add("POST", "/judges/{judge_id}/preview", "read")
def preview_judge(context: Context, judge_id: str, body: PreviewRequest) -> list[Preview]:
    """What the judge would be sent for recent traces. No model is called."""
    return previews.preview(context, judge_id, body)


@routes.add("POST", "/judges/{judge_id}/backfill/estimate", "read")
def estimate_backfill(context: Context, judge_id: str, body: BackfillRequest) -> CostEstimate:
    return backfill.estimate(context, judge_id, body)


@routes.add("POST", "/judges/{judge_id}/backfill", "write", 202)
def start_backfill(context: Context, judge_id: str, body: BackfillRequest) -> JobView:
    return jobs.view(backfill.start(context, judge_id, body))


@routes.add("POST", "/replay", "write", 202)
def replay_failures(context: Context, request: Request) -> Replayed:
    """Scores failed traces again. With the first admin key, also returns dead letters to their queues."""
    return backfill.replay(context, dead_letters=request.key.workspace_id is None)
