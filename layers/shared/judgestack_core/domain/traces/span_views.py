"""A span seen as a trace of its own, so that it is judged, labelled and listed like one."""

from typing import Any

from judgestack_core.domain.jsontext import unwrap
from judgestack_core.domain.traces import documents
from judgestack_core.domain.traces.identity import own_metadata
from judgestack_core.domain.traces.span import Span, Step
from judgestack_core.domain.traces.trace import Trace, span_subject
from judgestack_core.domain.traces.transcript import Transcript

SHARE_OF_SIZE = 25
"""About this many of a trace's spans are read together, so each counts for that part of its size."""


class SpanView(Trace):
    """`input` and `output` are the span's own. The other variables come from it and its descendants."""

    def __init__(self, whole: Trace, span: Span) -> None:
        head = whole.head.model_copy()
        head.id, head.size = span_subject(head.id, span.id), head.size // SHARE_OF_SIZE
        super().__init__(head, {}, whole.outline.with_descendants(span), is_partial=whole.is_partial)
        self.whole, self.span = whole, span
        self.step = whole.outline.steps.get(span.id) or Step("other")

    def _read_transcript(self) -> Transcript:
        told, step = super()._read_transcript(), self.step
        told.user_message = told.user_message or self.whole.transcript.user_message
        told.input, told.error = _given(step.input, told.input), self.span.error
        if step.kind == "retrieval":
            told.output = documents.read(step.documents or step.output)
        else:
            told.output = _given(step.output, told.agent_response)
        return told

    def _read_metadata(self) -> dict[str, Any]:
        return self.whole.metadata | own_metadata(self.span.attributes)

    @property
    def has_crashed(self) -> bool:
        """A step that failed can still be judged on what it was given."""
        return False

    @property
    def has_content(self) -> bool:
        return any(each is not None for each in (self.transcript.input, self.transcript.output))

    @property
    def content_fields(self) -> dict[str, Any]:
        told = self.transcript
        fields = {"span": self.span.name, "input": told.input, "output": told.output, "error": told.error}
        return {name: value for name, value in fields.items() if value is not None}


def _given(recorded: Any, otherwise: Any) -> Any:
    """An agent's span may record `[null]`, where its answer is in the last model call below it."""
    value = unwrap(recorded)
    is_empty = value is None or (isinstance(value, list) and bool(value) and all(each is None for each in value))
    return otherwise if is_empty else value


def view_of(whole: Trace, span_id: str) -> SpanView | None:
    span = whole.outline.by_id.get(span_id)
    return SpanView(whole, span) if span else None


def whole_of(trace: Trace) -> Trace:
    return trace.whole if isinstance(trace, SpanView) else trace
