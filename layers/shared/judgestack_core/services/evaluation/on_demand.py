"""Evaluating while the caller waits."""

import time
from collections.abc import Sequence

from judgestack_core.api.verdicts import EvaluateRequest, ExplainRequest, Explanation, Trial, TryRequest, Verdict
from judgestack_core.domain.evaluation import matching
from judgestack_core.domain.evaluation.evaluation import Evaluation
from judgestack_core.domain.identifiers import digest, new_id
from judgestack_core.domain.judges.judge import Judge
from judgestack_core.domain.traces.dimensions import values_of
from judgestack_core.domain.traces.json_format import read_trace
from judgestack_core.domain.traces.span_views import view_of
from judgestack_core.domain.traces.trace import Head, Trace, assemble, span_in, span_subject, user_key
from judgestack_core.errors import Conflict, EvaluationFailed, Invalid, TooLarge
from judgestack_core.services import idempotency
from judgestack_core.services.context import BATCH_SECONDS, REQUEST_SECONDS, Context
from judgestack_core.services.evaluation import events, experiments, lost_calls, runner, subjects
from judgestack_core.services.evaluation.assignment import Assignment
from judgestack_core.services.evaluation.runner import Subject
from judgestack_core.services.judges.lookup import (
    require_chat_model,
    require_judge,
    require_model,
    require_prompt,
)
from judgestack_core.services.judges.manage import checked_spec
from judgestack_core.services.results import verdicts
from judgestack_core.services.traces.lookup import require_trace
from judgestack_core.store.spending.in_flight import CallInFlight

UNSTORED = "unstored"


def evaluate(
    context: Context, judge_id: str, request: EvaluateRequest, retry: idempotency.Retry | None = None
) -> Verdict:
    latest = require_judge(context, judge_id)
    judge = require_judge(context, judge_id, request.version) if request.version else latest
    assignment, trace = _assign(context, judge, request)
    home, verdict_type = _home(context, request, assignment), judge.spec.verdict_type_under(latest.spec)
    if request.reuse and home and (earlier := _latest_verdict(context, judge.id, home)):
        return verdicts.view(earlier, verdict_type).model_copy(update={"reused": True})

    def make(verdict_id: str) -> Evaluation:
        in_flight = lost_calls.begin(context, judge)
        evaluation = run(context, assignment, deadline_for(context, [judge]))
        evaluation.id = verdict_id
        record(context, evaluation, trace, in_flight)
        if failure := evaluation.failure:
            message = f"no verdict: {failure.message} (recorded as {verdict_id})"
            raise EvaluationFailed(message, failure.code, retry_after=failure.retry_after)
        return evaluation

    def find(verdict_id: str) -> Evaluation | None:
        found = context.store.evaluations.by_id(verdict_id)
        return found if found and found.answer else None

    evaluation = idempotency.once(context, retry, context.store.evaluations.new_id(home), find, make)
    return verdicts.view(evaluation, verdict_type)


def try_draft(context: Context, request: TryRequest) -> Trial:
    judge = Judge.unsaved(checked_spec(context, None, {"name": "draft"} | request.judge.changes()))
    assignment, _ = _assign(context, judge, request)
    verdict = verdicts.view(_run_unrecorded(context, assignment), judge.spec.verdict_type)
    text, unresolved = (assignment.prompt.text, assignment.prompt.unresolved) if assignment.prompt else ("", [])
    return Trial(prompt=text, unresolved=unresolved, verdict=verdict)


def explain(context: Context, verdict_id: str, request: ExplainRequest) -> Explanation:
    """Puts the verdict's question to a chat model, without telling it the answer, which it would only defend."""
    given = verdicts.get(context, verdict_id)
    if given.value is None or given.trace_id is None or given.what_if:
        raise Invalid("only a verdict on a stored trace can be explained, since typed inputs are not kept")
    judge, latest = (require_judge(context, given.judge_id, each) for each in (given.judge_version, None))
    require_prompt(judge, "explained")
    trace, row = require_trace(context, span_subject(given.trace_id, given.span_id)), verdicts.find(context, verdict_id)
    is_revised = row and not row.is_as_new_as(trace.head.revision)
    if row and is_revised and not row.shows_the_same(assign(context, judge, Subject(trace, {})).evaluation):
        raise Conflict("the trace has changed since this verdict was given, so it cannot be explained", "trace_changed")
    changes = {"model": require_chat_model(context, request.model).reference, "screen": None, "temperature": None}
    judge.spec = checked_spec(context, judge.spec, changes | {"evaluation_settings": {"daily_budget_usd": None}})
    found = _run_unrecorded(context, assign(context, judge, Subject(trace, {})))
    if failure := found.failure:
        raise EvaluationFailed(f"no verdict: {failure.message}", failure.code, retry_after=failure.retry_after)
    own = verdicts.view(found, judge.spec.verdict_type_under(latest.spec))
    agrees = own.value is not None and judge.spec.verdict_type.agree(own.value, given.value)
    return Explanation(reason=own.reason or "", agrees=agrees, verdict=own)


def _run_unrecorded(context: Context, assignment: Assignment) -> Evaluation:
    """Only its cost is kept."""
    in_flight = lost_calls.begin(context, assignment.judge)
    found = run(context, assignment, deadline_for(context, [assignment.judge]))
    context.store.evaluations.spend(found.judge_id, [(found.receipt, None)] if found.receipt else [], in_flight)
    return found


def assign(context: Context, judge: Judge, subject: Subject) -> Assignment:
    """Refuses what the runner would skip, and a model that the operator does not have."""
    require_model(context, judge.spec)
    if subject.trace and judge.spec.evaluation_settings.scope == "span" and not span_in(subject.trace.head.id):
        subject = subject._replace(trace=_only_span(judge, subject.trace))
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


def _only_span(judge: Judge, trace: Trace) -> Trace:
    spans = subjects.spans_for(judge.spec, trace)
    if len(spans) != 1:
        listed = "".join(f" {each.span.id} ({each.span.name[:40]})" for each in spans[:10])
        cause = f"{len(spans)} of this trace's meet its filter{':' if spans else ''}{listed}"
        raise Invalid(f"span_id: the judge scores one span at a time, and {cause}", "needs_span")
    return spans[0]


def deadline_for(context: Context, judges: list[Judge]) -> float:
    """The embedded model gets longer: it is slow, and never behind API Gateway."""
    is_embedded = any(model.is_embedded for judge in judges if (model := require_model(context, judge.spec)))
    return min(time.monotonic() + (BATCH_SECONDS if is_embedded else REQUEST_SECONDS), context.caller_deadline)


def run(context: Context, assignment: Assignment, deadline: float) -> Evaluation:
    (finished,) = runner.run(context, [assignment], deadline, lane=f"on demand {context.workspace_id}")
    return finished[assignment]


def record(context: Context, evaluation: Evaluation, trace: Trace | None, ended: Sequence[CallInFlight] = ()) -> None:
    context.store.evaluations.add_on_demand(evaluation, ended)
    if trace and (evaluation.what_if or evaluation.unresolved):
        experiments.take_back_deleted(context, [trace])
    elif trace:
        # Alignment can use it, should the trace be labelled.
        experiments.keep(context, [evaluation], {evaluation.trace_id or "": trace})
        events.tell_labels(context, evaluation.judge_id, [evaluation])


def _assign(context: Context, judge: Judge, request: EvaluateRequest | TryRequest) -> tuple[Assignment, Trace | None]:
    """The assignment, and the stored trace that it is about, if any."""
    if request.trace is None:
        if request.inputs is None and not request.trace_id:
            raise Invalid("give inputs, a trace_id, or both")
        trace = require_trace(context, span_subject(request.trace_id, request.span_id)) if request.trace_id else None
        return assign(context, judge, Subject(trace, request.inputs or {})), trace
    if request.trace_id or request.inputs:
        raise Invalid("trace: give it alone, without inputs or a trace_id")
    # What live scoring would skip is refused, so that a gate cannot pass on an answer that is not there.
    arrival = read_trace(request.trace, UNSTORED)
    whole = assemble(Head.blank(arrival.trace_id), [arrival.piece])
    chosen = view_of(whole, request.span_id) if request.span_id else whole
    if chosen is None:
        raise Invalid("span_id: the trace has no span with this id")
    assignment = assign(context, judge, Subject(chosen))
    assignment.evaluation = assignment.evaluation.without_trace()
    return assignment, None


def _home(context: Context, request: EvaluateRequest, assignment: Assignment) -> str | None:
    """The trace that the verdict is kept under. An unstored one gets an id, by which erasure and reuse find it."""
    if request.trace is None:
        if request.reuse:
            raise Invalid("reuse: it can be set only together with trace")
        return request.trace_id
    user_id = read_trace(request.trace, UNSTORED).piece.user_id
    judge, model = assignment.judge, require_model(context, assignment.judge.spec)
    asked = (str(judge.version), assignment.evaluation.content, model and model.asker, user_id)
    trace_id = f"{UNSTORED}_{digest(judge.id, *(each or '' for each in asked))}"
    if not request.reuse or context.store.traces.heads([trace_id]):  # It has a head only once it has been erased.
        trace_id = new_id(UNSTORED)
    if user_id:
        context.store.end_users.link_unstored(user_key(user_id), trace_id)
    return trace_id


def _latest_verdict(context: Context, judge_id: str, trace_id: str) -> Evaluation | None:
    given = (row for row in context.store.evaluations.of_trace(trace_id, judge_id) if row.answer)
    return max(given, key=lambda row: row.changed_at, default=None)
