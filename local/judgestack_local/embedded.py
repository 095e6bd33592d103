"""Runs GGUF models in this process, behind llama.cpp's OpenAI-compatible server on a loopback port."""

import os
import secrets
import threading
from concurrent.futures import Future
from pathlib import Path
from typing import TYPE_CHECKING

from judgestack_core.errors import JudgestackError, Unavailable

if TYPE_CHECKING:
    from judgestack_core.providers.connection import Address

SLOTS = 2
CONTEXT_TOKENS = 8192


class EmbeddedModels:
    def __init__(self) -> None:
        self._started: dict[str, Future[Address]] = {}
        self._servers: list[object] = []
        self._lock = threading.Lock()

    def start(self, name: str) -> Future[Address]:
        """Downloads and loads the model in the background, once. After a failure, the next call tries again."""
        with self._lock:
            started = self._started.get(name)
            if started is None or (started.done() and started.exception()):
                started = self._started[name] = Future()
                threading.Thread(target=self._load, args=(name, started), name="embedded", daemon=True).start()
            return started

    def _load(self, name: str, started: Future[Address]) -> None:
        try:
            from judgestack_local.model_files import gguf_file

            started.set_result(self._serve(gguf_file(name)))
        except ImportError:
            started.set_exception(
                Unavailable("the embedded model needs the `local` extra; install it, or pass --model")
            )
        except JudgestackError as error:
            started.set_exception(error)
        except Exception as error:
            started.set_exception(Unavailable(f"the model {name} could not be loaded: {str(error)[:300]}"))

    def _serve(self, path: Path) -> Address:
        import xllamacpp

        from judgestack_core.providers.connection import Address

        key = secrets.token_urlsafe()
        parameters = xllamacpp.CommonParams()
        parameters.model.path = str(path)
        parameters.hostnames, parameters.port, parameters.api_keys, parameters.ui = ["127.0.0.1"], 0, [key], False
        parameters.n_parallel, parameters.n_ctx = SLOTS, SLOTS * CONTEXT_TOKENS
        parameters.cache_ram_mib, parameters.verbosity, parameters.warmup = 0, 0, False
        parameters.default_template_kwargs = {"enable_thinking": "false"}  # Thinking would take minutes.
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 2
        parameters.cpuparams.n_threads = parameters.cpuparams_batch.n_threads = min(cores, 8)
        server = xllamacpp.Server(parameters)
        self._servers.append(server)
        return Address(f"{server.listening_address}/v1", key)
