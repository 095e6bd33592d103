"""What the queue handlers share: reading a batch, and reporting which of its messages must come again.

Powertools' BatchProcessor is not used: it handles one record at a time, and is not safe to share between threads.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

from judgestack_core import telemetry
from judgestack_core.domain import jsontext
from judgestack_core.domain.base import validate
from judgestack_core.domain.queue_messages import Envelope, Work
from judgestack_core.errors import JudgestackError
from judgestack_core.ports.queues import FIRST_SENT

MAX_THREADS = 16


class Received(NamedTuple):
    id: str
    first_id: str
    sent_at: float
    document: Any

    def as_work(self) -> Work | None:
        """None for a message that is not one of ours."""
        if isinstance(self.document, dict) and "judgestack" in self.document:
            return validate(Envelope, {"work": self.document}).work
        return None


class Task(NamedTuple):
    """Work that stands or falls together, and the messages that asked for it."""

    message_ids: Sequence[str]
    run: Callable[[], object]

    parts: Sequence[Task] = ()
    """The same work a message at a time, tried if the whole breaks, so that one bad message fails no other."""

    @classmethod
    def of_many[W: Work](cls, works: Mapping[str, W], run: Callable[[Sequence[W]], object]) -> Task:
        """One run over the work of several messages, which is given by the messages' ids."""
        parts = [cls([message_id], partial(run, [work])) for message_id, work in works.items()]
        return cls(list(works), partial(run, list(works.values())), parts if len(parts) > 1 else ())


class Batch:
    def __init__(self, event: dict[str, Any]) -> None:
        self._failed: list[str] = []
        self.messages: list[tuple[Received, Work | None]] = []
        for record in event["Records"]:
            self._attempt(Task([record["messageId"]], partial(self._read, record)))

    def _read(self, record: dict[str, Any]) -> None:
        sent = f"{record['messageId']} {record.get('attributes', {}).get('SentTimestamp', 0)}"
        first_id, _, sent_at = (
            record.get("messageAttributes", {}).get(FIRST_SENT, {}).get("stringValue", sent).partition(" ")
        )
        received = Received(record["messageId"], first_id, int(sent_at) / 1000, jsontext.load(record["body"]))
        self.messages.append((received, received.as_work()))

    def refuse(self, message: Received) -> None:
        """It comes again, and in the end waits in the dead-letter queue, where nothing is lost."""
        telemetry.logger().warning("message refused", extra={"message_ids": [message.id], "code": "wrong_queue"})
        self._failed.append(message.id)

    def run(self, tasks: Iterable[Task]) -> dict[str, Any]:
        """Runs the tasks side by side, so that a slow one holds up no other, and gives Lambda's reply."""
        listed = list(tasks)
        if len(listed) == 1:
            self._attempt(listed[0])
        elif listed:
            with ThreadPoolExecutor(MAX_THREADS) as pool:
                list(pool.map(self._attempt, listed))
        telemetry.emit_counts({"MessagesFailed": len(self._failed)})
        return {"batchItemFailures": [{"itemIdentifier": each} for each in dict.fromkeys(self._failed)]}

    def _attempt(self, task: Task) -> None:
        try:
            task.run()
        except JudgestackError as error:
            telemetry.logger().warning("message failed", extra={"message_ids": task.message_ids, "code": error.code})
            self._fail(task)
        except Exception as error:
            telemetry.log_crash(error, message_ids=task.message_ids)
            self._fail(task)

    def _fail(self, task: Task) -> None:
        self._failed += () if task.parts else task.message_ids
        for part in task.parts:
            self._attempt(part)
