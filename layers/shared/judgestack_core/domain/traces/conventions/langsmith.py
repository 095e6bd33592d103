"""LangSmith's export to OpenTelemetry, which puts every run's input and output where a model call's would be."""

from judgestack_core.domain.traces.span import Span, Step, kind_named

CONTENT = ("gen_ai.prompt", "gen_ai.completion")


def read(span: Span) -> Step | None:
    kind = span.attributes.get("langsmith.span.kind")
    asked, answered = (span.attributes.get(key) for key in CONTENT)
    if kind is None or (asked is None and answered is None):
        return None
    return Step(kind_named(kind), asked, answered, tool_name=span.name)
