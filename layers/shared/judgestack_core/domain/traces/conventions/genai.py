"""OpenTelemetry's GenAI conventions: content in attributes, in one details event, or in an event a message."""

from typing import Any

from judgestack_core.domain.jsontext import unwrap
from judgestack_core.domain.traces.messages import first_of
from judgestack_core.domain.traces.span import Event, Span, Step

CONTENT = (
    *("gen_ai.input.messages", "gen_ai.output.messages", "gen_ai.system_instructions"),
    *("gen_ai.tool.call.arguments", "gen_ai.tool.call.result"),
    *("pydantic_ai.all_messages", "final_result"),
)
_MESSAGE_EVENTS = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}
_NOT_MODEL_CALLS = ("invoke_agent", "invoke_workflow")


def read(span: Span) -> Step | None:
    events = [event for event in span.events or () if event.name.startswith("gen_ai.")]
    attributes = dict(span.attributes)
    for event in events:
        attributes |= event.attributes
    operation = attributes.get("gen_ai.operation.name")
    if operation == "execute_tool":
        call_id = attributes.get("gen_ai.tool.call.id")
        return Step(
            "tool",
            attributes.get("gen_ai.tool.call.arguments"),
            attributes.get("gen_ai.tool.call.result"),
            tool_name=str(attributes.get("gen_ai.tool.name", span.name)),
            call_id=None if call_id is None else str(call_id),
        )
    asked = first_of(attributes, "gen_ai.input.messages", "gen_ai.prompt") or [
        {"role": _MESSAGE_EVENTS[event.name]} | _payload(event) for event in events if event.name in _MESSAGE_EVENTS
    ]
    answered = first_of(attributes, "gen_ai.output.messages", "gen_ai.completion") or _first_choice(events)
    if operation in ("embeddings", "retrieval", "create_agent") or not (operation or asked or answered):
        return None
    if operation in _NOT_MODEL_CALLS and answered is None:
        answered = attributes.get("final_result")  # Pydantic AI's name for it.
    system = attributes.get("gen_ai.system_instructions")
    return Step("other" if operation in _NOT_MODEL_CALLS else "model", asked or None, answered, system)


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
