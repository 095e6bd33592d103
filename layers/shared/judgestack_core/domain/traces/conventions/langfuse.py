"""Langfuse's SDKs."""

from judgestack_core.domain.traces.message import first_of
from judgestack_core.domain.traces.span import Span, Step, kind_named

CONTENT = tuple(f"langfuse.{owner}.{side}" for owner in ("observation", "trace") for side in ("input", "output"))


def read(span: Span) -> Step | None:
    attributes = span.attributes
    kind = attributes.get("langfuse.observation.type")
    asked = first_of(attributes, "langfuse.observation.input", "langfuse.trace.input")
    answered = first_of(attributes, "langfuse.observation.output", "langfuse.trace.output")
    if kind == "embedding" or (kind is None and asked is None and answered is None):
        return None
    is_check = kind in ("guardrail", "evaluator")
    return Step(kind_named(kind), asked, answered, tool_name=span.name, is_check=is_check)
