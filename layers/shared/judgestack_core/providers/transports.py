"""Two ways to post to a provider: httpx slows with the square of the calls in flight, and pyqwest does not."""

import os
from collections.abc import AsyncIterator, Mapping
from typing import NamedTuple

import certifi
import httpx

from judgestack_core.domain.evaluation.verdict import Failure
from judgestack_core.providers.wire import Breakdown

MAX_REPLY_BYTES = 4_000_000
KEEPALIVE_SECONDS = 30
MAX_IDLE_CONNECTIONS = 10_000
_HUNG_UP = Breakdown(
    Failure(code="connection_lost", message="the provider closed the connection before it answered", remedy="retry")
)


class Answered(NamedTuple):
    status: int
    headers: Mapping[str, str]
    data: bytes
    """Reading stops soon after the limit, so the length tells whether there was more."""


class FewCalls:
    def __init__(self, base_url: str) -> None:
        limits = httpx.Limits(max_connections=None, keepalive_expiry=KEEPALIVE_SECONDS)
        # Loading the certificates takes 30 ms, which plain HTTP need not pay.
        verify = base_url.startswith("https:")
        self._transport = httpx.AsyncHTTPTransport(verify=verify, proxy=_proxy_for(base_url), limits=limits)

    async def post(self, url: str, headers: Mapping[str, str], content: bytes) -> Answered | Breakdown | Failure:
        try:
            response = await self._transport.handle_async_request(
                httpx.Request("POST", url, headers=headers, content=content)
            )
            try:
                return Answered(response.status_code, response.headers, await _read(response.aiter_bytes()))
            finally:
                await response.aclose()
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            return _unreachable(error)
        except httpx.HTTPError, httpx.InvalidURL, OSError, ValueError:
            return _HUNG_UP

    async def close(self) -> None:
        await self._transport.aclose()


class ManyCalls:
    def __init__(self, base_url: str) -> None:
        import pyqwest

        self._pyqwest, is_secure = pyqwest, base_url.startswith("https:")
        # Given no proxy, it would take the environment's, even for loopback.
        direct = pyqwest.Proxy(base_url, no_proxy="*,0.0.0.0/0,::/0")
        self._transport = pyqwest.HTTPTransport(
            tls_ca_cert=certifi.contents().encode() if is_secure else None,
            tls_include_system_certs=is_secure,
            http_version=pyqwest.HTTPVersion.HTTP1,
            proxy=_proxy_for(base_url) or direct,
            pool_idle_timeout=KEEPALIVE_SECONDS,
            pool_max_idle_per_host=MAX_IDLE_CONNECTIONS,
            use_system_dns=True,
            follow_redirects=False,
            enable_otel=False,
        )

    async def post(self, url: str, headers: Mapping[str, str], content: bytes) -> Answered | Breakdown | Failure:
        pyqwest = self._pyqwest
        try:
            request = pyqwest.Request("POST", url, pyqwest.Headers(headers), content)
            async with await self._transport.execute(request) as response:
                fields = dict(response.headers.items())
                # Waiting for the end of a body that is all there would take one more trip between threads.
                length = None if "content-encoding" in fields else int(fields.get("content-length", -1))
                return Answered(response.status, fields, await _read(response.content, length))
        except ConnectionError as error:
            return _unreachable(error)
        except pyqwest.ReadError, pyqwest.WriteError, pyqwest.RemoteProtocolError, OSError, ValueError:
            return _HUNG_UP

    async def close(self) -> None:
        await self._transport.aclose()


async def _read(chunks: AsyncIterator[bytes | bytearray | memoryview], length: int | None = None) -> bytes:
    data = bytearray()
    async for chunk in chunks:
        data += chunk
        if len(data) > MAX_REPLY_BYTES or len(data) == length:
            break
    return bytes(data)


def _unreachable(error: Exception) -> Failure:
    message = f"the provider could not be reached ({type(error).__name__})"
    return Failure(code="provider_unreachable", message=message, remedy="retry")


def _proxy_for(base_url: str) -> str | None:
    url = httpx.URL(base_url)
    if url.host in ("127.0.0.1", "localhost", "::1") or not any(name.lower().endswith("_proxy") for name in os.environ):
        return None
    from urllib.request import getproxies, proxy_bypass

    return None if proxy_bypass(url.host) else getproxies().get(url.scheme)
