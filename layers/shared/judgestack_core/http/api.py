"""Routes, and the way from API Gateway's event through one of them to a reply.

Powertools' resolver is not used: it keeps the current event on its class, where threads would see each other's.
"""

import base64
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from judgestack_core import telemetry, wiring
from judgestack_core.domain import jsontext, limits
from judgestack_core.domain.access import Scope
from judgestack_core.domain.base import validate
from judgestack_core.errors import JudgestackError, NotFound, TooLarge
from judgestack_core.http.request import Request
from judgestack_core.http.responses import JSON, Reply, error_reply
from judgestack_core.services.accounts import keys
from judgestack_core.services.context import Context

Access = Scope | Literal["any", "public"]
_PARAMETER = re.compile(r"\{(\w+)(\+?)\}")
_LAMBDA_REPLY_BYTES = 6_000_000


@dataclass(frozen=True)
class Route:
    """An endpoint takes any of `context`, `request`, `body`, `query`, and the names in its path."""

    method: str
    path: str
    access: Access
    endpoint: Callable[..., Any]
    status: int = 200

    @property
    def takes_id_in_query(self) -> bool:
        """An id that users choose may be `-` in the path and `id` in the query, where no gateway can alter it."""
        return self.path.endswith("_id+}")


def pattern_of(path: str) -> re.Pattern[str]:
    """`{name}` is one segment and `{name+}` is the rest, as in API Gateway."""
    return re.compile(_PARAMETER.sub(lambda match: f"(?P<{match[1]}>{'.+' if match[2] else '[^/]+'})", path) + r"/?\Z")


class Routes:
    def __init__(self, prefix: str = "") -> None:
        self.prefix = prefix
        self.listed: list[Route] = []

    def add[F: Callable[..., Any]](
        self, methods: str, path: str, access: Access, status: int = 200
    ) -> Callable[[F], F]:
        def register(endpoint: F) -> F:
            self.listed += [Route(method, self.prefix + path, access, endpoint, status) for method in methods.split()]
            return endpoint

        return register


class Api:
    """A Lambda handler. A dialect overrides how callers are identified and how errors are written."""

    def __init__(self, *groups: Routes) -> None:
        self.routes = [route for group in groups for route in group.listed]
        self._patterns = [(pattern_of(route.path), route) for route in self.routes]

    def authorize(self, request: Request, scope: Scope | None) -> Context:
        return keys.authorize(request.stack, request.key, scope, request.workspace)

    def reply_to_error(self, request: Request, error: JudgestackError) -> Reply[Any]:
        return error_reply(error)

    def finish(self, request: Request, reply: Reply[Any]) -> Reply[Any]:
        return reply

    def no_route(self, request: Request) -> JudgestackError:
        if methods := sorted({route.method for pattern, route in self._patterns if pattern.match(request.path)}):
            return JudgestackError(f"this path takes {', '.join(methods)}", "method_not_allowed")
        return NotFound(
            f"there is no route {request.method} {request.path[:200]}; see /openapi.json", "route_not_found"
        )

    def __call__(self, event: dict[str, Any], _lambda_context: Any) -> dict[str, Any]:
        request = Request(event, wiring.stack())
        return self._respond(request, self._route_for(request))

    def _route_for(self, request: Request) -> Route | None:
        """The first route that fits. Its path's values are put in the request."""
        for pattern, route in self._patterns:
            if route.method == request.method and (found := pattern.match(request.path)):
                request.parameters = found.groupdict()
                if route.takes_id_in_query and found[found.re.groups] == "-" and "id" in request.query:
                    request.parameters[found.lastgroup or ""] = request.query.pop("id")
                return route
        return None

    def _respond(self, request: Request, route: Route | None) -> dict[str, Any]:
        request_id = request.event["requestContext"].get("requestId", "")
        log = {"route": route and f"{route.method} {route.path}", "request_id": request_id}
        try:
            if route is None:
                raise self.no_route(request)
            reply = self._encode(self.finish(request, self._call(request, route)))
        except JudgestackError as error:
            log["code"] = error.code
            reply = self._encode(self.finish(request, self.reply_to_error(request, error)))
        except Exception as error:
            telemetry.log_crash(error, **log)
            crash = JudgestackError(
                f"something went wrong on our side; the log has request {request_id}", "internal_error"
            )
            reply = self._encode(self.finish(request, self.reply_to_error(request, crash)))
        status = reply.status or 200
        telemetry.logger().info("request", extra=log | {"status": status})
        telemetry.emit_counts({"ServerErrors": status >= 500})
        headers: dict[str, Any] = {
            "x-request-id": request_id,
            "cache-control": "no-store",
            "x-content-type-options": "nosniff",
        }
        is_binary = isinstance(reply.body, bytes)
        return {
            "statusCode": status,
            "headers": headers | ({} if status == 204 else {"content-type": reply.media_type}) | reply.headers,
            "cookies": reply.cookies,
            "body": base64.b64encode(reply.body).decode() if is_binary else reply.body,
            "isBase64Encoded": is_binary,
        }

    def _call(self, request: Request, route: Route) -> Reply[Any]:
        takes = route.endpoint.__annotations__
        context = None
        if route.access != "public":
            context = self.authorize(request, None if route.access == "any" else route.access)
            context.caller_deadline = request.deadline
        readers: dict[str, Callable[[], Any]] = {
            "context": lambda: context,
            "request": lambda: request,
            "body": lambda: validate(takes["body"], request.json),
            "query": lambda: validate(takes["query"], request.query),
        } | {name: partial(str, value) for name, value in request.parameters.items()}
        result = route.endpoint(**{name: readers[name]() for name in takes if name != "return"})
        reply = result if isinstance(result, Reply) else Reply(result)
        reply.status = reply.status or route.status
        return reply

    @staticmethod
    def _encode(reply: Reply[Any]) -> Reply[Any]:
        if reply.status == 204:
            reply.body = ""
        elif not isinstance(reply.body, bytes):
            data = jsontext.dump(reply.body) if reply.media_type == JSON else reply.body.encode()
            if len(data) > limits.RESPONSE_BYTES or (
                len(data) > limits.MB and jsontext.quoted_size(data) > _LAMBDA_REPLY_BYTES
            ):
                message = (
                    "the response would be larger than the limit of 5 MB; "
                    "ask for less with page and page_size, or limit"
                )
                raise TooLarge(message, "response_too_large")
            reply.body = data.decode()
        return reply
