"""Replies, and the one map from errors to statuses."""

import math
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote

from judgestack_core import errors
from judgestack_core.domain import jsontext
from judgestack_core.errors import JudgestackError

JSON = "application/json"

_STATUSES: dict[type, int] = {
    errors.Malformed: 400,
    errors.Unauthorized: 401,
    errors.Forbidden: 403,
    errors.NotFound: 404,
    errors.Conflict: 409,
    errors.TooLarge: 413,
    errors.UnsupportedMedia: 415,
    errors.Invalid: 422,
    errors.EvaluationFailed: 502,
    errors.Unavailable: 503,
    JudgestackError: 500,
}
_STATUSES_BY_CODE = {
    "method_not_allowed": 405,
    "input_too_large": 413,
    "setting_rejected": 422,
    "rate_limited": 429,
    "model_busy": 503,
    "model_loading": 503,
    "cancelled": 503,
    "provider_timeout": 504,
}


@dataclass
class Reply[T]:
    """What a route returns when it needs more than a JSON body."""

    body: T
    status: int | None = None
    headers: dict[str, str] = field(default_factory=dict)
    media_type: str = JSON
    cookies: list[str] = field(default_factory=list)


def status_of(error: JudgestackError) -> int:
    return _STATUSES_BY_CODE.get(error.code) or next(
        _STATUSES[kind] for kind in type(error).__mro__ if kind in _STATUSES
    )


def error_reply(error: JudgestackError) -> Reply[Any]:
    headers = {"retry-after": str(math.ceil(error.retry_after))} if error.retry_after else {}
    if isinstance(error, errors.Unauthorized):
        headers["www-authenticate"] = "Bearer"
    return Reply({"error": jsontext.storable(error.message), "code": error.code}, status_of(error), headers)


def cursor_header(cursor: str | None) -> dict[str, str]:
    """Escaped, so that it can go into the next request's query as it is."""
    return {"x-next-cursor": quote(cursor, safe="")} if cursor else {}
