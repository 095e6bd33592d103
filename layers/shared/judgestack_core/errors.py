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


class EvaluationFailed(JudgestackError):
    """The model gave no usable verdict."""

    code = "evaluation_failed"
