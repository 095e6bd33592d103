"""Amazon Bedrock's model invocation logs, from S3 or CloudWatch."""

from typing import Any

from judgestack_core.domain.jsontext import unwrap
from judgestack_core.domain.judges.filters import look_up
from judgestack_core.domain.traces.gaps import NOT_RECORDED
from judgestack_core.domain.traces.message import first_of


def read(row: dict[str, Any]) -> dict[str, Any] | None:
    wrapped = first_of(row, "message", "@message")
    log = unwrap(wrapped) if "ModelInvocationLog" in str(wrapped) else row
    if not isinstance(log, dict) or log.get("schemaType") != "ModelInvocationLog":
        return None
    own = log.get("requestMetadata")
    call = {"name": log.get("operation") or "", "kind": "llm", "error": log.get("errorCode")}
    return {
        "id": log.get("requestId"),
        "timestamp": log.get("timestamp"),
        "metadata": {"model": log.get("modelId"), "region": log.get("region")} | (own if isinstance(own, dict) else {}),
        "spans": [call | {"id": "call", "input": _body(log, "input"), "output": _body(log, "output")}],
    }


def _body(log: dict[str, Any], side: str) -> Any:
    """A body of over 100 KB is in a file of its own, which the log only names."""
    body = look_up(log, f"{side}.{side}BodyJson")
    return NOT_RECORDED if body is None and look_up(log, f"{side}.{side}BodyS3Path") else body
