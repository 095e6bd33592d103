"""The Vercel AI SDK, in its own `ai.*` attributes. From version 7 it can also follow OpenTelemetry."""

from judgestack_core.domain.jsontext import unwrap
from judgestack_core.domain.traces.message import first_of
from judgestack_core.domain.traces.span import Span, Step

CONTENT = ("ai.prompt", "ai.response.text", "ai.response.object", "ai.response.toolCalls", "ai.toolCall.", "ai.result.")


def read(span: Span) -> Step | None:
    attributes = span.attributes
    operation = str(attributes.get("ai.operationId", ""))
    if operation == "ai.toolCall":
        return Step(
            "tool",
            first_of(attributes, "ai.toolCall.args", "ai.toolCall.input"),
            first_of(attributes, "ai.toolCall.result", "ai.toolCall.output"),
            tool_name=str(attributes.get("ai.toolCall.name")),
            call_id=str(attributes.get("ai.toolCall.id", "")) or None,
        )
    if not operation.startswith(("ai.generate", "ai.stream")):
        return None
    text = first_of(attributes, "ai.response.text", "ai.response.object", "ai.result.text", "ai.result.object")
    calls = unwrap(first_of(attributes, "ai.response.toolCalls", "ai.result.toolCalls"))
    answered = {"role": "assistant", "content": text, "tool_calls": calls} if text or calls else None
    if operation.endswith((".doGenerate", ".doStream")):
        return Step("llm", attributes.get("ai.prompt.messages"), answered)
    # Plain text is the run's `output` as it is. An object stays in its message, to be read whole as the answer.
    is_plain = not calls and isinstance(unwrap(text), str)
    return Step("agent", attributes.get("ai.prompt"), text if is_plain else answered)
