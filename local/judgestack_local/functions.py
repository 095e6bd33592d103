"""The stack's functions, and which of them gets each route and queue. A test holds this to template.yaml."""

from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple

from judgestack_core.http.api import pattern_of
from judgestack_core.ports.queues import QueueName

Handler = Callable[[dict[str, Any], Any], Any]

ROUTES = {
    "POST /v1/judges/{judge_id}/evaluate": "evaluate",
    "POST /v1/try": "evaluate",
    "POST /v1/verdicts/{verdict_id}/explain": "evaluate",
    "POST /v1/models/check": "evaluate",
    "POST /v1/judges/{judge_id}/verdicts": "ingest",
    "POST /v1/traces": "ingest",
    "POST /v1/logs": "ingest",
    "ANY /api/v1/{proxy+}": "stratix",
    "GET /": "dashboard",
    "GET /app": "dashboard",
    "ANY /app/{proxy+}": "dashboard",
}
DEFAULT_FUNCTION = "crud"
_PATTERNS = [(key.split()[0], pattern_of(key.split()[1]), name) for key, name in ROUTES.items()]


class Source(NamedTuple):
    function: str
    batch_size: int
    places: int
    """Local mode's own: how many small batches may run at once."""


SOURCES: dict[QueueName, Source] = {
    "traces": Source("fanout", 25, 6),
    "scoring": Source("score", 5, 256),
    "alerts": Source("alerts", 5, 64),
}


@cache
def handler_of(function: str) -> Handler:
    handler: Handler = import_module(f"judgestack_functions.{function}.app").handler
    return handler


def load_all() -> None:
    """Imports what Lambda defers. Here, the first burst of traffic would wait for it."""
    for function in {DEFAULT_FUNCTION, *ROUTES.values(), *(source.function for source in SOURCES.values())}:
        handler_of(function)
    for module in ("judgestack_core.providers.proxy", "pyqwest"):
        import_module(module)


def function_for(method: str, path: str) -> str:
    return next(
        (name for verb, pattern, name in _PATTERNS if verb in (method, "ANY") and pattern.match(path)), DEFAULT_FUNCTION
    )
