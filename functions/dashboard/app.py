"""The dashboard function: server-rendered pages under `/app`, over the same services as the API."""

from importlib.resources import files
from typing import Any
from urllib.parse import quote

from judgestack_core.domain.access import Scope
from judgestack_core.errors import JudgestackError, NotFound, Unauthorized
from judgestack_core.http.api import Api, Routes
from judgestack_core.http.request import Request
from judgestack_core.http.responses import Reply, error_reply, status_of
from judgestack_core.services.context import Context

from . import (
    alerts,
    behaviors,
    data,
    datasets,
    editor,
    judges,
    keys,
    labelling,
    moving,
    relations,
    session,
    slices,
    traces,
    tuning,
)
from .pages import redirect, render
from .wording import for_people

_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "referrer-policy": "same-origin",
}
_STATIC = {
    "app.css": "text/css; charset=utf-8",
    "app.js": "text/javascript; charset=utf-8",
    "moving.js": "text/javascript; charset=utf-8",
    "icon.svg": "image/svg+xml",
}

routes = Routes()


@routes.add("GET", "/", "public")
@routes.add("GET", "/app", "public")
def home() -> Reply[str]:
    return redirect("/app/judges")


@routes.add("GET", "/app/static/{name}", "public")
def static_file(name: str) -> Reply[str]:
    if name not in _STATIC:
        raise NotFound("there is no such file")
    text = files(__package__).joinpath("static", name).read_text("utf-8")
    return Reply(text, headers={"cache-control": "public, max-age=3600"}, media_type=_STATIC[name])


class Dashboard(Api):
    def authorize(self, request: Request, scope: Scope | None) -> Context:
        return session.authorize(request, scope)

    def finish(self, request: Request, reply: Reply[Any]) -> Reply[Any]:
        reply.headers |= _HEADERS
        # A link from an alert names its workspace, which the following pages should stay in.
        if (
            reply.status == 200
            and not session.is_from_script(request)
            and (workspace := request.query.get("workspace"))
        ):
            reply.cookies.append(session.workspace_cookie(request, workspace))
        return reply

    def reply_to_error(self, request: Request, error: JudgestackError) -> Reply[Any]:
        if session.is_from_script(request):
            return error_reply(error)
        if isinstance(error, Unauthorized):
            if kept := session.sign_in_keeping_form(request):
                return kept
            wanted = (
                f"{quote(request.path)}?{request.event.get('rawQueryString', '')}".rstrip("?")
                if request.method == "GET"
                else "/app"
            )
            return redirect(f"/app/sign-in?next={quote(wanted, safe='')}")
        return render("error.html", status_of(error), error=for_people(error.message))

    def no_route(self, request: Request) -> JudgestackError:
        return NotFound("there is no such page")


handler = Dashboard(
    *(routes, session.routes, editor.routes, judges.routes, relations.routes, tuning.routes, labelling.routes),
    *(traces.routes, behaviors.routes, alerts.routes, datasets.routes, data.routes, keys.routes, slices.routes),
    moving.routes,
)
