"""Every error that Judgestack raises on purpose. Each carries a stable code and says what to do."""


class JudgestackError(Exception):
    code = "error"

    def __init__(self, message: str, code: str | None = None, *, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.code = code or self.code
        self.retry_after = retry_after


class Malformed(JudgestackError):
    """The bytes cannot be read at all."""

    code = "malformed_request"


class Invalid(JudgestackError):
    """The request was read, and breaks a rule."""

    code = "invalid_request"


class Unauthorized(JudgestackError):
    code = "unauthorized"


class Forbidden(JudgestackError):
    code = "forbidden"


class NotFound(JudgestackError):
    code = "not_found"


class NotSupported(NotFound):
    code = "not_supported"


class Conflict(JudgestackError):
    code = "conflict"


class TooLarge(JudgestackError):
    code = "too_large"


class UnsupportedMedia(JudgestackError):
    code = "unsupported_media_type"


class Unavailable(JudgestackError):
    """The same request may work later."""

    code = "unavailable"


class Unreadable(JudgestackError):
    """Something stored is damaged."""

    code = "unreadable_item"


class EvaluationFailed(JudgestackError):
    """The model gave no usable verdict."""

    code = "evaluation_failed"


EVALUATION_FAILURE_CODES = frozenset(
    {"evaluation_failed", "cancelled"}
    | {"rate_limited", "provider_unavailable", "provider_unreachable", "connection_lost", "provider_timeout"}
    | {"model_busy", "model_loading", "provider_credentials", "provider_billing", "model_not_found"}
    | {"input_too_large", "setting_rejected", "request_rejected", "model_refused", "output_truncated", "empty_reply"}
    | {"unreadable_reply", "missing_field", "invalid_verdict", "unknown_category", "score_out_of_range"}
    | {"ambiguous_verdict", "copied_verdict"}
)
"""The codes that `EvaluationFailed` comes with, by which a client knows it."""
