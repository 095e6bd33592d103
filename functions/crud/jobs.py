"""Jobs."""

from judgestack_core.api.common import JobQuery, JobView
from judgestack_core.api.judges import JudgeView
from judgestack_core.api.tuning import PromoteRequest
from judgestack_core.http.api import Routes
from judgestack_core.services import jobs
from judgestack_core.services.context import Context
from judgestack_core.services.evaluation import previews
from judgestack_core.services.optimization import candidates

routes = Routes("/v1/jobs")


@routes.add("GET", "", "read")
def list_jobs(context: Context, query: JobQuery) -> list[JobView]:
    """The latest 200 of each kind, newest first, without their results."""
    return [jobs.view(job).model_copy(update={"result": None}) for job in jobs.recent(context, query)]


@routes.add("GET", "/{job_id}", "read")
def get_job(context: Context, job_id: str) -> JobView:
    return jobs.view(jobs.require(context, job_id))


@routes.add("POST", "/{job_id}/cancel", "write")
def cancel_job(context: Context, job_id: str) -> JobView:
    return jobs.view(jobs.cancel(context, job_id))


@routes.add("POST", "/{job_id}/promote", "write")
def promote_candidate(context: Context, job_id: str, body: PromoteRequest) -> JudgeView:
    """Makes a comparison's or an improvement's candidate the judge's new version."""
    return previews.view_of_change(context, candidates.promote(context, job_id, body.candidate))
