"""An ASGI application that does what API Gateway does, and serves signed blob links as S3 would."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

from judgestack_core.domain import jsontext, limits
from judgestack_core.errors import JudgestackError, Malformed, NotFound
from judgestack_core.http.request import GZIP_MAGIC
from judgestack_core.http.responses import JSON, error_reply
from judgestack_local import blobs, events, functions

Receive = Callable[[], Awaitable[dict[str, Any]]]
Send = Callable[[dict[str, Any]], Awaitable[None]]

QUICK_THREADS = 16
WAITING_THREADS = 256
_ZLIB_START = b"\x78"
_MAX_DEFLATE_RATIO = 1032


class Response(NamedTuple):
    status: int
    headers: list[tuple[str, str]]
    body: bytes


class Gateway:
    def __init__(self, files: blobs.FileBlobs) -> None:
        self._files = files
        # Requests that wait on a model have their own threads, so they never hold up the others.
        self._quick = ThreadPoolExecutor(QUICK_THREADS, "request")
        self._waiting = ThreadPoolExecutor(WAITING_THREADS, "evaluate")
        # A large body takes several times its size while it is read, and more threads would not read it sooner.
        self._large = ThreadPoolExecutor(1, "large")

    async def __call__(self, scope: dict[str, Any], receive: Receive, send: Send) -> None:
        method, path = scope["method"], scope["raw_path"].decode("latin-1")
        query = scope["query_string"].decode("latin-1")
        try:
            if path.startswith(blobs.PATH):
                response = await self._serve_blob(
                    method, path.removeprefix(blobs.PATH), dict(parse_qsl(query)), receive
                )
            else:
                headers = [(name.decode("latin-1"), value.decode(errors="replace")) for name, value in scope["headers"]]
                # One byte past the limit is enough for the function to refuse it, in its own dialect.
                function = functions.function_for(method, events.decoded(path))
                most = limits.ON_ONE_MACHINE.request if function == "ingest" else limits.REQUEST_BYTES
                body = await _read(receive, most + 1)
                event = partial(events.http_event, method, path, query, headers, body)
                pool = self._waiting if function == "evaluate" or path == "/app/try" else self._quick
                if function == "ingest" and _is_large(body):
                    pool = self._large
                response = await asyncio.get_running_loop().run_in_executor(pool, _invoke, function, event)
        except JudgestackError as error:
            reply = error_reply(error)
            response = Response(reply.status or 500, [("content-type", JSON)], jsontext.dump(reply.body))
        sized = [*response.headers, *([] if response.status == 204 else [("content-length", str(len(response.body)))])]
        await send(
            {
                "type": "http.response.start",
                "status": response.status,
                "headers": [(name.encode(), value.encode()) for name, value in sized],
            }
        )
        await send({"type": "http.response.body", "body": response.body})

    async def _serve_blob(self, method: str, key: str, query: dict[str, str], receive: Receive) -> Response:
        size = self._files.check_link(method, key, query)
        if method == "PUT":
            data = await _read(receive, size + 1)
            if len(data) != size:
                raise Malformed(f"the link is for a file of exactly {size} bytes", "wrong_size")
            await asyncio.to_thread(self._files.put, key, data)
            return Response(200, [], b"")
        stored = await asyncio.to_thread(self._files.get, key)
        if stored is None:
            raise NotFound("what the link led to has been deleted")
        return Response(200, [("content-type", JSON), ("x-content-type-options", "nosniff")], stored)

    def close(self) -> None:
        self._quick.shutdown(cancel_futures=True)
        self._waiting.shutdown(cancel_futures=True)
        self._large.shutdown(cancel_futures=True)


def _is_large(body: bytes) -> bool:
    """Gzip ends with the size of what it holds. Deflate does not say, so it is taken to hold the most that it can."""
    size = int.from_bytes(body[-4:], "little") if body.startswith(GZIP_MAGIC) else 0
    if body.startswith(_ZLIB_START):
        size = len(body) * _MAX_DEFLATE_RATIO
    return max(size, len(body)) > limits.REQUEST_BYTES


def _invoke(function: str, event: Callable[[], dict[str, Any]]) -> Response:
    response = functions.handler_of(function)(event(), None)
    headers = [*response["headers"].items(), *(("set-cookie", cookie) for cookie in response["cookies"])]
    return Response(response["statusCode"], headers, events.body_of(response))


async def _read(receive: Receive, most: int) -> bytes:
    body = bytearray()
    while len(body) < most:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise Malformed("the connection closed before the body was complete")
        body += message.get("body", b"")
        if not message.get("more_body"):
            break
    del body[most:]
    return bytes(body)
