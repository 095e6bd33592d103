"""The whole service on one machine."""

import os
import signal
import socket
import threading
import time
from functools import partial
from pathlib import Path
from types import TracebackType
from typing import Self

import uvicorn

from judgestack_core.errors import Conflict
from judgestack_core.settings import Settings
from judgestack_local import functions, pump, runtime, workers
from judgestack_local.gateway import Gateway
from judgestack_local.stack import LocalStack, local_catalog

GRACE_SECONDS = 3


class Server:
    """Serves from entering a `with` block until leaving it."""

    def __init__(
        self, host: str, port: int, data: Path, model: str | None, models_file: Path | None, **settings: object
    ) -> None:
        os.environ.setdefault("POWERTOOLS_LOG_LEVEL", "WARNING")
        catalog = local_catalog(model, models_file, os.environ)
        self._socket = _listen(host, port)
        shown = {"0.0.0.0": "127.0.0.1", "::": "[::1]"}.get(host, f"[{host}]" if ":" in host else host)
        self.url = f"http://{shown}:{self._socket.getsockname()[1]}"
        defaults = {"JUDGESTACK_PUBLIC_URL": self.url, "JUDGESTACK_MANY_CALLS": "true"}
        given = Settings.from_environment(defaults | dict(os.environ), **settings)
        self._processes = workers.processes_for(given.concurrency)
        shared_out = given.model_copy(update={"concurrency": given.concurrency // self._processes})
        self.local = local = LocalStack(data, shared_out, catalog, os.environ)
        self._gateway = Gateway(local.blobs)
        feeds = (partial(pump.feed, local.queues, queue, local.stack.stopping) for queue in functions.SOURCES)
        self._pump = pump.Pump(partial(pump.tick, local), *feeds)
        config = uvicorn.Config(
            self._gateway,
            interface="asgi3",
            lifespan="off",
            ws="none",
            log_level="error",
            access_log=False,
            server_header=False,
            proxy_headers=False,
            timeout_keep_alive=75,
            timeout_graceful_shutdown=5,
        )
        self._http = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._http.run, args=([self._socket],), name="http", daemon=True)

    @property
    def admin_key(self) -> str:
        return self.local.stack.secrets.admin_key()

    def __enter__(self) -> Self:
        self._workers = [workers.Worker(n, self.local.setup, self.local.queues) for n in range(1, self._processes)]
        try:
            runtime.prepare(self.local.stack)
            for worker in self._workers:
                worker.wait_until_ready()
        except BaseException:
            for worker in self._workers:
                worker.kill()
            raise
        self._pump.start()
        self._thread.start()
        while self._thread.is_alive() and not self._http.started:
            time.sleep(0.005)
        return self

    def wait_for_signal(self) -> None:
        stop = threading.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: stop.set())
        while self._thread.is_alive() and not stop.wait(0.5):
            for worker in self._workers:
                worker.require_alive()

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        """Calls in flight get a moment to finish. Those that do not are tried again after the next start."""
        self._http.should_exit = True
        for worker in self._workers:
            worker.stop(GRACE_SECONDS)
        self.local.stack.stop_model_calls(GRACE_SECONDS)
        self._thread.join()
        self._pump.join()
        for worker in self._workers:
            worker.join()
        self._gateway.close()
        self.local.close()


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=2048
        )
    except (OSError, OverflowError) as error:
        raise Conflict(f"cannot listen on {host}:{port} ({error}); pass another --port or --host") from None
