"""boto3 clients, and the translation of their errors."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Lock
from typing import Any

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from judgestack_core.errors import Unavailable

PARALLEL_CALLS = 32


class Clients:
    """Makes each client on first use, since one takes tens of milliseconds of a cold start."""

    def __init__(self, stand_in: str | None) -> None:
        """`stand_in` is the address of an imitation of AWS, such as moto."""
        self._stand_in = stand_in
        self._session = boto3.Session()
        self._made: dict[str, Any] = {}
        self._lock = Lock()
        self._pool = ThreadPoolExecutor(PARALLEL_CALLS, "aws")

    def __getitem__(self, service: str) -> Any:
        with self._lock:
            if service not in self._made:
                # botocore's defaults differ between its releases, and wait longer than a request may last.
                config = Config(
                    retries={"mode": "standard", "max_attempts": 5},
                    connect_timeout=2,
                    read_timeout=10,
                    max_pool_connections=PARALLEL_CALLS,
                    signature_version="s3v4" if service == "s3" else None,
                    # Signed links must name the bucket's own Region, unless a stand-in for AWS has no such hosts.
                    s3={"addressing_style": "auto" if self._stand_in else "virtual"},
                    parameter_validation=False,
                )
                self._made[service] = self._session.client(service, endpoint_url=self._stand_in, config=config)  # type: ignore[call-overload]
            return self._made[service]

    def in_parallel[T, R](self, call: Callable[[T], R], arguments: Iterable[T]) -> list[R]:
        listed = list(arguments)
        return list(self._pool.map(call, listed) if len(listed) > 1 else map(call, listed))


def error_code(error: ClientError) -> str:
    return error.response.get("Error", {}).get("Code", "")


@contextmanager
def translated(service: str) -> Iterator[None]:
    try:
        yield
    except (ClientError, BotoCoreError) as error:
        cause = error_code(error) if isinstance(error, ClientError) else type(error).__name__
        raise Unavailable(f"{service} failed ({cause}); try again", "storage_unavailable", retry_after=1) from error
