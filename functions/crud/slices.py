"""Dimensions, what changed, and themes."""

from judgestack_core.api.common import CostEstimate, JobView
from judgestack_core.api.judges import JudgeView
from judgestack_core.api.slices import Changes, ChangesQuery, DimensionKeys, Dimensions
from judgestack_core.api.themes import ThemesRequest
from judgestack_core.http.api import Routes
from judgestack_core.services import jobs
from judgestack_core.services.context import Context
from judgestack_core.services.evaluation import previews
from judgestack_core.services.monitoring import themes
from judgestack_core.services.results import changes, dimensions

routes = Routes("/v1")


@routes.add("GET", "/dimensions", "read")
def get_dimensions(context: Context) -> Dimensions:
    """The keys to slice by, and others that the latest traces carry."""
    return dimensions.view(context)


@routes.add("PUT", "/dimensions", "write")
def declare_dimensions(context: Context, body: DimensionKeys) -> Dimensions:
    """A change starts a job that recounts the stored verdicts. It calls no model."""
    return dimensions.declare(context, body)


@routes.add("GET", "/judges/{judge_id}/changes", "read")
def judge_changes(context: Context, judge_id: str, query: ChangesQuery) -> Changes:
    """By default, the last day against the week before. The most telling finding comes first."""
    return changes.for_judge(context, judge_id, query)


@routes.add("POST", "/judges/{judge_id}/themes/estimate", "read")
def estimate_themes(context: Context, judge_id: str, body: ThemesRequest) -> CostEstimate:
    return themes.estimate(context, judge_id, body)


@routes.add("POST", "/judges/{judge_id}/themes", "write", 202)
def start_themes(context: Context, judge_id: str, body: ThemesRequest) -> JobView:
    """The job's result lists the kinds of failure, each with its share, interval and examples."""
    return jobs.view(themes.start(context, judge_id, body))


@routes.add("POST", "/jobs/{job_id}/watch", "write", 201)
def keep_watching(context: Context, job_id: str) -> JudgeView:
    """Saves a job's themes as a continuous judge that runs on the first judge's failures."""
    return previews.view_of_new(context, themes.keep_watching(context, job_id))
