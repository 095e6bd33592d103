"""Turns a judge's failing verdicts into a few kinds of failure.

A model proposes them from one random sample of the reasons. An ordinary classification judge then sorts another, so
that each share has an honest interval.
"""

import random
from collections import Counter
from collections.abc import Callable, Sequence

from judgestack_core.api.behaviors import ExampleTrace
from judgestack_core.api.common import CostEstimate
from judgestack_core.api.judge_input import apply_changes
from judgestack_core.api.themes import Theme, Themes, ThemesRequest
from judgestack_core.domain.base import Record
from judgestack_core.domain.evaluation.evaluation import Evaluation
from judgestack_core.domain.evaluation.verdict import Failure, Usage
from judgestack_core.domain.job import Job
from judgestack_core.domain.judges.judge import Judge
from judgestack_core.domain.judges.template import render
from judgestack_core.domain.monitoring.conditions import parse_value_condition
from judgestack_core.domain.paging import Window
from judgestack_core.domain.stats import intervals
from judgestack_core.domain.times import DAY
from judgestack_core.domain.traces.dimensions import Where
from judgestack_core.errors import Conflict, EvaluationFailed, Invalid
from judgestack_core.services import jobs
from judgestack_core.services.context import Context
from judgestack_core.services.evaluation import estimates, generate, job_calls, runner
from judgestack_core.services.evaluation.runner import Subject
from judgestack_core.services.jobs import FINISHED, GO_ON, Next
from judgestack_core.services.judges import manage
from judgestack_core.services.judges.lookup import model_of, require_judge
from judgestack_core.services.monitoring import theme_writing
from judgestack_core.services.results.lineage import Lineage
from judgestack_core.services.results.totals import range_seconds, start_of_range
from judgestack_core.services.traces import slices

TO_PROPOSE, TO_SORT = 40, 160
SAMPLE = TO_PROPOSE + TO_SORT
MIN_TO_SPLIT = 100
"""With fewer failures, all of them are sorted, those that the themes came from too."""
PAGE = 1_000
PAGES_FOR_A_COUNT = 50
SORTED_AT_ONCE = 8
"""For each call that may be in flight."""
EXAMPLES = 3
REASON_CHARACTERS = 1_000


class Plan(Record):
    condition: str
    where: Where
    since: int
    version: int
    writer_model: str
    model: str
    parts_read: int = 0
    pages_read: int = 0
    cursor: str | None = None
    is_drawn: bool = False
    found: int = 0
    sample: list[str] = []
    categories: list[dict[str, str]] = []
    answers: dict[str, str] = {}
    """By trace. It is empty where the model gave no usable answer."""

    @property
    def to_sort(self) -> list[str]:
        return self.sample[TO_PROPOSE:] if len(self.sample) >= MIN_TO_SPLIT else self.sample


def estimate(context: Context, judge_id: str, request: ThemesRequest) -> CostEstimate:
    judge = require_judge(context, judge_id)
    plan = _plan(context, judge, request)
    page = context.store.evaluations.page(
        judge.id, _window(plan)._replace(limit=SAMPLE), _is_failing(context, judge, plan)
    )
    reasons = [row.answer.reason[:REASON_CHARACTERS] for row in page.items if row.answer]
    if not reasons and not page.next_cursor:
        raise _nothing_fails(plan)
    plan.sample = [""] * (SAMPLE if page.next_cursor else len(reasons))
    likely = [{"name": f"theme {n}", "description": "word " * 15} for n in range(6)]
    spec = apply_changes(None, theme_writing.sorter("", plan.model, likely))
    prompts = [render(spec.prompt, {"reason": reason}) for reason in reasons or ["word " * 30]]
    total = estimates.from_sample(context, spec, prompts, len(plan.to_sort) / len(prompts))
    writing = Usage(input_tokens=len(theme_writing.request_text(reasons[:TO_PROPOSE])) // 4 + 150, output_tokens=300)
    total = estimates.with_writing(context, total, plan.writer_model, writing)
    total.exact_count = not page.next_cursor
    return total


def start(context: Context, judge_id: str, request: ThemesRequest) -> Job:
    estimate(context, judge_id, request)  # Refuses what could only fail.
    return jobs.start(context, "themes", _plan(context, require_judge(context, judge_id), request), judge_id)


def _plan(context: Context, judge: Judge, request: ThemesRequest) -> Plan:
    verdict_type, model = judge.spec.verdict_type, model_of(context, judge.spec)
    if model and model.is_decision_model:
        raise Invalid("themes are made from a judge's reasons, and a decision model gives none")
    condition = request.condition or verdict_type.failure_condition
    if not condition:
        raise Invalid(f"condition: say which verdicts count as failing, such as {verdict_type.example_condition}")
    parse_value_condition(verdict_type, condition)
    return Plan(
        condition=condition,
        where=slices.read(context, request.where).where,
        since=start_of_range(context, range_seconds(context, request.range)),
        version=judge.version,
        writer_model=request.writer_model,
        model=request.model or judge.spec.model,
    )


def _nothing_fails(plan: Plan) -> Invalid:
    return Invalid(f"no verdict in this range and slice meets {plan.condition}", "no_failures")


def _window(plan: Plan) -> Window:
    return Window(PAGE, plan.cursor, since=max(plan.since - DAY, 0))  # A sender's clock may run ahead.


def _is_failing(context: Context, judge: Judge, plan: Plan) -> Callable[[Evaluation], bool]:
    verdict_type, lineage, chosen = judge.spec.verdict_type, Lineage(context, judge), slices.Slice(context, plan.where)
    condition = parse_value_condition(verdict_type, plan.condition)

    def is_failing(row: Evaluation) -> bool:
        is_counted = row.is_current and (row.trace_time or 0) >= plan.since and lineage.is_alike(row.judge_version)
        return is_counted and condition.matches(row, verdict_type.current) and chosen.holds(row.dimensions)

    return is_failing


def step(context: Context, job: Job, deadline: float) -> Next:
    plan = Plan.model_validate(job.plan)
    judge = require_judge(context, job.judge_id or "", plan.version)
    if not plan.is_drawn:
        following = _draw(context, job, judge, plan)
    elif not plan.categories:
        following = _propose(context, job, plan, deadline)
    else:
        following = _sort(context, job, judge, plan, deadline)
    job.plan = plan.model_dump()
    return following


def _draw(context: Context, job: Job, judge: Judge, plan: Plan) -> Next:
    """Keeps a uniform sample of the failures that it passes. A long list is read only in part."""
    evaluations = context.store.evaluations
    page = evaluations.page(judge.id, _window(plan), _is_failing(context, judge, plan), plan.parts_read)
    for row in page.items:
        plan.found += 1
        if (place := random.randrange(plan.found)) < SAMPLE:
            plan.sample.insert(place, row.trace_id or "")
            del plan.sample[SAMPLE:]
    plan.cursor, plan.pages_read = page.next_cursor, plan.pages_read + 1
    if not page.next_cursor:
        plan.parts_read += 1
        has_enough = plan.pages_read >= PAGES_FOR_A_COUNT and plan.found >= SAMPLE
        plan.is_drawn = has_enough or plan.parts_read == evaluations.PARTS
    if plan.is_drawn:
        if not plan.found:
            raise _nothing_fails(plan)
        context.store.jobs.note_sources(job.id, plan.sample)
        job.total = 1 + len(plan.to_sort)
    return GO_ON


def _reasons(context: Context, job: Job, trace_ids: Sequence[str]) -> dict[str, str]:
    rows = context.store.evaluations.live(job.judge_id or "", trace_ids)
    answers = ((trace_id, rows[trace_id].answer) for trace_id in trace_ids if trace_id in rows)
    return {trace_id: answer.reason[:REASON_CHARACTERS] for trace_id, answer in answers if answer}


def _propose(context: Context, job: Job, plan: Plan, deadline: float) -> Next:
    text = theme_writing.request_text(list(_reasons(context, job, plan.sample[:TO_PROPOSE]).values()))
    reply = generate.write(
        context, job, plan.writer_model, theme_writing.FORMAT, text, theme_writing.read_categories, deadline
    )
    if isinstance(reply, Failure):
        if reply.remedy == "fail":
            raise EvaluationFailed(f"the model proposed no usable themes ({reply.code})", reply.code)
        return jobs.after_failure(reply)
    plan.categories, job.done = reply, 1
    return GO_ON


def _sort(context: Context, job: Job, judge: Judge, plan: Plan, deadline: float) -> Next:
    fields = theme_writing.sorter(judge.spec.name, plan.model, plan.categories)
    sorter = Judge.unsaved(apply_changes(None, fields))
    waiting = [each for each in plan.to_sort if each not in plan.answers]
    waiting = waiting[: SORTED_AT_ONCE * context.stack.settings.concurrency]
    reasons, following = _reasons(context, job, waiting), GO_ON
    plan.answers |= {trace_id: "" for trace_id in waiting if trace_id not in reasons}
    assignments = []
    for trace_id, reason in reasons.items():
        assignments.append(runner.assign(sorter, Subject(None, {"reason": reason}), "experiment", context.now))
        assignments[-1].evaluation.trace_id = trace_id
    for finished in job_calls.run(context, job, assignments, deadline, budgeted=False):
        context.store.evaluations.spend(judge.id, [(row.receipt, None) for row in finished if row.receipt])
        for row in finished:
            if row.failure and row.may_succeed_later:
                following = jobs.after_failure(row.failure)
            else:
                plan.answers[row.trace_id or ""] = str(row.answer.value) if row.answer else ""
        job.done = 1 + len(plan.answers)
    if len(plan.answers) < len(plan.to_sort):
        return following
    job.result = _result(context, job, plan, fields).model_dump()
    return FINISHED


def _result(context: Context, job: Job, plan: Plan, fields: dict[str, object]) -> Themes:
    counts, parts = Counter(filter(None, plan.answers.values())), context.store.evaluations.PARTS
    if not counts:
        raise EvaluationFailed("the model sorted none of the failures; `judgestack models check` says why")

    def theme(name: str, description: str) -> Theme:
        share, low, high = intervals.proportion(counts[name], counts.total())
        shown = _reasons(context, job, [each for each, answer in plan.answers.items() if answer == name][:EXAMPLES])
        examples = [ExampleTrace(trace_id=trace_id, reason=reason) for trace_id, reason in shown.items()]
        return Theme(
            name=name, description=description, count=counts[name], share=share, interval=(low, high), examples=examples
        )

    themes = [theme(**category) for category in plan.categories]
    return Themes(
        condition=plan.condition,
        failures=round(plan.found * parts / plan.parts_read),
        exact_count=plan.parts_read == parts,
        sampled=counts.total(),
        unsorted=len(plan.answers) - counts.total(),
        themes=sorted(themes, key=lambda each: (each.name == theme_writing.OTHER, -each.count)),
        judge=fields,
    )


def keep_watching(context: Context, job_id: str) -> Judge:
    """Saves the themes as a continuous judge that runs on the first judge's failures. Asking twice makes one."""
    job = jobs.require(context, job_id, "themes")
    if job.status != "succeeded" or not job.result:
        raise Conflict(f"the job is {job.status}, so it has no themes to watch", "job_not_finished")
    first, plan = require_judge(context, job.judge_id or ""), Plan.model_validate(job.plan)
    settings = {
        "mode": "continuous",
        "scope": first.spec.evaluation_settings.scope,
        "after": {"judge_id": first.id, "condition": plan.condition},
    }
    fields = job.result["judge"] | {"evaluation_settings": settings}
    for follower in context.store.judges.followers(first.id):
        if follower.spec.basis == apply_changes(None, fields).basis:
            return follower
    judge = manage.create(context, fields)
    context.store.judges.note_sources(judge.id, plan.sample[:TO_PROPOSE])
    return judge
