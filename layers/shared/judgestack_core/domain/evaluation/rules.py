"""Applies conditions to a trace or a span: those of a filter, and those of a judge that is a rule."""

from collections.abc import Sequence
from typing import Any

from judgestack_core.domain.evaluation.verdict import Answer
from judgestack_core.domain.jsontext import as_text, unwrap
from judgestack_core.domain.judges import mappings
from judgestack_core.domain.judges.filters import SPAN_FIELDS, Condition, look_up
from judgestack_core.domain.judges.judge import JudgeSpec
from judgestack_core.domain.traces import messages
from judgestack_core.domain.traces.outline import Outline
from judgestack_core.domain.traces.span import Span
from judgestack_core.domain.traces.span_views import SpanView
from judgestack_core.domain.traces.trace import Trace

_ALL_HOLD = Answer.model_construct(value=True, reason="Every condition holds.")


def unmet(spec: JudgeSpec, conditions: Sequence[Condition], trace: Trace) -> Condition | None:
    return next((each for each in conditions if not each.holds(value_for(spec, each, trace))), None)


def apply(spec: JudgeSpec, trace: Trace) -> Answer:
    """Yes if every condition of the rule holds. The reason names the first that does not."""
    condition = unmet(spec, spec.rule, trace)
    if condition is None:
        return _ALL_HOLD
    found, reason = value_for(spec, condition, trace), f"{condition} does not hold"[:500]
    if found is None:
        return Answer(value=False, reason=f"{reason}: there is no {condition.field}.")
    is_number = isinstance(found, int | float) and not isinstance(found, bool)
    return Answer(value=False, reason=f"{reason}: it is {as_text(found)}." if is_number else f"{reason}.")


def value_for(spec: JudgeSpec, condition: Condition, trace: Trace) -> Any:
    """None if it is missing."""
    field = condition.field
    if field.startswith("metadata."):
        found = look_up(trace.metadata, field.removeprefix("metadata."))
        return None if found == [] else found
    if field in SPAN_FIELDS:
        return _of_spans(trace, field) or None
    if field in spec.variable_mapping:
        return mappings.select(spec.variable_mapping[field], trace.document)
    found = _variable(trace, field)
    if found is None and field == "duration_ms":
        return _duration_ms(trace)
    if field == "agent_response" and (condition.op == "is_json" or found is None):
        return _structured_output(trace, found) or found
    return found


def _variable(trace: Trace, field: str) -> Any:
    """A name such as `tool_calls.error` reaches into a variable, and into each item of a list."""
    name, _, path = field.partition(".")
    found = trace.variable(field)
    if found is not None or not path:
        return found
    whole = unwrap(trace.variable(name))
    return [look_up(item, path) for item in whole] if isinstance(whole, list) else look_up(whole, path)


def _structured_output(trace: Trace, response: Any) -> str | None:
    """`agent_response` is only the text of {"answer": "..."}, and is missing for [], which were JSON all the same."""
    written = trace.fields.get("output")
    output = unwrap(written)
    is_object = response is not None and isinstance(output, dict) and not messages.is_envelope(output)
    return as_text(written) if is_object or (output in ([], {}) and not trace.has_crashed) else None


def _spans(trace: Trace) -> list[tuple[Outline, Span]]:
    if isinstance(trace, SpanView):
        return [(trace.whole.outline, trace.span)]
    return [(each.outline, span) for each in (trace, *trace.members) for span in each.spans]


def _of_spans(trace: Trace, field: str) -> list[Any]:
    if field == "span.name":
        return [trace.span.name] if isinstance(trace, SpanView) else trace.span_names
    if field == "span.kind":
        return [outline.kind_of(span) for outline, span in _spans(trace)]
    return [span.error for _, span in _spans(trace) if span.error]


def _duration_ms(trace: Trace) -> Any:
    times = [(span.start, span.end) for _, span in _spans(trace) if span.start and span.end]
    if not times:
        return None if isinstance(trace, SpanView) else trace.variable("latency_ms")
    return round(1000 * (max(end for _, end in times) - min(start for start, _ in times)), 3)
