"""Traces, and their upload in three steps."""

from typing import Any

from pydantic import Field

from judgestack_core.api.fields import Name
from judgestack_core.domain import jsontext
from judgestack_core.domain.base import Input
from judgestack_core.domain.times import iso
from judgestack_core.domain.traces.trace import Source, Trace
from judgestack_core.http.api import Routes
from judgestack_core.http.request import Request
from judgestack_core.services.context import Context
from judgestack_core.services.deletion import erasure
from judgestack_core.services.results import verdicts
from judgestack_core.services.traces import numbered, uploads
from judgestack_core.services.traces.lookup import require_trace

from .common import PROJECT, Searching, Versions, owner

routes = Routes(f"{PROJECT}/traces")


class UploadedFile(Input):
    filename: Name


class NewUpload(UploadedFile):
    type: str = ""
    size: int = Field(ge=1)


class TraceFilter(Searching):
    source: Source | None = None


@routes.add("POST", "/upload", "ingest")
def begin_upload(context: Context, request: Request, body: NewUpload) -> dict[str, Any]:
    return {"url": request.absolute(uploads.begin(context, body.filename, body.size))}


@routes.add("POST", "", "ingest")
def finish_upload(context: Context, body: UploadedFile) -> dict[str, Any]:
    return {"trace_ids": uploads.finish(context, body.filename)}


@routes.add("GET", "/sources", "read")
def list_sources(context: Context) -> dict[str, Any]:
    return {"sources": numbered.recent_sources(context)}


@routes.add("GET", "", "read")
def list_traces(context: Context, query: TraceFilter) -> dict[str, Any]:
    found = numbered.matching(context, query.since(context), query.source, query.judge_id, query.search)
    versions, page = Versions(context), numbered.load(context, query.cut_from(found))
    rows = [_view(context, trace) | _evaluations(context, versions, trace.head.id) for trace in page]
    return {"traces": rows, "count": len(rows), "total_count": len(found.items), "total_is_exact": found.is_whole}


@routes.add("GET", "/{trace_id+}", "read")
def get_trace(context: Context, trace_id: str) -> dict[str, Any]:
    return _view(context, require_trace(context, trace_id))


@routes.add("DELETE", "/{trace_id+}", "write")
def delete_trace(context: Context, trace_id: str) -> dict[str, Any]:
    erasure.delete_trace(context, trace_id)
    return {"id": trace_id, **owner(context)}


def _view(context: Context, trace: Trace) -> dict[str, Any]:
    asked = trace.variable("user_message")
    return {
        "id": trace.head.id,
        **owner(context),
        "created_at": iso(trace.head.received_at),
        "filename": trace.head.filename or f"{trace.head.source}.json",
        "data": trace.document,
        "input": None if asked is None else jsontext.as_text(asked),
    }


def _evaluations(context: Context, versions: Versions, trace_id: str) -> dict[str, Any]:
    summaries = [
        {
            "judge_id": judge.id,
            "judge_name": judge.spec.name,
            "judge_version": judge.version,
            "created_at": iso(row.changed_at),
            "passed": versions.score_and_passed(judge, row.answer.value)[1],
        }
        for row in verdicts.of_trace(context, trace_id)
        if row.answer and (judge := versions.get(row.judge_id, row.judge_version))
    ]
    return {
        "evaluations_count": len(summaries),
        "last_evaluations": list({each["judge_id"]: each for each in summaries}.values()),
    }
