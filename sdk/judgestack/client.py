"""The sync and async clients. They have the same resources, and differ only in how they wait."""

import os
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from typing import Any, Self

import httpx

from judgestack.calls import Awaiting, Blocking, Policy, Timeout
from judgestack.errors import AuthenticationError, InvalidRequestError
from judgestack.resources.admin import Keys, Models, Workspaces
from judgestack.resources.alerts import Alerts
from judgestack.resources.alignment import Jobs, Labels
from judgestack.resources.behaviors import Behaviors
from judgestack.resources.datasets import Datasets
from judgestack.resources.judges import Dimensions, Gallery, Judges, Verdicts
from judgestack.resources.traces import Traces
from judgestack_core import VERSION
from judgestack_core.api.common import Paged

DEFAULT_BASE_URL = "http://127.0.0.1:8400"
DEFAULT_TIMEOUT = httpx.Timeout(140, connect=5)
"""A deployed stack answers within 30 s. The embedded model can take longer."""


def _policy(
    api_key: str | None, base_url: str | None, workspace: str | None, timeout: Timeout, max_retries: int
) -> Policy:
    key = (api_key or os.environ.get("JUDGESTACK_API_KEY") or "").strip()
    if not key or not key.isascii():
        raise AuthenticationError("no API key; set JUDGESTACK_API_KEY, or pass api_key", "unauthorized")
    base_url = base_url or os.environ.get("JUDGESTACK_BASE_URL") or DEFAULT_BASE_URL
    if not base_url.startswith(("http://", "https://")):
        raise InvalidRequestError(
            f"the base URL must start with http:// or https://, unlike {base_url!r}", "invalid_base_url"
        )
    headers = {
        "authorization": f"Bearer {key}",
        "content-type": "application/json",
        "user-agent": f"judgestack-python/{VERSION}",
    }
    if workspace := workspace or os.environ.get("JUDGESTACK_WORKSPACE"):
        headers["x-judgestack-workspace"] = workspace
    return Policy(base_url, headers, timeout, max_retries)


class _Resources[Mode: (Blocking, Awaiting)]:
    def _attach(self, runner: Mode) -> None:
        self._runner: Mode = runner
        self.judges: Judges[Mode] = Judges(runner)
        self.verdicts: Verdicts[Mode] = Verdicts(runner)
        self.dimensions: Dimensions[Mode] = Dimensions(runner)
        self.gallery: Gallery[Mode] = Gallery(runner)
        self.traces: Traces[Mode] = Traces(runner)
        self.labels: Labels[Mode] = Labels(runner)
        self.jobs: Jobs[Mode] = Jobs(runner)
        self.behaviors: Behaviors[Mode] = Behaviors(runner)
        self.alerts: Alerts[Mode] = Alerts(runner)
        self.datasets: Datasets[Mode] = Datasets(runner)
        self.models: Models[Mode] = Models(runner)
        self.keys: Keys[Mode] = Keys(runner)
        self.workspaces: Workspaces[Mode] = Workspaces(runner)


class Judgestack(_Resources[Blocking]):
    """Reads JUDGESTACK_API_KEY, JUDGESTACK_BASE_URL and JUDGESTACK_WORKSPACE for what is not given."""

    def __init__(
        self,
        api_key: str | None = None,
        base_url: str | None = None,
        *,
        workspace: str | None = None,
        timeout: Timeout = DEFAULT_TIMEOUT,
        max_retries: int = 3,
        transport: httpx.BaseTransport | None = None,
    ) -> None:
        policy = _policy(api_key, base_url, workspace, timeout, max_retries)
        self.base_url = policy.base_url
        self._attach(Blocking(policy, httpx.Client(transport=transport)))

    def all_pages[T](self, list_page: Callable[..., Paged[T]], *args: Any, **filters: Any) -> Iterator[T]:
        """For example `client.all_pages(client.verdicts.list, judge.id, passed=False)`."""
        page = list_page(*args, **filters)
        yield from page.items
        while page.next_cursor:
            page = list_page(*args, **filters | {"cursor": page.next_cursor})
            yield from page.items

    def close(self) -> None:
        self._runner.http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncJudgestack(_Resources[Awaiting]):
    """`Judgestack`, with every operation awaitable."""

    def __init__(
        self,
        api_key: str | None = None,
        base_url: str | None = None,
        *,
        workspace: str | None = None,
        timeout: Timeout = DEFAULT_TIMEOUT,
        max_retries: int = 3,
        transport: httpx.AsyncBaseTransport | None = None,
    ) -> None:
        policy = _policy(api_key, base_url, workspace, timeout, max_retries)
        self.base_url = policy.base_url
        self._attach(Awaiting(policy, httpx.AsyncClient(transport=transport)))

    async def all_pages[T](
        self, list_page: Callable[..., Awaitable[Paged[T]]], *args: Any, **filters: Any
    ) -> AsyncIterator[T]:
        cursor = filters.pop("cursor", None)
        while True:
            page = await list_page(*args, **filters, cursor=cursor)
            for item in page.items:
                yield item
            if not (cursor := page.next_cursor):
                return

    async def close(self) -> None:
        await self._runner.http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
