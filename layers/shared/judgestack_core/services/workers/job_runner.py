"""Advances a job, a step at a time, saving it after each."""

import time
from collections.abc import Callable

from judgestack_core import telemetry
from judgestack_core.domain.evaluation.verdict import LOST_CALLS
from judgestack_core.domain.job import KINDS_THAT_CALL_MODELS, Job, JobKind
from judgestack_core.domain.queue_messages import RunJob
from judgestack_core.domain.times import DAY
from judgestack_core.errors import JudgestackError, Unavailable
from judgestack_core.providers.request import with_lost_call
from judgestack_core.services.alignment import report
from judgestack_core.services.context import BATCH_SECONDS, LEASE_SECONDS, Context
from judgestack_core.services.deletion import erasure, retention
from judgestack_core.services.evaluation import queued
from judgestack_core.services.jobs import Next
from judgestack_core.services.judges.lookup import is_free
from judgestack_core.services.monitoring import themes
from judgestack_core.services.optimization import compare, draft, improve
from judgestack_core.services.results import migration, recount
from judgestack_core.services.scoring import backfill
from judgestack_core.services.traces import uploads

START_STEPS_FOR_SECONDS = 30
"""A step may wait on a model, so the last one starts long before the function's time is up."""
GIVE_UP_AFTER = DAY
MAX_CRASHES = 5

Step = Callable[[Context, Job, float], Next]
_STEPS: dict[JobKind, Step] = {
    "backfill": backfill.step,
    "calibration": report.step,
    "compare": compare.step,
    "improve": improve.step,
    "draft": draft.step,
    "evaluation": queued.step,
    "import": uploads.step,
    "erasure": erasure.step,
    "retention": retention.step,
    "recount": recount.step,
    "migration": migration.step,
    "themes": themes.step,
}


def run(context: Context, work: RunJob) -> None:
    began = time.monotonic()
    job = _claim(context, work)
    while job:
        context.actor = job.created_by
        wait = _step(context, job, began + BATCH_SECONDS)
        pauses = wait > 0 or time.monotonic() - began > START_STEPS_FOR_SECONDS or context.stack.stopping.is_set()
        job = _save(context, job, release=pauses)
        if job and pauses:
            context.outbox.send_at([work], context.now + wait)
            return


def _claim(context: Context, work: RunJob) -> Job | None:
    held = has_lost_calls = False

    def take(job: Job | None) -> Job | None:
        nonlocal held, has_lost_calls
        held = job is not None and context.stack.is_leased(job.leased_at)
        if job is None or held or (job.is_over and job.leased_at is None):
            return None
        has_lost_calls = job.leased_at is not None and _pays_for_calls(context, job)
        if has_lost_calls:
            job.spend(LOST_CALLS.cost_usd)
            job.paid_calls = {prompt: with_lost_call(n, has_failed=True) for prompt, n in job.paid_calls.items()}
        if job.is_over:  # It was cancelled, and its holder died before the calls in flight had ended.
            return job.model_copy(update={"leased_at": None})
        job.crashes += job.leased_at is not None  # Its last holder died.
        job.status, job.leased_at, job.started_at = "running", context.now, job.started_at or context.now
        return job

    job = context.store.jobs.change(work.job_id, take)
    if job and job.judge_id and has_lost_calls:
        in_statistics = backfill.stand_in(context, job) if job.is_over and job.kind == "backfill" else None
        context.store.evaluations.spend(job.judge_id, [(LOST_CALLS, in_statistics)])
    if held:
        context.outbox.send_at([work], context.now + LEASE_SECONDS)
    return None if job is None or job.is_over else job


def _pays_for_calls(context: Context, job: Job) -> bool:
    asks_only_its_judge = job.kind in ("backfill", "calibration", "evaluation")
    judge = context.store.judges.get(job.judge_id) if job.judge_id and asks_only_its_judge else None
    return job.kind in KINDS_THAT_CALL_MODELS and not (judge and is_free(context, judge.spec))


def _step(context: Context, job: Job, deadline: float) -> float:
    """Changes the job in place, and says how long to wait before the next step."""
    done = job.done
    try:
        # Someone asked for an erasure, and nothing would start it again.
        if job.crashes >= MAX_CRASHES and job.kind != "erasure":
            raise JudgestackError(f"the job crashed {MAX_CRASHES} times in a row; the log says where")
        following = _STEPS[job.kind](context, job, deadline)
        job.crashes = 0
    except Unavailable as error:
        following = Next(wait=error.retry_after or 5, cause=error.message)
    except JudgestackError as error:
        job.status, job.error, job.finished_at = "failed", error.message, context.now
        return 0
    except Exception as error:
        telemetry.log_crash(error, job_id=job.id)
        job.crashes = job.crashes + 1 if job.done == done else 0
        following = Next(wait=1, cause="a step crashed, and will be tried again")
    job.error = following.cause
    job.waiting_since = (job.waiting_since or context.now) if following.cause else None
    waited = context.now - (job.waiting_since or context.now)
    if following.finished or waited > GIVE_UP_AFTER:
        job.status, job.finished_at = "succeeded" if following.finished else "failed", context.now
        return 0
    return max(following.wait, min(waited / 4, 300))


def _save(context: Context, job: Job, *, release: bool) -> Job | None:
    """Returns the job to go on with, which is a fresh one if it was asked to start over meanwhile."""

    def merge(stored: Job | None) -> Job | None:
        if stored is None or stored.is_over:
            return stored and (stored.with_progress_of(job) or stored).model_copy(update={"leased_at": None})
        new = job if stored.round == job.round else stored.model_copy(update={"status": "running"})
        return new.model_copy(update={"leased_at": None if release or new.is_over else context.now})

    saved = context.store.jobs.change(job.id, merge)
    return None if saved is None or saved.is_over else saved
