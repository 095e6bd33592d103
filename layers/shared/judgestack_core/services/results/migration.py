"""Brings a workspace from format 1 up to date: its verdicts join the feed, and get the built-in dimensions."""

from judgestack_core.domain.job import Job
from judgestack_core.domain.paging import Window
from judgestack_core.services import jobs
from judgestack_core.services.context import Context
from judgestack_core.services.jobs import GO_ON, Next
from judgestack_core.services.results import recount

STEP = 500


class Plan(recount.Plan):
    judge_ids: list[str]
    """Those whose verdicts are not yet in the feed."""
    verdict_cursor: str | None = None


def start_if_needed(context: Context) -> None:
    if context.stack.organization.first_format == 1 and not context.store.jobs.get(recount.MIGRATION_ID):
        jobs.start(context, "migration", Plan(judge_ids=context.store.judges.ids()), name="format-2")


def has_filled_feed(context: Context) -> bool:
    if context.stack.organization.first_format > 1:
        return True
    start_if_needed(context)
    return not jobs.require(context, recount.MIGRATION_ID).plan.get("judge_ids")


def step(context: Context, job: Job, deadline: float) -> Next:
    if not job.plan.get("judge_ids"):
        return recount.step(context, job, deadline)
    plan = Plan.model_validate(job.plan)
    plan.verdict_cursor = context.store.evaluations.announce_older(plan.judge_ids[0], Window(STEP, plan.verdict_cursor))
    plan.judge_ids = plan.judge_ids if plan.verdict_cursor else plan.judge_ids[1:]
    job.plan = plan.model_dump()
    return GO_ON
