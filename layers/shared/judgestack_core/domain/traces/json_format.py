"""Reads a trace in Judgestack's own JSON: any object, of which a few fields have a meaning."""

from typing import Any

from judgestack_core.domain import jsontext, limits
from judgestack_core.domain.identifiers import digest
from judgestack_core.domain.times import parse_moment
from judgestack_core.domain.traces.conventions import plain
from judgestack_core.domain.traces.message import first_of
from judgestack_core.domain.traces.span import Event, Span, kind_named
from judgestack_core.domain.traces.trace import SESSION_PREFIX, Arrival, Piece, Source
from judgestack_core.errors import Invalid


def read_trace(given: Any, fallback_id: str, source: Source = "json") -> Arrival:
    if not isinstance(given, dict):
        raise Invalid('a trace must be a JSON object, such as {"input": ..., "output": ...}')
    fields = dict(given)
    named, stamp, complete = fields.pop("id", None), fields.pop("timestamp", None), fields.pop("complete", True)
    if not isinstance(complete, bool):
        raise Invalid("complete: must be true or false")
    if not isinstance(fields.get("metadata"), dict | None):
        raise Invalid("metadata: must be an object")
    timestamp = None if jsontext.is_blank(stamp) else _moment("timestamp", stamp)
    spans = _read_spans(fields.pop("spans")) if _has_spans(fields) else None
    fields = _read_agent_events(fields)
    piece = Piece(fields=fields, spans=spans, timestamp=timestamp, ends=complete)
    named = fields.get("trace_id") if jsontext.is_blank(named) else named
    if jsontext.is_blank(named):
        # The same content at the same instant is the same trace, sent again. Without a time it may not be.
        named = f"trc_{digest(jsontext.dump(piece))}" if timestamp is not None else fallback_id
    return Arrival(check_id(named), source, piece)


def check_id(named: Any) -> str:
    if isinstance(named, bool) or not isinstance(named, str | int):
        raise Invalid("id: must be a string")
    trace_id = str(named)
    if len(trace_id) > limits.ID_LENGTH or not trace_id.isprintable():
        raise Invalid(f"id: must be at most {limits.ID_LENGTH} printable characters")
    if "?" in trace_id:
        raise Invalid("id: must not hold '?', since API Gateway cuts a path there and would reach another trace")
    if trace_id.startswith(SESSION_PREFIX):
        raise Invalid(f"id: ids that start with '{SESSION_PREFIX}' name whole sessions")
    return trace_id


def _moment(field: str, value: Any) -> float:
    try:
        return parse_moment(value)
    except ValueError as error:
        raise Invalid(f"{field}: {error}") from None


def _has_spans(fields: dict[str, Any]) -> bool:
    spans = fields.get("spans")
    return isinstance(spans, list) and all(isinstance(span, dict) and "name" in span for span in spans)


def _read_spans(listed: list[dict[str, Any]]) -> list[Span]:
    spans = []
    for position, given in enumerate(listed):
        attributes = given["attributes"] if isinstance(given.get("attributes"), dict) else {}
        kind = kind_named(first_of(given, "kind", "type"))
        if "input" in given or "output" in given or (kind != "other" and not attributes):
            attributes = attributes | plain.attributes(kind, given.get("input"), given.get("output"))
        start, end = first_of(given, "start", "start_time", "timestamp"), first_of(given, "end", "end_time")
        parent, error = first_of(given, "parent_id", "parent_span_id"), given.get("error")
        events = _read_events(given.get("events"))
        others = {name: value for name, value in given.items() if name not in _SPAN_FIELDS}
        if events:
            del others["events"]
        spans.append(
            Span(
                id=str(first_of(given, "id", "span_id") or digest(str(position), jsontext.dump(given), length=16)),
                parent_id=parent and str(parent),
                name=str(given["name"]),
                start=0 if start is None else _moment(f"spans.{position}.start", start),
                end=None if end is None else _moment(f"spans.{position}.end", end),
                error=jsontext.as_text(error) if error else None,
                attributes=others | attributes,
                events=events,
                dropped=1 if given.get("dropped") else None,
            )
        )
    return spans


_SPAN_FIELDS = frozenset(
    {"id", "span_id", "parent_id", "parent_span_id", "name", "input", "output", "error", "attributes"}
    | {"start", "start_time", "timestamp", "end", "end_time", "dropped"}
)


def _read_events(listed: Any) -> list[Event] | None:
    """OpenTelemetry's events, as a file of spans has them."""
    events = [
        Event(name=str(each["name"]), body=each.get("body"), attributes=each["attributes"])
        for each in (listed if isinstance(listed, list) else ())
        if isinstance(each, dict) and "name" in each and isinstance(each.get("attributes"), dict)
    ]
    return events or None


def _read_agent_events(fields: dict[str, Any]) -> dict[str, Any]:
    """A run written as `events: [{type, payload}]` is asked by its first input and answers by its last output."""
    events = fields.get("events")
    if not isinstance(events, list):
        return fields

    def said(kind: str, *keys: str) -> list[Any]:
        payloads = [event.get("payload") for event in events if isinstance(event, dict) and event.get("type") == kind]
        return [first_of(each, *keys) or each if isinstance(each, dict) else each for each in payloads]

    asked, answered = said("agent.input", "input", "content", "text"), said("agent.output", "output", "content", "text")
    return ({"input": asked[0]} if asked else {}) | ({"output": answered[-1]} if answered else {}) | fields
