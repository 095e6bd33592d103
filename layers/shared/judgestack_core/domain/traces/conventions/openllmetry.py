"""OpenLLMetry's indexed attributes and its decorators. Its newer model spans follow OpenTelemetry."""

from typing import Any

from judgestack_core.domain.jsontext import unwrap
from judgestack_core.domain.traces.messages import first_of
from judgestack_core.domain.traces.span import Span, Step, nested

CONTENT = ("gen_ai.prompt", "gen_ai.completion", "traceloop.entity.input", "traceloop.entity.output")


def read(span: Span) -> Step | None:
    attributes = span.attributes
    if attributes.get("llm.request.type") in ("embedding", "rerank"):
        return None
    asked = nested(attributes, "gen_ai.prompt") or attributes.get("gen_ai.prompt")
    answered = nested(attributes, "gen_ai.completion") or attributes.get("gen_ai.completion")
    if asked or answered:
        return Step("model", asked, answered)
    if "traceloop.span.kind" not in attributes:
        return None
    return Step(
        "tool" if attributes["traceloop.span.kind"] == "tool" else "other",
        _payload(attributes.get("traceloop.entity.input"), "inputs", "input_str"),
        _payload(attributes.get("traceloop.entity.output"), "outputs", "output"),
        tool_name=str(attributes.get("traceloop.entity.name", span.name)),
    )


def _payload(value: Any, *keys: str) -> Any:
    """For LangChain it records all the arguments of a callback, of which one is the input or the output."""
    whole = unwrap(value)
    inner = first_of(whole, *keys) if isinstance(whole, dict) and "kwargs" in whole else None
    if inner == {"input": ""}:  # A streamed chain starts before it has its input, with this in its place.
        return None
    return value if inner is None else inner
