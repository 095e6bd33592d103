"""A judge's alignment, and the jobs that backfill, compare and improve it."""

from collections.abc import Callable
from typing import Any

from judgestack_core.api.common import JobQuery
from judgestack_core.api.judge_input import apply_changes
from judgestack_core.api.traces import BackfillRequest
from judgestack_core.api.tuning import CompareRequest, ImproveRequest, PromoteRequest
from judgestack_core.domain.base import validate
from judgestack_core.domain.job import Job, JobKind
from judgestack_core.domain.judges.verdict_types import VerdictType
from judgestack_core.errors import JudgestackError
from judgestack_core.http.api import Routes
from judgestack_core.http.request import Request
from judgestack_core.http.responses import Reply
from judgestack_core.services import jobs
from judgestack_core.services.alignment import report
from judgestack_core.services.context import Context
from judgestack_core.services.judges.lookup import require_judge
from judgestack_core.services.optimization import candidates, compare, improve
from judgestack_core.services.results import totals
from judgestack_core.services.scoring import backfill

from .judges import after_revision, judge_page
from .pages import attempt, choices_in, filled, page, redirect, retry_of

routes = Routes("/app")
RECENT_JOBS = 30


@routes.add("GET", "/judges/{judge_id}/alignment", "read")
def alignment(context: Context, request: Request, judge_id: str) -> Reply[str]:
    found = report.for_judge(context, judge_id)
    judge = require_judge(context, judge_id)
    answers = judge.spec.scale.in_order({*found.confusion, *(each for row in found.confusion.values() for each in row)})
    verdict_type = judge.spec.verdict_type
    names = {verdict_type.scale.class_of(value): verdict_type.describe(value) for value in verdict_type.values}
    return judge_page(context, request, judge, "alignment.html", report=found, answers=answers, class_names=names)


def _jobs_page(
    context: Context, request: Request, judge_id: str, problem: JudgestackError | None = None, **values: Any
) -> Reply[str]:
    recent = jobs.recent(context, JobQuery(judge_id=judge_id), RECENT_JOBS)
    return judge_page(context, request, require_judge(context, judge_id), "jobs.html", problem, jobs=recent, **values)


@routes.add("GET", "/judges/{judge_id}/jobs", "read")
def list_jobs(context: Context, request: Request, judge_id: str) -> Reply[str]:
    return _jobs_page(context, request, judge_id)


def _start(
    context: Context,
    request: Request,
    judge_id: str,
    kind: JobKind,
    start: Callable[[], Job],
    **estimators: Callable[[], object],
) -> Reply[str]:
    """A job that has an estimate shows it first, and starts on a second press, unless the form has changed since."""

    def act() -> Reply[str]:
        if estimators and request.form.get("confirmed") != choices_in(request):
            return _jobs_page(
                context, request, judge_id, None, **{name: estimate() for name, estimate in estimators.items()}
            )
        return redirect(f"/app/jobs/{jobs.start_once(context, retry_of(request), kind, judge_id, start).id}")

    return attempt(act, lambda problem: _jobs_page(context, request, judge_id, problem))


@routes.add("POST", "/judges/{judge_id}/backfill", "write")
def start_backfill(context: Context, request: Request, judge_id: str) -> Reply[str]:
    since = max(context.now - totals.range_seconds(context, request.form.get("range", "24h")), 0)
    wanted = filled(BackfillRequest, request.form, since=since)
    return _start(
        context,
        request,
        judge_id,
        "backfill",
        lambda: backfill.start(context, judge_id, wanted),
        backfill_estimate=lambda: backfill.estimate(context, judge_id, wanted),
    )


@routes.add("POST", "/judges/{judge_id}/improve", "write")
def start_improvement(context: Context, request: Request, judge_id: str) -> Reply[str]:
    wanted = filled(ImproveRequest, request.form)
    return _start(
        context,
        request,
        judge_id,
        "improve",
        lambda: improve.start(context, judge_id, wanted),
        improve_estimate=lambda: improve.estimate(context, judge_id, wanted),
    )


@routes.add("POST", "/judges/{judge_id}/compare", "write")
def start_comparison(context: Context, request: Request, judge_id: str) -> Reply[str]:
    spec, form = require_judge(context, judge_id).spec, request.form
    changes = {name: form[name] for name in ("prompt", "model") if form.get(name) and form[name] != getattr(spec, name)}
    wanted = {"candidates": [changes] if changes else [], "tiers": "tiers" in form}
    return _start(
        context,
        request,
        judge_id,
        "compare",
        lambda: compare.start(context, judge_id, validate(CompareRequest, wanted)),
    )


@routes.add("GET", "/jobs/{job_id}", "read")
def show_job(context: Context, request: Request, job_id: str) -> Reply[str]:
    return _job_page(context, request, job_id)


def _job_page(context: Context, request: Request, job_id: str, problem: JudgestackError | None = None) -> Reply[str]:
    job = jobs.require(context, job_id)
    return page(context, request, "job.html", problem, job=job, verdict_type=_verdict_type_of(context, job))


def _verdict_type_of(context: Context, job: Job) -> VerdictType | None:
    """The type of the values in the job's result."""
    result = job.result or {}
    if "judge" in result:
        return apply_changes(None, result["judge"]).verdict_type
    if "version" in result:
        compared = require_judge(context, job.judge_id or "", result["version"])
        return compared.spec.verdict_type_under(require_judge(context, compared.id).spec)
    return None


@routes.add("POST", "/jobs/{job_id}/cancel", "write")
def cancel_job(context: Context, job_id: str) -> Reply[str]:
    return redirect(f"/app/jobs/{jobs.cancel(context, job_id).id}")


@routes.add("POST", "/jobs/{job_id}/promote", "write")
def promote(context: Context, request: Request, job_id: str) -> Reply[str]:
    candidate = filled(PromoteRequest, request.form).candidate
    return attempt(
        lambda: after_revision(context, candidates.promote(context, job_id, candidate), "/versions"),
        lambda problem: _job_page(context, request, job_id, problem),
    )
