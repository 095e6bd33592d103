"""A request and its reply, described once for the sync and the async client."""

import math
import random
import time
import uuid
from collections.abc import Awaitable, Callable, Generator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache, wraps
from typing import Any, Concatenate, NamedTuple, overload
from urllib.parse import quote

import httpx
from pydantic import TypeAdapter

from judgestack import errors
from judgestack_core.api.common import where_as_text
from judgestack_core.domain import jsontext
from judgestack_core.errors import EVALUATION_FAILURE_CODES

Timeout = float | httpx.Timeout | None
MAX_RETRY_AFTER = 30


_ERRORS: dict[int, type[errors.ApiError]] = {
    401: errors.AuthenticationError,
    403: errors.PermissionDeniedError,
    404: errors.NotFoundError,
    409: errors.ConflictError,
}


@dataclass
class Call:
    method: str
    path: str
    body: Any = None
    query: Mapping[str, Any] = field(default_factory=dict)
    timeout: Timeout = None
    repeatable: bool = True
    """False where the server would do the work twice, so that only a request which never left is tried again."""
    media_type: str | None = None
    """Set where the body is bytes, to be sent as they are."""


type Steps[T] = Generator[Call | float, httpx.Response, T]
"""An operation, free of I/O. It yields a call to get its response, or a number of seconds to wait."""


def path(template: str, *values: str) -> str:
    return template.format(*map(_segment, values))


def _segment(value: str) -> str:
    """A gateway decodes a path before it routes it, so what would then end the segment is escaped twice."""
    escaped = quote(str(value).replace("/", "%2F").replace("?", "%3F"), safe="")
    return escaped.replace(".", "%2E") or "%20"  # A segment of dots would be taken for a relative path.


@cache
def _adapter(returned: Any) -> TypeAdapter[Any]:
    return TypeAdapter(returned)


def parse[T](returned: type[T], response: httpx.Response) -> T:
    result: T = _adapter(returned).validate_json(response.content or b"null")  # type: ignore[arg-type]
    return result


def fetch[T](returned: type[T], call: Call) -> Steps[T]:
    return parse(returned, (yield call))


def send(call: Call) -> Steps[None]:
    yield call


def find[T](returned: type[T], call: Call) -> Steps[T | None]:
    try:
        return parse(returned, (yield call))
    except errors.NotFoundError as error:
        if error.code in ("workspace_not_found", "route_not_found", "http_error"):
            raise  # The thing asked for may well exist.
        return None


def _error_of(response: httpx.Response) -> errors.ApiError:
    body = jsontext.unwrap(response.text)
    body = body if isinstance(body, dict) else {}
    status, code = response.status_code, str(body.get("code", "http_error"))
    message = str(body.get("error") or body.get("message") or f"the server answered {status}")
    if code in EVALUATION_FAILURE_CODES:
        return errors.EvaluationError(message, code, status)
    is_passing = status == 429 or status >= 500
    return _ERRORS.get(status, errors.UnavailableError if is_passing else errors.InvalidRequestError)(
        message, code, status
    )


class _Setback(NamedTuple):
    error: errors.JudgestackError
    wait: float | None
    """How long to wait before another try. None if there must be none."""


class Policy:
    """Builds requests and decides on retries."""

    def __init__(self, base_url: str, headers: dict[str, str], timeout: Timeout, max_retries: int) -> None:
        self.base_url, self._headers, self._timeout, self._max_retries = (
            base_url.rstrip("/"),
            headers,
            timeout,
            max_retries,
        )

    def expand[T](
        self, steps: Steps[T]
    ) -> Generator[httpx.Request | float, httpx.Response | httpx.TransportError | None, T]:
        """The same operation, down to single attempts and the waits between them."""
        try:
            step = next(steps)
            while True:
                try:
                    response = (yield from self._attempts(step)) if isinstance(step, Call) else (yield step)
                except errors.JudgestackError as error:
                    step = steps.throw(error)
                else:
                    step = steps.send(response)  # type: ignore[arg-type]
        except StopIteration as stop:
            return stop.value  # type: ignore[no-any-return]

    def _attempts(self, call: Call) -> Generator[httpx.Request | float, Any, httpx.Response]:
        """The timeout bounds all of them together, and the server is told how much of it is left."""
        timeout = httpx.Timeout(self._timeout if call.timeout is None else call.timeout)
        request, attempt = self._request(call), 0
        deadline = time.monotonic() + (math.inf if timeout.read is None else timeout.read)
        while True:
            _limit(request, timeout, deadline - time.monotonic())
            outcome = yield request
            if isinstance(outcome, httpx.Response) and outcome.is_success:
                return outcome
            if isinstance(outcome, httpx.Response):
                error, wait = _refusal(call, outcome)
            else:
                error, wait = self._silence(call, outcome, timeout)
            if wait is None or attempt == self._max_retries:
                raise error
            wait += random.uniform(0.5, 1) * 0.5 * 2**attempt
            if wait > (deadline - time.monotonic()) / 2:
                raise error
            yield wait
            attempt += 1

    def _silence(self, call: Call, cause: httpx.TransportError, timeout: httpx.Timeout) -> _Setback:
        if isinstance(cause, httpx.ReadTimeout):
            message = f"{self.base_url} did not answer within the timeout of {timeout.read or 0:g} s"
            return _Setback(errors.ConnectionFailedError(message, "timeout"), 0 if call.repeatable else None)
        message = (
            f"no reply from {self.base_url} ({type(cause).__name__}); is the server running, "
            "and JUDGESTACK_BASE_URL right?"
        )
        never_left = isinstance(cause, httpx.ConnectError | httpx.ConnectTimeout)
        return _Setback(errors.ConnectionFailedError(message), 0 if call.repeatable or never_left else None)

    def _request(self, call: Call) -> httpx.Request:
        if not call.path.startswith("/"):  # A signed link, which must not be shown the key.
            return httpx.Request(call.method, call.path)
        headers = self._headers | ({"idempotency-key": uuid.uuid4().hex} if call.method == "POST" else {})
        query = {name: _in_query(value) for name, value in call.query.items() if value is not None}
        url = httpx.URL(self.base_url + call.path)
        content = call.body if call.body is None or call.media_type else _encode(call.body)
        headers |= {"content-type": call.media_type} if call.media_type else {}
        return httpx.Request(
            call.method, url.copy_merge_params(query) if query else url, headers=headers, content=content
        )


def _in_query(value: Any) -> Any:
    return value.isoformat() if isinstance(value, datetime) else where_as_text(value)


def _limit(request: httpx.Request, timeout: httpx.Timeout, left: float) -> None:
    left = max(left, 0.001)
    phases = {phase: min(seconds or math.inf, left) for phase, seconds in timeout.as_dict().items()}
    request.extensions["timeout"] = {
        phase: seconds if seconds < math.inf else None for phase, seconds in phases.items()
    }
    if left < math.inf:
        request.headers["x-judgestack-timeout"] = f"{min(left, 1e6):.3f}"


def _refusal(call: Call, response: httpx.Response) -> _Setback:
    error, asked = _error_of(response), response.headers.get("retry-after", "")
    wait = float(asked) if asked.isdecimal() else 0
    # The server has already retried a model's failures, unless it asks for another try.
    is_passing = isinstance(error, errors.UnavailableError) or (isinstance(error, errors.EvaluationError) and wait > 0)
    is_safe = call.repeatable or response.status_code == 429
    return _Setback(error, wait if is_passing and is_safe and wait <= MAX_RETRY_AFTER else None)


def _encode(body: Any) -> bytes:
    try:
        return jsontext.dump(body)
    except ValueError:
        return jsontext.dump(jsontext.storable(body))


class Blocking:
    def __init__(self, policy: Policy, http: httpx.Client) -> None:
        self._policy, self.http = policy, http

    def run[T](self, steps: Steps[T]) -> T:
        attempts, outcome = self._policy.expand(steps), None
        while True:
            try:
                step = attempts.send(outcome)
            except StopIteration as stop:
                return stop.value  # type: ignore[no-any-return]
            outcome = self._perform(step)

    def _perform(self, step: httpx.Request | float) -> httpx.Response | httpx.TransportError | None:
        if not isinstance(step, httpx.Request):
            time.sleep(step)
            return None
        try:
            return self.http.send(step)
        except httpx.TransportError as error:
            return error


class Awaiting:
    def __init__(self, policy: Policy, http: httpx.AsyncClient) -> None:
        self._policy, self.http = policy, http

    async def run[T](self, steps: Steps[T]) -> T:
        attempts, outcome = self._policy.expand(steps), None
        while True:
            try:
                step = attempts.send(outcome)
            except StopIteration as stop:
                return stop.value  # type: ignore[no-any-return]
            outcome = await self._perform(step)

    async def _perform(self, step: httpx.Request | float) -> httpx.Response | httpx.TransportError | None:
        if not isinstance(step, httpx.Request):
            import asyncio  # Slow to import, and the command line never needs it.

            await asyncio.sleep(step)
            return None
        try:
            return await self.http.send(step)
        except httpx.TransportError as error:
            return error


class Resource[Mode: (Blocking, Awaiting)]:
    def __init__(self, runner: Mode) -> None:
        self.runner: Mode = runner


class operation[**P, T]:
    """Makes a method that describes its steps into one that runs them, blocking or awaitable as its client is."""

    def __init__(self, describe: Callable[Concatenate[Any, P], Steps[T]]) -> None:
        self._describe = describe
        self.__doc__ = describe.__doc__

    @overload
    def __get__(self, resource: Resource[Blocking], owner: type) -> Callable[P, T]: ...
    @overload
    def __get__(self, resource: Resource[Awaiting], owner: type) -> Callable[P, Awaitable[T]]: ...
    def __get__(self, resource: Any, owner: type) -> Any:
        @wraps(self._describe.__get__(resource, owner))
        def run(*args: P.args, **kwargs: P.kwargs) -> Any:
            return resource.runner.run(self._describe(resource, *args, **kwargs))

        return run
