"""Sends verdicts to the operator's OTLP endpoint, as OpenTelemetry's `gen_ai.evaluation.result` events."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple
from urllib.parse import unquote

from judgestack_core.api.verdicts import Verdict
from judgestack_core.errors import Unavailable
from judgestack_core.files import otlp

TIMEOUT_SECONDS = 20


class Result(NamedTuple):
    verdict: Verdict
    judge_name: str
    span_id: str | None


_LABELS = {True: "pass", False: "fail"}


def encode(results: Iterable[Result], workspace_id: str) -> bytes:
    export = otlp.LOGS.message("Request")
    group = export.resource_logs.add()
    _set(group.resource.attributes, {"service.name": "judgestack", "judgestack.workspace.id": workspace_id})
    logs = group.scope_logs.add()
    logs.scope.name = otlp.OWN_SCOPE
    for verdict, judge_name, span_id in results:
        record = logs.log_records.add(event_name=otlp.EVALUATION_EVENT, time_unix_nano=int(verdict.created_at * 1e9))
        record.observed_time_unix_nano = record.time_unix_nano
        if re.fullmatch(r"[0-9a-f]{32}", verdict.trace_id or ""):
            record.trace_id = bytes.fromhex(verdict.trace_id or "")
            record.span_id = bytes.fromhex(span_id) if span_id and re.fullmatch(r"[0-9a-f]{16}", span_id) else b""
        _set(record.attributes, _attributes(verdict, judge_name))
    return bytes(export.SerializeToString())


def _attributes(verdict: Verdict, judge_name: str) -> dict[str, Any]:
    is_binary = verdict.passed is not None
    return {
        "event.name": otlp.EVALUATION_EVENT,  # Older receivers drop the record's own field for it.
        "gen_ai.evaluation.name": judge_name,
        "gen_ai.evaluation.score.value": float(bool(verdict.passed)) if is_binary else verdict.score,
        "gen_ai.evaluation.score.label": _LABELS[bool(verdict.passed)] if is_binary else verdict.category,
        "gen_ai.evaluation.explanation": verdict.reason,
        "judgestack.verdict.id": verdict.id,
        "judgestack.judge.id": verdict.judge_id,
        "judgestack.judge.version": verdict.judge_version,
        "judgestack.trace.id": verdict.trace_id,
        "judgestack.origin": verdict.origin,
    } | {f"judgestack.dimension.{key}": value for key, value in verdict.dimensions.items()}


def _set(pairs: Any, attributes: dict[str, Any]) -> None:
    fields = {str: "string_value", int: "int_value", float: "double_value"}
    for key, value in attributes.items():
        if value is not None:
            setattr(pairs.add(key=key).value, fields[type(value)], value)


def post(endpoint: str, written_headers: str, body: bytes) -> None:
    """`written_headers` are as in OTEL_EXPORTER_OTLP_HEADERS."""
    import httpx

    pairs = (each.partition("=") for each in written_headers.split(",") if each.strip())
    headers = {name.strip(): unquote(value.strip()) for name, _, value in pairs}
    url = f"{endpoint.rstrip('/').removesuffix('/v1/logs')}/v1/logs"
    try:
        with httpx.stream(
            "POST",
            url,
            content=body,
            headers=headers | {"content-type": "application/x-protobuf"},
            timeout=TIMEOUT_SECONDS,
        ) as response:
            status = response.status_code
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise Unavailable("the OTLP endpoint cannot be reached", f"push_{type(error).__name__}") from None
    if not 200 <= status < 300:
        raise Unavailable(f"the OTLP endpoint answered {status}", f"push_{status}")
