"""The one way from a judge and a subject to a finished evaluation.

It renders the prompt, digests it, reserves budget and calls the model. Its callers choose the work and store the
results. They may hand it many judges at once, and each evaluation is yielded as soon as it is finished. An assignment
may need no request, one, or several in turn.
"""

import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from judgestack_core import telemetry
from judgestack_core.domain.evaluation import matching
from judgestack_core.domain.evaluation.evaluation import Evaluation, Origin, Skip
from judgestack_core.domain.evaluation.verdict import Answer, Failure
from judgestack_core.domain.judges import shortening
from judgestack_core.domain.judges.judge import Judge, JudgeSpec
from judgestack_core.domain.judges.template import Rendered
from judgestack_core.domain.traces.trace import Trace, span_in
from judgestack_core.errors import Invalid
from judgestack_core.providers.batch import Batch
from judgestack_core.providers.request import CANCELLED, MAX_PAID_CALLS, ModelRequest, Outcome
from judgestack_core.services.context import Context
from judgestack_core.services.evaluation import questions, reuse
from judgestack_core.services.evaluation.assignment import Assignment, Requests, Result, Results
from judgestack_core.services.evaluation.budget import OVER_BUDGET, Budget
from judgestack_core.services.evaluation.questions import Asking
from judgestack_core.services.evaluation.screening import Screening

MAX_UNRESOLVED = 50


class Subject(NamedTuple):
    """What a judge is asked about: a trace, inputs that someone typed, or both."""

    trace: Trace | None
    inputs: Mapping[str, Any] | None = None
    """With inputs, even none, a missing variable is left visible. Without, it is a reason to skip."""
    trigger: str | Skip | None = None
    """For a judge that runs after another: the reason in that one's verdict, or why it is not to run."""
    siblings: int | None = None
    stands_for: int | None = None


Finished = dict[Assignment, Evaluation]


def assign(
    judge: Judge, subject: Subject, origin: Origin, now: float, sampling_rate: float | None = None
) -> Assignment:
    """Renders what the judge would see. With a sampling rate, its filter and the sample decide whether it does."""
    found, content = (_render_live if origin == "live" else _render_with_digest)(judge, subject, sampling_rate)
    head = subject.trace.head if subject.trace else None
    is_whole = judge.spec.evaluation_settings.scope != "span"
    evaluation = Evaluation(
        judge_id=judge.id,
        judge_version=judge.version,
        scale=judge.spec.scale,
        basis=judge.spec.basis,
        origin=origin,
        what_if=bool(subject.trace and subject.inputs) or None,
        state="pending",
        trace_id=head.id if head else None,
        trace_time=head.timestamp if head else None,
        root_span_id=_root_span_id(subject.trace),
        siblings=subject.siblings,
        stands_for=subject.stands_for,
        trace_revision=head.revision if head else None,
        incomplete=(head is not None and not head.ended and not head.is_session) or None,
        content=content[: matching.CONTENT_DIGITS] or None,
        breakdown=matching.breakdown_of(subject.trace, found) if subject.trace and is_whole else None,
        changed_at=now,
    )
    if isinstance(found, Skip):
        return Assignment(judge, evaluation.as_skipped(found, now), None)
    if isinstance(found, Answer):
        return Assignment(judge, evaluation, None, found)
    # One emoji makes Python keep a whole text in four bytes a character.
    size = sum(map(sys.getsizeof, (found.template, *(each.json for each in found.shown.values()))))
    evaluation.size = max(head.size, size) if head else None
    return Assignment(judge, evaluation, found, content=content)


def _render_with_digest(judge: Judge, subject: Subject, sampling_rate: float | None) -> tuple[matching.Found, str]:
    found = render(judge.spec, subject, sampling_rate)
    return found, "" if isinstance(found, Skip) else matching.content_digest(judge.spec, found, length=32)


def _render_live(judge: Judge, subject: Subject, sampling_rate: float | None) -> tuple[matching.Found, str]:
    """Renders a prompt once for two steps: fan-out, which samples, leaves it on the trace for the worker to take."""
    # A trigger can change meanwhile, and mapped values would add to the memory that a kept trace takes.
    if subject.trace is None or subject.trigger is not None or judge.spec.variable_mapping:
        return _render_with_digest(judge, subject, sampling_rate)
    left, key = subject.trace.prompts, (judge.id, judge.version)
    if sampling_rate is None:
        return left.pop(key, None) or _render_with_digest(judge, subject, None)
    found, content = _render_with_digest(judge, subject, sampling_rate)
    if isinstance(found, Rendered):
        left[key] = found, content
    return found, content


def _root_span_id(trace: Trace | None) -> str | None:
    is_wanted = trace and trace.head.source == "otlp" and not span_in(trace.head.id)
    return next((span.id for span in trace.spans if span.is_root), None) if trace and is_wanted else None


def settled(context: Context, assignment: Assignment) -> Evaluation:
    """Its evaluation, which is still pending only if it needs a model."""
    evaluation = assignment.evaluation
    if assignment.answer and not evaluation.id:
        evaluation.id = context.store.evaluations.new_id(evaluation.trace_id)
        evaluation.state, evaluation.answer = "scored", assignment.answer
    elif assignment.prompt:
        evaluation.shares = questions.sharing_key(context, assignment.judge.spec, assignment.prompt)
    return evaluation


def render(spec: JudgeSpec, subject: Subject, sampling_rate: float | None = None) -> matching.Found:
    trace, inputs, trigger, *_ = subject
    if isinstance(trigger, Skip) and not inputs:
        return trigger
    given = {"reason": trigger} if isinstance(trigger, str) else {}
    try:
        if trace is None or inputs is not None:
            return matching.prepare_with_inputs(spec, trace, inputs or {}, given)
        if sampling_rate is None:
            return matching.prepare(spec, trace, given)
        return matching.match(spec, trace, sampling_rate, given)
    except Exception as error:
        # A trace can have any shape. One that breaks a reader is accounted for, and must not hold up its batch.
        telemetry.log_crash(error)
        return Skip("unreadable", f"the trace could not be read ({type(error).__name__})")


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
    limits = {judge_id: limit for judge_id, limit in (budgets or {}).items() if limit is not None}
    accounts = {judge_id: Budget[Assignment](context, judge_id, limit, deadline) for judge_id, limit in limits.items()}
    requests, results = _first_requests(context, assignments, lane)
    results |= reuse.earlier_verdicts(context, requests)
    screening = Screening(context, deadline)
    requests = screening.put_first({each: request for each, request in requests.items() if each not in results})
    try:
        while True:
            results |= _start(batch, accounts, requests)
            results |= screening.release(results)
            if results:
                screening.learn(results)
                yield {assignment: _finish(context, assignment, result) for assignment, result in results.items()}
                reuse.remember(context, results)
            queued = {judge_id for judge_id, budget in accounts.items() if budget.has_waiting} | screening.judge_ids
            if not batch.unfinished and not queued:
                return
            outcomes = (
                batch.collect() if batch.unfinished or any(each.has_waiting for each in accounts.values()) else {}
            )
            for budget in accounts.values():
                budget.settle(outcomes)
            requests = {each: request for each, outcome in outcomes.items() if (request := _follow_up(each, outcome))}
            passed_on, results = screening.sort({each: one for each, one in outcomes.items() if each not in requests})
            requests |= passed_on
            for judge_id in queued | {assignment.judge.id for assignment in (*batch.unfinished, *requests)}:
                if not is_wanted(judge_id):
                    batch.cancel([assignment for assignment in batch.unfinished if assignment.judge.id == judge_id])
                    results |= accounts[judge_id].give_up() if judge_id in accounts else {}
                    results |= {each: CANCELLED for each in requests if each.judge.id == judge_id}
                    results |= screening.give_up(judge_id)
            requests = {each: request for each, request in requests.items() if each not in results}
    finally:
        batch.cancel(batch.unfinished, abandon=True)
        for budget in accounts.values():
            budget.close()


def _first_requests(context: Context, assignments: Sequence[Assignment], lane: str | None) -> tuple[Requests, Results]:
    """The requests to make, and the results of the assignments that need no model or have none."""
    prompts: dict[tuple[str, str], dict[Assignment, Rendered]] = defaultdict(dict)
    results: Results = {}
    for assignment in assignments:
        if assignment.prompt:
            prompts[assignment.judge.id, assignment.judge.spec.basis][assignment] = assignment.prompt
        elif result := assignment.answer or assignment.evaluation.skip:
            results[assignment] = result
    requests: Requests = {}
    for (judge_id, _), group in prompts.items():
        try:
            spec = next(iter(group)).judge.spec
            asking = Asking(context.stack.catalog.resolve(spec.model), spec, lane or context.lane(judge_id))
        except Invalid as error:
            results |= dict.fromkeys(group, Failure(code=error.code, message=error.message, remedy="park"))
            continue
        for assignment, prompt in group.items():
            request = asking.request(prompt)
            request.paid_calls, request.is_flex = assignment.evaluation.paid_calls or 0, assignment.is_flex
            request.is_queued = assignment.evaluation.origin != "on_demand"
            assignment.request = requests[assignment] = request
    questions.note_shared(requests.values())
    return requests, results


def _start(batch: Batch[Assignment, Answer], accounts: Mapping[str, Budget[Assignment]], requests: Requests) -> Results:
    """Starts what the budgets have room for, of these requests and of those that wait. Returns what they turn away."""
    admitted = {each: request for each, request in requests.items() if each.judge.id not in accounts}
    for assignment, request in requests.items():
        if assignment.judge.id in accounts:
            accounts[assignment.judge.id].add(assignment, request)
    results: Results = {}
    for budget in accounts.values():
        affordable, turned_away = budget.admit()
        admitted |= affordable
        results |= turned_away
    batch.start(admitted)
    return results


def _follow_up(assignment: Assignment, outcome: Outcome[Answer]) -> ModelRequest[Answer] | None:
    """The next request that a failure calls for, if any: a correction, the question alone, or a shorter text."""
    spec, last, prompt, failure = assignment.judge.spec, assignment.request, assignment.prompt, outcome.failure
    if not (failure and last and prompt) or last.is_optional or outcome.paid_calls >= MAX_PAID_CALLS:
        return None
    if outcome.second_try:
        request = replace(outcome.second_try)  # Identical requests are given the same one.
    elif outcome.was_merged and failure.remedy == "fail":
        request = replace(last, goes_alone=True)
    elif failure.code == "input_too_large" and spec.evaluation_settings.shorten:
        shorter = shortening.fit(spec, prompt.values, prompt.essentials, last.shorter_size)
        if shorter is None:
            return None
        request, assignment.prompt = Asking(last.model, spec, last.lane).request(shorter), shorter
        request.is_queued, request.is_flex, request.goes_alone = last.is_queued, last.is_flex, True
    else:
        return None
    request.paid_calls = outcome.paid_calls
    assignment.request, assignment.spent = request, outcome.receipt.after(assignment.spent)
    return request


def _finish(context: Context, assignment: Assignment, result: Result) -> Evaluation:
    if isinstance(result, Outcome) and result.failure and result.failure.code == OVER_BUDGET.code:
        # The budget cut the reply short, and would leave still less room for another.
        assignment.spent, result = result.receipt.after(assignment.spent), OVER_BUDGET
    if isinstance(result, Skip):
        if assignment.spent:
            live = assignment.evaluation if assignment.evaluation.is_tallied else None
            context.store.evaluations.spend(assignment.judge.id, [(assignment.spent, live)])
        return assignment.evaluation.as_skipped(result, context.now)
    if isinstance(result, Answer):
        return settled(context, assignment)
    outcome = Outcome[Answer].without_a_call(result) if isinstance(result, Failure) else result
    begun, prompt = assignment.evaluation, assignment.prompt
    may_be_repeated = outcome.failure is not None and outcome.failure.remedy != "fail"
    return begun.model_copy(
        update={
            "id": context.store.evaluations.new_id(begun.trace_id),
            "state": "scored" if outcome.result else "failed",
            "changed_at": context.now,
            "size": None,
            "asker": assignment.request and assignment.request.model.asker,
            "answer": outcome.result,
            "failure": outcome.failure,
            "receipt": outcome.receipt.after(assignment.spent),
            "paid_calls": (outcome.paid_calls or begun.paid_calls) if may_be_repeated else None,
            "unresolved": prompt.unresolved[:MAX_UNRESOLVED] if prompt and prompt.unresolved else None,
            "shortened": (prompt and prompt.is_shortened) or None,
        }
    )
