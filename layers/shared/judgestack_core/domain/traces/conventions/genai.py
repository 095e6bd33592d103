"""OpenTelemetry's GenAI conventions: content in attributes, in one details event, or in an event a message."""

from typing import Any

from judgestack_core.domain.jsontext import unwrap
from judgestack_core.domain.traces.message import first_of
from judgestack_core.domain.traces.span import Event, Kind, Span, Step, listed

CONTENT = (
    *("gen_ai.input.messages", "gen_ai.output.messages", "gen_ai.system_instructions"),
    *("gen_ai.tool.call.arguments", "gen_ai.tool.call.result"),
    *("pydantic_ai.all_messages", "final_result"),
    *("gen_ai.retrieval.documents", "gen_ai.retrieval.query.text"),
)
_MESSAGE_EVENTS = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}
_NOT_MODEL_CALLS: dict[str, Kind] = {"invoke_agent": "agent", "invoke_workflow": "agent"}
_NOT_MODEL_CALLS |= {"execute_event_loop_cycle": "other", "execute_task": "other"}


def read(span: Span) -> Step | None:
    events = [event for event in span.events or () if event.name.startswith("gen_ai.")]
    attributes = dict(span.attributes)
    for event in events:
        attributes |= event.attributes
    operation = attributes.get("gen_ai.operation.name")
    if operation == "execute_tool":
        return _tool(span, attributes, events)
    if operation == "retrieval" or "gen_ai.retrieval.documents" in attributes:
        found = attributes.get("gen_ai.retrieval.documents")
        return Step("retrieval", attributes.get("gen_ai.retrieval.query.text"), found)
    said = [
        {"role": _MESSAGE_EVENTS[event.name]} | _payload(event) for event in events if event.name in _MESSAGE_EVENTS
    ]
    asked = first_of(attributes, "gen_ai.input.messages", "gen_ai.prompt") or listed(span, said)
    answered = first_of(attributes, "gen_ai.output.messages", "gen_ai.completion") or _first_choice(events)
    if operation in ("embeddings", "create_agent") or not (operation or asked or answered):
        return None
    if str(operation) in _NOT_MODEL_CALLS and answered is None:
        answered = attributes.get("final_result")  # Pydantic AI's name for it.
    system = attributes.get("gen_ai.system_instructions")
    return Step(_NOT_MODEL_CALLS.get(str(operation), "llm"), asked or None, answered, system)


def _tool(span: Span, attributes: dict[str, Any], events: list[Event]) -> Step:
    name, call_id = str(attributes.get("gen_ai.tool.name", span.name)), attributes.get("gen_ai.tool.call.id")
    if name.startswith("(merged"):  # Google's ADK repeats there the results of calls that ran side by side.
        return Step("other")
    # Strands writes a tool's arguments and result as it does a model call's.
    written = {event.name: _payload(event) for event in events}
    return Step(
        "tool",
        attributes.get("gen_ai.tool.call.arguments", written.get("gen_ai.tool.message", {}).get("content")),
        attributes.get("gen_ai.tool.call.result", written.get("gen_ai.choice", {}).get("message")),
        tool_name=name,
        call_id=None if call_id is None else str(call_id),
    )


def _payload(event: Event) -> dict[str, Any]:
    """A log record has a body; a span event has only attributes."""
    body = unwrap(event.attributes.get("gen_ai.event.content", event.attributes) if event.body is None else event.body)
    return body if isinstance(body, dict) else {"content": body}


def _first_choice(events: list[Event]) -> Any:
    choices = [_payload(event) for event in events if event.name == "gen_ai.choice"]
    if not choices:
        return None
    message = unwrap(choices[0].get("message"))
    if not isinstance(message, dict):
        message = {"content": message}
    return {"role": "assistant", "tool_calls": choices[0].get("tool_calls")} | message
