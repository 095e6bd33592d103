"""Reads an OTLP export, from a request or a file, into a piece for each trace in it."""

import base64
import re
from collections import defaultdict
from collections.abc import Iterable
from importlib import import_module
from typing import Any, NamedTuple

from judgestack_core.domain import limits
from judgestack_core.domain.times import END_OF_TIME
from judgestack_core.domain.traces.span import Event, Span
from judgestack_core.domain.traces.trace import Arrival, Piece
from judgestack_core.errors import Malformed, TooLarge

_ID_FIELDS = ("traceId", "spanId", "parentSpanId")
_BASE64_ID = re.compile(r"[\w+/]{11}=|[\w+/]{22}==")
STATUS_ERROR = 2
PARENT_IS_REMOTE = 0x300
"""The span flags that say whether the parent is remote, and that it is."""
EVALUATION_EVENT = "gen_ai.evaluation.result"
OWN_SCOPE = "judgestack"
_BAD_IDS = "a record needs a trace id of 16 bytes and a span id of 8"


class EvaluationEvent(NamedTuple):
    trace_id: str
    span_id: str
    name: str
    score: Any
    label: Any
    explanation: str | None
    time: float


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


def from_protobuf(data: bytes, signal: Signal) -> Any:
    from google.protobuf.message import DecodeError

    message = signal.message("Request")
    try:
        message.ParseFromString(data)
    except DecodeError as error:
        raise _malformed(error) from None
    return message


def from_json(document: dict[str, Any], signal: Signal) -> Any:
    from google.protobuf import json_format

    try:
        _recode_ids(document, signal.levels)
        return json_format.ParseDict(document, signal.message("Request"), ignore_unknown_fields=True)
    except (json_format.ParseError, TypeError, AttributeError, ValueError) as error:
        raise _malformed(error) from None


def _malformed(error: Exception) -> Malformed:
    return Malformed(f"this is not a valid OTLP export: {str(error)[:200]}", "malformed_otlp")


def _recode_ids(document: dict[str, Any], levels: tuple[str, ...]) -> None:
    """OTLP writes ids in hex, where protobuf's JSON parser expects base64. A bad id costs only its own record."""
    records = [document]
    for level in levels:
        records = [child for parent in records for child in parent.get(level) or ()]
    if sum(not record.get("traceId") for record in records) > limits.EMPTY_RECORDS:
        raise TooLarge(f"the export has more than {limits.EMPTY_RECORDS:,} empty records", "too_many_values")
    for record in records:
        record.pop("links", None)
        for field in _ID_FIELDS:
            if _BASE64_ID.fullmatch(str(record.get(field))):  # As Tempo writes them.
                record[field] = record[field].replace("+", "-").replace("/", "_")
                continue
            try:
                record[field] = base64.urlsafe_b64encode(bytes.fromhex(record.get(field) or "")).decode()
            except ValueError, TypeError:
                record[field] = ""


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
        name = _name_of(record)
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


def read_evaluations(export: Any, signal: Signal) -> list[EvaluationEvent]:
    """From log records, or from spans' events. Our own, which a collector has passed back, are left out."""
    found: list[tuple[Any, int, Any]] = []
    if signal is TRACES:
        spans = (span for group in export.resource_spans for scope in group.scope_spans for span in scope.spans)
        events = ((span, event) for span in spans for event in span.events)
        found = [(span, each.time_unix_nano, each) for span, each in events if each.name == EVALUATION_EVENT]
    else:
        scopes = (
            scope for group in export.resource_logs for scope in group.scope_logs if scope.scope.name != OWN_SCOPE
        )
        records = (record for scope in scopes for record in scope.log_records if _name_of(record) == EVALUATION_EVENT)
        found = [(each, each.time_unix_nano or each.observed_time_unix_nano, each) for each in records]
    return [_evaluation(place, _seconds(time), _attributes(each.attributes)) for place, time, each in found]


def _evaluation(place: Any, time: float, attributes: dict[str, Any]) -> EvaluationEvent:
    name, score, label, explanation = (
        attributes.get(f"gen_ai.evaluation.{key}") for key in ("name", "score.value", "score.label", "explanation")
    )
    reason = explanation and str(explanation)[:10_000]
    return EvaluationEvent(place.trace_id.hex(), place.span_id.hex(), str(name or ""), score, label, reason, time)


def _name_of(record: Any) -> str:
    return str(record.event_name or _attributes(record.attributes).get("event.name", ""))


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
        error=(span.status.message or _exception_in(events)) if span.status.code == STATUS_ERROR else None,
        attributes=_attributes(span.attributes),
        events=events or None,
        remote_parent=span.flags & PARENT_IS_REMOTE == PARENT_IS_REMOTE or None,
        dropped=span.dropped_attributes_count + span.dropped_events_count or None,
    )


def _exception_in(events: list[Event]) -> str:
    raised = (event.attributes for event in reversed(events) if event.name == "exception")
    return str(
        next(filter(None, (each.get("exception.message") or each.get("exception.type") for each in raised)), "error")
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
