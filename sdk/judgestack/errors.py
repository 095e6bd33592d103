"""Every error that the client raises. `code` is the server's stable name for the cause."""

from judgestack_core.errors import JudgestackError as JudgestackError


class ConnectionFailedError(JudgestackError):
    """No reply came, even after retries. Its code is `timeout` if the server was reached and was too slow."""

    code = "connection_failed"


class JobFailedError(JudgestackError):
    """A job that was waited for failed, was cancelled, or took too long."""

    code = "job_failed"


class ApiError(JudgestackError):
    def __init__(self, message: str, code: str, status_code: int = 0) -> None:
        super().__init__(message, code)
        self.status_code = status_code

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.message, self.code, self.status_code)


class InvalidRequestError(ApiError):
    pass


class AuthenticationError(ApiError):
    pass


class PermissionDeniedError(ApiError):
    pass


class NotFoundError(ApiError):
    pass


class ConflictError(ApiError):
    pass


class EvaluationError(ApiError):
    """The model gave no usable verdict."""


class UnavailableError(ApiError):
    """The service could not answer, even after retries."""
