"""The Judgestack client. Names load on first use, so that the command line starts quickly."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from judgestack.errors import (
    ApiError,
    AuthenticationError,
    ConflictError,
    ConnectionFailedError,
    EvaluationError,
    InvalidRequestError,
    JobFailedError,
    JudgestackError,
    NotFoundError,
    PermissionDeniedError,
    UnavailableError,
)

if TYPE_CHECKING:
    from judgestack.client import AsyncJudgestack, Judgestack

__all__ = [
    "ApiError",
    "AsyncJudgestack",
    "AuthenticationError",
    "ConflictError",
    "ConnectionFailedError",
    "EvaluationError",
    "InvalidRequestError",
    "JobFailedError",
    "Judgestack",
    "JudgestackError",
    "NotFoundError",
    "PermissionDeniedError",
    "UnavailableError",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'judgestack' has no attribute {name!r}")
    return getattr(import_module("judgestack.client"), name)
