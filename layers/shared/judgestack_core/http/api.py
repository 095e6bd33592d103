"""Routes, and the way from API Gateway's event through one of them to a reply."""

import re
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, TypeVar
from urllib.parse import unquote

from aws_lambda_powertools.event_handler import APIGatewayHttpResolver, Response

from judgestack_core import telemetry, wiring
from judgestack_core.domain import jsontext, limits
from judgestack_core.domain.access import Scope
from judgestack_core.domain.base import validate
from judgestack_core.errors import JudgestackError, NotFound, TooLarge
from judgestack_core.http.request import Request
from judgestack_core.http.responses import JSON, Reply, error_reply
from judgestack_core.services import access
from judgestack_core.services.context import Context

Access = Scope | Literal["any", "public"]
F = TypeVar("F", bound=Callable[..., Any])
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


def pattern_of(path: str) -> re.Pattern[str]:
    """`{name}` is one segment and `{name+}` is the rest, as in API Gateway."""
    return re.compile(_PARAMETER.sub(lambda match: f"(?P<{match[1]}>{'.+' if match[2] else '[^/]+'})", path) + r"/?\Z")


class Routes:
    def __init__(self, prefix: str = "") -> None:
        self.prefix = prefix
        self.listed: list[Route] = []

    def add(self, methods: str, path: str, access: Access, status: int = 200) -> Callable[[F], F]:
        def register(endpoint: F) -> F:
            self.listed += [Route(method, self.prefix + path, access, endpoint, status) for method in methods.split()]
            return endpoint

        return register


class _Resolver(APIGatewayHttpResolver):
    """Powertools keeps the current event on a class, where threads would see each other's. Here each thread has a
    resolver of its own, and each resolver its own event."""

    request_in_hand: Request

    def _to_proxy_event(self, event: dict[Any, Any]) -> Any:
        self.current_event = super()._to_proxy_event(event)  # type: ignore[assignment]
        return self.current_event

    @staticmethod
    def _compile_regex(rule: str, base_regex: str = "") -> re.Pattern[str]:
        return pattern_of(rule)


class Api:
    """A Lambda handler. A dialect overrides how callers are identified and how errors are written."""

    def __init__(self, *groups: Routes) -> None:
        self.routes = [route for group in groups for route in group.listed]
        self._local = threading.local()

    def authorize(self, request: Request, scope: Scope | None) -> Context:
        return access.authorize(request.stack, request.key, scope, request.workspace)

    def reply_to_error(self, request: Request, error: JudgestackError) -> Reply[Any]:
        return error_reply(error)

    def finish(self, request: Request, reply: Reply[Any]) -> Reply[Any]:
        return reply

    def no_route(self, request: Request) -> JudgestackError:
        if methods := sorted({route.method for route in self.routes if pattern_of(route.path).match(request.path)}):
            return JudgestackError(f"this path takes {', '.join(methods)}", "method_not_allowed")
        return NotFound(
            f"there is no route {request.method} {request.path[:200]}; see /openapi.json", "route_not_found"
        )

    def __call__(self, event: dict[str, Any], lambda_context: Any) -> dict[str, Any]:
        resolver = self._resolver()
        resolver.request_in_hand = Request(event, wiring.stack())
        try:
            response = resolver.resolve(event, lambda_context)
        finally:
            del resolver.request_in_hand, resolver.current_event  # An idle thread should not hold a request's text.
        return response | {"cookies": self._local.cookies}

    def _resolver(self) -> _Resolver:
        if not hasattr(self._local, "resolver"):
            resolver = self._local.resolver = _Resolver()
            for route in self.routes:
                resolver.route(route.path, route.method)(self._view(route))
            resolver.not_found(lambda _: self._view(None)())
        return self._local.resolver  # type: ignore[no-any-return]

    def _view(self, route: Route | None) -> Callable[..., Response[Any]]:
        def view(**parameters: str) -> Response[Any]:
            request = self._local.resolver.request_in_hand
            request.parameters = {name: unquote(value) for name, value in parameters.items()}
            return self._respond(request, route)

        return view

    def _respond(self, request: Request, route: Route | None) -> Response[Any]:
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
        self._local.cookies = reply.cookies
        headers: dict[str, Any] = {
            "x-request-id": request_id,
            "cache-control": "no-store",
            "x-content-type-options": "nosniff",
        }
        return Response(status, None if status == 204 else reply.media_type, reply.body, headers | reply.headers)

    def _call(self, request: Request, route: Route) -> Reply[Any]:
        takes = route.endpoint.__annotations__
        context = (
            None
            if route.access == "public"
            else self.authorize(request, None if route.access == "any" else route.access)
        )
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
