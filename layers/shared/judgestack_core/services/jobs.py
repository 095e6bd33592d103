"""Starting, finding and cancelling jobs. `job_runner` advances them."""

from collections.abc import Callable
from itertools import batched, islice, takewhile
from typing import NamedTuple, get_args

from pydantic import BaseModel

from judgestack_core.api.common import JobQuery, JobView
from judgestack_core.domain.base import Record
from judgestack_core.domain.evaluation.verdict import Failure
from judgestack_core.domain.identifiers import new_id
from judgestack_core.domain.job import Job, JobKind
from judgestack_core.domain.paging import Gathered, gather
from judgestack_core.domain.queue_messages import RunJob
from judgestack_core.errors import NotFound
from judgestack_core.services import idempotency
from judgestack_core.services.context import LEASE_SECONDS, Context

RECENT = 200
_LISTED_BY_DEFAULT = tuple(kind for kind in get_args(JobKind) if kind not in ("evaluation", "retention", "migration"))


class Next(NamedTuple):
    """What a step asks for: to finish, to go on, or to wait because of `cause`."""

    finished: bool = False
    wait: float = 0
    cause: str | None = None


FINISHED, GO_ON = Next(finished=True), Next()


def after_failure(failure: Failure) -> Next:
    """For a failure that may pass. Waiting for a turn at the model or the budget is no fault."""
    # The failure's own message may quote a trace, and a job is not deleted with its traces.
    cause: str | None = f"the model's calls fail with {failure.code}; `judgestack models check` says why"
    if failure.code in ("model_busy", "cancelled", "budget_reserved", "over_budget"):
        cause = None
    return Next(wait=failure.retry_after or (10 if failure.remedy == "park" else 1), cause=cause)


def check_in(context: Context, job: Job) -> bool:
    """Saves how far a step has come, and says whether the job is still wanted."""
    is_wanted = False

    def update(stored: Job | None) -> Job | None:
        nonlocal is_wanted
        is_wanted = stored is not None and not stored.is_over and stored.round == job.round
        return stored and stored.with_progress_of(job)

    context.store.jobs.change(job.id, update)
    return is_wanted


def start_once(
    context: Context, retry: idempotency.Retry | None, kind: JobKind, judge_id: str, begin: Callable[[], Job]
) -> Job:
    """A repeat of the request gets the first such job that was started since the request first came."""

    def find(moment: str) -> Job | None:
        since = [each for each in latest(context, kind, RECENT, judge_id) if each.created_at >= float(moment)]
        return since[-1] if since else None

    return idempotency.once(context, retry, str(context.now), find, lambda _: begin())


def start(
    context: Context,
    kind: JobKind,
    plan: BaseModel,
    judge_id: str | None = None,
    *,
    total: int | None = None,
    name: str | None = None,
) -> Job:
    """With a `name`, there is one such job, and starting it again makes it start over."""
    job_id = f"{kind}_{name}" if name else new_id(kind)
    job = Job(
        id=job_id,
        kind=kind,
        judge_id=judge_id,
        created_at=context.now,
        created_by=context.actor,
        total=total,
        cost_usd=0,
        plan=plan.model_dump(),
    )
    work = RunJob(workspace_id=context.workspace_id, job_id=job_id)
    context.outbox.send_at([work], context.now + LEASE_SECONDS)  # In case the message below is never sent.
    context.store.jobs.change(
        job_id, lambda old: job.model_copy(update={"round": old.round + 1, "leased_at": old.leased_at}) if old else job
    )
    context.outbox.send([work])
    return job


def start_alignment(context: Context, judge_id: str) -> None:
    """Measures the judge against its labels again, first judging any labelled trace that has no verdict."""
    start(context, "calibration", Record(), judge_id, name=judge_id)


def is_aligning(context: Context, judge_id: str) -> bool:
    job = context.store.jobs.get(f"calibration_{judge_id}")
    return job is not None and not job.is_over


def require(context: Context, job_id: str, kind: JobKind | None = None) -> Job:
    job = context.store.jobs.get(job_id)
    if job is None or kind not in (None, job.kind):
        raise NotFound(f"there is no {kind or 'job'} {job_id[:80]!r} in this workspace", "job_not_found")
    return job


def view(job: Job) -> JobView:
    return JobView(
        id=job.id,
        kind=job.kind,
        judge_id=job.judge_id,
        status=job.status,
        done=job.done,
        total=job.total,
        cost_usd=job.cost_usd,
        error=job.error,
        result=job.result,
        created_at=job.created_at,
        created_by=job.created_by,
        finished_at=job.finished_at,
    )


def latest(context: Context, kind: JobKind, limit: int, judge_id: str | None = None) -> list[Job]:
    """Newest first. With `judge_id`, that judge's, however many of other judges are newer."""
    found = (job for job in context.store.jobs.newest_first(kind, limit) if judge_id in (None, job.judge_id))
    return list(islice(found, limit))


def matching(context: Context, kind: JobKind, is_match: Callable[[Job], bool], since: float = 0) -> Gathered[Job]:
    """Newest first, for a client that wants a total."""
    in_range = takewhile(lambda job: job.created_at >= since, context.store.jobs.newest_first(kind, RECENT))
    return gather(filter(is_match, batch) for batch in batched(in_range, RECENT))


def recent(context: Context, query: JobQuery, limit: int = RECENT) -> list[Job]:
    kinds = [query.kind] if query.kind else _LISTED_BY_DEFAULT
    found = [job for kind in kinds for job in latest(context, kind, limit, query.judge_id)]
    return sorted(found, key=lambda job: -job.created_at)


def cancel(context: Context, job_id: str) -> Job:
    job = require(context, job_id)
    ending = {"status": "cancelled", "finished_at": context.now}
    return (
        context.store.jobs.change(job_id, lambda old: None if not old or old.is_over else old.model_copy(update=ending))
        or job
    )
