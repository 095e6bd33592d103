"""Traces for a client that pages by number and wants a total, which takes a pass over all of them."""

from collections.abc import Iterable, Sequence
from itertools import batched
from typing import get_args

from judgestack_core.api.traces import TraceQuery
from judgestack_core.domain.paging import Gathered, Window, gather
from judgestack_core.domain.traces.trace import Source, Trace
from judgestack_core.services.context import Context
from judgestack_core.services.traces.lookup import summaries

READ_AT_ONCE = 1_000


def recent_sources(context: Context) -> list[Source]:
    seen = {head.source for head in context.store.traces.page_of_heads(Window(READ_AT_ONCE)).items}
    return [source for source in get_args(Source) if source in seen]


def matching(
    context: Context, received_since: float, source: Source | None, judge_id: str | None, search: str | None
) -> Gathered[str]:
    """Where each matching trace is stored, newest first. A trace is read only if a filter needs that."""
    store = context.store
    judged = gather(batched(store.evaluations.partitions(judge_id[:200]) if judge_id else (), READ_AT_ONCE))
    wanted = set(judged.items)

    def narrow(places: Sequence[str]) -> list[str]:
        place_of = {
            head.id: place
            for place, head in store.traces.heads_in(places).items()
            if head.received_at >= received_since and source in (None, head.source)
        }
        if not search:
            return list(place_of.values())
        return [place_of[each.id] for each in summaries(context, list(place_of), TraceQuery(search=search))]

    batches: Iterable[Sequence[str]] = batched(store.traces.partitions(), READ_AT_ONCE)
    if judge_id:
        batches = ([place for place in batch if place in wanted] for batch in batches)
    found = gather(map(narrow, batches) if received_since or source or search else batches)
    return Gathered(found.items, found.is_whole and judged.is_whole)


def load(context: Context, places: Sequence[str]) -> list[Trace]:
    """In the order given, without those that have been deleted."""
    trace_ids = [head.id for head in context.store.traces.heads_in(places).values()]
    loaded = context.store.traces.load(trace_ids)
    return [loaded[each] for each in trace_ids if each in loaded]
