"""The stratix function: LayerLens Stratix's API under `/api/v1`, translated onto the same services as `/v1`."""

from typing import Any

from judgestack_core.domain.access import Scope
from judgestack_core.errors import Forbidden, JudgestackError, NotSupported
from judgestack_core.http.api import Api, Routes
from judgestack_core.http.request import Request
from judgestack_core.http.responses import Reply, error_reply
from judgestack_core.services.accounts import keys, workspaces
from judgestack_core.services.context import Context

from . import evaluations, judges, models, optimizations, traces

routes = Routes("/api/v1")


@routes.add("GET", "/organizations", "any")
def discover(request: Request) -> dict[str, Any]:
    """The client uses the first project, which for the first admin key is the default workspace."""
    projects = [{"id": each.id, "name": each.name} for each in workspaces.visible_to(request.stack, request.key)]
    return {"id": request.stack.organization.id, "name": "Judgestack", "projects": projects}


class Stratix(Api):
    def authorize(self, request: Request, scope: Scope | None) -> Context:
        context = keys.authorize(
            request.stack, request.key, scope, request.parameters.get("project", request.workspace)
        )
        if request.parameters.get("organization") not in (None, request.stack.organization.id):
            raise Forbidden("this key belongs to another organization", "wrong_organization")
        return context

    def finish(self, request: Request, reply: Reply[Any]) -> Reply[Any]:
        if reply.status == 200 and request.path.startswith("/api/v1/organizations"):
            reply.body = {"status": "success", "data": reply.body}
        return reply

    def reply_to_error(self, request: Request, error: JudgestackError) -> Reply[Any]:
        reply = error_reply(error)
        reply.status = 400 if reply.status == 422 else reply.status
        return reply

    def no_route(self, request: Request) -> JudgestackError:
        return NotSupported(
            f"{request.method} {request.path[:200]} is not supported: Judgestack serves Stratix's judging routes only"
        )


handler = Stratix(
    routes, models.public, models.routes, judges.routes, traces.routes, evaluations.routes, optimizations.routes
)
