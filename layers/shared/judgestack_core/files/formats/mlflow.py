"""MLflow's traces: `Trace.to_json`, or a row of `search_traces`."""

from typing import Any

from judgestack_core.domain.jsontext import unwrap
from judgestack_core.domain.judges.filters import look_up
from judgestack_core.domain.traces.message import first_of


def read(row: dict[str, Any]) -> dict[str, Any] | None:
    trace = unwrap(row.get("trace")) or row
    info, spans = look_up(trace, "info"), look_up(trace, "data.spans")
    if not isinstance(info, dict) or not isinstance(spans, list):
        return None
    places = (info.get(name) for name in ("trace_metadata", "request_metadata", "tags"))
    described = {key: value for place in places if isinstance(place, dict) for key, value in place.items()}
    return {
        "id": first_of(info, "trace_id", "request_id"),
        "timestamp": first_of(info, "request_time", "timestamp_ms"),
        "user_id": described.get("mlflow.trace.user"),
        "session_id": described.get("mlflow.trace.session"),
        "metadata": {key: value for key, value in described.items() if not key.startswith("mlflow.")},
        "spans": [_span(span) for span in spans if isinstance(span, dict)],
    }


def _span(span: dict[str, Any]) -> dict[str, Any]:
    """MLflow 2 and 3 have different names for most of this."""
    has_failed = "ERROR" in str(look_up(span, "status.code") or span.get("status_code"))
    message = look_up(span, "status.message") or span.get("status_message") or "error"
    return {
        "id": span.get("span_id") or look_up(span, "context.span_id"),
        "parent_id": first_of(span, "parent_span_id", "parent_id"),
        "name": span.get("name") or "",
        "start": first_of(span, "start_time_unix_nano", "start_time"),
        "end": first_of(span, "end_time_unix_nano", "end_time"),
        "error": message if has_failed else None,
        "attributes": span.get("attributes"),
    }
