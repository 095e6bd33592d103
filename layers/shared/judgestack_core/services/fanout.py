"""From traces that have arrived to work for each continuous judge."""

from collections.abc import Iterator, Mapping, Sequence

from judgestack_core import telemetry
from judgestack_core.domain import matching
from judgestack_core.domain.evaluation import Evaluation, Origin, Skip
from judgestack_core.domain.judge import Judge
from judgestack_core.domain.template import Rendered
from judgestack_core.domain.trace import SESSION_PREFIX, Arrival, Head, Piece, Trace
from judgestack_core.domain.work import Arrived, Score
from judgestack_core.services import judging
from judgestack_core.services.context import Context
from judgestack_core.services.ingest import IDS_PER_MESSAGE, STREAMED
from judgestack_core.settings import Settings
from judgestack_core.store.documents import chunks

TRACES_PER_MESSAGE = 25
BYTES_PER_MESSAGE = 2_000_000
"""Keeps a batch of large traces within a function's memory."""


def ready_at(head: Head, settings: Settings) -> float:
    """When a trace is to be judged, if nothing more arrives. It goes by our clock, never the sender's."""
    if head.is_session:
        return head.updated_at + settings.session_idle_seconds
    if not head.ended:
        return head.updated_at + settings.idle_seconds
    return head.updated_at + settings.settle_seconds if head.source in STREAMED else 0


def fan_out(context: Context, trace_ids: Sequence[str]) -> None:
    continuous = context.store.judges.continuous()
    for traces in context.store.traces.load_in_parts(trace_ids):
        due = {trace_id: ready_at(trace.head, context.stack.settings) for trace_id, trace in traces.items()}
        now = context.now
        ready = {trace_id: trace for trace_id, trace in traces.items() if due[trace_id] <= now}
        _look_again(context, {trace_id: moment for trace_id, moment in due.items() if trace_id not in ready})
        _join_sessions(context, ready)
        for judge in continuous:
            offered = {trace_id: trace for trace_id, trace in ready.items() if is_offered(judge, trace.head)}
            pending = enlist(context, judge, offered, "live", judge.spec.evaluation_settings.sampling_rate)
            # Sent again whenever a row is found pending, in case the last attempt died just before this line.
            context.stack.outbox.send(list(_messages(context, judge, [offered[trace_id].head for trace_id in pending])))


def in_scope(judge: Judge, head: Head) -> bool:
    return head.is_session == (judge.spec.evaluation_settings.scope == "session")


def is_offered(judge: Judge, head: Head) -> bool:
    return in_scope(judge, head) and judge.continuous_since is not None and judge.continuous_since <= head.updated_at


def enlist(
    context: Context, judge: Judge, traces: Mapping[str, Trace], origin: Origin, sampling_rate: float
) -> list[str]:
    """Records for each trace that the judge will score it, or why not. Returns the traces that are pending."""

    def decide(trace_id: str, old: Evaluation | None) -> Evaluation | None:
        trace = traces[trace_id]
        if origin == "live" and old and (old.trace_revision or 0) >= trace.head.revision:
            return None
        was_chosen = old is not None and old.state != "skipped"
        found = _match(judge, trace, 1 if was_chosen and origin == "live" else sampling_rate)
        if isinstance(found, Skip):
            if old and (old.skip == found or (origin != "live" and was_chosen)):
                return None
            return skipped(judging.begin(judge, origin, trace, context.now), found, context.now)
        new = judging.begin(judge, origin, trace, context.now, matching.content_digest(judge.spec, found))
        if old is None or old.content != new.content or (origin != "live" and old.state in ("skipped", "failed")):
            return new
        return old.model_copy(update={"incomplete": None}) if old.incomplete and not new.incomplete else None

    rows = context.store.evaluations.change(judge.id, traces, decide)
    return [trace_id for trace_id, row in rows.items() if row.state == "pending"]


def _match(judge: Judge, trace: Trace, sampling_rate: float) -> Rendered | Skip:
    """A trace can have any shape. One that breaks a reader is accounted for, and must not hold up its batch."""
    try:
        return matching.match(judge.spec, trace, sampling_rate)
    except Exception as error:
        telemetry.log_crash(error, judge_id=judge.id)
        return Skip("unreadable", f"the trace could not be read ({type(error).__name__})")


def skipped(row: Evaluation, skip: Skip, now: float) -> Evaluation:
    return row.model_copy(
        update={"state": "skipped", "skip": skip, "changed_at": now, "leased_at": None, "failure": None}
    )


def _messages(context: Context, judge: Judge, heads: Sequence[Head]) -> Iterator[Score]:
    ids: list[str] = []
    size = 0
    for position, head in enumerate(heads, 1):
        ids.append(head.id)
        size += head.size
        if len(ids) == TRACES_PER_MESSAGE or size > BYTES_PER_MESSAGE or position == len(heads):
            yield Score(workspace_id=context.workspace_id, judge_id=judge.id, trace_ids=ids)
            ids, size = [], 0


def _look_again(context: Context, due: Mapping[str, float]) -> None:
    """Traces that fall due within the same few seconds share a timer."""
    groups: dict[int, list[str]] = {}
    for trace_id, moment in due.items():
        groups.setdefault(int(moment // 5), []).append(trace_id)
    for ids in groups.values():
        works = [
            Arrived(workspace_id=context.workspace_id, trace_ids=list(part)) for part in chunks(ids, IDS_PER_MESSAGE)
        ]
        context.stack.outbox.send_at(works, max(due[trace_id] for trace_id in ids))


def _join_sessions(context: Context, traces: Mapping[str, Trace]) -> None:
    """A session is a trace whose pieces are other traces, so it is judged, and judged again, like any other."""
    heads = [trace.head for trace in traces.values() if trace.head.session_id and not trace.head.own_call]
    arrivals = [
        Arrival(
            f"{SESSION_PREFIX}{head.session_id}",
            "session",
            Piece(members=[(head.id, head.revision)], timestamp=head.timestamp),
        )
        for head in heads
    ]
    now = context.now
    context.store.traces.add(arrivals, now, context.call_mark)
    _look_again(
        context, dict.fromkeys((each.trace_id for each in arrivals), now + context.stack.settings.session_idle_seconds)
    )
