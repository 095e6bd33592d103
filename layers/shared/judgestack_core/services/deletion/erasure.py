"""Deletion that someone asked for: of one trace, or of all that an end user said.

It goes in rounds. Each first searches the judges for the text, which can be done only while the text is there, and
then removes it. What a request has no time for is left to a job.
"""

import time
from collections.abc import Sequence

from judgestack_core.api.traces import Erased
from judgestack_core.domain.job import ErasurePlan, Job
from judgestack_core.domain.queue_messages import FinishErasure
from judgestack_core.domain.traces.trace import SESSION_PREFIX, Head, session_key, span_in, user_key
from judgestack_core.errors import Invalid
from judgestack_core.services import jobs
from judgestack_core.services.accounts.workspaces import refuse_during_import
from judgestack_core.services.context import LEASE_SECONDS, Context
from judgestack_core.services.deletion import quotations, relinking, speakers, traces
from judgestack_core.services.jobs import FINISHED, GO_ON, Next
from judgestack_core.services.results import recount
from judgestack_core.services.traces import ingest
from judgestack_core.services.traces.lookup import trace_not_found

SECONDS_AT_A_TIME = 12
ROUND = 200


def delete_trace(context: Context, trace_id: str) -> Erased:
    refuse_during_import(context)
    if trace_id.startswith(SESSION_PREFIX):
        raise Invalid("to delete a session, delete its traces")
    if span_in(trace_id):
        raise Invalid("a span cannot be deleted alone; delete its trace")
    head = context.store.traces.heads([trace_id]).get(trace_id)
    if head is None and context.store.evaluations.of_trace(trace_id):
        head = Head.blank(trace_id)  # Only its feedback has come.
    if head and head.removed:
        traces.remove(context, [head], "deleted")  # An earlier attempt may have died halfway.
    if head is None or head.removed:
        raise trace_not_found(trace_id)
    return _erase(context, ErasurePlan(chosen_ids=[trace_id]))


def erase_user(context: Context, user_id: str) -> Erased:
    refuse_during_import(context)
    key = user_key(user_id)
    context.outbox.send_at(
        [FinishErasure(workspace_id=context.workspace_id, user_key=key)], context.now + LEASE_SECONDS
    )
    context.store.end_users.mark_erased(key, context.now)
    return _erase(context, ErasurePlan(user_key=key))


def finish(context: Context, work: FinishErasure) -> None:
    """Starts a job if the request that was erasing a user died before it had removed everything."""
    plan = ErasurePlan(user_key=work.user_key)
    if not relinking.is_done(context) or _next_of_user(context, plan):
        jobs.start(context, "erasure", plan)


def step(context: Context, job: Job, _deadline: float) -> Next:
    plan = ErasurePlan.model_validate(job.plan)
    if plan.user_id:
        plan.user_key, plan.user_id = user_key(plan.user_id), None
    heads = context.store.traces.heads(plan.trace_ids)
    plan.chosen_ids += [
        each for each in plan.trace_ids if ingest.may_be_the_start(context, heads.get(each), job.created_at)
    ]
    plan.trace_ids = []
    erased = Erased(deleted=job.done, **job.result or {})
    is_finished = _advance(context, plan, erased)
    job.plan = {} if is_finished else plan.model_dump()
    job.done, job.result = erased.deleted, erased.model_dump(include={"quoted_by"})
    return FINISHED if is_finished else GO_ON


def _erase(context: Context, plan: ErasurePlan) -> Erased:
    erased = Erased(deleted=0)
    if not _advance(context, plan, erased):
        erased.job_id = jobs.start(context, "erasure", plan).id
    return erased


def _advance(context: Context, plan: ErasurePlan, erased: Erased) -> bool:
    """Works for a while, changing `plan` and adding to `erased`. Says whether all is done."""
    is_done = _remove_for_a_while(context, plan, erased)
    recount.sweep(context)
    return is_done


def _remove_for_a_while(context: Context, plan: ErasurePlan, erased: Erased) -> bool:
    until = time.monotonic() + SECONDS_AT_A_TIME
    if plan.user_key and not relinking.advance(context, until, plan.user_key):
        return False
    while plan.chosen_ids or _next_of_user(context, plan):
        if not plan.is_searched:
            found = quotations.search(context, plan.chosen_ids, plan.search_from, until)
            erased.quoted_by += [each for each in found.quotations if each not in erased.quoted_by]
            plan.search_from, plan.is_searched = found.resume_at, found.resume_at is None
        else:
            erased.deleted += _remove(context, plan.chosen_ids[: traces.STEP], plan.user_key)
            del plan.chosen_ids[: traces.STEP]
            plan.is_searched = bool(plan.chosen_ids)
        if time.monotonic() > until:
            return not plan.chosen_ids and not _next_of_user(context, plan)
    return True


def _remove(context: Context, trace_ids: Sequence[str], key: str | None) -> int:
    stored = context.store.traces.heads(trace_ids)
    # An id without a trace may be an ingest in progress, which the tombstone will turn away.
    traces.remove(context, [stored.get(each) or Head.blank(each) for each in trace_ids], "deleted")
    context.store.end_users.unlink((key, each) for each in trace_ids if key)
    return sum(not head.removed for head in stored.values())


def _next_of_user(context: Context, plan: ErasurePlan) -> bool:
    """Chooses the user's next traces, if any are left. Those that came after the erasure was asked for stay."""
    end_users, key = context.store.end_users, plan.user_key
    erased_at = end_users.erased_at([key]).get(key) if key else None
    while key and erased_at is not None and (linked := end_users.trace_ids(key, ROUND, plan.cursor)):
        plan.cursor = end_users.cursor_after(linked[-1])
        heads = context.store.traces.heads(linked)
        theirs = [each for each in linked if each not in heads or heads[each].began_by(erased_at)]
        sessions = {session_id for each in theirs if each in heads and (session_id := heads[each].session_id)}
        # The nameless turns go first: once the named ones are gone, nothing says whose they were.
        plan.chosen_ids = [each for session in sessions for each in _nameless_turns(context, session, key, erased_at)]
        plan.chosen_ids += theirs
        if plan.chosen_ids:
            return True
    return False


def _nameless_turns(context: Context, session_id: str, key: str, erased_at: float) -> list[str]:
    turns = speakers.of_session(context, session_id)
    if all(speaker in (key, None) for _, speaker in turns):
        # Turns that are still on their way to the session are removed when they reach it.
        context.store.end_users.mark_erased(session_key(session_id), erased_at)
    return [
        head.id for head, speaker in turns if speaker in (key, None) and not head.owner_key and head.began_by(erased_at)
    ]
