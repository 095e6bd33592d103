"""Removes traces with every copy of their text. Counts stay, since they hold no text.

A tombstone makes a trace gone, and the rest follows from it. Each step can be repeated, and a timer that is set first
repeats them all, so a removal that dies halfway is finished without anyone asking again.
"""

from collections.abc import Sequence
from typing import Literal

from judgestack_core.domain.evaluation.evaluation import REDACTED, TRACE_DELETED, Evaluation
from judgestack_core.domain.queue_messages import FinishRemoval, Score
from judgestack_core.domain.traces.trace import SESSION_PREFIX, Head
from judgestack_core.services.alignment import report
from judgestack_core.services.context import LEASE_SECONDS, Context
from judgestack_core.services.deletion import speakers
from judgestack_core.services.results import recount

STEP = 100
"""The most traces to remove at once."""


def remove(context: Context, heads: Sequence[Head], cause: Literal["deleted", "expired"]) -> None:
    if not heads:
        return
    store, trace_ids = context.store, [head.id for head in heads]
    sessions = [SESSION_PREFIX + session_id for session_id in {head.session_id for head in heads} if session_id]
    labelled = {judge_id for each in (*trace_ids, *sessions) for judge_id in store.alignments.judges_labelled_on(each)}
    work = FinishRemoval(workspace_id=context.workspace_id, trace_ids=trace_ids, judge_ids=sorted(labelled))
    speakers.write_down(context, heads)
    context.outbox.send_at([work], context.now + LEASE_SECONDS)
    for head in heads:
        store.traces.write_tombstone(head, head.removed or cause)
    if cause == "deleted":
        store.traces.note_deletion()
    finish(context, work)


def finish_late(context: Context, work: FinishRemoval) -> None:
    """What the timer runs. Whoever removes traces sweeps once at the end, unless they die first."""
    finish(context, work)
    recount.sweep(context)


def finish(context: Context, work: FinishRemoval) -> None:
    store = context.store
    tombstones = [head for head in store.traces.heads(work.trace_ids).values() if head.removed]
    for head in tombstones:
        _clear(context, head.id)
    store.purge([head.id for head in tombstones])
    store.end_users.unlink((head.user_key, head.id) for head in tombstones if head.user_key)
    for session_id in {head.session_id for head in tombstones if head.session_id}:
        _leave_session(context, SESSION_PREFIX + session_id)
    # A tombstone names its session and its user only until they have been dealt with.
    for head in tombstones:
        if head.removed and (head.session_id or head.user_key):
            store.traces.write_tombstone(Head.blank(head.id), head.removed)
    for judge in store.judges.get_many(work.judge_ids):
        report.refresh_soon(context, judge.id)
    store.scrub()


def _clear(context: Context, trace_id: str) -> None:
    """Ends the trace's queued work, and erases whatever rests on it elsewhere."""

    def give_up(_: str, row: Evaluation | None) -> Evaluation | None:
        return row.as_skipped(TRACE_DELETED, context.now) if row and row.state == "pending" else None

    for row in context.store.evaluations.of_trace(trace_id):
        if row.state == "pending":
            context.store.evaluations.change(row.judge_id, [row.trace_id or ""], give_up)
    context.store.trace_uses.erase(trace_id)


def _leave_session(context: Context, session_id: str) -> None:
    """Takes the words out of a session's verdicts, which may quote any of its traces. An empty session goes whole."""
    store = context.store
    if not store.traces.still_stored(store.traces.member_ids(session_id)):
        _clear(context, session_id)
        store.purge([session_id], keep_heads=False)
        return
    store.evaluations.redact(session_id, REDACTED)
    recount.refresh(context, [session_id])
    store.traces.delete_session_download(session_id)
    store.trace_uses.redact(session_id)
    pending = [row for row in store.evaluations.of_trace(session_id) if row.state == "pending"]
    context.outbox.send(Score.for_rows(context.workspace_id, pending))
