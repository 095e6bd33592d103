"""Further processes that fan out and score, as further instances of a Lambda do, since Python uses one core each.

A worker opens the table itself. The queues stay with the main process, which it calls over pipes. When either process
dies the other ends too, so that the next start finds what it would after any crash.
"""

import multiprocessing
import os
import signal
import threading
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import partial
from itertools import filterfalse
from multiprocessing.connection import Connection
from typing import Any

from judgestack_core import wiring
from judgestack_core.domain.queue_messages import Envelope, Score
from judgestack_core.errors import Unavailable
from judgestack_core.ports.queues import Message, QueueName
from judgestack_core.services.context import Context
from judgestack_core.services.judges.lookup import has_call_limit
from judgestack_local import pump, runtime
from judgestack_local.queues import MAIN, Queued, SqliteQueues
from judgestack_local.stack import Setup

CALLS_FOR_A_PROCESS = 2_000
QUEUES: tuple[QueueName, ...] = ("traces", "scoring")


def processes_for(concurrency: int) -> int:
    return max(min(concurrency // CALLS_FOR_A_PROCESS, os.process_cpu_count() or 1), 1)


class Worker:
    """The main process's end of a worker."""

    def __init__(self, number: int, setup: Setup, queues: SqliteQueues) -> None:
        context = multiprocessing.get_context("spawn")
        self._control, control = context.Pipe()
        pipes = [context.Pipe() for _ in range(len(QUEUES) + 1)]
        self._process = context.Process(target=_work, args=(number, setup, control, [far for _, far in pipes]))
        self._process.start()
        for near, _ in pipes:
            threading.Thread(target=_answer, args=(queues, near), name="worker", daemon=True).start()

    def wait_until_ready(self) -> None:
        try:
            self._control.recv()
        except EOFError:
            raise Unavailable("a scoring process could not start") from None

    def require_alive(self) -> None:
        if not self._process.is_alive():
            raise Unavailable("a scoring process has died, so the server stops; nothing is lost, so start it again")

    def kill(self) -> None:
        self._process.kill()

    def stop(self, grace_seconds: float) -> None:
        with suppress(OSError):
            self._control.send(grace_seconds)

    def join(self) -> None:
        self._process.join()


def _answer(queues: SqliteQueues, pipe: Connection) -> None:
    with suppress(EOFError, OSError):
        while True:
            method, arguments = pipe.recv()
            try:
                result = getattr(queues, method)(*arguments)
            except Exception as error:
                result = error
            pipe.send(result)


class RemoteQueues:
    """The main process's queues, as a worker calls them. A receive waits, so each queue's has a pipe of its own."""

    def __init__(self, number: int, pipes: Sequence[Connection]) -> None:
        self._number = number
        self._pipes = {name: (pipe, threading.Lock()) for name, pipe in zip((None, *QUEUES), pipes, strict=True)}

    def send(self, queue: QueueName, messages: Sequence[Message]) -> None:
        own = _to_score_here(messages) if queue == "scoring" else []
        if own:
            self._call(None, "send", queue, own, self._number)
        if others := list(filterfalse(set(own).__contains__, messages)):
            self._call(None, "send", queue, others, MAIN)

    def receive(self, queue: QueueName, size: int, places: int, wait: float) -> list[Queued]:
        return list(self._call(queue, "receive", queue, size, places, wait, self._number))

    def finish(self, batch: Sequence[Queued], failed_ids: Collection[str]) -> None:
        self._call(None, "finish", batch, failed_ids)

    def redrive(self, queue: QueueName, limit: int) -> int:
        return int(self._call(None, "redrive", queue, limit))

    def _call(self, channel: QueueName | None, method: str, *arguments: object) -> Any:
        pipe, lock = self._pipes[channel]
        try:
            with lock:
                pipe.send((method, arguments))
                result = pipe.recv()
        except EOFError, OSError:
            os._exit(1)
        if isinstance(result, Exception):
            raise result
        return result


def _to_score_here(messages: Sequence[Message]) -> list[Message]:
    """The messages that stay with this worker. Only the main process can keep to a model's own limit on calls."""
    works = {each: Envelope.model_validate_json(f'{{"work": {each.body}}}').work for each in messages}
    judges = {
        each: {(work.workspace_id, judge_id) for judge_id in (work.judge_id, *work.also)}
        for each, work in works.items()
        if isinstance(work, Score)
    }
    limited = {
        (workspace_id, judge_id)
        for workspace_id, judge_id in set().union(*judges.values())
        if has_call_limit(Context(wiring.stack(), workspace_id), judge_id)
    }
    return [each for each, named in judges.items() if named.isdisjoint(limited)]


def _work(number: int, setup: Setup, control: Connection, pipes: Sequence[Connection]) -> None:
    for each in (signal.SIGINT, signal.SIGTERM):  # A terminal sends them to both, and the main process is in charge.
        signal.signal(each, signal.SIG_IGN)
    queues = RemoteQueues(number, pipes)
    table, _, stack = setup.open(queues, os.environ)
    runtime.prepare(stack)
    feeding = pump.Pump(*(partial(pump.feed, queues, queue, stack.stopping) for queue in QUEUES))
    feeding.start()
    try:
        control.send(None)
        grace_seconds = control.recv()
    except EOFError, OSError:
        os._exit(1)
    stack.stop_model_calls(grace_seconds)
    feeding.join()
    table.close()
