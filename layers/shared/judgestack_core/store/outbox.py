"""Sends work to the queues, now or at a set time.

Work for later waits in the table until the tick releases it. That spends none of a message's receives, has no
15-minute limit, and starts a new chain of invocations, so Lambda's loop detection never stops it.
"""

import math
import os
import random
from collections import defaultdict
from collections.abc import Sequence
from typing import get_args

from judgestack_core.domain import jsontext
from judgestack_core.domain.queue_messages import Envelope, Work
from judgestack_core.domain.times import sortable
from judgestack_core.ports.queues import Message, QueueName, Queues
from judgestack_core.ports.table import FIRST, LAST, Delete, KeyRange, Put, Table
from judgestack_core.store.documents import decode_each, pack, to_json

SHARDS = 4
RELEASE_BATCH = 500


class Outbox:
    def __init__(self, table: Table, queues: Queues) -> None:
        self._table, self._queues = table, queues

    def send(self, works: Sequence[Work], delay: float = 0) -> None:
        messages: dict[QueueName, list[Message]] = defaultdict(list)
        for work in works:
            # SQS refuses some characters that an id may hold, so only ASCII is sent.
            messages[work.queue].append(Message(work.model_dump_json(ensure_ascii=True), work.group, math.ceil(delay)))
        for queue, batch in messages.items():
            self._queues.send(queue, batch)

    def send_traces(self, workspace_id: str, traces: Sequence[object]) -> None:
        """Queues traces in the form in which a user's own producer sends them."""
        body = jsontext.dump({"workspace": workspace_id, "traces": traces}).decode()
        self._queues.send("traces", [Message(body, workspace_id)])

    def redrive(self, limit: int) -> dict[str, int]:
        """Returns up to `limit` dead letters to each queue, and counts them."""
        return {queue: self._queues.redrive(queue, limit) for queue in get_args(QueueName)}

    def timer(self, work: Work, due: float) -> Put:
        """A write that sends `work` at `due`. In a transaction, it makes the work as sure as the change."""
        key = (f"timers#{random.randrange(SHARDS)}", f"{sortable(due)}#{os.urandom(6).hex()}")
        return Put(key, pack(b'{"work":%s}' % to_json(work)))

    def send_at(self, works: Sequence[Work], due: float) -> None:
        self._table.write_each([self.timer(work, due) for work in works])

    def release_due(self, now: float) -> bool:
        """Sends some of the work that is due, and says whether more may be."""
        more = False
        for shard in range(SHARDS):
            items = self._table.query(f"timers#{shard}", KeyRange(FIRST, f"{sortable(now)}#{LAST}"), RELEASE_BATCH)
            self.send([stored.value.work for stored in decode_each(Envelope, items).values()])
            self._table.write_each([Delete(item.key) for item in items])
            more |= len(items) == RELEASE_BATCH
        return more
