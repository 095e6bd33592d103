"""Tries changes to a judge on its labelled traces, without touching the live judge."""

from judgestack_core.api.tuning import CompareRequest, Comparison
from judgestack_core.domain.base import Record
from judgestack_core.domain.job import Job
from judgestack_core.errors import Invalid
from judgestack_core.services import jobs
from judgestack_core.services.context import Context
from judgestack_core.services.jobs import FINISHED, GO_ON, Next
from judgestack_core.services.judges import manage
from judgestack_core.services.judges.lookup import require_judge
from judgestack_core.services.optimization import candidates
from judgestack_core.services.optimization.candidates import Entry, Example

MAX_EXAMPLES = 1_000


class Plan(Record):
    version: int
    examples: list[Example]
    entries: list[Entry]
    """The judge as it is, then each candidate."""


def start(context: Context, judge_id: str, request: CompareRequest) -> Job:
    judge = require_judge(context, judge_id)
    changes = [candidate.changes() for candidate in request.candidates]
    if request.tiers:
        changes += [
            {"model": tier}
            for tier in {name: tier for tier, name in reversed(context.stack.catalog.tiers.items())}.values()
        ][::-1]
    if not changes:
        raise Invalid('give candidates, such as [{"prompt": ...}], or set tiers to true')
    for position, each in enumerate(changes):
        if manage.checked_spec(context, judge.spec, each).scale != judge.spec.scale:
            raise Invalid(f"candidates.{position}: the labels would not fit another type or score range")
    examples = candidates.examples_of(context, judge, MAX_EXAMPLES)
    if not examples:
        raise Invalid("the judge has no labels to compare on; label some traces first", "no_labels")
    plan = Plan(version=judge.version, examples=examples, entries=[Entry(), *(Entry(changes=each) for each in changes)])
    return jobs.start(context, "compare", plan, judge_id, total=len(examples) * len(plan.entries))


def step(context: Context, job: Job, deadline: float) -> Next:
    plan = Plan.model_validate(job.plan)
    base = require_judge(context, job.judge_id or "", plan.version)
    if entry := next((entry for entry in plan.entries if len(entry.verdicts) < len(plan.examples)), None):
        retry = candidates.advance(context, job, base, entry, plan.examples, deadline)
        job.plan = plan.model_dump()
        return retry or GO_ON
    current, *others = (
        candidates.result_of(context, base, plan.entries[0], entry, plan.examples) for entry in plan.entries
    )
    priced = [each for each in (current, *others) if each.good_enough and each.cost_per_1000_usd is not None]
    job.result = Comparison(
        version=base.version,
        basis=base.spec.basis,
        current=current,
        candidates=others,
        cheapest_good_enough=min(priced, key=lambda each: each.cost_per_1000_usd or 0).model if priced else None,
    ).model_dump()
    job.plan = {"version": plan.version}
    return FINISHED
