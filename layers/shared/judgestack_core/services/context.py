"""What every use case works with: the stack, and one workspace in it."""

import asyncio
import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from judgestack_core.domain import limits
from judgestack_core.domain.access import Organization
from judgestack_core.errors import Unavailable
from judgestack_core.ports.mail import Mailer
from judgestack_core.ports.secrets import Secrets
from judgestack_core.providers.catalog import Catalog
from judgestack_core.settings import Settings
from judgestack_core.store.root import Store

if TYPE_CHECKING:
    from judgestack_core.providers.connection import Address
    from judgestack_core.providers.proxy import Proxy

# Each of these is longer than the one before, and the queue's visibility timeout is longer than all.
REQUEST_SECONDS = 27
"""API Gateway waits 30 s."""
BATCH_SECONDS = 130
"""The score function may run for 150 s."""
LEASE_SECONDS = 160


@dataclass
class Stack:
    store: Store
    secrets: Secrets
    mailer: Mailer
    settings: Settings
    catalog: Catalog
    clock: Callable[[], float] = time.time
    intake: limits.Intake = limits.ON_AWS
    sole_server_since: float = 0
    """Where only one server can run, a lease from before it started has no holder."""
    start_embedded: Callable[[str], Future[Address]] | None = None
    new_loop: Callable[[], asyncio.AbstractEventLoop] = asyncio.new_event_loop
    stopping: threading.Event = field(default_factory=threading.Event)
    checked_catalog: Catalog | None = None
    """The models that this process has had judges' alignment checked against."""
    _proxy: Proxy | None = field(default=None, init=False)
    _lock: threading.Lock = field(default_factory=threading.Lock, init=False)

    @property
    def proxy(self) -> Proxy:
        with self._lock:
            if self._proxy is None:
                from judgestack_core.providers.connection import Connections
                from judgestack_core.providers.proxy import Proxy

                connections = Connections(
                    self.secrets.provider_key, self.start_embedded, fan_out=self.settings.many_calls
                )
                self._proxy = Proxy(connections, self.settings.concurrency, self.new_loop, self.clock)
            return self._proxy

    @property
    def organization(self) -> Organization:
        return self.store.accounts.organization

    @property
    def leases_ended_by(self) -> float:
        """A lease that was taken at this time, or before it, has no holder."""
        return max(self.clock() - LEASE_SECONDS, self.sole_server_since)

    def is_leased(self, leased_at: float | None) -> bool:
        return leased_at is not None and leased_at > self.leases_ended_by

    def stop_model_calls(self, grace_seconds: float = 0) -> None:
        self.stopping.set()
        if self._proxy:
            self._proxy.close(grace_seconds)


class Context:
    """One actor's view of one workspace."""

    def __init__(self, stack: Stack, workspace_id: str, actor: str = "judgestack") -> None:
        self.stack, self.workspace_id, self.actor = stack, workspace_id, actor
        self.store = stack.store.workspace(workspace_id)
        self.outbox = stack.store.outbox
        self.caller_deadline = math.inf
        """When the caller stops waiting, on the monotonic clock."""

    @property
    def now(self) -> float:
        return self.stack.clock()

    @property
    def organization_id(self) -> str:
        return self.stack.organization.id

    @property
    def call_mark(self) -> str:
        return self.stack.organization.call_mark

    def lane(self, owner_id: str) -> str:
        """The share of the model that a judge or a job has, inside its workspace's."""
        return f"{self.workspace_id}/{owner_id}"

    def until_stored[T](self, write: Callable[[], T], deadline: float) -> T:
        """Waits for a store that is throttled or full while there is time. For answers that have been paid for."""
        pause = 0.02
        while True:
            try:
                return write()
            except Unavailable:
                if time.monotonic() > deadline or self.stack.stopping.wait(pause):
                    raise
                pause = min(2 * pause, 2)
