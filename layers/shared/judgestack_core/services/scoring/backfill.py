"""Scoring traces that are already stored, and trying failed ones again."""

from functools import partial

from judgestack_core.api.common import CostEstimate
from judgestack_core.api.traces import BackfillRequest, Replayed
from judgestack_core.domain.base import Record
from judgestack_core.domain.evaluation import matching
from judgestack_core.domain.job import Job
from judgestack_core.domain.judges.judge import Judge
from judgestack_core.domain.paging import Page, Window
from judgestack_core.services import jobs
from judgestack_core.services.context import Context
from judgestack_core.services.evaluation import estimates, runner
from judgestack_core.services.evaluation.runner import Subject
from judgestack_core.services.jobs import FINISHED, GO_ON, Next
from judgestack_core.services.judges.lookup import require_judge
from judgestack_core.services.scoring import fanout, worker
from judgestack_core.services.traces.lookup import trace_not_found

STEP = 200
MAX_COUNTED = 5_000
ESTIMATE_SAMPLE = 500
MAX_REDRIVEN = 1_000


class Selection(Record):
    """Which traces a backfill looks at."""

    trace_ids: list[str] | None = None
    since: float | None = None
    until: float | None = None
    limit: int | None = None
    sampling_rate: float | None = None
    failed_only: bool = False

    @classmethod
    def of(cls, request: BackfillRequest) -> "Selection":
        return cls.model_validate(request.model_dump())


class Plan(Record):
    request: Selection
    version: int
    cursor: str | None = None


def estimate(context: Context, judge_id: str, request: BackfillRequest) -> CostEstimate:
    judge = require_judge(context, judge_id, request.version)
    selection = Selection.of(request)
    ids, total = _survey(context, judge, selection)
    sample = ids[:: len(ids) // ESTIMATE_SAMPLE + 1]
    rows = context.store.evaluations.live(judge.id, sample)
    prompts = []
    for part in context.store.traces.load_in_parts(sample):
        for trace_id, trace in part.items():
            assignment = runner.assign(judge, Subject(trace), "backfill", 0, _sampling_rate(judge, selection))
            row = rows.get(trace_id)
            if assignment.prompt and not (row and row.answer and row.is_settled_on(assignment.evaluation.content)):
                prompts.append(assignment.prompt)
    return estimates.from_sample(context, judge.spec, prompts, total / len(sample) if sample else 1)


def start(context: Context, judge_id: str, request: BackfillRequest) -> Job:
    judge = require_judge(context, judge_id, request.version)
    stored = context.store.traces.still_stored(request.trace_ids or ())
    if missing := [trace_id for trace_id in request.trace_ids or () if trace_id not in stored]:
        raise trace_not_found(missing[0])
    selection = Selection.of(request)
    total = None if request.failed_only else _survey(context, judge, selection)[1]
    return jobs.start(context, "backfill", Plan(request=selection, version=judge.version), judge.id, total=total)


def replay(context: Context, *, dead_letters: bool) -> Replayed:
    """Tries again whatever failed in this workspace and, for the operator, the stack's dead letters."""
    moved = context.outbox.redrive(MAX_REDRIVEN) if dead_letters else {}
    failing = [judge_id for judge_id in context.store.judges.ids() if context.store.tallies.has_failures(judge_id)]
    started = [start(context, judge_id, BackfillRequest(failed_only=True)) for judge_id in failing]
    return Replayed(dead_letters=moved, job_ids=[job.id for job in started])


def step(context: Context, job: Job, deadline: float) -> Next:
    plan = Plan.model_validate(job.plan)
    judge = require_judge(context, job.judge_id or "", plan.version)
    size = min(STEP, context.stack.settings.concurrency * 8, (plan.request.limit or job.done + STEP) - job.done)
    page = _page(context, judge, plan.request, Window(size, plan.cursor))
    result = job.result = job.result or {}
    for part in context.store.traces.load_in_parts(page.items, partial(matching.in_scope, judge)):
        pending = fanout.enlist(context, judge, part, "backfill", _sampling_rate(judge, plan.request))
        progress = worker.score(context, {judge.id: pending}, deadline)
        job.spend(*progress.costs_usd)
        result |= {state: result.get(state, 0) + progress.counts[state] for state in ("scored", "failed", "skipped")}
        # Going on through an outage would queue every trace, and leave nothing to cancel.
        if progress.parked_by:
            return jobs.after_failure(progress.parked_by)
    job.done += len(page.items)
    plan.cursor = page.next_cursor
    job.plan = plan.model_dump()
    if plan.cursor and job.done != plan.request.limit:
        return GO_ON
    job.total = job.done
    return FINISHED


def _sampling_rate(judge: Judge, request: Selection) -> float:
    if request.sampling_rate is not None:
        return request.sampling_rate
    return 1 if request.trace_ids or request.failed_only else judge.spec.evaluation_settings.sampling_rate


def _page(context: Context, judge: Judge, request: Selection, window: Window) -> Page[str]:
    window = window._replace(since=request.since, until=request.until)
    if request.trace_ids is not None:
        first = int(window.cursor or 0)
        end = first + window.limit
        return Page(request.trace_ids[first:end], str(end) if end < len(request.trace_ids) else None)
    if request.failed_only:
        rows = context.store.evaluations.page(judge.id, window, lambda row: row.state == "failed" and row.is_current)
        return Page([row.trace_id or "" for row in rows.items], rows.next_cursor)
    heads = context.store.traces.page_of_heads(window, sessions=judge.judges_sessions)
    return Page([head.id for head in heads.items], heads.next_cursor)


def _survey(context: Context, judge: Judge, request: Selection) -> tuple[list[str], int]:
    """The newest candidates, and how many there are in all: counted, or past `MAX_COUNTED` projected by time."""
    page = _page(context, judge, request, Window(min(MAX_COUNTED, request.limit or MAX_COUNTED)))
    total = len(page.items)
    if page.next_cursor and total == MAX_COUNTED and not request.failed_only:
        newest, reached = (
            context.store.traces.heads([each])[each].timestamp for each in (page.items[0], page.items[-1])
        )
        oldest = context.store.traces.oldest(request.since, sessions=judge.judges_sessions)
        total = round(total * max(newest - oldest, 1e-3) / max(newest - reached, 1e-3))
    return page.items, min(total, request.limit or total)
