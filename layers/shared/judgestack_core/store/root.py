"""The way into the store."""

from collections.abc import Sequence

from judgestack_core.domain.archive import ImportState
from judgestack_core.ports.blobs import Blobs
from judgestack_core.ports.queues import Queues
from judgestack_core.ports.table import Table
from judgestack_core.store.accounts import Accounts
from judgestack_core.store.alerts import Alerts
from judgestack_core.store.alignment import Alignments
from judgestack_core.store.behaviors import Behaviors
from judgestack_core.store.datasets import Datasets
from judgestack_core.store.documents import Collection
from judgestack_core.store.end_users import EndUsers
from judgestack_core.store.evaluations import Evaluations
from judgestack_core.store.feed import Feed
from judgestack_core.store.jobs import Jobs
from judgestack_core.store.judges import Judges
from judgestack_core.store.outbox import Outbox
from judgestack_core.store.retries import Retries
from judgestack_core.store.slices.dimensions import Dimensions
from judgestack_core.store.slices.segments import Slices
from judgestack_core.store.spending.alike import Alike
from judgestack_core.store.spending.budgets import Budgets
from judgestack_core.store.spending.in_flight import CallsInFlight
from judgestack_core.store.tallies import Refusals, Tallies
from judgestack_core.store.traces.recent import RecentTraces
from judgestack_core.store.traces.repository import Traces
from judgestack_core.store.traces.uses import TraceUses
from judgestack_core.store.uploads import Uploads


class Store:
    """Everything that one deployment stores."""

    def __init__(self, table: Table, blobs: Blobs, queues: Queues, text_in_memory: int = 0) -> None:
        self._table, self._blobs = table, blobs
        self._recent = RecentTraces(text_in_memory)
        self.accounts = Accounts(table)
        self.outbox = Outbox(table, queues)
        self.calls_in_flight = CallsInFlight(table)
        self.refusals = Refusals(table, "stack")
        """Those whose key named no workspace."""

    def workspace(self, workspace_id: str) -> WorkspaceStore:
        return WorkspaceStore(self._table, self._blobs, self.outbox, self._recent, workspace_id)


class WorkspaceStore:
    """Everything that one workspace stores. Every key in it starts with the workspace's id."""

    def __init__(self, table: Table, blobs: Blobs, outbox: Outbox, recent: RecentTraces, workspace_id: str) -> None:
        self.table, self.blobs, self.workspace_id = table, blobs, workspace_id
        """For `moving/`, which copies what all the repositories hold."""
        self._recent = recent
        self.traces = Traces(table, blobs, recent, workspace_id)
        self.trace_uses = TraceUses(table, self.traces)
        self.judges = Judges(table, self.trace_uses, workspace_id)
        self.budgets = Budgets(table, self.judges)
        self.end_users = EndUsers(table, workspace_id)
        self.uploads = Uploads(table, blobs, workspace_id)
        self.dimensions = Dimensions(table, workspace_id)
        self.slices = Slices(table, blobs, outbox, workspace_id)
        self.feed = Feed(table, workspace_id)
        self.evaluations = Evaluations(table, self.traces, self.slices, self.dimensions, self.feed, workspace_id)
        self.alike = Alike(table, workspace_id)
        self.tallies = Tallies(table, workspace_id)
        self.refusals = Refusals(table, workspace_id)
        self.alignments = Alignments(table, self.judges, self.trace_uses, workspace_id)
        self.alerts = Alerts(table, self.traces, outbox, workspace_id)
        self.behaviors = Behaviors(table, workspace_id)
        self.datasets = Datasets(table, self.trace_uses, workspace_id)
        self.jobs = Jobs(table, self.trace_uses, workspace_id)
        self.imports = Collection(table, ImportState, f"{workspace_id}#import")
        self.retries = Retries(table, workspace_id)

    def purge(self, trace_ids: Sequence[str], *, keep_heads: bool = True) -> None:
        """Deletes all that is kept under these traces, but for their tombstones."""
        self.evaluations.forget_contents(trace_ids)
        self.evaluations.delete_sliced(trace_ids)
        for trace_id in trace_ids:
            self.traces.purge(trace_id, keep_head=keep_heads)

    def is_importing(self, now: float) -> bool:
        state = self.imports.get("state")
        return state is not None and state.is_open(now)

    def scrub(self) -> None:
        """Call after deleting text, so that no file keeps remains of it."""
        self._recent.clear()
        self.table.scrub()
