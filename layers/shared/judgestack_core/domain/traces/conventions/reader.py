"""Reads a span by whichever tracing convention it follows."""

from judgestack_core.domain.traces.conventions import genai, langfuse, openinference, openllmetry, plain, vercel
from judgestack_core.domain.traces.span import Span, Step

# OpenTelemetry's own comes late, because the others borrow some of its attributes.
_CONVENTIONS = (plain, langfuse, vercel, openinference, openllmetry, genai)

CONTENT_PREFIXES: tuple[str, ...] = tuple(prefix for convention in _CONVENTIONS for prefix in convention.CONTENT)
METADATA_PREFIXES = (
    *("metadata", "langfuse.trace.metadata", "langfuse.observation.metadata"),
    *("ai.telemetry.metadata", "traceloop.association.properties"),
)


def read_step(span: Span) -> Step | None:
    """The first reading that has content, or else the first that knows the span."""
    empty = None
    for convention in _CONVENTIONS:
        step: Step | None = convention.read(span)
        if step and (step.input or step.output):
            return step
        empty = empty or step
    return empty
