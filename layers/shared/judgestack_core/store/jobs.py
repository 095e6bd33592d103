"""Jobs. A job's id starts with its kind, so each kind is a range of keys, in the order that they were made."""

from collections.abc import Callable, Iterable, Iterator

from judgestack_core.domain.job import Job, JobKind
from judgestack_core.ports.table import Table
from judgestack_core.store.documents import Collection
from judgestack_core.store.traces.uses import TraceUses, Use

READ_AT_ONCE = 200
_EMPTIED: dict[str, object] = {
    "status": "cancelled",
    "plan": {},
    "result": None,
    "error": "its result was removed, because it was written from a trace that has been deleted",
}


class Jobs:
    def __init__(self, table: Table, uses: TraceUses, workspace_id: str) -> None:
        self._table, self._partition = table, f"{workspace_id}#jobs"
        self._jobs = Collection(table, Job, self._partition)
        self._note_uses = uses.register("job", self)

    def get(self, job_id: str) -> Job | None:
        return self._jobs.get(job_id)

    def newest_first(self, kind: JobKind, first_read: int) -> Iterator[Job]:
        jobs, size = Collection(self._table, Job, self._partition, f"{kind}_"), first_read
        page = jobs.all(size, descending=True)
        yield from page
        while len(page) == size:
            size = READ_AT_ONCE
            page = jobs.all(size, after=page[-1].id.removeprefix(f"{kind}_"), descending=True)
            yield from page

    def change(self, job_id: str, decide: Callable[[Job | None], Job | None]) -> Job | None:
        """Replaces the job with what `decide` makes of it, and returns that. None leaves it alone."""
        return self._jobs.change(job_id, decide)

    def note_sources(self, job_id: str, trace_ids: Iterable[str]) -> None:
        """Call before a model writes from these traces, since what it writes may quote them."""
        self._note_uses(job_id, ((trace_id, None) for trace_id in trace_ids))

    def keeps(self, use: Use, trace_id: str) -> bool:
        return False

    def erase(self, use: Use, trace_id: str) -> None:
        self.change(use.owner_id, lambda job: job and job.model_copy(update=_EMPTIED))

    def redact(self, use: Use, session_id: str) -> None:
        self.erase(use, session_id)
