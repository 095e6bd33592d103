"""Judge optimizations, which are our improve jobs."""

from typing import Any

from judgestack_core.api.tuning import Effort, Improvement, ImproveRequest
from judgestack_core.domain.base import Input
from judgestack_core.domain.job import Job
from judgestack_core.domain.times import iso
from judgestack_core.http.api import Routes
from judgestack_core.services import jobs
from judgestack_core.services.context import Context
from judgestack_core.services.judges.lookup import require_judge
from judgestack_core.services.optimization import candidates, improve

from .common import PROJECT, Paging, Versions, owner

routes = Routes(f"{PROJECT}/judge-optimizations")


class NewOptimization(Input):
    judge_id: str
    budget: Effort = "medium"


class OptimizationFilter(Paging):
    judge_id: str | None = None


def _view(context: Context, versions: Versions, job: Job) -> dict[str, Any]:
    judge = versions.of_job(job)
    view = versions.job_fields(job) | owner(context)
    view |= {
        "budget": job.plan.get("request", {}).get("budget", "medium"),
        "annotation_count": job.plan.get("labels", 0),
        "estimated_cost": job.plan.get("estimated_cost_usd") or 0.0,
        "actual_cost": job.cost_usd or 0.0,
        "user_id": job.created_by,
        "original_goal": judge and judge.spec.prompt,
    }
    if job.result is None:
        return view
    result = Improvement.model_validate(job.result)
    best = result.candidates[0] if result.candidates else result.current
    return view | {
        "baseline_accuracy": best.current_agreement,
        "optimized_accuracy": best.agreement,
        "optimized_goal": best.changes.get("prompt", view["original_goal"]),
        "status_description": f"tried {result.prompts_tried} prompts; "
        f"measured on {result.held_out_labels} held-out labels",
        "applied_version": result.promoted_version,
        "applied_at": result.promoted_at and iso(result.promoted_at),
    }


@routes.add("POST", "/estimate", "read")
def estimate_optimization(context: Context, body: NewOptimization) -> dict[str, Any]:
    found = improve.estimate(context, body.judge_id, ImproveRequest(budget=body.budget))
    return {"estimated_cost": found.cost_usd or 0.0, "annotation_count": found.labels, "budget": found.budget}


@routes.add("POST", "", "write")
def create_optimization(context: Context, body: NewOptimization) -> dict[str, Any]:
    return _view(context, Versions(context), improve.start(context, body.judge_id, ImproveRequest(budget=body.budget)))


@routes.add("GET", "", "read")
def list_optimizations(context: Context, query: OptimizationFilter) -> dict[str, Any]:
    listed = jobs.matching(context, "improve", lambda job: query.judge_id in (None, job.judge_id)).items
    versions = Versions(context)
    page = [_view(context, versions, job) for job in query.cut(listed)]
    return {"optimization_runs": page, "count": len(page), "total": len(listed)}


@routes.add("GET", "/{run_id}", "read")
def get_optimization(context: Context, run_id: str) -> dict[str, Any]:
    return _view(context, Versions(context), jobs.require(context, run_id, "improve"))


@routes.add("POST", "/{run_id}/apply", "write")
def apply_optimization(context: Context, run_id: str) -> dict[str, Any]:
    job = jobs.require(context, run_id, "improve")
    if job.result and not job.result["candidates"]:
        judge, message = (
            require_judge(context, job.judge_id or ""),
            "No better prompt was found, so the judge is unchanged.",
        )
    else:
        judge, message = candidates.promote(context, run_id, 0).after, "The optimized prompt is now the judge's."
    return {"judge_id": judge.id, "new_version": judge.version, "message": message}
