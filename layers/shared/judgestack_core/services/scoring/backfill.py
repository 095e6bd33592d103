"""Scoring traces that are already stored, and trying failed ones again."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial

from judgestack_core.api.common import CostEstimate
from judgestack_core.api.traces import BackfillRequest, Replayed
from judgestack_core.domain.base import Record
from judgestack_core.domain.evaluation import matching
from judgestack_core.domain.evaluation.evaluation import Evaluation
from judgestack_core.domain.evaluation.verdict import LOST_CALLS, Failure
from judgestack_core.domain.job import Job
from judgestack_core.domain.judges.judge import Judge
from judgestack_core.domain.paging import Page, Window
from judgestack_core.domain.queue_messages import Score
from judgestack_core.domain.traces.dimensions import values_of
from judgestack_core.domain.traces.trace import Trace, trace_in
from judgestack_core.errors import Invalid
from judgestack_core.providers.request import FLEX_PRICE
from judgestack_core.services import jobs
from judgestack_core.services.context import Context
from judgestack_core.services.evaluation import estimates, events, experiments, job_calls, runner, subjects
from judgestack_core.services.evaluation.assignment import Assignment
from judgestack_core.services.jobs import FINISHED, GO_ON, Next
from judgestack_core.services.judges import screens
from judgestack_core.services.judges.lookup import require_judge, require_model
from judgestack_core.services.results import recount
from judgestack_core.services.traces.lookup import trace_not_found

STEP = 200
SAMPLED_FROM = 5_000
ESTIMATE_SAMPLE = 500
MAX_REDRIVEN = 1_000
JOBS_SEARCHED = 200


class Selection(Record):
    """Which traces a backfill looks at."""

    trace_ids: list[str] | None = None
    since: float | None = None
    until: float | None = None
    limit: int | None = None
    sampling_rate: float | None = None
    failed_only: bool = False
    half_price: bool = False

    @classmethod
    def of(cls, request: BackfillRequest) -> Selection:
        selection = cls.model_validate(request.model_dump())
        selection.trace_ids = request.trace_ids and list(dict.fromkeys(map(trace_in, request.trace_ids)))
        return selection


class Plan(Record):
    request: Selection
    version: int
    cursor: str | None = None
    is_listed: bool = False
    """Whether every trace has been taken from the list."""
    taken: int | None = None
    """Format 1 has the job's `done` instead."""
    waiting: list[str] = []
    """The traces that were taken and are not done. They have no rows, so cancelling leaves nothing queued."""
    unscored: dict[str, int] = {"failed": 0, "skipped": 0}
    """The counts after the last whole step. A step that is repeated meets these traces again, but no scored one."""


def estimate(context: Context, judge_id: str, request: BackfillRequest) -> CostEstimate:
    judge = require_judge(context, judge_id, request.version)
    selection = Selection.of(request)
    ids, more = _page(context, judge, selection, Window(min(SAMPLED_FROM, request.limit or SAMPLED_FROM)))
    total = _count(context, judge, selection) if more else len(ids)
    sample = ids[:: len(ids) // ESTIMATE_SAMPLE + 1]
    prompts = (
        assignment.prompt
        for part in context.store.traces.load_in_parts(sample)
        for assignment in _assign(context, judge, selection, part)[0]
        if assignment.prompt
    )
    _check(context, judge, request)
    screen, times = screens.status_of(context, judge), total / len(sample) if sample else 1
    found = estimates.from_sample(
        context, judge.spec, prompts, times, screened_share=screen.decided_share if screen else None
    )
    found.cost_usd = found.cost_usd and found.cost_usd * (FLEX_PRICE if request.half_price else 1)
    return found


def _check(context: Context, judge: Judge, request: BackfillRequest) -> None:
    if judge.spec.source == "external":
        raise Invalid("an external judge's verdicts are sent to it, so there is nothing to backfill")
    model = require_model(context, judge.spec) if request.half_price else None
    if model and not model.profile.flex:
        raise Invalid(f"half_price: {model.reference} has no flex tier, unless the models file gives it `flex: true`")


def start(context: Context, judge_id: str, request: BackfillRequest) -> Job:
    judge = require_judge(context, judge_id, request.version)
    _check(context, judge, request)
    stored = context.store.traces.still_stored(request.trace_ids or ())
    if missing := [trace_id for trace_id in request.trace_ids or () if trace_id not in stored]:
        raise trace_not_found(missing[0])
    selection = Selection.of(request)
    total = None if request.failed_only else _count(context, judge, selection)
    return jobs.start(
        context, "backfill", Plan(request=selection, version=judge.version, taken=0), judge.id, total=total
    )


def replay(context: Context, *, dead_letters: bool) -> Replayed:
    """Tries again whatever failed in this workspace and, for the operator, the stack's dead letters."""
    moved = context.outbox.redrive(MAX_REDRIVEN) if dead_letters else {}
    failing = [judge_id for judge_id in context.store.judges.ids() if context.store.tallies.failures(judge_id)]
    started = [start(context, judge_id, BackfillRequest(failed_only=True)) for judge_id in failing]
    return Replayed(dead_letters=moved, job_ids=[job.id for job in started])


def step(context: Context, job: Job, deadline: float) -> Next:
    plan = Plan.model_validate(job.plan)
    judge = require_judge(context, job.judge_id or "", plan.version)
    if plan.taken == 0 and _has_one_ahead(context, job):
        return Next(wait=2)
    _take_more(context, judge, plan, job.done if plan.taken is None else plan.taken)
    job.plan, job.done = plan.model_dump(), (plan.taken or 0) - len(plan.waiting)
    job.result = job.result and job.result | plan.unscored
    failures: dict[str, Failure] = {}
    for part in context.store.traces.load_in_parts(plan.waiting, partial(matching.in_scope, judge)):
        failures |= _score(context, job, judge, plan.request, part, deadline)
    has_advanced = len(failures) < len(plan.waiting)
    plan.waiting, plan.unscored = list(failures), {name: (job.result or {}).get(name, 0) for name in plan.unscored}
    job.plan, job.done = plan.model_dump(), (plan.taken or 0) - len(plan.waiting)
    # A few traces that keep failing are carried along, and hold up no other.
    if failures and (plan.is_listed or not has_advanced):
        return jobs.after_failure(failures[plan.waiting[0]])
    if not plan.is_listed:
        return GO_ON
    job.total = job.done
    return FINISHED


def _has_one_ahead(context: Context, job: Job) -> bool:
    """A judge's backfills take turns, so that two never pay for one trace."""
    others = jobs.latest(context, "backfill", JOBS_SEARCHED, job.judge_id)
    return any(other.id < job.id and not other.is_over for other in others)


def _take_more(context: Context, judge: Judge, plan: Plan, taken: int) -> None:
    room = min(STEP, context.stack.settings.concurrency * 8) - len(plan.waiting)
    if room > 0 and not plan.is_listed:
        size = min(room, plan.request.limit - taken) if plan.request.limit else room
        page = _page(context, judge, plan.request, Window(size, plan.cursor))
        plan.waiting, plan.cursor = [*plan.waiting, *page.items], page.next_cursor
        plan.taken = taken + len(page.items)
        plan.is_listed = page.next_cursor is None or plan.taken == plan.request.limit


def _assign(
    context: Context, judge: Judge, request: Selection, traces: Mapping[str, Trace]
) -> tuple[list[Assignment], dict[str, Evaluation]]:
    """Leaves out what is judged or queued on the same content, or by a newer version. Also gives the present rows."""
    assignments, asked = [], subjects.offered(context, judge, traces)
    rows, screen = context.store.evaluations.live(judge.id, asked), screens.status_of(context, judge)
    # What a screen decided is judged again once that screen has been stopped or removed.
    is_screen_trusted = screen is not None and bool(screen.threshold)
    for trace_id, subject in asked.items():
        assignment = runner.assign(judge, subject, "backfill", context.now, _sampling_rate(judge, request))
        old, assignment.is_flex = rows.get(trace_id), request.half_price
        stands = old and old.covers(assignment.evaluation) and (is_screen_trusted or not old.screened)
        if old is None or not (stands or old.judge_version > judge.version):
            assignments.append(assignment)
    return assignments, rows


def _score(
    context: Context, job: Job, judge: Judge, request: Selection, traces: Mapping[str, Trace], deadline: float
) -> dict[str, Failure]:
    """Returns the traces that are to be tried again, with the cause."""
    assignments, rows = _assign(context, judge, request, traces)
    unsettled = Counter(trace_in(each.trace_id) for each in assignments)
    # Format 1's backfills queued rows and sent no message, so those that one left behind need it now.
    left_behind = [row for row in rows.values() if row.state == "pending" and row.origin == "backfill"]
    context.outbox.send(Score.for_rows(context.workspace_id, left_behind))
    job.done += len(traces) - len(unsettled)
    if job.crashes and job.cost_usd is None:
        _count_lost_calls(context, judge, assignments, traces)
    counts = Counter({"scored": 0, "failed": 0, "skipped": 0} | (job.result or {}))
    job.result = dict(counts)
    failures: dict[str, Failure] = {}
    for finished in job_calls.run(context, job, assignments, deadline, budgeted=True):
        failures |= {
            trace_in(row.trace_id or ""): row.failure for row in finished if row.failure and row.may_succeed_later
        }
        settled = [row for row in finished if not row.may_succeed_later]
        _record(context, judge, finished, rows, traces, deadline)
        counts.update(row.state for row in settled for _ in range(row.weight))
        left = unsettled - Counter(trace_in(row.trace_id or "") for row in settled)
        job.done, job.result, unsettled = job.done + len(unsettled) - len(left), dict(counts), left
    return failures


def _count_lost_calls(
    context: Context, judge: Judge, assignments: Sequence[Assignment], traces: Mapping[str, Trace]
) -> None:
    """The last attempt at these traces died, so their cost is unknown in the statistics too."""
    keys, rows = context.store.dimensions.all_keys(), [each.evaluation for each in assignments if each.prompt]
    for row in rows:
        row.dimensions = values_of(traces[trace_in(row.trace_id or "")], keys)
    context.store.evaluations.spend(judge.id, [(LOST_CALLS, row) for row in rows])


def stand_in(context: Context, job: Job) -> Evaluation | None:
    """A row under which to count calls that were for unknown traces."""
    judge = context.store.judges.get(job.judge_id or "")
    row = runner.assign(judge, runner.Subject(None), "backfill", context.now).evaluation if judge else None
    return row and row.model_copy(update={"trace_time": job.created_at})


def _record(
    context: Context,
    judge: Judge,
    finished: Sequence[Evaluation],
    before: Mapping[str, Evaluation],
    traces: Mapping[str, Trace],
    deadline: float,
) -> None:
    """Only a verdict replaces a verdict, and nothing replaces a row that live scoring has changed meanwhile."""
    settled = {row.trace_id or "": row for row in finished if not row.may_succeed_later}
    gone = settled.keys() - context.store.traces.still_stored(settled)
    keys = context.store.dimensions.all_keys()
    for trace_id, row in settled.items():
        row.dimensions = values_of(traces[trace_in(trace_id)], keys)

    def decide(trace_id: str, old: Evaluation | None) -> Evaluation | None:
        new, seen = settled[trace_id], before.get(trace_id)
        if trace_id in gone or (old and (seen is None or not old.shows_the_same(seen))):
            return None
        if old and (_outranks(old, new) or (new.skip and old.skip == new.skip)):
            return None
        # A live trace that gets its verdict late is still one for alerts to see.
        is_late = old is not None and old.failure is not None and judge.continuous_since is not None
        return new.model_copy(update={"origin": old.origin}) if old and is_late else new

    ended = context.until_stored(lambda: context.store.evaluations.change(judge.id, settled, decide), deadline)
    stored_ids = {row.id for row in ended.values()}
    unkept = [(row.receipt, row) for row in finished if row.receipt and row.receipt.calls and row.id not in stored_ids]
    context.store.evaluations.spend(judge.id, unkept)
    recount.follow_up(context, ended.values(), keys)
    experiments.take_back_deleted(context, [traces[trace_id] for trace_id in set(map(trace_in, settled))])
    events.announce(context, judge.id, ended.values())


def _outranks(old: Evaluation, new: Evaluation) -> bool:
    if old.answer and old.covers(new):
        return not (old.screened and new.answer and not new.screened)
    ranks = ("skipped", "failed", "pending", "scored")
    return ranks.index(old.state) > ranks.index(new.state)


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
        return Page(list(dict.fromkeys(trace_in(row.trace_id or "") for row in rows.items)), rows.next_cursor)
    heads = context.store.traces.page_of_heads(window, sessions=judge.judges_sessions)
    return Page([head.id for head in heads.items], heads.next_cursor)


def _count(context: Context, judge: Judge, request: Selection) -> int:
    if request.trace_ids is not None:
        total = len(request.trace_ids)
    elif request.failed_only:
        total = context.store.tallies.failures(judge.id)
    else:
        total = context.store.traces.count(request.since, request.until, sessions=judge.judges_sessions)
    return min(total, request.limit or total)
