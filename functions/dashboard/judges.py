"""The list of judges, and a judge's overview, verdicts and versions."""

import difflib
from functools import partial
from typing import Any
from urllib.parse import urlencode

import pydantic_core

from judgestack_core.api.judges import JudgeVersionView, RestoreRequest, VersionsQuery
from judgestack_core.api.stats import SpendQuery, StatsQuery
from judgestack_core.api.verdicts import ExportQuery, VerdictQuery
from judgestack_core.domain.alignment.labels import MIN_LABELS_TO_CORRECT
from judgestack_core.domain.judges.judge import Judge, Revision
from judgestack_core.errors import JudgestackError
from judgestack_core.files import exports
from judgestack_core.http.api import Routes
from judgestack_core.http.request import Request
from judgestack_core.http.responses import Reply
from judgestack_core.services.context import Context
from judgestack_core.services.evaluation import previews
from judgestack_core.services.judges import manage
from judgestack_core.services.judges.lookup import page_of_judges, require_judge
from judgestack_core.services.judges.views import judge_views, page_of_versions
from judgestack_core.services.monitoring import alerts
from judgestack_core.services.results import dimensions, overviews, spend, stats, verdicts
from judgestack_core.services.results.health import health_of
from judgestack_core.services.traces import refusals
from judgestack_core.services.traces.lookup import has_traces

from . import charts
from .pages import attempt, download, filled, page, redirect, since_of

routes = Routes("/app/judges")
JUDGES_PER_PAGE = 20
MAX_JUDGES_OFFERED = 200
ROWS_PER_PAGE = 50
VERSIONS_PER_PAGE = 20
_NOT_COMPARED = {
    "version",
    "updated_at",
    "updated_by",
    "evaluation_goal",
    "model_id",
    "model_name",
    "model_company",
    "former_names",
    "prompt",
}


def judge_page(
    context: Context,
    request: Request,
    judge: Judge,
    template: str,
    problem: JudgestackError | None = None,
    **values: Any,
) -> Reply[str]:
    turned = request.query.get("turned", "").split(",")
    return page(
        context,
        request,
        template,
        problem,
        judge=judge_views(context, [judge])[0],
        verdict_type=judge.spec.verdict_type,
        turned_alerts=[each for each in alerts.listing(context) if each.id in turned] if any(turned) else [],
        **values,
    )


def offered_judges(context: Context) -> list[Judge]:
    """The judges that a form lets one choose from."""
    return page_of_judges(context, 1, MAX_JUDGES_OFFERED)[0]


def after_revision(context: Context, revision: Revision, tab: str = "") -> Reply[str]:
    """Leads to the judge's page, which then says what the change set off."""
    judge = revision.after
    notices = {
        "turned": ",".join(alert.id for alert in manage.turned_alerts(context, revision)),
        "started": "1" if judge.continuous_since == judge.updated_at and judge.spec.source == "model" else "",
    }
    query = urlencode({name: value for name, value in notices.items() if value})
    return redirect(f"/app/judges/{judge.id}{tab}?{query}".removesuffix("?"))


@routes.add("GET", "", "read")
def list_judges(context: Context, request: Request) -> Reply[str]:
    written = request.query.get("page", "")
    number = max(int(written), 1) if written.isdecimal() and len(written) < 7 else 1
    listed, total = page_of_judges(context, number, JUDGES_PER_PAGE)
    views = judge_views(context, listed)
    glances = {judge.id: stats.glance(context, judge) for judge in listed}
    rated = [judge for judge in listed if glances[judge.id].figure]
    rows = [
        {"judge": view, "glance": glances[judge.id], "health": health_of(context, judge)}
        for judge, view in zip(listed, views, strict=True)
    ]
    is_new = total == len(rows) and not any(each.run_count for each in views)
    has_more = number * JUDGES_PER_PAGE < total
    return page(
        context,
        request,
        "judges.html",
        refused=refusals.of_last_day(context),
        firing=[each for each in alerts.listing(context) if each.status == "firing"],
        spend=spend.of_workspace(context, SpendQuery()),
        leads=zip(rated, overviews.leads(context, rated), strict=True),
        is_new=is_new,
        has_traces=is_new and has_traces(context),
        rows=rows,
        number=number,
        has_more=has_more,
        sparkline=charts.sparkline,
    )


@routes.add("GET", "/{judge_id}", "read")
def overview(context: Context, request: Request, judge_id: str) -> Reply[str]:
    judge, query = require_judge(context, judge_id), filled(StatsQuery, request.query)
    found = overviews.for_judge(context, judge, query)
    return judge_page(
        context,
        request,
        judge,
        "judge.html",
        **found._asdict(),
        span=query.range,
        labels_to_correct=MIN_LABELS_TO_CORRECT,
        chart=charts.of_judge(judge.spec, found.stats, found.releases, context.now),
        projection=previews.project(context, judge.spec) if "started" in request.query else None,
    )


@routes.add("GET", "/{judge_id}/lead", "read")
def show_lead(context: Context, request: Request, judge_id: str) -> Reply[str]:
    """What changed, for the script of a page that did not wait for it."""
    judge = require_judge(context, judge_id)
    found = overviews.what_changed(context, judge, filled(StatsQuery, request.query))
    return page(context, request, "lead.html", judge=judge, changes=found)


@routes.add("GET", "/{judge_id}/verdicts", "read")
def list_verdicts(context: Context, request: Request, judge_id: str) -> Reply[str]:
    show = partial(judge_page, context, request, require_judge(context, judge_id), "verdicts.html")

    def find() -> Reply[str]:
        query = filled(VerdictQuery, request.query, limit=ROWS_PER_PAGE, **since_of(context, request))
        return show(verdicts=verdicts.page(context, judge_id, query))

    return attempt(find, show)


@routes.add("GET", "/{judge_id}/export", "read")
def export_verdicts(context: Context, request: Request, judge_id: str) -> Reply[str]:
    query = filled(ExportQuery, request.query, format="csv", **since_of(context, request))
    found = verdicts.page(context, judge_id, query)
    text = exports.of_verdicts(found.items, "csv", dimensions.keys(context), header=not query.cursor)
    return download(text, "verdicts", found.next_cursor)


@routes.add("GET", "/{judge_id}/versions", "read")
def list_versions(context: Context, request: Request, judge_id: str) -> Reply[str]:
    listed = page_of_versions(
        context, judge_id, VERSIONS_PER_PAGE + 1, filled(VersionsQuery, request.query).cursor
    ).items
    shown = listed if listed and listed[-1].version == 1 else listed[:-1]
    rows = [(version, _diff(older, version)) for version, older in zip(shown, [*listed[1:], None], strict=False)]
    cursor = shown[-1].version if shown and shown[-1].version > 1 else None
    return judge_page(context, request, require_judge(context, judge_id), "versions.html", rows=rows, cursor=cursor)


def _diff(old: JudgeVersionView | None, new: JudgeVersionView) -> list[str]:
    def lines(version: JudgeVersionView | None) -> list[str]:
        if version is None:
            return []
        fields = version.model_dump(mode="json", exclude=_NOT_COMPARED)
        fields |= fields.pop("evaluation_settings")
        settings = [
            f"{name}: {pydantic_core.to_json(value).decode()}"
            for name, value in fields.items()
            if value not in (None, "", [], {})
        ]
        return [*version.prompt.splitlines(), "", *settings]

    return [
        line
        for line in list(difflib.unified_diff(lines(old), lines(new), n=2, lineterm=""))[2:]
        if not line.startswith("@@")
    ]


@routes.add("POST", "/{judge_id}/restore", "write")
def restore(context: Context, request: Request, judge_id: str) -> Reply[str]:
    revision = manage.restore(context, judge_id, filled(RestoreRequest, request.form).version)
    if revision.after is revision.before:
        return redirect(f"/app/judges/{judge_id}/versions?unchanged=1")
    return after_revision(context, revision, "/versions")
