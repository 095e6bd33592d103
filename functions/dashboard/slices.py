"""Dimensions, a judge's changes, and its themes."""

from functools import partial

from judgestack_core.api.common import JobQuery
from judgestack_core.api.slices import Changes, ChangesQuery, DimensionKeys
from judgestack_core.api.themes import ThemesRequest
from judgestack_core.domain.base import validate
from judgestack_core.errors import JudgestackError
from judgestack_core.http.api import Routes
from judgestack_core.http.request import Request
from judgestack_core.http.responses import Reply
from judgestack_core.services import jobs
from judgestack_core.services.context import Context
from judgestack_core.services.judges.lookup import require_judge
from judgestack_core.services.monitoring import themes
from judgestack_core.services.results import dimensions, overviews

from .judges import judge_page
from .pages import attempt, choices_in, filled, found_later, page, redirect, retry_of

routes = Routes("/app")
RECENT_JOBS = 10


@routes.add("GET", "/dimensions", "read")
def show_dimensions(context: Context, request: Request) -> Reply[str]:
    return page(context, request, "dimensions.html", dimensions=dimensions.view(context))


@routes.add("POST", "/dimensions", "write")
def change_dimensions(context: Context, request: Request) -> Reply[str]:
    def change() -> Reply[str]:
        keys = [key for key in dimensions.keys(context) if key != request.form.get("remove")]
        added = filter(None, [request.form.get("key", "").strip()])
        dimensions.declare(context, validate(DimensionKeys, {"keys": [*keys, *added]}))
        return redirect("/app/dimensions")

    return attempt(
        change, lambda problem: page(context, request, "dimensions.html", problem, dimensions=dimensions.view(context))
    )


@routes.add("GET", "/judges/{judge_id}/changes", "read")
def show_changes(context: Context, request: Request, judge_id: str) -> Reply[str]:
    judge = require_judge(context, judge_id)

    is_put_off = "wait" not in request.query and not overviews.is_small(context, judge)

    def show(problem: JudgestackError | None = None) -> Reply[str]:
        found = None if problem or is_put_off else _changes(context, request, judge_id)
        values = {"changes": found, "is_put_off": is_put_off, "keys": dimensions.keys(context)}
        return judge_page(context, request, judge, "changes.html", problem, **values)

    return attempt(show, show)


@routes.add("GET", "/judges/{judge_id}/changes/found", "read")
def show_found_changes(context: Context, request: Request, judge_id: str) -> Reply[str]:
    show = partial(page, context, request, "found_changes.html", judge=require_judge(context, judge_id))
    return found_later(show, lambda: {"changes": _changes(context, request, judge_id)})


def _changes(context: Context, request: Request, judge_id: str) -> Changes:
    return overviews.asked_changes(context, judge_id, filled(ChangesQuery, request.query))


def _themes_page(
    context: Context, request: Request, judge_id: str, problem: JudgestackError | None = None, **values: object
) -> Reply[str]:
    recent = jobs.recent(context, JobQuery(judge_id=judge_id, kind="themes"), RECENT_JOBS)
    return judge_page(context, request, require_judge(context, judge_id), "themes.html", problem, jobs=recent, **values)


@routes.add("GET", "/judges/{judge_id}/themes", "read")
def show_themes(context: Context, request: Request, judge_id: str) -> Reply[str]:
    return _themes_page(context, request, judge_id)


@routes.add("POST", "/judges/{judge_id}/themes", "write")
def find_themes(context: Context, request: Request, judge_id: str) -> Reply[str]:
    def act() -> Reply[str]:
        wanted = filled(ThemesRequest, request.form)
        if request.form.get("confirmed") != choices_in(request):
            return _themes_page(context, request, judge_id, estimate=themes.estimate(context, judge_id, wanted))
        start = partial(themes.start, context, judge_id, wanted)
        return redirect(f"/app/jobs/{jobs.start_once(context, retry_of(request), 'themes', judge_id, start).id}")

    return attempt(act, lambda problem: _themes_page(context, request, judge_id, problem))


@routes.add("POST", "/jobs/{job_id}/watch", "write")
def keep_watching(context: Context, job_id: str) -> Reply[str]:
    return redirect(f"/app/judges/{themes.keep_watching(context, job_id).id}")
