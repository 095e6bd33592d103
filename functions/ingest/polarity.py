"""Turns the events that Polarity's client sends into a piece for each trace."""

from collections import defaultdict
from typing import Any

import pydantic_core
from pydantic import Field

from judgestack_core.api.common import Rejection
from judgestack_core.domain import jsontext
from judgestack_core.domain.base import Record, validate
from judgestack_core.domain.times import Moment
from judgestack_core.domain.traces.conventions import plain
from judgestack_core.domain.traces.gaps import CLIENT_CUT_MARK
from judgestack_core.domain.traces.json_format import check_id
from judgestack_core.domain.traces.span import Span
from judgestack_core.domain.traces.trace import Arrival, Piece
from judgestack_core.errors import Invalid


class Event(Record):
    ts: Moment
    event_type: str
    span_id: str
    phase: str = ""
    tool: str = ""
    parent_span_id: str | None = None
    root_span_id: str | None = None
    status: str = "ok"
    error_type: str | None = None
    duration_ms: float = Field(0, ge=0, allow_inf_nan=False)
    input: Any = None
    output: Any = None
    metadata: dict[str, Any] | None = None


def read_events(listed: Any) -> tuple[list[Arrival], list[Rejection]]:
    if not isinstance(listed, list):
        raise Invalid("events: expected a list")
    spans: dict[str, list[Span]] = defaultdict(list)
    roots: dict[str, str] = {}
    rejected = []
    for position, given in enumerate(listed):
        try:
            event = validate(Event, given)
            # A `tool_use` event names only its model call, which comes before it in the same batch.
            root = check_id(
                event.root_span_id or roots.get(event.parent_span_id or "") or event.parent_span_id or event.span_id
            )
        except Invalid as error:
            rejected.append(Rejection(index=position, code=error.code, error=error.message))
            continue
        roots[event.span_id] = root
        if event.event_type in ("tool_call", "llm_call"):
            spans[root].append(_span(event, root))
    return [Arrival(root, "polarity", _piece(root, each)) for root, each in spans.items()], rejected


def _piece(root: str, spans: list[Span]) -> Piece:
    # Only model calls carry the caller's metadata, so it is lifted to the trace.
    metadata = {
        key: value
        for span in spans
        for key, value in span.attributes.items()
        if not key.startswith(("judgestack.", "gen_ai.usage"))
    }
    ends = any(span.id == root and span.end is not None for span in spans)
    return Piece(fields={"metadata": metadata}, spans=spans, timestamp=min(span.start for span in spans), ends=ends)


def _span(event: Event, root: str) -> Span:
    has_ended, is_error = event.phase != "start", event.status == "error"
    # On an error, `output` holds the exception's text, which is not an answer.
    output = None if is_error else event.output
    if event.event_type == "llm_call":
        content = plain.attributes("llm", _whole_messages(event.input), _answer(output))
    else:
        # `@traced` marks any function. One that calls no model is taken for a tool.
        content = plain.attributes("other" if event.span_id == root else "tool_unless_parent", event.input, output)
    return Span(
        id=event.span_id,
        parent_id=event.parent_span_id or None,
        name=event.tool,
        start=min(max(event.ts - event.duration_ms / 1000, 0), event.ts),
        end=event.ts if has_ended else None,
        error=jsontext.as_text(event.output or event.error_type or "error") if is_error else None,
        attributes=(event.metadata or {}) | content,
    )


def _whole_messages(sent: Any) -> Any:
    """The client cuts the messages' JSON at 4,000 characters. What came before is kept, and the cut is marked."""
    if not isinstance(sent, str) or not sent.startswith("[") or isinstance(jsontext.unwrap(sent), list):
        return sent
    try:
        salvaged = [
            each for each in pydantic_core.from_json(sent, allow_partial="trailing-strings") if isinstance(each, dict)
        ]
    except ValueError:
        return sent
    messages = [each for each in salvaged if each.get("content") or each.get("tool_calls")]
    if not messages:
        return sent
    if messages[-1] is salvaged[-1] and isinstance(messages[-1].get("content"), str):
        messages[-1]["content"] += CLIENT_CUT_MARK
    if all(each.get("role") != "user" for each in messages):
        messages.append({"role": "user", "content": CLIENT_CUT_MARK.strip()})
    return messages


def _answer(output: Any) -> Any:
    """The client appends tool calls to the text, as a last line of JSON."""
    if not isinstance(output, str):
        return output
    text, _, last = output.rpartition("\n")
    summary = jsontext.unwrap(last)
    calls = summary.get("tool_calls") if isinstance(summary, dict) else None
    if not isinstance(calls, list):
        return {"role": "assistant", "content": output}
    named = [{"name": each.get("tool"), "arguments": each.get("args")} for each in calls if isinstance(each, dict)]
    return {"role": "assistant", "content": text, "tool_calls": named}
