"""What a judge is asked about, for stored traces. A judge that runs after another also needs that one's verdicts."""

from collections.abc import Mapping

from judgestack_core.domain.evaluation.evaluation import NOT_TRIGGERED, Evaluation, Skip
from judgestack_core.domain.judges.judge import JudgeSpec
from judgestack_core.domain.judges.verdict_types import VerdictType
from judgestack_core.domain.monitoring.conditions import ValueCondition, fitting_condition
from judgestack_core.domain.traces.trace import Trace
from judgestack_core.services.context import Context
from judgestack_core.services.evaluation.runner import Subject

TRIGGER_INVALID = Skip("trigger_invalid", "the judge that it runs after is gone, or no longer fits the condition")


def of_traces(context: Context, spec: JudgeSpec, traces: Mapping[str, Trace]) -> dict[str, Subject]:
    after = spec.evaluation_settings.after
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
