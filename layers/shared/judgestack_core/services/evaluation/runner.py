"""The one way from a judge and a subject to a finished evaluation.

It renders the prompt, digests it, reserves budget and calls the model. Its callers choose the work and store the
results. They may hand it many judges at once, and each evaluation is yielded as soon as it is finished.
"""

import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from judgestack_core import telemetry
from judgestack_core.domain.evaluation import matching
from judgestack_core.domain.evaluation.evaluation import Evaluation, Origin, Skip
from judgestack_core.domain.evaluation.prompts import ResponseFormat, verdict_format
from judgestack_core.domain.evaluation.replies import read_answer
from judgestack_core.domain.evaluation.verdict import Answer, Failure
from judgestack_core.domain.judges.judge import Judge, JudgeSpec
from judgestack_core.domain.judges.template import Rendered
from judgestack_core.domain.traces.trace import Trace
from judgestack_core.errors import Invalid
from judgestack_core.providers.batch import Batch
from judgestack_core.providers.catalog import Model
from judgestack_core.providers.request import ModelRequest, Outcome
from judgestack_core.services.context import Context
from judgestack_core.services.evaluation.budget import Budget

MAX_UNRESOLVED = 50


class Subject(NamedTuple):
    """What a judge is asked about: a trace, inputs that someone typed, or both."""

    trace: Trace | None
    inputs: Mapping[str, Any] | None = None
    """With inputs, even none, a missing variable is left visible. Without, it is a reason to skip."""


@dataclass(eq=False, slots=True)
class Assignment:
    """One judge's work on one subject."""

    judge: Judge
    evaluation: Evaluation
    """Pending, or else skipped, and then there is no prompt."""
    prompt: Rendered | None

    @property
    def trace_id(self) -> str:
        return self.evaluation.trace_id or ""


Finished = dict[Assignment, Evaluation]


def assign(
    judge: Judge, subject: Subject, origin: Origin, now: float, sampling_rate: float | None = None
) -> Assignment:
    """Renders what the judge would see. With a sampling rate, its filter and the sample decide whether it does."""
    found, head = _render(judge, subject, sampling_rate), subject.trace.head if subject.trace else None
    evaluation = Evaluation(
        judge_id=judge.id,
        judge_version=judge.version,
        scale=judge.spec.scale,
        basis=judge.spec.basis,
        origin=origin,
        state="pending",
        trace_id=head.id if head else None,
        trace_time=head.timestamp if head else None,
        trace_revision=head.revision if head else None,
        incomplete=(head is not None and not head.ended and not head.is_session) or None,
        content=None if isinstance(found, Skip) else matching.content_digest(judge.spec, found),
        changed_at=now,
    )
    if isinstance(found, Skip):
        return Assignment(judge, evaluation.as_skipped(found, now), None)
    # One emoji makes Python keep a whole text in four bytes a character.
    evaluation.size = max(head.size, sys.getsizeof(found.text)) if head else None
    return Assignment(judge, evaluation, found)


def _render(judge: Judge, subject: Subject, sampling_rate: float | None) -> Rendered | Skip:
    trace, inputs = subject
    try:
        if trace is None or inputs is not None:
            return matching.prepare_with_inputs(judge.spec, trace, inputs or {})
        if sampling_rate is None:
            return matching.prepare(judge.spec, trace)
        return matching.match(judge.spec, trace, sampling_rate)
    except Exception as error:
        # A trace can have any shape. One that breaks a reader is accounted for, and must not hold up its batch.
        telemetry.log_crash(error, judge_id=judge.id)
        return Skip("unreadable", f"the trace could not be read ({type(error).__name__})")


def requests_for(
    context: Context, spec: JudgeSpec, prompts: Iterable[Rendered], lane: str = ""
) -> Iterator[ModelRequest[Answer]]:
    model = context.stack.catalog.resolve(spec.model)
    response_format = verdict_format(spec, own_schema=model.profile.own_schema)
    return (_request(model, response_format, spec, prompt, lane) for prompt in prompts)


def _request(
    model: Model, response_format: ResponseFormat, spec: JudgeSpec, prompt: Rendered, lane: str
) -> ModelRequest[Answer]:
    read = partial(read_answer, spec.verdict_type, judged_text=prompt.judged_text, field=response_format.answer_field)
    return ModelRequest(model, response_format, prompt.text, read, lane, spec.temperature)


def run(
    context: Context,
    assignments: Sequence[Assignment],
    deadline: float,
    *,
    lane: str | None = None,
    budgets: Mapping[str, float | None] | None = None,
    is_wanted: Callable[[str], bool] = lambda _: True,
) -> Iterator[Finished]:
    """Yields every assignment's evaluation, in groups. One that `may_succeed_later` is the caller's to repeat.

    `deadline` is monotonic. Calls share the model fairly by `lane`, which by default is their judge. `budgets` has
    daily limits in dollars by judge id. A judge's calls are stopped once `is_wanted` says no to its id.
    """
    batch: Batch[Assignment, Answer] = context.stack.proxy.batch(deadline, context.call_mark)
    waiting, results = _requests_by_judge(context, assignments, lane)
    accounts = {
        judge_id: Budget[Assignment](context, judge_id, limit, waiting.pop(judge_id), deadline)
        for judge_id, limit in (budgets or {}).items()
        if limit is not None and judge_id in waiting
    }
    try:
        batch.start({assignment: request for requests in waiting.values() for assignment, request in requests.items()})
        while True:
            for budget in accounts.values():
                admitted, turned_away = budget.admit()
                batch.start(admitted)
                results |= turned_away
            if results:
                yield {assignment: _finish(context, assignment, result) for assignment, result in results.items()}
            queued = {judge_id for judge_id, budget in accounts.items() if budget.has_waiting}
            if not batch.unfinished and not queued:
                return
            outcomes = batch.collect()
            for budget in accounts.values():
                budget.settle(outcomes)
            results = dict(outcomes)
            for judge_id in queued | {assignment.judge.id for assignment in batch.unfinished}:
                if not is_wanted(judge_id):
                    batch.cancel([assignment for assignment in batch.unfinished if assignment.judge.id == judge_id])
                    results |= accounts[judge_id].give_up() if judge_id in accounts else {}
    finally:
        batch.cancel(batch.unfinished, abandon=True)
        for budget in accounts.values():
            budget.close()


Result = Outcome[Answer] | Skip | Failure


def _requests_by_judge(
    context: Context, assignments: Sequence[Assignment], lane: str | None
) -> tuple[dict[str, dict[Assignment, ModelRequest[Answer]]], dict[Assignment, Result]]:
    """The requests to make, and the results of the assignments that need no model or have none."""
    prompts: dict[tuple[str, str], dict[Assignment, Rendered]] = defaultdict(dict)
    results: dict[Assignment, Result] = {}
    for assignment in assignments:
        if assignment.prompt:
            prompts[assignment.judge.id, assignment.judge.spec.basis][assignment] = assignment.prompt
        elif assignment.evaluation.skip:
            results[assignment] = assignment.evaluation.skip
    requests: dict[str, dict[Assignment, ModelRequest[Answer]]] = defaultdict(dict)
    for (judge_id, _), group in prompts.items():
        try:
            made = requests_for(
                context, next(iter(group)).judge.spec, list(group.values()), lane or context.lane(judge_id)
            )
        except Invalid as error:
            results |= dict.fromkeys(group, Failure(code=error.code, message=error.message, remedy="park"))
            continue
        for assignment, request in zip(group, made, strict=True):
            request.paid_calls = assignment.evaluation.paid_calls or 0
            request.is_queued = assignment.evaluation.origin != "on_demand"
            requests[judge_id][assignment] = request
    return requests, results


def _finish(context: Context, assignment: Assignment, result: Result) -> Evaluation:
    begun, prompt = assignment.evaluation, assignment.prompt
    if isinstance(result, Skip):
        return begun.as_skipped(result, context.now)
    outcome = Outcome[Answer].without_a_call(result) if isinstance(result, Failure) else result
    may_be_repeated = outcome.failure is not None and outcome.failure.remedy != "fail"
    return begun.model_copy(
        update={
            "id": context.store.evaluations.new_id(begun.trace_id),
            "state": "scored" if outcome.result else "failed",
            "changed_at": context.now,
            "size": None,
            "answer": outcome.result,
            "failure": outcome.failure,
            "receipt": outcome.receipt,
            "paid_calls": (outcome.paid_calls or begun.paid_calls) if may_be_repeated else None,
            "unresolved": prompt.unresolved[:MAX_UNRESOLVED] if prompt and prompt.unresolved else None,
        }
    )
