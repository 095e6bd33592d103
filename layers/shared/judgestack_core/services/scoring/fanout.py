"""From traces that have arrived to work for each continuous judge."""

from collections.abc import Container, Mapping, Sequence
from itertools import batched

from judgestack_core.domain.evaluation import matching
from judgestack_core.domain.evaluation.evaluation import Evaluation
from judgestack_core.domain.job import ErasurePlan
from judgestack_core.domain.judges.judge import Judge
from judgestack_core.domain.queue_messages import Arrived, Follow, Score
from judgestack_core.domain.traces.dimensions import values_of
from judgestack_core.domain.traces.trace import SESSION_PREFIX, Arrival, Head, Piece, Trace, session_key, trace_in
from judgestack_core.services import jobs
from judgestack_core.services.context import Context
from judgestack_core.services.evaluation import events, runner, subjects
from judgestack_core.services.results import recount
from judgestack_core.services.scoring import external
from judgestack_core.services.traces.ingest import (
    IDS_PER_MESSAGE,
    QUIET_SECONDS,
    may_be_ready_at,
    may_be_the_start,
    ready_at,
)

TIMER_SLACK = 5
IMPORT_SECONDS = 5


def fan_out(context: Context, trace_ids: Sequence[str]) -> None:
    continuous, now, settings = context.store.judges.continuous(), context.now, context.stack.settings
    if not continuous and context.store.is_importing(now):  # Its judges come last.
        _look_again(context, dict.fromkeys(trace_ids, now + IMPORT_SECONDS))
        return
    heads: list[Head] = []
    finished_early: set[str] = set()

    def is_worth_reading(head: Head) -> bool:
        """Goes by the head alone, so that no text is read for a trace that no judge is to see yet."""
        heads.append(head)
        if ready_at(head, settings) <= now:
            return any(matching.is_offered(judge, head) for judge in continuous)
        return may_be_ready_at(head, settings) <= now

    def is_ready(head: Head) -> bool:
        return ready_at(head, settings) <= now or head.id in finished_early

    for traces in context.store.traces.load_in_parts(trace_ids, is_worth_reading):
        finished_early.update(
            trace.head.id for trace in traces.values() if not is_ready(trace.head) and trace.seems_finished
        )
        erased = _erased_among(context, [trace.head for trace in traces.values()])
        ready = {trace_id: trace for trace_id, trace in traces.items() if is_ready(trace.head)}
        ready = {trace_id: trace for trace_id, trace in ready.items() if trace_id not in erased}
        first = [judge for judge in continuous if not judge.follows]
        _offer(context, first, ready, {judge.follows for judge in continuous})
    _look_again(context, _next_looks(context, [head for head in heads if not is_ready(head)], now))
    _join_sessions(context, _without_erased(context, list(filter(is_ready, heads))))


def _next_looks(context: Context, waiting: Sequence[Head], now: float) -> dict[str, float]:
    looks = {}
    for head in waiting:
        early, last = (moment(head, context.stack.settings) for moment in (may_be_ready_at, ready_at))
        if not head.is_session or last < now + TIMER_SLACK:  # A session's latest turn has set a timer of its own.
            looks[head.id] = early if early > now else last
    return looks


def follow(context: Context, work: Follow) -> None:
    """Offers traces to the judges that run after the one which has settled them."""
    followers = context.store.judges.followers(work.judge_id)
    followed = {each.id for each in followers if context.store.judges.followers(each.id)}

    def is_wanted(head: Head) -> bool:
        return any(matching.is_offered(judge, head) for judge in followers)

    for traces in context.store.traces.load_in_parts(set(map(trace_in, work.trace_ids)), is_wanted):
        _offer(context, followers, traces, followed)


def _offer(context: Context, judges: Sequence[Judge], traces: Mapping[str, Trace], followed: Container[object]) -> None:
    """`followed` has the ids of the judges that others run after."""
    if not judges or not traces:
        return
    keys = context.store.dimensions.all_keys()
    values = {trace_id: values_of(trace, keys) for trace_id, trace in traces.items()}
    rows: list[Evaluation] = []
    for judge in judges:
        offered = {trace_id: trace for trace_id, trace in traces.items() if matching.is_offered(judge, trace.head)}
        if judge.spec.source == "external":
            enlisted = external.attach(context, judge, offered, values)
        else:
            enlisted = _enlist(context, judge, offered, values)
        if judge.spec.source != "model":
            events.announce(context, judge.id, enlisted)
        elif judge.id in followed:
            events.tell_followers(context, judge.id, enlisted)
        rows += enlisted
    recount.follow_up(context, rows, keys)
    # Sent again whenever a row is found pending, in case the last attempt died just before this line.
    context.outbox.send(Score.for_rows(context.workspace_id, (row for row in rows if row.state == "pending")))


def _enlist(
    context: Context, judge: Judge, traces: Mapping[str, Trace], values: Mapping[str, dict[str, str] | None]
) -> list[Evaluation]:
    """Records for each trace that the judge will score it, or why not. Returns the rows."""
    asked = subjects.offered(context, judge, traces)

    def decide(name: str, old: Evaluation | None) -> Evaluation | None:
        # The verdict that a judge runs after can change while the trace stays the same.
        if old and old.is_as_new_as(traces[trace_in(name)].head.revision + bool(judge.follows)):
            return None
        was_chosen = old is not None and old.state != "skipped"
        rate = 1 if was_chosen else judge.spec.evaluation_settings.sampling_rate
        new = runner.settled(context, runner.assign(judge, asked[name], "live", context.now, rate))
        new.dimensions = values[trace_in(name)]
        if old is None or not (old.skip == new.skip if new.skip else old.shows_the_same(new)):
            return new
        noted = old.model_copy()
        noted.dimensions, noted.siblings, noted.incomplete = (
            new.dimensions,
            new.siblings,
            old.incomplete and new.incomplete,
        )
        return None if noted == old else noted

    # A trace in one piece has no row unless it was sent twice, and then the write's condition finds out.
    is_new = not judge.follows and all(trace.head.revision == 1 for trace in traces.values())
    return list(context.store.evaluations.change(judge.id, asked, decide, known={} if is_new else None).values())


def _look_again(context: Context, due: Mapping[str, float]) -> None:
    """Traces that fall due within the same few seconds share a timer."""
    groups: dict[int, list[str]] = {}
    for trace_id, moment in due.items():
        groups.setdefault(int(moment // 5), []).append(trace_id)
    for ids in groups.values():
        works = [
            Arrived(workspace_id=context.workspace_id, trace_ids=list(part)) for part in batched(ids, IDS_PER_MESSAGE)
        ]
        moment = max(due[trace_id] for trace_id in ids)
        # On AWS the tick comes only once a minute, so a short wait is spent on the queue.
        if TIMER_SLACK < moment - context.now <= QUIET_SECONDS:
            context.outbox.send(works, moment - context.now)
        else:
            context.outbox.send_at(works, moment)


def _without_erased(context: Context, heads: Sequence[Head]) -> list[Head]:
    """Hands the erased over for deletion."""
    erased = _erased_among(context, heads)
    for part in batched(list(erased), IDS_PER_MESSAGE):
        jobs.start(context, "erasure", ErasurePlan(chosen_ids=list(part)))
    return [head for head in heads if head.id not in erased]


def _erased_among(context: Context, heads: Sequence[Head]) -> set[str]:
    """The nameless turns that had not yet joined their session when its user was erased."""
    keys = {head.id: session_key(head.session_id) for head in heads if head.session_id and not head.owner_key}
    erased_at = context.store.end_users.erased_at(keys.values())

    def is_theirs(head: Head) -> bool:
        moment = erased_at.get(keys.get(head.id, ""), -1)
        # Anyone with an ingest key could add the session's id to an older trace of someone else.
        may_be_renamed = head.revision > 1 and head.received_at <= moment < head.updated_at
        return head.timestamp <= moment and (not may_be_renamed or may_be_the_start(context, head, context.now))

    return {head.id for head in heads if is_theirs(head)}


def _join_sessions(context: Context, heads: Sequence[Head]) -> None:
    """A session is a trace whose pieces are other traces, so it is judged, and judged again, like any other."""
    sessions: dict[str, list[Head]] = {}
    for head in sorted(heads, key=lambda head: head.id):
        if head.session_id and not head.own_call:
            sessions.setdefault(SESSION_PREFIX + head.session_id, []).append(head)
    arrivals = [
        Arrival(
            session_id,
            "session",
            Piece(
                members=[(head.id, head.revision) for head in members],
                timestamp=max(head.timestamp for head in members),
            ),
            weight=sum(head.size for head in members),
        )
        for session_id, members in sessions.items()
    ]
    now = context.now
    context.store.traces.add(arrivals, now, context.call_mark, context.stack.intake.trace_as_sent)
    _look_again(context, dict.fromkeys(sessions, now + context.stack.settings.session_idle_seconds))
