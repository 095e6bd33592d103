"""Turns an OTLP export into a piece for each trace in it."""

import base64
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from judgestack_core.domain.times import END_OF_TIME
from judgestack_core.domain.traces.span import Event, Span
from judgestack_core.domain.traces.trace import Arrival, Piece

STATUS_ERROR = 2
PARENT_IS_REMOTE = 0x300
"""The span flags that say whether the parent is remote, and that it is."""
_BAD_IDS = "a record needs a trace id of 16 bytes and a span id of 8"


def read_spans(export: Any) -> tuple[list[Arrival], list[str]]:
    """The pieces, and the reason for each span that was rejected."""
    spans: dict[str, list[Span]] = defaultdict(list)
    resources: dict[str, dict[str, Any]] = defaultdict(dict)
    problems = []
    for group in export.resource_spans:
        resource = _attributes(group.resource.attributes)
        for span in (span for scope in group.scope_spans for span in scope.spans):
            if not _has_ids(span):
                problems.append(_BAD_IDS)
                continue
            spans[span.trace_id.hex()].append(_span(span))
            resources[span.trace_id.hex()].update(resource)
    arrivals = []
    for trace_id, listed in spans.items():
        piece = Piece(
            fields={"metadata": resources[trace_id]},
            spans=listed,
            timestamp=min((span.start for span in listed if span.start), default=None),
            ends=any(span.is_root for span in listed),
        )
        arrivals.append(Arrival(trace_id, "otlp", piece))
    return arrivals, problems


def read_logs(export: Any) -> tuple[list[Arrival], list[str]]:
    events: dict[str, list[Event]] = defaultdict(list)
    problems = []
    for record in (
        record for group in export.resource_logs for scope in group.scope_logs for record in scope.log_records
    ):
        attributes = _attributes(record.attributes)
        name = record.event_name or str(attributes.get("event.name", ""))
        if not name.startswith("gen_ai.") or name.startswith("gen_ai.evaluation"):
            continue
        if not _has_ids(record):
            problems.append(_BAD_IDS)
            continue
        time = _seconds(record.time_unix_nano or record.observed_time_unix_nano)
        events[record.trace_id.hex()].append(
            Event(span_id=record.span_id.hex(), name=name, time=time, body=_value(record.body), attributes=attributes)
        )
    return [Arrival(trace_id, "otlp", Piece(events=listed)) for trace_id, listed in events.items()], problems


def _has_ids(record: Any) -> bool:
    return len(record.trace_id) == 16 and any(record.trace_id) and len(record.span_id) == 8


def _span(span: Any) -> Span:
    events = [
        Event(name=each.name, time=_seconds(each.time_unix_nano), attributes=_attributes(each.attributes))
        for each in span.events
    ]
    return Span(
        id=span.span_id.hex(),
        parent_id=span.parent_span_id.hex() if any(span.parent_span_id) else None,
        name=span.name,
        start=_seconds(span.start_time_unix_nano),
        end=_seconds(span.end_time_unix_nano),
        error=(span.status.message or "error") if span.status.code == STATUS_ERROR else None,
        attributes=_attributes(span.attributes),
        events=events or None,
        remote_parent=span.flags & PARENT_IS_REMOTE == PARENT_IS_REMOTE or None,
    )


def _seconds(nanoseconds: int) -> float:
    return min(nanoseconds / 1e9, END_OF_TIME)


def _attributes(pairs: Iterable[Any]) -> dict[str, Any]:
    return {pair.key: _value(pair.value) for pair in pairs}


def _value(value: Any) -> Any:
    match kind := value.WhichOneof("value"):
        case None:
            return None
        case "array_value":
            return [_value(each) for each in value.array_value.values]
        case "kvlist_value":
            return _attributes(value.kvlist_value.values)
        case "bytes_value":
            return base64.b64encode(value.bytes_value).decode()
        case _:
            return getattr(value, kind)
