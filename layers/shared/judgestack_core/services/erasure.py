"""Deletes traces with every copy of their text: one trace, all of an end user's, or those past the retention period.

Counts stay, since they hold no text. Each step can be repeated, so a deletion that dies halfway is finished by a retry.
"""

import time
from collections.abc import Iterable, Sequence
from typing import Literal

from judgestack_core.api.traces import Erased, Quotation
from judgestack_core.domain.base import Record
from judgestack_core.domain.evaluation.evaluation import REDACTED, Evaluation
from judgestack_core.domain.job import ErasurePlan, Job
from judgestack_core.domain.jsontext import as_text
from judgestack_core.domain.queue_messages import Score
from judgestack_core.domain.times import DAY
from judgestack_core.domain.traces.trace import SESSION_PREFIX, Head, Trace
from judgestack_core.errors import Invalid
from judgestack_core.services import calibration, datasets, fanout, jobs, traces
from judgestack_core.services.context import Context
from judgestack_core.services.jobs import FINISHED, GO_ON, Next
from judgestack_core.services.scoring import TRACE_DELETED
from judgestack_core.store.timeline import Window
from judgestack_core.store.traces import trace_key
from judgestack_core.store.workspace import Use

STEP = 100
SECONDS_IN_A_REQUEST = 12
QUOTE_CHARACTERS = (20, 60)
"""A message is taken as quoted if its first 60 characters, and at least 20, stand in a prompt."""
MAX_JUDGES_SEARCHED, MAX_VERSIONS_SEARCHED = 500, 200


class RetentionPlan(Record):
    cursor: str | None = None


def delete_trace(context: Context, trace_id: str) -> Erased:
    if trace_id.startswith(SESSION_PREFIX):
        raise Invalid("a session is deleted by deleting its traces")
    head = context.store.traces.heads([trace_id]).get(trace_id)
    quoted_by = _quotations(context, _quotes(context, [trace_id]))
    if head:
        _remove(context, [head], "deleted")
    if head is None or head.removed:
        raise traces.not_found(trace_id)
    return Erased(deleted=1, quoted_by=quoted_by)


def erase_user(context: Context, user_id: str) -> Erased:
    context.store.end_users.mark_erased(user_id, context.now)
    began, deleted, quotes = time.monotonic(), 0, set[str]()
    while time.monotonic() - began < SECONDS_IN_A_REQUEST:
        count = _erase_some(context, user_id, quotes)
        if count is None:
            return Erased(deleted=deleted, quoted_by=_quotations(context, quotes))
        deleted += count
    job = jobs.start(context, "erasure", ErasurePlan(user_id=user_id))
    return Erased(deleted=deleted, job_id=job.id, quoted_by=_quotations(context, quotes))


def user_step(context: Context, job: Job, _deadline: float) -> Next:
    plan, quotes = ErasurePlan.model_validate(job.plan), set[str]()
    count = _erase_some(context, plan.user_id, quotes) if plan.user_id else None
    if count is None:
        job.done += _erase(context, plan.trace_ids)
        job.plan = {}
        return FINISHED
    earlier = (job.result or {}).get("quoted_by", [])
    found = [each.model_dump() for each in _quotations(context, quotes)]
    job.done, job.result = job.done + count, {"quoted_by": earlier + [each for each in found if each not in earlier]}
    return GO_ON


def _erase_some(context: Context, user_id: str, quotes: set[str]) -> int | None:
    """None when no traces are left."""
    trace_ids = context.store.end_users.trace_ids(user_id, STEP)
    if not trace_ids:
        return None
    quotes |= _quotes(context, trace_ids)
    count = _erase(context, trace_ids)
    context.store.end_users.unlink(user_id, trace_ids)
    return count


def _erase(context: Context, trace_ids: Sequence[str]) -> int:
    stored = context.store.traces.heads(trace_ids)
    # An id without a trace may be an ingest in progress, which the marker will turn away.
    heads = [
        stored.get(each) or Head(id=each, source="json", timestamp=0, received_at=0, updated_at=0) for each in trace_ids
    ]
    _remove(context, heads, "deleted")
    return sum(not head.removed for head in stored.values())


def retention_step(context: Context, job: Job, _deadline: float) -> Next:
    days = context.stack.settings.retention_days
    if not days:
        return FINISHED
    cutoff = context.now - days * DAY
    page = context.store.traces.page_of_heads(Window(STEP, RetentionPlan.model_validate(job.plan).cursor, until=cutoff))
    expired = [head for head in page.items if head.updated_at < cutoff and not _is_kept(context, head)]
    _remove(context, expired, "expired")
    job.done, job.plan = job.done + len(expired), RetentionPlan(cursor=page.next_cursor).model_dump()
    return GO_ON if page.next_cursor else FINISHED


def _is_kept(context: Context, head: Head) -> bool:
    """A trace outlives the retention period while it, or its session, is labelled or in a dataset."""
    for each in (head.id, *([SESSION_PREFIX + head.session_id] if head.session_id else [])):
        for use in context.store.uses(each).all():
            if use.kind == "label" and context.store.cases(use.owner_id).get(trace_key(each)):
                return True
            if use.kind == "dataset" and datasets.holds(context, use.owner_id, use.record_id or "", each):
                return True
    return False


def _remove(context: Context, heads: Sequence[Head], cause: Literal["deleted", "expired"]) -> None:
    store = context.store
    relabelled: set[str] = set()
    for head in heads:
        # The marker goes first. It keeps the session's id only until the session has been dealt with.
        store.traces.write_tombstone(head.id, head.removed or cause, head.session_id)
        relabelled |= _clear(context, head.id)
        store.traces.purge(head.id)
        if head.user_id:
            store.end_users.unlink(head.user_id, [head.id])
    for session_id in {head.session_id for head in heads if head.session_id}:
        relabelled |= _leave_session(context, SESSION_PREFIX + session_id)
    for head in heads:
        if head.session_id:
            store.traces.write_tombstone(head.id, head.removed or cause)
    for judge_id in relabelled:
        calibration.refresh_soon(context, judge_id)
    context.stack.table.scrub()


def _clear(context: Context, trace_id: str) -> set[str]:
    """Ends the trace's queued work and undoes its uses. Returns the judges that lost a label."""

    def give_up(_: str, row: Evaluation | None) -> Evaluation | None:
        return fanout.skipped(row, TRACE_DELETED, context.now) if row and row.state == "pending" else None

    for row in context.store.evaluations.of_trace(trace_id):
        if row.state == "pending":
            context.store.evaluations.change(row.judge_id, [trace_id], give_up)
    uses = context.store.uses(trace_id).all()
    for use in uses:
        _undo(context, trace_id, use)
    return {use.owner_id for use in uses if use.kind == "label"}


def _undo(context: Context, trace_id: str, use: Use) -> None:
    if use.kind == "label":
        context.store.cases(use.owner_id).delete(trace_key(trace_id))
    elif use.kind == "dataset" and datasets.holds(context, use.owner_id, use.record_id or "", trace_id):
        datasets.remove_record(context, use.owner_id, use.record_id or "")
    elif use.kind == "job":
        note = "its result was removed, because it was written from a trace that has been deleted"
        emptied: dict[str, object] = {"status": "cancelled", "plan": {}, "result": None, "error": note}
        jobs.collection(context).change(use.owner_id, lambda job: job and job.model_copy(update=emptied))


def _leave_session(context: Context, session_id: str) -> set[str]:
    """A session's verdicts may quote any of its traces, and were about a conversation that is now another."""
    session = context.store.traces.load([session_id]).get(session_id)
    if session is None:
        return set()
    if not session.members:
        relabelled = _clear(context, session_id)
        context.store.traces.purge(session_id, keep_head=False)
        return relabelled
    context.store.evaluations.redact(session_id, REDACTED)
    context.stack.blobs.delete_folder(context.store.traces.folder(session_id))
    for use in context.store.uses(session_id).all():
        if use.kind == "job":
            _undo(context, session_id, use)
        elif use.kind == "label":
            context.store.cases(use.owner_id).change(trace_key(session_id), lambda case: case and case.without_notes())
    pending = [row.judge_id for row in context.store.evaluations.of_trace(session_id) if row.state == "pending"]
    context.stack.outbox.send(
        [Score(workspace_id=context.workspace_id, judge_id=each, trace_ids=[session_id]) for each in pending]
    )
    return set()


def _quotes(context: Context, trace_ids: Iterable[str]) -> set[str]:
    shortest, longest = QUOTE_CHARACTERS

    def texts(trace: Trace) -> list[str]:
        return [as_text(turn.content or "") for turn in trace.transcript.turns if turn.role != "system"]

    found = (
        text
        for part in context.store.traces.load_in_parts(trace_ids)
        for trace in part.values()
        for text in texts(trace)
    )
    return {quote for text in found if len(quote := _plain(text)[:longest]) >= shortest}


def _plain(text: str) -> str:
    return " ".join(text.casefold().split())


def _quotations(context: Context, quotes: set[str]) -> list[Quotation]:
    """Versions are immutable, so one that quotes deleted text can only be named."""
    found = []
    for latest in context.store.judges.get_many(context.store.judges.ids(MAX_JUDGES_SEARCHED) if quotes else ()):
        for judge in (
            context.store.judges.versions(latest.id, MAX_VERSIONS_SEARCHED) if latest.version > 1 else [latest]
        ):
            spec = judge.spec
            text = _plain(
                " ".join(
                    [
                        spec.prompt,
                        spec.description,
                        spec.notes,
                        *spec.constants.values(),
                        *(each.description for each in spec.categories),
                    ]
                )
            )
            if any(quote in text for quote in quotes):
                found.append(Quotation(judge_id=judge.id, judge_name=spec.name, version=judge.version))
    return found
