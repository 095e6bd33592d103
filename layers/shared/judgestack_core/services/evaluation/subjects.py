"""What a judge is asked about, for stored traces. That may be their spans, and may depend on another judge."""

from collections.abc import Mapping

from judgestack_core.domain import limits
from judgestack_core.domain.evaluation import rules
from judgestack_core.domain.evaluation.evaluation import NOT_TRIGGERED, Evaluation, Skip
from judgestack_core.domain.judges.judge import Judge, JudgeSpec
from judgestack_core.domain.judges.verdict_types import VerdictType
from judgestack_core.domain.monitoring.conditions import ValueCondition, fitting_condition
from judgestack_core.domain.traces.span_views import SpanView, view_of
from judgestack_core.domain.traces.trace import Trace, span_in
from judgestack_core.services.context import Context
from judgestack_core.services.evaluation.runner import Subject

NO_SPAN = Skip("filtered", "none of the trace's spans meets the filter")
BY_SPAN = Skip("needs_span", "the judge scores spans one by one; name one with span_id")
TRIGGER_INVALID = Skip("trigger_invalid", "the judge that it runs after is gone, or no longer fits the condition")


def offered(context: Context, judge: Judge, traces: Mapping[str, Trace]) -> dict[str, Subject]:
    """All that these whole traces hold for the judge."""
    if judge.spec.evaluation_settings.scope != "span":
        return of_traces(context, judge.spec, traces)
    return {name: each for trace in traces.values() for name, each in _spans(context, judge, trace).items()}


def spans_for(spec: JudgeSpec, trace: Trace) -> list[SpanView]:
    views = (SpanView(trace, span) for span in trace.outline.spans if not trace.outline.repeats_its_parent(span))
    return [view for view in views if not rules.unmet(spec, spec.evaluation_settings.filter, view)]


def _spans(context: Context, judge: Judge, trace: Trace) -> dict[str, Subject]:
    """The spans that have a row keep it through late pieces. One more row, the trace's own, stands for the rest."""
    trace_id, matching = trace.head.id, {view.head.id: view for view in spans_for(judge.spec, trace)}
    rows = (
        context.store.evaluations.of_trace(trace_id, judge.id) if trace.head.revision > 1 or judge.version > 1 else []
    )
    known = {row.trace_id or "" for row in rows if row.is_current}
    chosen = sorted(matching, key=lambda name: name not in known)[: limits.SPANS_JUDGED]
    views: dict[str, Trace] = {name: matching[name] for name in chosen}
    views |= {name: view for name in known - views.keys() if (view := view_of(trace, span_in(name) or ""))}
    found = {
        name: each._replace(siblings=max(len(chosen) - 1, 0) or None)
        for name, each in of_traces(context, judge.spec, views).items()
    }
    if left := len(matching.keys() - views.keys()):
        skip = Skip("too_many_spans", f"{left:,} of its spans are past the limit of {limits.SPANS_JUDGED}")
        return found | {trace_id: Subject(trace, trigger=skip, stands_for=left)}
    if not views:
        return {trace_id: Subject(trace, trigger=NO_SPAN)}
    return found | ({trace_id: Subject(trace, trigger=BY_SPAN, stands_for=0)} if trace_id in known else {})


def of_traces(context: Context, spec: JudgeSpec, traces: Mapping[str, Trace]) -> dict[str, Subject]:
    """Each trace or span just as it is named."""
    after = spec.evaluation_settings.after
    if spec.evaluation_settings.scope == "span" and not all(map(span_in, traces)):
        spans = {name: each for name, each in traces.items() if span_in(name)}
        return {name: Subject(each, trigger=BY_SPAN) for name, each in traces.items()} | of_traces(context, spec, spans)
    if after is None:
        return {trace_id: Subject(trace) for trace_id, trace in traces.items()}
    first = context.store.judges.get(after.judge_id)
    condition = first and fitting_condition(first.spec.verdict_type, after.condition)
    if first is None or not isinstance(condition, ValueCondition):
        return {trace_id: Subject(trace, trigger=TRIGGER_INVALID) for trace_id, trace in traces.items()}
    rows = context.store.evaluations.live(first.id, traces)
    return {
        trace_id: Subject(trace, trigger=_trigger(first.spec.verdict_type, condition, rows.get(trace_id)))
        for trace_id, trace in traces.items()
    }


def of_trace(context: Context, spec: JudgeSpec, trace: Trace) -> Subject:
    return of_traces(context, spec, {trace.head.id: trace})[trace.head.id]


def _trigger(verdict_type: VerdictType, condition: ValueCondition, row: Evaluation | None) -> str | Skip:
    if row is None or row.answer is None:
        return Skip(NOT_TRIGGERED, "the judge that it runs after has given no verdict")
    if not condition.matches(row, verdict_type.current):
        return Skip(NOT_TRIGGERED, "the verdict of the judge that it runs after does not meet the condition")
    return row.answer.reason
