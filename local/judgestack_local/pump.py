"""Does what Lambda's event sources do: feeds each queue to its function, and runs the tick."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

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


class Pump:
    def __init__(self, local: LocalStack) -> None:
        self._local = local
        self._stopping = local.stack.stopping
        self._has_news = threading.Event()
        loops: list[Callable[[], None]] = [self._tick, *(partial(self._feed, queue) for queue in functions.SOURCES)]
        self._threads = [threading.Thread(target=loop, name="pump", daemon=True) for loop in loops]

    def start(self) -> None:
        for thread in self._threads:
            thread.start()

    def join(self) -> None:
        """Waits for the batches in hand, once the stack is stopping."""
        for thread in self._threads:
            thread.join()

    def _feed(self, queue: QueueName) -> None:
        source = functions.SOURCES[queue]
        with ThreadPoolExecutor(source.places, queue) as pool:
            while not self._stopping.is_set():
                if batch := self._local.queues.receive(queue, source.batch_size, source.places, wait=0.25):
                    pool.submit(_logging_crashes, partial(self._deliver, source.function, batch))

    def _deliver(self, function: str, batch: Sequence[Queued]) -> None:
        failed = {message.id for message in batch}
        try:
            reply = functions.handler_of(function)(events.sqs_event(batch), None)
            failed = {each["itemIdentifier"] for each in reply["batchItemFailures"]}
        finally:
            self._local.queues.finish(batch, failed)
            if function != "alerts":
                self._has_news.set()

    def _tick(self) -> None:
        ticks = 0
        while not self._stopping.wait(TICK_SECONDS):
            event = {"check_alerts": self._has_news.is_set() or ticks % TICKS_BETWEEN_IDLE_CHECKS == 0}
            self._has_news.clear()
            _logging_crashes(partial(functions.handler_of("tick"), event, None))
            if ticks % TICKS_BETWEEN_SCRUBS == 0:
                _logging_crashes(self._local.queues.scrub)
            if ticks % TICKS_BETWEEN_SWEEPS == 0:
                _logging_crashes(self._local.table.drop_expired)
                _logging_crashes(self._local.blobs.drop_abandoned_uploads)
            ticks += 1


def _logging_crashes(run: Callable[[], object]) -> None:
    try:
        run()
    except Exception as error:
        telemetry.log_crash(error)
