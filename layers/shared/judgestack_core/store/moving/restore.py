"""Writes an export's records into a workspace. Writing a part again changes nothing."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from judgestack_core import FORMAT
from judgestack_core.domain.archive import ArchiveRecord, BlobRecord, ImportState, ItemRecord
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
from judgestack_core.store.slices.segments import Manifest
from judgestack_core.store.traces.repository import head_of

_KINDS = frozenset(SINGLE_PARTITIONS) | {"announced", "cases", "dataset", "deliveries", "dimension", "facts", "judge"}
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
            judge_id = item.key[1] if kind == "segments" else owner.partition("#")[0]
            if kind in ("tally", "facts", "segments") and judge_id in state.recount:
                continue
            document = self._settled(kind, item, state, waiting)
            body = pack(to_json(document)) if document else item.body
            put = Put(item.key, body, index=item.index, counters=item.counters)
            if isinstance(document, Evaluation) and document.is_tallied and document.judge_id in state.recount:
                counted.append((put, document))
            else:
                puts.append(put)
        for chunk in (each for each in records if isinstance(each, BlobRecord)):
            if not chunk.blob.startswith(tuple(f"slices/{judge_id}/" for judge_id in state.recount)):
                self._write_chunk(chunk)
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
        if kind == "segments":
            return self._own_manifest(decode(Manifest, item).value)
        with suppress(Unreadable):  # What was damaged stays as it was.
            if kind == "deliveries" and (delivery := decode(Delivery, item).value).status == "pending":
                return delivery.model_copy(update={"status": "failed", "error": _ENDED})
            if kind == "jobs" and not (job := decode(Job, item).value).is_over:
                if job.kind in ("erasure", "recount", "migration"):
                    waiting.job_ids.append(job.id)
                    return job.model_copy(update={"leased_at": None})
                return job.model_copy(update={"status": "cancelled", "error": _ENDED, "finished_at": state.exported_at})
            if kind == "trace" and item.key[1].startswith(evaluations.PREFIX):
                row = decode(Evaluation, item).value
                if row.state == "pending":
                    row.leased_at = None
                    waiting.pending.append(row.model_copy(update={"dimensions": None, "failure": None}))
                return row if row.state == "pending" or row.judge_id in state.recount else None
            if (
                kind == "trace"
                and item.key[1] == "head"
                and (head := head_of(item)).updated_at > state.exported_at - DAY
            ):
                waiting.recent_traces.append(head.id)
        return None

    def _own_manifest(self, manifest: Manifest) -> Manifest:
        if not all(each.name.isidentifier() for each in manifest.segments):
            raise Invalid("records: a file of counts has a name that no export gives", "invalid_export")
        names = ((partition.partition("#facts#")[2], key) for partition, key in manifest.folded)
        return Manifest(segments=manifest.segments, folded=[(f"{self._workspace_id}#facts#{a}", b) for a, b in names])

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
