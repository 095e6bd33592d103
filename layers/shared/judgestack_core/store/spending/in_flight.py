"""Model calls that nothing else would tell of, should their process die before it has stored their cost.

A live call is known by the lease on its row, and a job's call by the job's lease. These records are for the calls of
requests, and for those whose row has been deleted or replaced since.
"""

import zlib
from dataclasses import replace

from judgestack_core.domain.base import Record
from judgestack_core.domain.evaluation.evaluation import Evaluation
from judgestack_core.domain.identifiers import digest, unique_suffix
from judgestack_core.domain.times import sortable
from judgestack_core.ports.table import FIRST, LAST, Delete, Key, KeyRange, Put, Table
from judgestack_core.store.documents import decode_each, pack, to_json

SHARDS = 4
READ_BATCH = 500
_PLACE = {"judge_id", "judge_version", "scale", "basis", "origin", "trace_time", "dimensions"}


class CallInFlight(Record):
    id: str
    workspace_id: str
    judge_id: str
    started_at: float
    counted_as: Evaluation | None = None
    """For a live call: its row without the trace, which says where in the statistics its cost belongs."""

    @classmethod
    def of_request(cls, workspace_id: str, judge_id: str, now: float) -> CallInFlight:
        return cls(id=unique_suffix(), workspace_id=workspace_id, judge_id=judge_id, started_at=now)

    @classmethod
    def of_row(cls, workspace_id: str, leased: Evaluation) -> CallInFlight:
        place = leased.model_dump(include=_PLACE)
        return cls(
            id=digest(leased.judge_id, leased.trace_id or ""),
            workspace_id=workspace_id,
            judge_id=leased.judge_id,
            started_at=leased.leased_at or 0,
            counted_as=Evaluation(**place, state="pending", changed_at=leased.changed_at),
        )

    @property
    def key(self) -> Key:
        return (f"in_flight#{zlib.crc32(self.id.encode()) % SHARDS}", f"{sortable(self.started_at)}#{self.id}")

    def beginning(self) -> Put:
        return Put(self.key, pack(to_json(self)))

    def ending(self) -> Delete:
        return Delete(self.key)


class CallsInFlight:
    def __init__(self, table: Table) -> None:
        self._table = table

    def begin(self, call: CallInFlight) -> None:
        self._table.write_each([replace(call.beginning(), is_synced=False)])  # A caller is waiting.

    def started_by(self, moment: float) -> list[CallInFlight]:
        keys = KeyRange(FIRST, f"{sortable(moment)}#{LAST}")
        items = (item for shard in range(SHARDS) for item in self._table.query(f"in_flight#{shard}", keys, READ_BATCH))
        return [stored.value for stored in decode_each(CallInFlight, items).values()]
