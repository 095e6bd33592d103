"""The whole service in one process."""

import gc
import os
import signal
import socket
import threading
import time
from contextlib import suppress
from pathlib import Path
from types import TracebackType
from typing import Self

import uvicorn

from judgestack_core import wiring
from judgestack_core.errors import Conflict
from judgestack_core.settings import Settings
from judgestack_local import functions
from judgestack_local.gateway import Gateway
from judgestack_local.pump import Pump
from judgestack_local.stack import LocalStack, local_catalog

MAX_FILES = 10_240
"""The most that macOS grants."""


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
        self.local = LocalStack(
            data, Settings.from_environment(defaults | dict(os.environ), **settings), catalog, os.environ
        )
        self._gateway, self._pump = Gateway(self.local.blobs), Pump(self.local)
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
        self.local.stack.new_loop = config.get_loop_factory() or self.local.stack.new_loop
        self._http = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._http.run, args=([self._socket],), name="http", daemon=True)

    @property
    def admin_key(self) -> str:
        return self.local.stack.secrets.admin_key()

    def __enter__(self) -> Self:
        _allow_many_connections()
        functions.load_all()
        gc.freeze()
        gc.set_threshold(100_000)  # By default, a thousand calls in flight are scanned many times a second.
        wiring.install(self.local.stack)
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
            pass

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        """Calls in flight get a moment to finish. Those that do not are tried again after the next start."""
        self._http.should_exit = True
        self.local.stack.stop_model_calls(grace_seconds=3)
        self._thread.join()
        self._pump.join()
        self._gateway.close()
        self.local.close()


def _allow_many_connections() -> None:
    """Each call in flight takes a file, and a shell often allows only 256 or 1,024."""
    with suppress(ImportError, ValueError, OSError):  # Windows has no such limit.
        import resource

        allowed, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = MAX_FILES if most == resource.RLIM_INFINITY else min(most, MAX_FILES)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(allowed, wanted), most))


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=2048
        )
    except (OSError, OverflowError) as error:
        raise Conflict(f"cannot listen on {host}:{port} ({error}); pass another --port or --host") from None
