"""The ingest function: traces in our own JSON, as OTLP and as Polarity's events, GenAI log events, and feedback."""

from typing import Any

from judgestack_core.api.common import Rejection
from judgestack_core.api.traces import Ingested
from judgestack_core.api.verdicts import ExternalVerdicts, VerdictsTaken
from judgestack_core.errors import JudgestackError, Unavailable
from judgestack_core.files import otlp
from judgestack_core.http.api import Api, Routes
from judgestack_core.http.request import Request
from judgestack_core.http.responses import Reply, error_reply
from judgestack_core.services.context import Context
from judgestack_core.services.scoring import external
from judgestack_core.services.traces import ingest, refusals

from . import otlp_wire, polarity

routes = Routes("/v1")


@routes.add("POST", "/traces", "ingest", 202)
def ingest_traces(context: Context, request: Request) -> Reply[Ingested]:
    """Also takes OTLP/HTTP, answered in OTLP's own form, and Polarity's `{"events": [...]}`."""
    request.intake = context.stack.intake
    if otlp_wire.is_otlp(request):
        return _take_otlp(context, request, otlp.TRACES)
    if isinstance(request.json, dict) and "events" in request.json and "traces" not in request.json:
        taken = _take_events(context, request.json["events"])
    else:
        taken = ingest.take_json(context, ingest.listed_in(request.json), request.seed)
    refusals.count(context.stack, context.workspace_id, (each.code for each in taken.rejected))
    return Reply(taken)


@routes.add("POST", "/logs", "ingest")
def ingest_logs(context: Context, request: Request) -> Reply[dict[str, Any]]:
    """OTLP/HTTP log records. Those that are GenAI events join their traces, and the rest are not kept."""
    request.intake = context.stack.intake
    return _take_otlp(context, request, otlp.LOGS)


@routes.add("POST", "/judges/{judge_id}/verdicts", "ingest")
def add_verdicts(context: Context, judge_id: str, body: ExternalVerdicts) -> VerdictsTaken:
    """Feedback or another tool's scores, for an external judge. They may come before their traces."""
    return external.take(context, judge_id, body.verdicts)


def _take_events(context: Context, events: Any) -> Ingested:
    arrivals, rejected = polarity.read_events(events)
    ingest.check_count(len(arrivals))
    refused = ingest.take(context, arrivals)
    rejected += [
        Rejection(index=n, id=arrivals[n].trace_id, code=error.code, error=error.message)
        for n, error in refused.items()
    ]
    return Ingested(ids=[each.trace_id for n, each in enumerate(arrivals) if n not in refused], rejected=rejected)


def _take_otlp(context: Context, request: Request, signal: otlp.Signal) -> Reply[Any]:
    read = otlp.read_spans if signal is otlp.TRACES else otlp.read_logs
    export = otlp_wire.decode(request, signal)
    arrivals, problems = read(export)
    ingest.check_count(len(arrivals), context.stack.intake.otlp_traces)
    codes = ["malformed_otlp"] if problems else []
    for position, error in ingest.take(context, arrivals).items():
        piece = arrivals[position].piece
        problems += [error.message] * len(piece.spans or piece.events or ())
        codes.append(error.code)
    evaluations = otlp.read_evaluations(export, signal)
    not_taken = external.take_events(context, evaluations) if evaluations else []
    refusals.count(context.stack, context.workspace_id, codes + [refusals.EVALUATION_REFUSED] * len(not_taken))
    # A span is kept, whatever becomes of its events.
    return otlp_wire.success(request, signal, problems + (not_taken if signal is otlp.LOGS else []))


class Ingest(Api):
    def reply_to_error(self, request: Request, error: JudgestackError) -> Reply[Any]:
        if error.code == "internal_error":
            error = Unavailable(error.message, error.code, retry_after=5)  # An exporter drops its data after a 500.
        # What is only put off is sent again.
        if not isinstance(error, Unavailable) and "judge_id" not in request.parameters:
            refusals.count(request.stack, self._workspace_of(request), [error.code])
        reply = error_reply(error)
        return otlp_wire.failure(request, reply) if otlp_wire.looks_like_otlp(request) else reply

    def _workspace_of(self, request: Request) -> str | None:
        try:
            return self.authorize(request, None).workspace_id
        except JudgestackError:
            return None


handler = Ingest(routes)
