"""Labels, alignment, and the jobs that improve a judge."""

from judgestack_core.api.common import JobView, Paged, PageQuery
from judgestack_core.api.labels import (
    Alignment,
    LabellerQuery,
    LabelsSaved,
    LabelView,
    NewLabels,
    ReviewQueue,
    ReviewRequest,
)
from judgestack_core.api.tuning import CompareRequest, DraftRequest, ImproveEstimate, ImproveRequest
from judgestack_core.http.api import Routes
from judgestack_core.services import jobs
from judgestack_core.services.alignment import labels, report, review_queue
from judgestack_core.services.context import Context
from judgestack_core.services.optimization import compare, draft, improve

routes = Routes("/v1")


@routes.add("POST", "/judges/{judge_id}/labels", "write")
def save_labels(context: Context, judge_id: str, body: NewLabels) -> LabelsSaved:
    return labels.save(context, judge_id, body.labels)


@routes.add("GET", "/judges/{judge_id}/labels", "read")
def list_labels(context: Context, judge_id: str, query: PageQuery) -> Paged[LabelView]:
    return labels.page(context, judge_id, query)


@routes.add("DELETE", "/judges/{judge_id}/labels/{trace_id+}", "write", 204)
def delete_label(context: Context, judge_id: str, trace_id: str, query: LabellerQuery) -> None:
    labels.remove(context, judge_id, trace_id, query.labelled_by)


@routes.add("POST", "/judges/{judge_id}/review-queue", "write")
def draw_for_review(context: Context, judge_id: str, body: ReviewRequest) -> ReviewQueue:
    """The next traces to label, without their verdicts. They are offered again until they are labelled or skipped."""
    return review_queue.draw(context, judge_id, body)


@routes.add("GET", "/judges/{judge_id}/alignment", "read")
def get_alignment(context: Context, judge_id: str) -> Alignment:
    return report.for_judge(context, judge_id)


@routes.add("POST", "/judges/{judge_id}/compare", "write", 202)
def start_comparison(context: Context, judge_id: str, body: CompareRequest) -> JobView:
    return jobs.view(compare.start(context, judge_id, body))


@routes.add("POST", "/judges/{judge_id}/improve/estimate", "read")
def estimate_improvement(context: Context, judge_id: str, body: ImproveRequest) -> ImproveEstimate:
    return improve.estimate(context, judge_id, body)


@routes.add("POST", "/judges/{judge_id}/improve", "write", 202)
def start_improvement(context: Context, judge_id: str, body: ImproveRequest) -> JobView:
    return jobs.view(improve.start(context, judge_id, body))


@routes.add("POST", "/drafts", "write", 202)
def start_draft(context: Context, body: DraftRequest) -> JobView:
    return jobs.view(draft.start(context, body))
