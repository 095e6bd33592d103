"""Reads a span by whichever tracing convention it follows."""

from judgestack_core.domain.traces import gaps
from judgestack_core.domain.traces.conventions import (
    adk,
    genai,
    langfuse,
    langsmith,
    mlflow,
    openinference,
    openllmetry,
    plain,
    vercel,
)
from judgestack_core.domain.traces.span import Span, Step

# OpenTelemetry's own comes late, because the others borrow some of its attributes.
_CONVENTIONS = (plain, langfuse, vercel, mlflow, openinference, adk, langsmith, openllmetry, genai)

CONTENT_PREFIXES: tuple[str, ...] = tuple(prefix for convention in _CONVENTIONS for prefix in convention.CONTENT)


def read_step(span: Span) -> Step | None:
    """The first reading that has content, or else the first that knows the span. Another may fill its gaps."""
    readings: list[Step] = [step for convention in _CONVENTIONS if (step := convention.read(span))]
    if not readings:
        return None
    step = next((each for each in readings if each.input or each.output or each.documents), readings[0])
    alike = [each for each in readings if each is not step and each.kind == step.kind]
    if alike:
        step.input = gaps.best_of(step.input, *(each.input for each in alike))
        step.output = gaps.best_of(step.output, *(each.output for each in alike))
    if span.dropped and step.kind == "llm":
        step.input, step.output = step.input or gaps.CUT, step.output or (None if span.error else gaps.CUT)
    step.error = span.error
    return step
