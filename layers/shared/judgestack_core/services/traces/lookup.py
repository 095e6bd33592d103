"""Finding and listing traces."""

from collections.abc import Callable, Iterator

from judgestack_core.api.common import Paged
from judgestack_core.api.traces import TraceQuery, TraceSummary
from judgestack_core.domain import jsontext
from judgestack_core.domain.paging import Window
from judgestack_core.domain.traces.dimensions import as_value, code_of, values_of
from judgestack_core.domain.traces.trace import SESSION_PREFIX, Trace, span_in, trace_in, user_key
from judgestack_core.errors import NotFound
from judgestack_core.services.context import Context
from judgestack_core.services.traces import slices

EXCERPT_CHARACTERS = 300
MAX_SORTED = 1_000
_SEARCHED = ("id", "user_message", "agent_response", "error")


def trace_not_found(trace_id: str) -> NotFound:
    if span_id := span_in(trace_id):
        return NotFound(
            f"there is no trace {trace_in(trace_id)[:80]!r} with a span {span_id[:80]!r}", "trace_not_found"
        )
    return NotFound(
        f"there is no trace {trace_id[:80]!r} in this workspace; it may have been deleted", "trace_not_found"
    )


def require_trace(context: Context, trace_id: str) -> Trace:
    trace = context.store.traces.load([trace_id]).get(trace_id)
    if trace is None:
        raise trace_not_found(trace_id)
    return trace


def summary(trace: Trace) -> TraceSummary:
    head = trace.head
    return TraceSummary(
        id=head.id,
        source=head.source,
        timestamp=head.timestamp,
        received_at=head.received_at,
        user_id=head.user_id,
        session_id=head.session_id,
        ended=head.ended,
        user_message=_excerpt(trace.variable("user_message")),
        agent_response=_excerpt(trace.variable("agent_response")),
    )


def _excerpt(value: object) -> str | None:
    return None if value is None else jsontext.as_text(value)[:EXCERPT_CHARACTERS]


def matcher(context: Context, query: TraceQuery) -> Callable[[Trace], bool]:
    # A trace that no judge has seen may have a value that has no name, so any value is looked for.
    pairs = slices.pairs(context, query.where)
    chosen = slices.Slice(context, {key: code_of(key, as_value(value)) for key, value in pairs.items()})
    return lambda trace: _is_match(trace, query) and chosen.holds(values_of(trace, chosen.where))


def _is_match(trace: Trace, query: TraceQuery) -> bool:
    head, wanted = trace.head, (query.search or "").casefold()
    return (
        query.user_id in (None, head.user_id)
        and query.session_id in (None, head.session_id)
        and query.source in (None, head.source)
        and (query.since is None or head.timestamp >= query.since)
        and (query.until is None or head.timestamp < query.until)
        and (not wanted or any(wanted in text.casefold() for text in _texts_of(trace)))
    )


def _texts_of(trace: Trace) -> Iterator[str]:
    """What was said, without the JSON that holds it."""
    yield from (text for name in _SEARCHED for text in _texts_in(trace.variable(name)))
    for turn in trace.transcript.turns:
        yield from _texts_in([turn.content, *([call.name, call.arguments] for call in turn.calls)])


def _texts_in(value: object) -> Iterator[str]:
    if isinstance(value, dict):
        value = [*value, *value.values()]
    if isinstance(value, list):
        yield from (text for each in value for text in _texts_in(each))
    elif value is not None:
        yield jsontext.as_text(value)


def summaries(context: Context, trace_ids: list[str], query: TraceQuery) -> list[TraceSummary]:
    parts, is_match = context.store.traces.load_in_parts(trace_ids), matcher(context, query)
    found = {trace_id: summary(trace) for part in parts for trace_id, trace in part.items() if is_match(trace)}
    return [found[trace_id] for trace_id in trace_ids if trace_id in found]


def has_traces(context: Context) -> bool:
    return bool(context.store.traces.page_of_heads(Window(1)).items)


def _few_of_user(context: Context, user_id: str) -> list[str] | None:
    """None for a user who has too many traces to sort. Those are looked for among everyone's."""
    trace_ids = context.store.end_users.trace_ids(user_key(user_id), MAX_SORTED + 1)
    return trace_ids if len(trace_ids) <= MAX_SORTED else None


def page_of_traces(context: Context, query: TraceQuery) -> Paged[TraceSummary]:
    """Newest first. A session's traces, and those of most users, come from their own lists."""
    is_match = matcher(context, query)
    if query.session_id and (session := context.store.traces.load([SESSION_PREFIX + query.session_id])):
        members = [trace for trace in reversed(session.popitem()[1].members) if is_match(trace)]
        start = int(query.cursor) if query.cursor and query.cursor.isdecimal() else 0
        end = start + query.limit
        return Paged(items=list(map(summary, members[start:end])), next_cursor=str(end) if end < len(members) else None)
    found = context.store.traces.page(
        Window(query.limit, query.cursor, query.since, query.until),
        lambda trace: summary(trace) if trace.head.id != query.search and is_match(trace) else None,
        sessions=query.source == "session",
        among=_few_of_user(context, query.user_id) if query.user_id and query.source != "session" else None,
    )
    # A whole id is looked up, however old its trace is.
    exact = summaries(context, [query.search], query) if query.search and not query.cursor else []
    return Paged(items=[*exact, *found.items], next_cursor=found.next_cursor)
