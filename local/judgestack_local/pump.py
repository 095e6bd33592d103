"""Does what Lambda's event sources do: feeds each queue to its function, and runs the tick."""

import threading
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Protocol

from judgestack_core import telemetry
from judgestack_core.ports.queues import QueueName
from judgestack_local import events, functions
from judgestack_local.queues import Queued
from judgestack_local.stack import LocalStack

TICK_SECONDS = 1
TICKS_BETWEEN_IDLE_CHECKS = 15
"""With no new verdicts, only the passing of time can change an alert."""
TICKS_BETWEEN_SCRUBS = 10
TICKS_BETWEEN_SWEEPS = 600


class Inbox(Protocol):
    def receive(self, queue: QueueName, size: int, places: int, wait: float) -> list[Queued]: ...

    def finish(self, batch: Sequence[Queued], failed_ids: Collection[str]) -> None: ...


class Pump:
    """Runs loops that end when the stack is stopping."""

    def __init__(self, *loops: Callable[[], None]) -> None:
        self._threads = [threading.Thread(target=loop, name="pump", daemon=True) for loop in loops]

    def start(self) -> None:
        for thread in self._threads:
            thread.start()

    def join(self) -> None:
        """Waits for the batches in hand."""
        for thread in self._threads:
            thread.join()


def feed(inbox: Inbox, queue: QueueName, stopping: threading.Event) -> None:
    source = functions.SOURCES[queue]
    with ThreadPoolExecutor(source.places, queue) as pool:
        while not stopping.is_set():
            if batch := inbox.receive(queue, source.batch_size, source.places, wait=0.25):
                pool.submit(_logging_crashes, partial(_deliver, inbox, source.function, batch))


def _deliver(inbox: Inbox, function: str, batch: Sequence[Queued]) -> None:
    failed = {message.id for message in batch}
    try:
        reply = functions.handler_of(function)(events.sqs_event(batch), None)
        failed = {each["itemIdentifier"] for each in reply["batchItemFailures"]}
    finally:
        inbox.finish(batch, failed)


def tick(local: LocalStack) -> None:
    ticks, has_news = 0, local.queues.has_news
    while not local.stack.stopping.wait(TICK_SECONDS):
        event = {"check_alerts": has_news.is_set() or ticks % TICKS_BETWEEN_IDLE_CHECKS == 0}
        has_news.clear()
        _logging_crashes(partial(functions.handler_of("tick"), event, None))
        if ticks % TICKS_BETWEEN_SCRUBS == 0:
            _logging_crashes(local.queues.scrub)
            _logging_crashes(local.table.finish_scrub)
        if ticks % TICKS_BETWEEN_SWEEPS == 0:
            _logging_crashes(local.table.drop_expired)
            _logging_crashes(local.blobs.drop_abandoned_uploads)
        ticks += 1


def _logging_crashes(run: Callable[[], object]) -> None:
    try:
        run()
    except Exception as error:
        telemetry.log_crash(error)
