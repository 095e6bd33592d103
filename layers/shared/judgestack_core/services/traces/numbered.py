"""Traces for a client that pages by number and wants a total, which takes a pass over all of them."""

import time
from collections.abc import Sequence
from typing import get_args

from judgestack_core.api.traces import TraceQuery
from judgestack_core.domain.paging import COUNTING_SECONDS, Window, check_deadline, chunks
from judgestack_core.domain.traces.trace import Source, Trace
from judgestack_core.services.context import Context
from judgestack_core.services.traces.lookup import summaries

READ_AT_ONCE = 1_000


def recent_sources(context: Context) -> list[Source]:
    seen = {head.source for head in context.store.traces.page_of_heads(Window(READ_AT_ONCE)).items}
    return [source for source in get_args(Source) if source in seen]


def matching(
    context: Context, received_since: float, source: Source | None, judge_id: str | None, search: str | None
) -> list[str]:
    """Where each matching trace is stored, newest first. A trace is read only if a filter needs that."""
    store, deadline = context.store, time.monotonic() + COUNTING_SECONDS
    places = store.traces.partitions(deadline)
    if judge_id:
        judged = store.evaluations.partitions(judge_id[:200], deadline)
        places = [each for each in places if each in judged]
    if not (received_since or source or search):
        return places
    found: list[str] = []
    for part in chunks(places, READ_AT_ONCE):
        check_deadline(deadline)
        place_of = {
            head.id: place
            for place, head in store.traces.heads_in(part).items()
            if head.received_at >= received_since and source in (None, head.source)
        }
        ids = list(place_of)
        if search:
            ids = [each.id for each in summaries(context, ids, TraceQuery(search=search))]
        found += (place_of[each] for each in ids)
    return found


def load(context: Context, places: Sequence[str]) -> list[Trace]:
    """In the order given, without those that have been deleted."""
    trace_ids = [head.id for head in context.store.traces.heads_in(places).values()]
    loaded = context.store.traces.load(trace_ids)
    return [loaded[each] for each in trace_ids if each in loaded]
