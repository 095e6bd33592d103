"""OpenInference, as Arize Phoenix's instrumentations write it."""

from typing import Any

from judgestack_core.domain.span import Span, Step, nested

CONTENT = ("llm.input_messages.", "llm.output_messages.", "input.value", "output.value")


def read(span: Span) -> Step | None:
    attributes = span.attributes
    kind = str(attributes.get("openinference.span.kind", "")).upper()
    asked, answered = attributes.get("input.value"), attributes.get("output.value")
    if kind == "LLM":
        asked = _messages(span, "llm.input_messages") or asked
        return Step("model", asked, _messages(span, "llm.output_messages") or answered)
    if kind == "TOOL":
        return Step("tool", asked, answered, tool_name=str(attributes.get("tool.name", span.name)))
    if kind == "EMBEDDING" or not (kind or asked or answered):
        return None
    return Step("other", asked, answered)


def _messages(span: Span, prefix: str) -> list[dict[str, Any]]:
    return [
        message
        | {
            "content": _inner(message.get("contents"), "message_content") or message.get("content"),
            "tool_calls": _inner(message.get("tool_calls"), "tool_call"),
        }
        for message in _inner(nested(span.attributes, prefix), "message")
    ]


def _inner(items: Any, key: str) -> list[dict[str, Any]]:
    """Each list entry is wrapped in an object that has one key."""
    if not isinstance(items, list):
        return []
    return [item[key] for item in items if isinstance(item, dict) and isinstance(item.get(key), dict)]
