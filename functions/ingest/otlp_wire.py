"""OTLP/HTTP's two encodings. Both are read into the same protobuf messages, and answered in kind."""

from typing import Any

from judgestack_core.domain import limits
from judgestack_core.errors import JudgestackError, TooLarge
from judgestack_core.files import otlp
from judgestack_core.files.otlp import Signal
from judgestack_core.http.request import Request
from judgestack_core.http.responses import Reply

PROTOBUF = "application/x-protobuf"
_RPC_CODES = {401: 16, 403: 7, 404: 5, 413: 8, 429: 8, 503: 14}
_INVALID_ARGUMENT = 3


def _is_protobuf(request: Request) -> bool:
    return request.media_type in (PROTOBUF, "application/protobuf")


def is_otlp(request: Request) -> bool:
    """An empty JSON object is an empty export."""
    if _is_protobuf(request):
        return True
    return isinstance(request.json, dict) and ("resourceSpans" in request.json or request.body.strip() == b"{}")


def looks_like_otlp(request: Request) -> bool:
    """For a request that may not be readable."""
    if (
        _is_protobuf(request)
        or request.path.endswith("/logs")
        or "otlp" in request.headers.get("user-agent", "").lower()
    ):
        return True
    try:
        return b'"resourceSpans"' in request.body[:200]
    except JudgestackError:
        return False


def decode(request: Request, signal: Signal) -> Any:
    if not _is_protobuf(request):
        return otlp.from_json(request.json, signal)
    _check_padding(request.body)
    return otlp.from_protobuf(request.body, signal)


def _check_padding(data: bytes) -> None:
    """An empty record takes two bytes on the wire, and hundreds once it is parsed. These are fields 1 and 2."""
    if data.count(b"\x0a\x00") + data.count(b"\x12\x00") > limits.EMPTY_RECORDS:
        raise TooLarge(f"the export has more than {limits.EMPTY_RECORDS:,} empty records", "too_many_values")


def _encode(request: Request, message: Any, status: int, headers: dict[str, str]) -> Reply[Any]:
    if _is_protobuf(request):
        return Reply(message.SerializeToString(), status, headers, PROTOBUF)
    from google.protobuf import json_format

    return Reply(json_format.MessageToDict(message), status, headers)


def success(request: Request, signal: Signal, problems: list[str]) -> Reply[Any]:
    response = signal.message("Response")
    if problems:
        setattr(response.partial_success, signal.rejected, len(problems))
        response.partial_success.error_message = problems[0]
    return _encode(request, response, 200, {})


def failure(request: Request, plain: Reply[Any]) -> Reply[Any]:
    from google.rpc.status_pb2 import Status

    status = plain.status or 400
    return _encode(
        request,
        Status(code=_RPC_CODES.get(status, _INVALID_ARGUMENT), message=plain.body["error"]),
        status,
        plain.headers,
    )
