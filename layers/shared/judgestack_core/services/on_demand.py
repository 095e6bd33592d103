"""Evaluating while the caller waits."""

from collections.abc import Mapping
from itertools import islice
from typing import Any

from judgestack_core.api.verdicts import EvaluateRequest, Trial, TryRequest, Verdict
from judgestack_core.domain.evaluation import matching
from judgestack_core.domain.evaluation.evaluation import Evaluation, Skip
from judgestack_core.domain.identifiers import new_id
from judgestack_core.domain.judges.judge import Judge, JudgeSpec
from judgestack_core.domain.judges.template import Rendered, near_miss, render
from judgestack_core.domain.traces.json_format import read_trace
from judgestack_core.domain.traces.trace import Head, Trace, assemble
from judgestack_core.errors import EvaluationFailed, Invalid
from judgestack_core.services import idempotency, judges, judging, listeners, traces, trials, verdicts
from judgestack_core.services.context import BATCH_SECONDS, REQUEST_SECONDS, Context
from judgestack_core.store.evaluations import new_verdict_id

MAX_NAMES_COMPARED = 100


def evaluate(
    context: Context, judge_id: str, request: EvaluateRequest, retry: idempotency.Retry | None = None
) -> Verdict:
    latest = judges.require(context, judge_id)
    judge = judges.require(context, judge_id, request.version) if request.version else latest
    prompt, trace = _subject(context, judge.spec, request)

    def make(verdict_id: str) -> Evaluation:
        evaluation = run(context, judge, prompt, trace)
        evaluation.id = verdict_id
        record(context, evaluation, trace)
        if failure := evaluation.failure:
            message = f"no verdict: {failure.message} (recorded as {verdict_id})"
            raise EvaluationFailed(message, failure.code, retry_after=failure.retry_after)
        return evaluation

    def find(verdict_id: str) -> Evaluation | None:
        found = context.store.evaluations.by_id(verdict_id)
        return found if found and found.answer else None

    evaluation = idempotency.once(context, retry, new_verdict_id(_home(context, request)), find, make)
    return verdicts.view(evaluation, judge.spec.verdict_type_under(latest.spec))


def _home(context: Context, request: EvaluateRequest) -> str | None:
    """The trace that the verdict is kept under. An unstored trace that names a user gets one, for erasure to find."""
    user_id = read_trace(request.trace, "unstored").piece.user_id if request.trace else None
    if user_id is None:
        return request.trace_id
    trace_id = new_id("unstored")
    context.store.end_users.link([(user_id, trace_id)])
    return trace_id


def _subject(context: Context, spec: JudgeSpec, request: EvaluateRequest | TryRequest) -> tuple[Rendered, Trace | None]:
    """The prompt, and the stored trace that it is about, if any."""
    if request.trace is not None:
        return _prompt_for_unstored(spec, request), None
    trace = traces.require(context, request.trace_id) if request.trace_id else None
    return prompt_for(spec, request.inputs, trace), trace


def _prompt_for_unstored(spec: JudgeSpec, request: EvaluateRequest | TryRequest) -> Rendered:
    """What live scoring would skip is refused, so that a gate cannot pass on an answer that is not there."""
    if request.trace_id or request.inputs:
        raise Invalid("trace: give it alone, without inputs or a trace_id")
    arrival = read_trace(request.trace, "unstored")
    head = Head(id=arrival.trace_id, source="json", timestamp=0, received_at=0, updated_at=0)
    prompt = matching.prepare(spec, assemble(head, [arrival.piece]))
    if isinstance(prompt, Skip):
        raise Invalid(prompt.message, prompt.code.partition(":")[0])
    _check_resolved(spec, prompt, {})
    return prompt


def try_draft(context: Context, request: TryRequest) -> Trial:
    spec = judges.checked_spec(context, None, {"name": "draft"} | request.judge.changes())
    prompt, trace = _subject(context, spec, request)
    draft = Judge(id="draft", version=0, spec=spec, created_at=0, updated_at=0, updated_by=context.actor)
    return Trial(
        prompt=prompt.text,
        unresolved=prompt.unresolved,
        verdict=verdicts.view(run(context, draft, prompt, trace), spec.verdict_type),
    )


def prompt_for(spec: JudgeSpec, inputs: dict[str, Any] | None, trace: Trace | None) -> Rendered:
    if inputs is None and trace is None:
        raise Invalid("give inputs, a trace_id, or both")
    if trace and not inputs and not trace.has_content:
        raise Invalid(matching.NO_CONTENT.message, matching.NO_CONTENT.code)
    values = (matching.values_for(spec, trace) if trace else spec.constants) | (inputs or {})
    prompt = render(spec.prompt, values)
    _check_resolved(spec, prompt, inputs or {})
    return prompt


def _check_resolved(spec: JudgeSpec, prompt: Rendered, inputs: Mapping[str, Any]) -> None:
    """Refuses a prompt whose placeholders would be judged in place of what the caller meant to send."""
    unused = [name for name in islice(inputs, MAX_NAMES_COMPARED) if name not in spec.references]
    for reference in prompt.unresolved[:MAX_NAMES_COMPARED]:
        if slip := near_miss(reference, unused):
            raise Invalid(
                f"inputs: the prompt does not use {slip!r}, and nothing fills {{{{{reference}}}}}; "
                f"did you mean {reference!r}?",
                "misspelled_input",
            )
    # A constant is part of the prompt, so it gives the judge nothing to judge.
    variables = [name for name in spec.references if name not in spec.constants]
    if variables and set(variables) == set(prompt.unresolved) and inputs.keys().isdisjoint(spec.references):
        given = f"; the inputs have {', '.join(name[:80] for name in unused[:10])}" if unused else ""
        raise Invalid(
            f"nothing fills any of the prompt's references ({', '.join(variables[:10])}){given}", "nothing_to_judge"
        )


def run(
    context: Context, judge: Judge, prompt: Rendered, trace: Trace | None, seconds: float = REQUEST_SECONDS
) -> Evaluation:
    questions = judging.questions(context, judge.spec, [prompt], lane=f"on demand {context.workspace_id}")
    # The embedded model is slow, and never behind API Gateway.
    seconds = BATCH_SECONDS if questions[0].model.is_embedded else seconds
    (outcome,) = context.stack.proxy.ask(questions, seconds, context.call_mark)
    begun = judging.begin(judge, "on_demand", trace, context.now, matching.content_digest(judge.spec, prompt))
    return judging.finish(begun, prompt, outcome, context.now)


def record(context: Context, evaluation: Evaluation, trace: Trace | None) -> None:
    context.store.evaluations.add_on_demand(evaluation)
    if trace:
        trials.keep(
            context, {trace.head.id: evaluation}, {trace.head.id: trace}
        )  # Alignment can use it, should the trace be labelled.
        listeners.tell_labels(context, evaluation.judge_id, [evaluation])
