"""The latest traces, for a client that pages by number and wants a total. It sees only the newest `WINDOW`."""

from collections.abc import Sequence
from typing import get_args

from judgestack_core.api.traces import TraceQuery
from judgestack_core.domain.paging import Window
from judgestack_core.domain.traces.trace import Source, Trace
from judgestack_core.services.context import Context
from judgestack_core.services.traces.lookup import summaries

WINDOW = 1_000


def sources(context: Context) -> list[Source]:
    seen = {head.source for head in context.store.traces.page_of_heads(Window(WINDOW)).items}
    return [source for source in get_args(Source) if source in seen]


def matching_ids(
    context: Context, received_since: float, source: Source | None, judge_id: str | None, search: str | None
) -> list[str]:
    """Newest first."""
    heads = context.store.traces.page_of_heads(Window(WINDOW)).items
    ids = [head.id for head in heads if head.received_at >= received_since and source in (None, head.source)]
    if judge_id:
        rows = context.store.evaluations.page(judge_id[:200], Window(WINDOW), lambda _: True).items
        judged = {row.trace_id for row in rows}
        ids = [each for each in ids if each in judged]
    return [each.id for each in summaries(context, ids, TraceQuery(search=search))] if search else ids


def load(context: Context, trace_ids: Sequence[str]) -> list[Trace]:
    """In the order given, without those that have been deleted."""
    loaded = context.store.traces.load(trace_ids)
    return [loaded[each] for each in trace_ids if each in loaded]
