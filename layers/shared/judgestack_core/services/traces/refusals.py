"""Counts what ingest refuses. An exporter drops a refused batch, often without a word to anyone."""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress

from judgestack_core import telemetry
from judgestack_core.api.traces import Refused
from judgestack_core.domain.times import DAY, HOUR
from judgestack_core.errors import Unavailable
from judgestack_core.services.context import Context, Stack

_ASKED_FOR = ("trace_deleted", "user_erased")
EVALUATION_REFUSED = "evaluation_refused"


def count(stack: Stack, workspace_id: str | None, codes: Iterable[str]) -> None:
    """One code for each request that was refused whole, and for each trace that was refused alone."""
    if counts := Counter(code for code in codes if code not in _ASKED_FOR):
        telemetry.emit_counts({"Refused": counts.total()})
        store = stack.store.workspace(workspace_id) if workspace_id else stack.store
        with suppress(Unavailable):  # The sender must still hear what was wrong.
            store.refusals.add(counts, stack.clock())


def of_last_day(context: Context) -> Refused:
    since = (context.now - DAY) // HOUR * HOUR
    counts = context.store.refusals.since(since) + context.stack.store.refusals.since(since)
    return Refused(since=since, total=counts.total(), causes=dict(counts.most_common()))
