"""The form that makes and edits a judge, with a trial of the draft beside it."""

from collections.abc import Mapping
from typing import Any

from judgestack_core.api.common import Version
from judgestack_core.api.judge_input import Screen, apply_changes
from judgestack_core.api.judges import JudgeFields
from judgestack_core.api.traces import TraceQuery
from judgestack_core.api.tuning import DraftRequest
from judgestack_core.api.verdicts import TryRequest
from judgestack_core.domain import jsontext
from judgestack_core.domain.base import Input, validate
from judgestack_core.domain.judges import template
from judgestack_core.domain.judges.judge import Judge, JudgeSpec, Revision
from judgestack_core.domain.traces.trace import BUILT_IN_VARIABLES
from judgestack_core.errors import Invalid, JudgestackError
from judgestack_core.http.api import Routes
from judgestack_core.http.request import Request
from judgestack_core.http.responses import Reply
from judgestack_core.services import jobs
from judgestack_core.services.context import Context
from judgestack_core.services.deletion.judges import delete_judge
from judgestack_core.services.evaluation import models, on_demand
from judgestack_core.services.judges import gallery, manage
from judgestack_core.services.judges.lookup import require_judge
from judgestack_core.services.optimization import draft
from judgestack_core.services.traces.lookup import page_of_traces

from .judges import after_revision, offered_judges
from .pages import already_gone, attempt, filled, page, redirect, retry_of

routes = Routes("/app")
RECENT_TRACES = 10
_BLANK = {
    "name": "new",
    "type": "binary",
    "prompt": "The user said: {{user_message}}\nThe agent replied: {{agent_response}}\n\n",
}
_AS_JSON = ("variable_mapping", "constants")


class _OpenedVersion(Input):
    """The version that the form was filled from."""

    opened: Version | None = None


def _as_form(spec: JudgeSpec) -> dict[str, str]:
    settings = spec.evaluation_settings
    values = spec.model_dump(
        include={"name", "type", "prompt", "model", "description", "pass_on", "score_min", "score_max", "temperature"}
    )
    values |= settings.model_dump(exclude={"filter", "requires_vars", "shorten", "after"}) | {
        "categories": "\n".join(
            " | ".join(filter(None, [each.name, " ".join(each.description.split())])) for each in spec.categories
        ),
        "outcome_yes": spec.outcomes and spec.outcomes.yes,
        "outcome_no": spec.outcomes and spec.outcomes.no,
        "variables": ", ".join(spec.variables or ()),
        "filter": "\n".join(map(str, settings.filter)),
        "source": spec.source,
        **{f"screen_{name}": value for name, value in spec.screen or ()},
        "rule": "\n".join(map(str, spec.rule)),
        "after_judge": settings.after and settings.after.judge_id,
        "after_condition": settings.after and settings.after.condition,
        "requires_vars": "on" if settings.requires_vars else "",
        "shorten": "on" if settings.shorten else "",
    }
    values |= {name: jsontext.dump(value).decode() if (value := getattr(spec, name)) else "" for name in _AS_JSON}
    return {name: _as_field(value) for name, value in values.items()}


def _opened(judge: Judge) -> dict[str, str]:
    return _as_form(judge.spec) | {"judge_id": judge.id, "opened": str(judge.version)}


def _touched(before: Mapping[str, Any], after: Mapping[str, Any]) -> dict[str, Any]:
    """A field that was not touched is not sent. So it loses nothing in the form, and undoes nobody else's change."""
    changes = {name: value for name, value in after.items() if name not in before or value != before[name]}
    if "evaluation_settings" in changes:
        changes["evaluation_settings"] = _touched(before["evaluation_settings"], after["evaluation_settings"])
    return changes


def _as_field(value: str | float | None) -> str:
    return repr(value).removesuffix(".0") if isinstance(value, float) else str(value or "")


def _lines(text: str) -> list[str]:
    return [line.strip() for line in text.splitlines() if line.strip()]


def _from_form(form: Mapping[str, str]) -> dict[str, Any]:
    given = {name: value.strip() or None for name, value in form.items()}
    fields: dict[str, Any] = {name: given.get(name) for name in ("name", "type", "model", "description", "temperature")}
    source = given.get("source") or "model"
    fields |= {
        "source": source,
        "rule": _lines(form.get("rule", "")) if source == "rule" else [],
        "prompt": form.get("prompt", "") if source == "model" else "",
        "variables": form.get("variables", "").replace(",", " ").split() or None,
    }
    if given.get("type") == "binary":
        outcomes = {answer: name for answer in ("yes", "no") if (name := given.get(f"outcome_{answer}"))}
        fields |= {"pass_on": given.get("pass_on"), "outcomes": outcomes or None}
    if given.get("type") == "score":
        fields |= {name: given.get(name) for name in ("score_min", "score_max")}
    if given.get("type") == "classification":
        lines = _lines(form.get("categories", ""))
        if len(lines) == 1 and "|" not in lines[0]:
            lines = _lines(lines[0].replace(",", "\n"))
        written = (line.partition("|") for line in lines)
        fields["categories"] = [{"name": name, "description": description.strip()} for name, _, description in written]
    for name in _AS_JSON:
        try:
            fields[name] = jsontext.load(given.get(name) or "{}")
        except JudgestackError as error:
            raise Invalid(f"{name}: {error.message}") from None
    after = {"judge_id": given.get("after_judge"), "condition": given.get("after_condition") or "passed == false"}
    fields["evaluation_settings"] = {name: given[name] for name in ("mode", "scope") if given.get(name)} | {
        "sampling_rate": given.get("sampling_rate") or 1,
        "daily_budget_usd": given.get("daily_budget_usd"),
        "filter": _lines(form.get("filter", "")),
        "after": after if after["judge_id"] else None,
        "requires_vars": bool(given.get("requires_vars")),
        "shorten": bool(given.get("shorten")),
    }
    screen = {name: value for name in Screen.model_fields if (value := given.get(f"screen_{name}"))}
    fields["screen"] = screen if "model" in screen and source == "model" else None
    if source == "external":
        fields["evaluation_settings"] = {"scope": given.get("scope") or "trace"}
    return validate(JudgeFields, fields).changes()


def _inputs(form: Mapping[str, str]) -> list[str]:
    """The variables that a trial of the draft needs, and any others that an example was typed for."""
    if form.get("source") == "rule":
        return list(dict.fromkeys(line.split()[0] for line in _lines(form.get("rule", "")))) or ["agent_response"]
    typed = [name.removeprefix("input.") for name, value in form.items() if name.startswith("input.") and value]
    return list(dict.fromkeys([*(template.references(form.get("prompt", "")) or ["input", "output"]), *typed]))


def _editor(
    context: Context, request: Request, form: Mapping[str, str], problem: JudgestackError | None = None, **values: Any
) -> Reply[str]:
    source = "session" if form.get("scope") == "session" else None
    return page(
        context,
        request,
        "editor.html",
        problem,
        form=form,
        models=models.listing(context.stack.catalog).models,
        recent=page_of_traces(context, TraceQuery.model_validate({"limit": RECENT_TRACES, "source": source})).items,
        inputs=_inputs(form),
        others=[each for each in offered_judges(context) if each.id != form.get("judge_id")],
        built_in=BUILT_IN_VARIABLES,
        **values,
    )


@routes.add("GET", "/judges/new", "write")
def new_judge(context: Context, request: Request) -> Reply[str]:
    fields = _BLANK
    if entry := request.query.get("gallery"):
        fields = gallery.require(entry).judge
    elif job_id := request.query.get("draft"):
        fields = (jobs.require(context, job_id, "draft").result or {}).get("judge", _BLANK)
    return _editor(context, request, _as_form(apply_changes(None, fields)) | ({"name": ""} if fields is _BLANK else {}))


@routes.add("GET", "/judges/{judge_id}/edit", "write")
def edit_judge(context: Context, request: Request, judge_id: str) -> Reply[str]:
    return _editor(context, request, _opened(require_judge(context, judge_id)))


@routes.add("POST", "/judges", "write")
def save_judge(context: Context, request: Request) -> Reply[str]:
    def save() -> Reply[str]:
        changes, judge_id = _from_form(request.form), request.form.get("judge_id")
        if not judge_id:
            judge = manage.create(context, changes, retry_of(request))
            return after_revision(context, Revision(judge, judge))
        opened = require_judge(context, judge_id, filled(_OpenedVersion, request.form).opened)
        changes = _touched(_from_form(_as_form(opened.spec)), changes)
        manage.refuse_clash(context, judge_id, opened.version, changes)
        return after_revision(context, manage.update(context, judge_id, changes))

    def show_again(problem: JudgestackError) -> Reply[str]:
        form = dict(request.form)
        if problem.code == "judge_changed":  # The form now shows their version, with what was typed on top.
            opened = _as_form(require_judge(context, form["judge_id"], filled(_OpenedVersion, form).opened).spec)
            typed = {name: form.get(name, "") for name, value in opened.items() if form.get(name, "") != value}
            form |= _opened(require_judge(context, form["judge_id"])) | typed
        return _editor(context, request, form, problem)

    return attempt(save, show_again)


@routes.add("POST", "/try", "write")
def try_judge(context: Context, request: Request) -> Reply[str]:
    form = request.form

    def run() -> Reply[str]:
        typed = {
            name.removeprefix("input."): value for name, value in form.items() if name.startswith("input.") and value
        }
        source: dict[str, Any] = {"trace_id": form["trace_id"]} if form.get("trace_id") else {"inputs": typed}
        if form.get("scope") == "span" and form.get("span_id"):
            source["span_id"] = form["span_id"].strip()
        draft = _from_form(form | {"name": form.get("name") or "draft"})
        return _editor(
            context, request, form, trial=on_demand.try_draft(context, validate(TryRequest, {"judge": draft, **source}))
        )

    return attempt(run, lambda problem: _editor(context, request, form, problem))


@routes.add("POST", "/judges/{judge_id}/delete", "write")
def delete(context: Context, request: Request, judge_id: str) -> Reply[str]:
    def act() -> Reply[str]:
        with already_gone(request):
            delete_judge(context, judge_id, force="force" in request.form)
        return redirect("/app/judges")

    return attempt(act, lambda problem: _editor(context, request, _opened(require_judge(context, judge_id)), problem))


@routes.add("GET", "/gallery", "read")
def show_gallery(context: Context, request: Request) -> Reply[str]:
    return page(context, request, "gallery.html", entries=gallery.entries())


@routes.add("POST", "/drafts", "write")
def start_draft(context: Context, request: Request) -> Reply[str]:
    return attempt(
        lambda: redirect(f"/app/jobs/{draft.start(context, filled(DraftRequest, request.form)).id}"),
        lambda problem: page(context, request, "gallery.html", problem, entries=gallery.entries()),
    )
