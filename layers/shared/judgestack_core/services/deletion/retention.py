"""Removes the traces that are past the operator's retention period."""

from judgestack_core.domain.base import Record
from judgestack_core.domain.job import Job
from judgestack_core.domain.paging import Window
from judgestack_core.domain.times import DAY, HOUR
from judgestack_core.domain.traces.trace import SESSION_PREFIX, Head
from judgestack_core.services import jobs
from judgestack_core.services.context import Context
from judgestack_core.services.deletion import traces
from judgestack_core.services.jobs import FINISHED, GO_ON, Next
from judgestack_core.services.results import recount

FEEDBACK_PAGES = 50


class Plan(Record):
    cursor: str | None = None
    is_in_future: bool = False
    """Traces that are dated in the future come second. They expire by the time of their arrival."""


def start_if_due(context: Context) -> None:
    sweep = context.store.jobs.get("retention_sweep")
    if sweep is None or (sweep.is_over and sweep.created_at < context.now - HOUR):
        jobs.start(context, "retention", Plan(), name="sweep")


def step(context: Context, job: Job, _deadline: float) -> Next:
    days = context.stack.settings.retention_days
    if not days or context.store.is_importing(context.now):  # The labels that keep a trace come last.
        return FINISHED
    cutoff = context.now - days * DAY
    plan = Plan.model_validate(job.plan)
    since, until = (context.now, None) if plan.is_in_future else (None, cutoff)
    page = context.store.traces.page_of_heads(Window(traces.STEP, plan.cursor, since, until))
    expired = [head for head in page.items if head.updated_at < cutoff and not _is_kept(context, head)]
    traces.remove(context, expired, "expired")
    job.done += len(expired)
    if page.next_cursor or not plan.is_in_future:
        job.plan = Plan(cursor=page.next_cursor, is_in_future=plan.is_in_future or not page.next_cursor).model_dump()
        return GO_ON
    _expire_feedback(context, cutoff)
    recount.sweep(context)
    return FINISHED


def _expire_feedback(context: Context, cutoff: float) -> None:
    """Removes old external verdicts whose traces never came, and which are therefore in no list of traces."""
    store = context.store
    for judge in (each for each in store.judges.continuous() if each.spec.source == "external"):
        cursor = None
        for _ in range(FEEDBACK_PAGES):
            rows, cursor = store.evaluations.page(judge.id, Window(traces.STEP, cursor, until=cutoff), lambda _: True)
            trace_ids = {row.trace_id for row in rows if row.trace_id}
            traces.remove(context, list(map(Head.blank, trace_ids - store.traces.heads(trace_ids).keys())), "expired")
            if cursor is None:
                break


def _is_kept(context: Context, head: Head) -> bool:
    """A trace outlives the retention period while it, or its session, is labelled or in a dataset."""
    sessions = [SESSION_PREFIX + head.session_id] if head.session_id else []
    return any(map(context.store.trace_uses.is_kept, [head.id, *sessions]))
