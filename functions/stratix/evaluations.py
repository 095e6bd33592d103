"""Trace evaluations: on-demand verdicts that the client polls for."""

from typing import Any, Literal

from pydantic import Field

from judgestack_core.api.common import TraceId
from judgestack_core.domain.base import Input
from judgestack_core.domain.job import Job
from judgestack_core.domain.times import iso
from judgestack_core.errors import NotFound
from judgestack_core.http.api import Routes
from judgestack_core.services import jobs
from judgestack_core.services.context import Context
from judgestack_core.services.evaluation import estimates, queued
from judgestack_core.services.results import verdicts

from .common import PROJECT, Searching, Versions

routes = Routes(f"{PROJECT}/trace-evaluations")


class NewEvaluation(Input):
    trace_id: TraceId
    judge_id: str


class EstimateRequest(Input):
    trace_ids: list[TraceId] = Field(min_length=1)
    judge_id: str


class EvaluationFilter(Searching):
    trace_id: str | None = None
    outcome: Literal["pass", "fail"] | None = None


def _view(versions: Versions, job: Job) -> dict[str, Any]:
    return versions.job_fields(job) | {"trace_id": job.plan["trace_id"]}


@routes.add("POST", "", "write")
def create_evaluation(context: Context, body: NewEvaluation) -> dict[str, Any]:
    return _view(Versions(context), queued.start(context, body.judge_id, body.trace_id))


@routes.add("POST", "/estimate", "read")
def estimate_cost(context: Context, body: EstimateRequest) -> dict[str, Any]:
    found = estimates.for_traces(context, body.judge_id, body.trace_ids)
    return found.model_dump(include={"input_tokens", "output_tokens", "model"}) | {
        "estimated_cost": found.cost_usd or 0.0,
        "trace_count": len(body.trace_ids),
    }


@routes.add("GET", "", "read")
def list_evaluations(context: Context, query: EvaluationFilter) -> dict[str, Any]:
    versions, since = Versions(context), query.since(context)

    def outcome(job: Job) -> str | None:
        judge = versions.of_job(job)
        if judge is None or job.result is None:
            return None
        return "pass" if versions.score_and_passed(judge, job.result["value"])[1] else "fail"

    def is_match(job: Job) -> bool:
        judge = versions.of_job(job)
        return (
            judge is not None
            and query.judge_id in (None, job.judge_id)
            and query.trace_id in (None, job.plan["trace_id"])
            and query.outcome in (None, outcome(job))
            and (query.search or "").casefold() in f"{job.id} {job.plan['trace_id']} {judge.spec.name}".casefold()
        )

    found = jobs.matching(context, "evaluation", is_match, since)
    page = [_view(versions, job) for job in query.cut_from(found)]
    return {"trace_evaluations": page, "count": len(page), "total": len(found.items), "total_is_exact": found.is_whole}


@routes.add("GET", "/{evaluation_id}", "read")
def get_evaluation(context: Context, evaluation_id: str) -> dict[str, Any]:
    return _view(Versions(context), jobs.require(context, evaluation_id, "evaluation"))


@routes.add("GET", "/{evaluation_id}/results", "read")
def get_result(context: Context, evaluation_id: str) -> dict[str, Any]:
    job = jobs.require(context, evaluation_id, "evaluation")
    versions = Versions(context)
    judge = versions.of_job(job)
    row = verdicts.find(context, job.plan["verdict_id"])
    if not (judge and row and row.answer and row.receipt):
        raise NotFound(job.error or "there is no result yet, or its trace or judge has been deleted", "no_result")
    value, receipt = row.answer.value, row.receipt
    score, passed = versions.score_and_passed(judge, value)
    return {
        "id": row.id,
        "trace_evaluation_id": job.id,
        "trace_id": row.trace_id,
        "judge_id": row.judge_id,
        "score": score,
        "passed": passed,
        "reasoning": f"{value}: {row.answer.reason}" if isinstance(value, str) else row.answer.reason,
        "model": receipt.model,
        "turns": receipt.calls,
        "latency_ms": receipt.latency_ms,
        "prompt_tokens": receipt.usage.input_tokens,
        "completion_tokens": receipt.usage.output_tokens,
        "total_cost": receipt.cost_usd or 0.0,
        "created_at": iso(row.changed_at),
        "steps": [],
    }
