"""Two ways to post to a provider: httpx slows with the square of the calls in flight, and aiohttp is slow to import."""

import os
from collections.abc import AsyncIterator, Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

import httpx

from judgestack_core.domain.evaluation.verdict import Failure
from judgestack_core.providers.wire import Breakdown

if TYPE_CHECKING:
    from yarl import URL

MAX_REPLY_BYTES = 4_000_000
KEEPALIVE_SECONDS = 30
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
        except (httpx.HTTPError, httpx.InvalidURL, OSError, ValueError):
            return _HUNG_UP

    async def close(self) -> None:
        await self._transport.aclose()


class ManyCalls:
    def __init__(self, base_url: str) -> None:
        import aiohttp

        self._aiohttp, self._proxy = aiohttp, _proxy_for(base_url)
        certificates = httpx.create_ssl_context() if base_url.startswith("https:") else None
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=KEEPALIVE_SECONDS, ssl=certificates or True),
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=("Accept", "Accept-Encoding"),
            timeout=aiohttp.ClientTimeout(),
        )

    async def post(self, url: str, headers: Mapping[str, str], content: bytes) -> Answered | Breakdown | Failure:
        aiohttp = self._aiohttp
        try:
            sent = self._session.post(
                _as_written(url), data=content, headers=headers, allow_redirects=False, proxy=self._proxy
            )
            async with sent as response:
                return Answered(response.status, response.headers, await _read(response.content.iter_any()))
        except aiohttp.ClientConnectorError as error:
            return _unreachable(error)
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError, ValueError):
            return _HUNG_UP

    async def close(self) -> None:
        await self._session.close()


@lru_cache(maxsize=256)
def _as_written(url: str) -> "URL":
    """A Bedrock model's id is escaped in the path, and is signed in that form."""
    from yarl import URL

    return URL(str(httpx.URL(url)), encoded=True)


async def _read(chunks: AsyncIterator[bytes]) -> bytes:
    data = bytearray()
    async for chunk in chunks:
        data += chunk
        if len(data) > MAX_REPLY_BYTES:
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
