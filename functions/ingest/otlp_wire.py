"""OTLP/HTTP's two encodings. Both are read into the same protobuf messages, and answered in kind."""

import base64
from importlib import import_module
from typing import Any, NamedTuple

from judgestack_core.domain import limits
from judgestack_core.errors import JudgestackError, Malformed, TooLarge
from judgestack_core.http.request import Request
from judgestack_core.http.responses import Reply

PROTOBUF = "application/x-protobuf"
_ID_FIELDS = ("traceId", "spanId", "parentSpanId")
_RPC_CODES = {401: 16, 403: 7, 404: 5, 413: 8, 429: 8, 503: 14}
_INVALID_ARGUMENT = 3


class Signal(NamedTuple):
    package: str
    name: str
    levels: tuple[str, str, str]
    rejected: str

    def message(self, kind: str) -> Any:
        # Imported on first use, so that a service which only gets our own JSON never loads protobuf.
        module = import_module(f"opentelemetry.proto.collector.{self.package}.v1.{self.package}_service_pb2")
        return getattr(module, f"Export{self.name}Service{kind}")()


TRACES = Signal("trace", "Trace", ("resourceSpans", "scopeSpans", "spans"), "rejected_spans")
LOGS = Signal("logs", "Logs", ("resourceLogs", "scopeLogs", "logRecords"), "rejected_log_records")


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
    from google.protobuf import json_format
    from google.protobuf.message import DecodeError

    message = signal.message("Request")
    try:
        if _is_protobuf(request):
            _check_padding(request.body)
            message.ParseFromString(request.body)
        else:
            _recode_ids(request.json, signal.levels)
            json_format.ParseDict(request.json, message, ignore_unknown_fields=True)
    except (DecodeError, json_format.ParseError, TypeError, AttributeError, ValueError) as error:
        raise Malformed(f"the body is not a valid OTLP export: {str(error)[:200]}", "malformed_otlp") from None
    return message


def _check_padding(data: bytes) -> None:
    """An empty record takes two bytes on the wire, and hundreds once it is parsed. These are fields 1 and 2."""
    if data.count(b"\x0a\x00") + data.count(b"\x12\x00") > limits.EMPTY_RECORDS:
        raise TooLarge(f"the export has more than {limits.EMPTY_RECORDS:,} empty records", "too_many_values")


def _recode_ids(document: dict[str, Any], levels: tuple[str, ...]) -> None:
    """OTLP writes ids in hex, where protobuf's JSON parser expects base64. A bad id costs only its own record."""
    records = [document]
    for level in levels:
        records = [child for parent in records for child in parent.get(level) or ()]
    for record in records:
        record.pop("links", None)
        for field in _ID_FIELDS:
            try:
                record[field] = base64.b64encode(bytes.fromhex(record.get(field) or "")).decode()
            except (ValueError, TypeError):
                record[field] = ""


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
