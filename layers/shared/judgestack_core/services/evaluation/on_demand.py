"""Evaluating while the caller waits."""

import time

from judgestack_core.api.verdicts import EvaluateRequest, Trial, TryRequest, Verdict
from judgestack_core.domain.evaluation import matching
from judgestack_core.domain.evaluation.evaluation import Evaluation
from judgestack_core.domain.identifiers import new_id
from judgestack_core.domain.judges.judge import Judge
from judgestack_core.domain.traces.dimensions import values_of
from judgestack_core.domain.traces.json_format import read_trace
from judgestack_core.domain.traces.trace import Head, Trace, assemble, user_key
from judgestack_core.errors import EvaluationFailed, Invalid, TooLarge
from judgestack_core.services import idempotency
from judgestack_core.services.context import BATCH_SECONDS, REQUEST_SECONDS, Context
from judgestack_core.services.evaluation import events, experiments, runner, subjects
from judgestack_core.services.evaluation.runner import Assignment, Subject
from judgestack_core.services.judges.lookup import require_judge
from judgestack_core.services.judges.manage import checked_spec
from judgestack_core.services.results import verdicts
from judgestack_core.services.traces.lookup import require_trace

UNSTORED = "unstored"


def evaluate(
    context: Context, judge_id: str, request: EvaluateRequest, retry: idempotency.Retry | None = None
) -> Verdict:
    latest = require_judge(context, judge_id)
    judge = require_judge(context, judge_id, request.version) if request.version else latest
    assignment, trace = _assign(context, judge, request)

    def make(verdict_id: str) -> Evaluation:
        evaluation = run(context, assignment, deadline_for(context, [judge]))
        evaluation.id = verdict_id
        record(context, evaluation, trace)
        if failure := evaluation.failure:
            message = f"no verdict: {failure.message} (recorded as {verdict_id})"
            raise EvaluationFailed(message, failure.code, retry_after=failure.retry_after)
        return evaluation

    def find(verdict_id: str) -> Evaluation | None:
        found = context.store.evaluations.by_id(verdict_id)
        return found if found and found.answer else None

    evaluation = idempotency.once(context, retry, context.store.evaluations.new_id(_home(context, request)), find, make)
    return verdicts.view(evaluation, judge.spec.verdict_type_under(latest.spec))


def try_draft(context: Context, request: TryRequest) -> Trial:
    judge = Judge.unsaved(checked_spec(context, None, {"name": "draft"} | request.judge.changes()))
    assignment, _ = _assign(context, judge, request)
    verdict = verdicts.view(run(context, assignment, deadline_for(context, [judge])), judge.spec.verdict_type)
    text, unresolved = (assignment.prompt.text, assignment.prompt.unresolved) if assignment.prompt else ("", [])
    return Trial(prompt=text, unresolved=unresolved, verdict=verdict)


def assign(context: Context, judge: Judge, subject: Subject) -> Assignment:
    """Refuses what the runner would skip, and a model that the operator does not have."""
    context.stack.catalog.resolve(judge.spec.model)
    if subject.trace and subject.inputs is not None:
        subject = subjects.of_trace(context, judge.spec, subject.trace)._replace(inputs=subject.inputs)
    assignment = runner.assign(judge, subject, "on_demand", context.now)
    if subject.trace:
        assignment.evaluation.dimensions = values_of(subject.trace, context.store.dimensions.all_keys())
    prompt = assignment.prompt
    if skip := (
        matching.mistake_in(judge.spec, prompt, subject.inputs or {}) if prompt else assignment.evaluation.skip
    ):
        error = TooLarge if skip.code == matching.PROMPT_TOO_LARGE else Invalid
        raise error(skip.message, skip.code.partition(":")[0])
    return assignment


def deadline_for(context: Context, judges: list[Judge]) -> float:
    """The embedded model gets longer: it is slow, and never behind API Gateway."""
    is_embedded = any(context.stack.catalog.resolve(judge.spec.model).is_embedded for judge in judges)
    return min(time.monotonic() + (BATCH_SECONDS if is_embedded else REQUEST_SECONDS), context.caller_deadline)


def run(context: Context, assignment: Assignment, deadline: float) -> Evaluation:
    (finished,) = runner.run(context, [assignment], deadline, lane=f"on demand {context.workspace_id}")
    return finished[assignment]


def record(context: Context, evaluation: Evaluation, trace: Trace | None) -> None:
    context.store.evaluations.add_on_demand(evaluation)
    if trace and (evaluation.what_if or evaluation.unresolved):
        experiments.take_back_deleted(context, [trace])
    elif trace:
        # Alignment can use it, should the trace be labelled.
        experiments.keep(context, [evaluation], {trace.head.id: trace})
        events.tell_labels(context, evaluation.judge_id, [evaluation])


def _assign(context: Context, judge: Judge, request: EvaluateRequest | TryRequest) -> tuple[Assignment, Trace | None]:
    """The assignment, and the stored trace that it is about, if any."""
    if request.trace is None:
        if request.inputs is None and not request.trace_id:
            raise Invalid("give inputs, a trace_id, or both")
        trace = require_trace(context, request.trace_id) if request.trace_id else None
        return assign(context, judge, Subject(trace, request.inputs or {})), trace
    if request.trace_id or request.inputs:
        raise Invalid("trace: give it alone, without inputs or a trace_id")
    # What live scoring would skip is refused, so that a gate cannot pass on an answer that is not there.
    arrival = read_trace(request.trace, UNSTORED)
    assignment = assign(context, judge, Subject(assemble(Head.blank(arrival.trace_id), [arrival.piece])))
    assignment.evaluation = assignment.evaluation.without_trace()
    return assignment, None


def _home(context: Context, request: EvaluateRequest) -> str | None:
    """The trace that the verdict is kept under. An unstored trace that names a user gets one, for erasure to find."""
    user_id = read_trace(request.trace, UNSTORED).piece.user_id if request.trace else None
    if user_id is None:
        return request.trace_id
    trace_id = new_id(UNSTORED)
    context.store.end_users.link([(user_key(user_id), trace_id)])
    return trace_id
