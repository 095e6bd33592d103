"""Scoring traces that are already stored, and trying failed ones again."""

from functools import partial
from typing import get_args

from judgestack_core.api.common import CostEstimate
from judgestack_core.api.traces import BackfillRequest, Replayed
from judgestack_core.domain.base import Record
from judgestack_core.domain.evaluation import matching
from judgestack_core.domain.job import Job
from judgestack_core.domain.judges.judge import Judge
from judgestack_core.domain.judges.template import Rendered
from judgestack_core.ports import QueueName
from judgestack_core.services import fanout, jobs, judges, judging, traces
from judgestack_core.services.context import Context
from judgestack_core.services.jobs import FINISHED, GO_ON, Next
from judgestack_core.services.scoring import Scoring
from judgestack_core.store.timeline import Page, Window

STEP = 200
MAX_COUNTED = 5_000
ESTIMATE_SAMPLE = 500
MAX_REDRIVEN = 1_000


class Plan(Record):
    request: BackfillRequest
    version: int
    cursor: str | None = None


def estimate(context: Context, judge_id: str, request: BackfillRequest) -> CostEstimate:
    judge = judges.require(context, judge_id, request.version)
    ids, total = _survey(context, judge, request)
    sample = ids[:: len(ids) // ESTIMATE_SAMPLE + 1]
    rows = context.store.evaluations.read(judge.id, sample)
    prompts = []
    for part in context.store.traces.load_in_parts(sample):
        for trace_id, trace in part.items():
            prompt, row = matching.match(judge.spec, trace, _sampling_rate(judge, request)), rows.get(trace_id)
            if isinstance(prompt, Rendered):
                is_done = row and row.value.answer and row.value.content == matching.content_digest(judge.spec, prompt)
                prompts += [] if is_done else [prompt]
    return judging.estimate(context, judge.spec, prompts, total / len(sample) if sample else 1)


def start(context: Context, judge_id: str, request: BackfillRequest) -> Job:
    judge = judges.require(context, judge_id, request.version)
    stored = traces.still_stored(context, request.trace_ids or ())
    if missing := [trace_id for trace_id in request.trace_ids or () if trace_id not in stored]:
        raise traces.not_found(missing[0])
    total = None if request.failed_only else _survey(context, judge, request)[1]
    return jobs.start(context, "backfill", Plan(request=request, version=judge.version), judge.id, total=total)


def replay(context: Context, *, dead_letters: bool) -> Replayed:
    """Tries again whatever failed in this workspace and, for the operator, the stack's dead letters."""
    queues = get_args(QueueName) if dead_letters else ()
    moved = {queue: context.stack.queues.redrive(queue, MAX_REDRIVEN) for queue in queues}
    failing = [judge_id for judge_id in context.store.judges.ids() if context.store.tallies.has_failures(judge_id)]
    started = [start(context, judge_id, BackfillRequest(failed_only=True)) for judge_id in failing]
    return Replayed(dead_letters=moved, job_ids=[job.id for job in started])


def step(context: Context, job: Job, deadline: float) -> Next:
    plan = Plan.model_validate(job.plan)
    judge = judges.require(context, job.judge_id or "", plan.version)
    size = min(STEP, context.stack.settings.concurrency * 8, (plan.request.limit or job.done + STEP) - job.done)
    page = _page(context, judge, plan.request, Window(size, plan.cursor))
    result = job.result = job.result or {}
    for part in context.store.traces.load_in_parts(page.items, partial(fanout.in_scope, judge)):
        pending = fanout.enlist(context, judge, part, "backfill", _sampling_rate(judge, plan.request))
        scoring = Scoring(context, judge.id, deadline)
        scoring.run(pending)
        job.spend(scoring.cost_usd)
        result |= {state: result.get(state, 0) + scoring.counts[state] for state in ("scored", "failed", "skipped")}
        # Going on through an outage would queue every trace, and leave nothing to cancel.
        if scoring.parked_by:
            return jobs.after_failure(scoring.parked_by)
    job.done += len(page.items)
    plan.cursor = page.next_cursor
    job.plan = plan.model_dump()
    if plan.cursor and job.done != plan.request.limit:
        return GO_ON
    job.total = job.done
    return FINISHED


def _sampling_rate(judge: Judge, request: BackfillRequest) -> float:
    if request.sampling_rate is not None:
        return request.sampling_rate
    return 1 if request.trace_ids or request.failed_only else judge.spec.evaluation_settings.sampling_rate


def _page(context: Context, judge: Judge, request: BackfillRequest, window: Window) -> Page[str]:
    window = window._replace(since=request.since, until=request.until)
    if request.trace_ids is not None:
        first = int(window.cursor or 0)
        end = first + window.limit
        return Page(request.trace_ids[first:end], str(end) if end < len(request.trace_ids) else None)
    if request.failed_only:
        rows = context.store.evaluations.page(
            judge.id, window, lambda row: row.state == "failed" and row.origin != "on_demand"
        )
        return Page([row.trace_id or "" for row in rows.items], rows.next_cursor)
    heads = context.store.traces.page_of_heads(window, sessions=judge.spec.evaluation_settings.scope == "session")
    return Page([head.id for head in heads.items], heads.next_cursor)


def _survey(context: Context, judge: Judge, request: BackfillRequest) -> tuple[list[str], int]:
    """The newest candidates, and how many there are in all: counted, or past `MAX_COUNTED` projected by time."""
    page = _page(context, judge, request, Window(min(MAX_COUNTED, request.limit or MAX_COUNTED)))
    total = len(page.items)
    if page.next_cursor and total == MAX_COUNTED and not request.failed_only:
        newest, reached = (
            context.store.traces.heads([each])[each].timestamp for each in (page.items[0], page.items[-1])
        )
        oldest = context.store.traces.oldest(request.since, sessions=judge.spec.evaluation_settings.scope == "session")
        total = round(total * max(newest - oldest, 1e-3) / max(newest - reached, 1e-3))
    return page.items, min(total, request.limit or total)
