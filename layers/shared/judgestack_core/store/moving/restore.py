"""Writes an export's records into a workspace. Writing a part again changes nothing."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress

from judgestack_core import FORMAT
from judgestack_core.domain.archive import ArchiveRecord, BlobRecord, Fact, FactsRecord, ImportState, ItemRecord
from judgestack_core.domain.base import Record
from judgestack_core.domain.evaluation.evaluation import Evaluation
from judgestack_core.domain.identifiers import digest, new_webhook_secret
from judgestack_core.domain.job import Job
from judgestack_core.domain.monitoring.alert import Alert, Delivery
from judgestack_core.domain.times import DAY
from judgestack_core.errors import Invalid, Unreadable
from judgestack_core.ports.table import Item, Put
from judgestack_core.store import evaluations
from judgestack_core.store.documents import Collection, decode, pack, to_json
from judgestack_core.store.moving.export import SINGLE_PARTITIONS
from judgestack_core.store.root import WorkspaceStore
from judgestack_core.store.traces.layout import head_of

_KINDS = frozenset(SINGLE_PARTITIONS) | {"announced", "cases", "dataset", "deliveries", "dimension", "judge"}
_KINDS |= {"tally", "trace", "user"}
_ENDED = "the workspace was exported while this was under way"


class Waiting(Record):
    """What one part holds of work that was queued when it was exported."""

    part: int
    pending: list[Evaluation] = []
    recent_traces: list[str] = []
    job_ids: list[str] = []
    removed: list[str] = []
    """Traces that were deleted after the export had taken them. They are deleted here in the ordinary way."""


class Restore:
    def __init__(self, store: WorkspaceStore) -> None:
        self._store, self._table, self._blobs, self._workspace_id = store, store.table, store.blobs, store.workspace_id
        self._waiting = Collection(store.table, Waiting, f"{store.workspace_id}#import", "waiting#")

    def state(self) -> ImportState | None:
        return self._store.imports.get("state")

    def save_state(self, state: ImportState) -> None:
        self._store.imports.save("state", state)

    def write(self, state: ImportState, records: Sequence[ArchiveRecord]) -> None:
        listed = [self._as_item(each) for each in records if isinstance(each, ItemRecord)]
        tombstones = {head_of(item).id: item for item in listed if item.key[1] == "head" and _is_unlisted(item)}
        items = {item.key: item for item in listed if item.key[1] != "head" or not _is_unlisted(item)}
        waiting, puts, counted = Waiting(part=state.next_part), [], []
        stored = self._store.traces.still_stored(tombstones)
        waiting.removed = [name for name, item in tombstones.items() if name in stored or item.key in items]
        items |= {item.key: item for name, item in tombstones.items() if name not in waiting.removed}
        for item in items.values():
            kind, _, owner = item.key[0].partition("#")[2].partition("#")
            if kind == "tally" and state.recounts(owner.partition("#")[0], _start_of_bucket(item)):
                continue
            document = self._settled(kind, item, state, waiting)
            body = pack(to_json(document)) if document else item.body
            put = Put(item.key, body, index=item.index, counters=item.counters)
            if isinstance(document, Evaluation) and _is_recounted(document, state):
                counted.append((put, document))
            else:
                puts.append(put)
        for chunk in (each for each in records if isinstance(each, BlobRecord)):
            self._write_chunk(chunk)
        self._write_facts(state, [each for each in records if isinstance(each, FactsRecord)])
        if waiting != Waiting(part=state.next_part):
            puts.append(self._waiting.put(f"{waiting.part:09d}", waiting))
        self._table.write_each(puts)
        self._store.evaluations.restore(counted)

    def take_waiting(self) -> Iterator[Waiting]:
        """Each is forgotten once the caller has dealt with it."""
        while listed := self._waiting.all(10):
            for each in listed:
                yield each
                self._waiting.delete(f"{each.part:09d}")
        self._blobs.delete_folder(f"uploads/{self._workspace_id}/import")

    def _as_item(self, record: ItemRecord) -> Item:
        if record.key[0].partition("#")[0] not in _KINDS:
            raise Invalid(f"records: an export holds nothing under {record.key[0][:80]!r}", "invalid_export")
        index = record.index and (f"{self._workspace_id}#{record.index[0]}", record.index[1])
        key = (f"{self._workspace_id}#{record.key[0]}", record.key[1])
        return Item(key, record.body, 0, FORMAT, record.counters, index)

    def _settled(self, kind: str, item: Item, state: ImportState, waiting: Waiting) -> Record | None:
        """The item's document as it is to be here, where it held something of the old stack. Else None."""
        if kind == "alerts":
            return decode(Alert, item).value.without_secrets().model_copy(update={"secret": new_webhook_secret()})
        with suppress(Unreadable):  # What was damaged stays as it was.
            if kind == "deliveries" and (delivery := decode(Delivery, item).value).status == "pending":
                return delivery.model_copy(update={"status": "failed", "error": _ENDED})
            if kind == "jobs" and (job := _settled_job(decode(Job, item).value, state)):
                waiting.job_ids += [] if job.is_over else [job.id]
                return job
            if kind == "trace" and item.key[1].startswith(evaluations.PREFIX):
                row = decode(Evaluation, item).value
                if row.state == "pending":
                    row.leased_at = None
                    waiting.pending.append(row.model_copy(update={"dimensions": None, "failure": None}))
                return row if row.state == "pending" or _is_recounted(row, state) else None
            if (
                kind == "trace"
                and item.key[1] == "head"
                and (head := head_of(item)).updated_at > state.exported_at - DAY
            ):
                waiting.recent_traces.append(head.id)
        return None

    def _write_facts(self, state: ImportState, records: Sequence[FactsRecord]) -> None:
        by_judge: dict[str, list[Fact]] = defaultdict(list)
        for record in records:
            if not state.recounts(record.judge_id, record.day):
                by_judge[record.judge_id] += record.facts
        for judge_id, facts in by_judge.items():
            self._store.slices.restore(judge_id, state.next_part, facts)

    def _write_chunk(self, chunk: BlobRecord) -> None:
        folder = f"uploads/{self._workspace_id}/import/{digest(chunk.blob)}"
        if chunk.chunk < chunk.chunks - 1:
            self._blobs.put(f"{folder}/{chunk.chunk}", chunk.body)
            return
        key = chunk.blob.replace("/", f"/{self._workspace_id}/", 1)
        earlier = [self._blobs.get(f"{folder}/{number}") for number in range(chunk.chunk)]
        if all(earlier):
            self._blobs.put(key, b"".join([*filter(None, earlier), chunk.body]))
        elif self._blobs.get(key) is None:
            raise Invalid(
                "records: the start of a large trace is missing; import into a new workspace", "invalid_export"
            )


def _is_unlisted(item: Item) -> bool:
    return item.index is not None and "#unlisted#" in item.index[0]


def _start_of_bucket(item: Item) -> int:
    start = item.key[1].partition("#")[0]
    if not start.isdecimal():
        raise Invalid("records: a tally has a key that no export gives", "invalid_export")
    return int(start)


def _is_recounted(row: Evaluation, state: ImportState) -> bool:
    return row.is_tallied and state.recounts(row.judge_id, row.trace_time or 0)


def _settled_job(job: Job, state: ImportState) -> Job | None:
    """None for a job that can stay as it is."""
    if job.kind == "recount" and (job.finished_at or math.inf) > state.exported_at and job.status != "cancelled":
        # It starts over, since the export may have taken a verdict before the recount reached it.
        return job.model_copy(
            update={"status": "pending", "plan": {}, "done": 0, "leased_at": None, "finished_at": None}
        )
    # The export may have passed a trace before a backfill that has since ended came to it.
    is_overlapping = job.kind == "backfill" and (job.finished_at or 0) > state.exported_at
    if job.is_over and not is_overlapping:
        return None
    if job.kind in ("erasure", "migration"):
        return job.model_copy(update={"leased_at": None})
    return job.model_copy(update={"status": "cancelled", "error": _ENDED, "finished_at": state.exported_at})
