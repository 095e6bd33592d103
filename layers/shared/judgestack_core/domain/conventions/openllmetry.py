"""OpenLLMetry's indexed attributes and its decorators. Its newer model spans follow OpenTelemetry."""

from judgestack_core.domain.span import Span, Step, nested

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
        attributes.get("traceloop.entity.input"),
        attributes.get("traceloop.entity.output"),
        tool_name=str(attributes.get("traceloop.entity.name", span.name)),
    )
