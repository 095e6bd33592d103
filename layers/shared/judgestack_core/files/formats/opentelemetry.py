"""OTLP as JSON: the collector's file exporter, Tempo's and Grafana's downloads, and Phoenix's OTLP spans."""

from typing import Any

from judgestack_core.domain.judges.filters import look_up
from judgestack_core.domain.traces.span import Event, Span
from judgestack_core.domain.traces.trace import Arrival
from judgestack_core.files import otlp

_SPAN_FIELDS = {"id", "parent_id", "name", "start", "end", "error", "attributes", "dropped"}


def read(row: dict[str, Any]) -> list[dict[str, Any]] | None:
    if "resourceMetrics" in row:
        return []
    if "resourceLogs" in row:
        arrivals, problems = otlp.read_logs(otlp.from_json(row, otlp.LOGS))
    elif (groups := _groups(row)) is not None:
        arrivals, problems = otlp.read_spans(otlp.from_json({"resourceSpans": groups}, otlp.TRACES))
    else:
        return None
    if problems:
        raise ValueError(problems[0])
    return list(map(_part, arrivals))


def _groups(row: dict[str, Any]) -> list[Any] | None:
    if {"trace_id", "span_id", "start_time_unix_nano"} <= row.keys():
        ids = {
            "traceId": row.pop("trace_id"),
            "spanId": row.pop("span_id"),
            "parentSpanId": row.pop("parent_span_id", None),
        }
        return [{"scopeSpans": [{"spans": [row | ids]}]}]
    groups = row.get("resourceSpans") or row.get("batches") or look_up(row, "trace.resourceSpans")
    if not isinstance(groups, list) or not all(isinstance(group, dict) for group in groups):
        return None
    # Grafana writes the name that scopes had before OTLP 0.15.
    return [{"scopeSpans": group.get("instrumentationLibrarySpans")} | group for group in groups]


def _part(arrival: Arrival) -> dict[str, Any]:
    piece = arrival.piece
    logged = [{"id": event.span_id, "events": [_event(event)]} for event in piece.events or ()]
    return {"id": arrival.trace_id, **piece.fields, "spans": [*map(_span, piece.spans or ()), *logged]}


def _span(span: Span) -> dict[str, Any]:
    written = span.model_dump(include=_SPAN_FIELDS, exclude_none=True)
    return written | {"events": list(map(_event, span.events))} if span.events else written


def _event(event: Event) -> dict[str, Any]:
    return event.model_dump(include={"name", "body", "attributes"})
