"""Reading traces, and what each judge made of them."""

from collections.abc import Iterable

from judgestack_core.api.common import Paged
from judgestack_core.api.traces import NoVerdict, TraceQuery, TraceSummary, TraceView
from judgestack_core.domain import jsontext, limits
from judgestack_core.domain.evaluation.evaluation import Evaluation
from judgestack_core.domain.judges.judge import Judge
from judgestack_core.domain.times import iso
from judgestack_core.domain.traces.trace import BUILT_IN_VARIABLES, SESSION_PREFIX, Head, Trace
from judgestack_core.errors import NotFound
from judgestack_core.services import fanout, verdicts
from judgestack_core.services.context import Context
from judgestack_core.store.timeline import Window

EXCERPT_CHARACTERS = 300
MAX_JUDGES_EXPLAINED = 500
SMALL_BYTES = 100_000


def not_found(trace_id: str) -> NotFound:
    return NotFound(
        f"there is no trace {trace_id[:80]!r} in this workspace; it may have been deleted", "trace_not_found"
    )


def require(context: Context, trace_id: str) -> Trace:
    trace = context.store.traces.load([trace_id]).get(trace_id)
    if trace is None:
        raise not_found(trace_id)
    return trace


def still_stored(context: Context, trace_ids: Iterable[str]) -> set[str]:
    return {trace_id for trace_id, head in context.store.traces.heads(trace_ids).items() if not head.removed}


def summary(trace: Trace) -> TraceSummary:
    said = {name: trace.variable(name) for name in ("user_message", "agent_response")}
    excerpts = {
        name: None if value is None else jsontext.as_text(value)[:EXCERPT_CHARACTERS] for name, value in said.items()
    }
    return TraceSummary.model_validate(trace.head.__dict__ | excerpts)


def is_match(trace: Trace, query: TraceQuery) -> bool:
    head, wanted = trace.head, (query.search or "").casefold()
    texts = (jsontext.as_text(trace.variable(name) or "") for name in ("id", "user_message", "agent_response"))
    return (
        query.user_id in (None, head.user_id)
        and query.session_id in (None, head.session_id)
        and query.source in (None, head.source)
        and (query.since is None or head.timestamp >= query.since)
        and (query.until is None or head.timestamp < query.until)
        and (not wanted or any(wanted in text.casefold() for text in texts))
    )


def summaries(context: Context, trace_ids: list[str], query: TraceQuery) -> list[TraceSummary]:
    parts = context.store.traces.load_in_parts(trace_ids)
    found = {trace_id: summary(trace) for part in parts for trace_id, trace in part.items() if is_match(trace, query)}
    return [found[trace_id] for trace_id in trace_ids if trace_id in found]


def page(context: Context, query: TraceQuery) -> Paged[TraceSummary]:
    """Newest first. One user's or one session's traces come from their own lists, so none is too old to find."""
    if query.user_id:
        ids = context.store.end_users.trace_ids(query.user_id, query.limit, query.cursor)
        cursor = context.store.end_users.cursor_after(ids[-1]) if len(ids) == query.limit else None
        return Paged(items=sorted(summaries(context, ids, query), key=lambda each: -each.timestamp), next_cursor=cursor)
    if query.session_id and (session := context.store.traces.load([SESSION_PREFIX + query.session_id])):
        members = [trace for trace in reversed(session.popitem()[1].members) if is_match(trace, query)]
        start = int(query.cursor) if query.cursor and query.cursor.isdecimal() else 0
        end = start + query.limit
        return Paged(items=list(map(summary, members[start:end])), next_cursor=str(end) if end < len(members) else None)
    found = context.store.traces.page(
        Window(query.limit, query.cursor, query.since, query.until),
        lambda trace: summary(trace) if is_match(trace, query) else None,
        sessions=query.source == "session",
    )
    return Paged(items=found.items, next_cursor=found.next_cursor)


def detail(context: Context, trace_id: str) -> TraceView:
    trace = require(context, trace_id)
    rows = context.store.evaluations.of_trace(trace_id)
    ids = dict.fromkeys([*(row.judge_id for row in rows), *context.store.judges.ids(MAX_JUDGES_EXPLAINED)])
    known = {judge.id: judge for judge in [*context.store.judges.continuous(), *context.store.judges.get_many(ids)]}
    given = sorted((row for row in rows if row.answer and row.judge_id in known), key=lambda row: -row.changed_at)
    standing = {row.judge_id: row for row in rows if row.origin != "on_demand" and not row.replaced_by}
    answered = {row.judge_id for row in given if not row.replaced_by}
    document = dict(trace.document)
    return TraceView(
        **summary(trace).__dict__,
        input=document.pop("input", None),
        output=document.pop("output", None),
        metadata=document.pop("metadata"),
        spans=document.pop("spans") if trace.spans else [],
        fields={name: value for name, value in document.items() if name in trace.fields},
        trace_ids=[member.head.id for member in trace.members],
        variables={name: value for name in BUILT_IN_VARIABLES if (value := trace.variable(name)) is not None},
        verdicts=list(map(verdicts.VerdictReader(context, known.values()).view, given)),
        other_judges=[
            _explain(context, judge, standing.get(judge.id), trace.head)
            for judge in known.values()
            if judge.id not in answered
        ],
    )


def detail_or_link(context: Context, trace_id: str) -> TraceView:
    view = detail(context, trace_id)
    data = jsontext.dump(view)
    if jsontext.quoted_size(data) <= limits.RESPONSE_BYTES:
        return view
    key = f"{context.store.traces.folder(trace_id)}/view.json"
    context.stack.blobs.put(key, data)
    if not still_stored(context, [trace_id]):
        context.store.traces.purge(trace_id)
        raise not_found(trace_id)
    view.download_url = context.stack.blobs.download_url(key)
    # The variables repeat the trace's text several times, so the trace alone may well fit.
    view.variables = {name: value for name, value in view.variables.items() if len(jsontext.dump(value)) < SMALL_BYTES}
    if jsontext.quoted_size(jsontext.dump(view)) > limits.RESPONSE_BYTES:
        view.input, view.output, view.metadata, view.fields, view.spans = None, None, {}, {}, []
    return view


def _explain(context: Context, judge: Judge, row: Evaluation | None, head: Head) -> NoVerdict:
    state, code, reason = _why_no_verdict(context, judge, row, head)
    return NoVerdict.model_validate(
        {"judge_id": judge.id, "judge_name": judge.spec.name, "state": state, "code": code, "reason": reason}
    )


def _why_no_verdict(context: Context, judge: Judge, row: Evaluation | None, head: Head) -> tuple[str, str, str]:
    if row and row.skip:
        return "skipped", *row.skip
    if row and row.failure:
        return row.state, row.failure.code, row.failure.message
    if row:
        return "pending", "queued", "the trace is queued for this judge"
    if not fanout.in_scope(judge, head):
        return "not_run", "other_scope", f"the judge scores each {judge.spec.evaluation_settings.scope} as a whole"
    if judge.continuous_since is None:
        return "not_run", "on_demand", "the judge runs only on demand"
    if not fanout.is_offered(judge, head):
        return (
            "not_run",
            "arrived_earlier",
            "the trace arrived before the judge was continuous; a backfill can score it",
        )
    if not head.ended:
        due = iso(fanout.ready_at(head, context.stack.settings))
        return "pending", "not_ended", f"it has not ended; if nothing more arrives, it is judged at {due}"
    return "pending", "queued", "the trace has just arrived"
