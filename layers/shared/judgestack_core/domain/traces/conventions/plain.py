"""Spans that did not come as OTLP: those in our own JSON, in exports and in vendors' events."""

from typing import Any

from judgestack_core.domain.traces.message import first_of
from judgestack_core.domain.traces.span import Span, Step, kind_named

CONTENT = ("judgestack.",)


def attributes(kind: Any, asked: Any, answered: Any) -> dict[str, Any]:
    return {"judgestack.kind": kind, "judgestack.input": asked, "judgestack.output": answered}


def read(span: Span) -> Step | None:
    if "judgestack.kind" not in span.attributes:
        return None
    kind = span.attributes["judgestack.kind"]
    asked, answered = span.attributes.get("judgestack.input"), span.attributes.get("judgestack.output")
    if kind == "tool_unless_parent":
        return Step("tool", asked, answered, tool_name=span.name, may_be_wrapper=True)
    is_check = str(first_of(span.attributes, "kind", "type")).lower() in ("guardrail", "evaluator")
    # Format 1 kept the word that the span came with, and knew neither retrievals nor agents.
    named = kind_named(kind or first_of(span.attributes, "kind", "type"))
    return Step(named, asked, answered, tool_name=span.name, is_check=is_check)
