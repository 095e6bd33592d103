"""OpenInference, as Arize Phoenix's instrumentations write it."""

from typing import Any

from judgestack_core.domain.traces.gaps import best_of
from judgestack_core.domain.traces.message import first_of
from judgestack_core.domain.traces.span import Span, Step, listed, nested

CONTENT = (
    *("llm.input_messages.", "llm.output_messages.", "input.value", "output.value"),
    *("retrieval.documents.", "reranker.input_documents.", "reranker.output_documents."),
)


def read(span: Span) -> Step | None:
    attributes = span.attributes
    kind = str(attributes.get("openinference.span.kind", "")).upper()
    asked, answered = attributes.get("input.value"), attributes.get("output.value")
    if kind == "LLM":
        asked = best_of(listed(span, _messages(span, "llm.input_messages")), asked)
        return Step("llm", asked, best_of(listed(span, _messages(span, "llm.output_messages")), answered))
    # A handoff between agents is marked as a tool, but the model's own call to transfer already records it.
    if kind == "TOOL" and not span.name.startswith("handoff to "):
        name, call_id = str(attributes.get("tool.name", span.name)), first_of(attributes, "tool.id", "tool_call.id")
        return Step("tool", asked, answered, tool_name=name, call_id=None if call_id is None else str(call_id))
    if kind == "EMBEDDING" or not (kind or asked or answered):
        return None
    documents = listed(
        span, nested(attributes, "retrieval.documents") or nested(attributes, "reranker.output_documents")
    )
    if kind in ("RETRIEVER", "RERANKER"):
        return Step("retrieval", asked, answered, documents=documents or None)
    is_check = kind in ("GUARDRAIL", "EVALUATOR")
    return Step(
        "agent" if kind == "AGENT" else "other", asked, answered, documents=documents or None, is_check=is_check
    )


def _messages(span: Span, prefix: str) -> list[dict[str, Any]]:
    return [
        message
        | {
            "content": _parts(message) or message.get("content"),
            "tool_calls": _inner(message.get("tool_calls"), "tool_call"),
        }
        for message in _inner(nested(span.attributes, prefix), "message")
    ]


def _parts(message: dict[str, Any]) -> list[dict[str, Any]]:
    """A `tool_use` part only marks the place of a call that `tool_calls` holds."""
    return [part for part in _inner(message.get("contents"), "message_content") if part != {"type": "tool_use"}]


def _inner(items: Any, key: str) -> list[dict[str, Any]]:
    """Each list entry is wrapped in an object that has one key."""
    if not isinstance(items, list):
        return []
    return [item[key] for item in items if isinstance(item, dict) and isinstance(item.get(key), dict)]
