"""The queues that carry work between functions."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, Protocol

# SQS's limits, which the local adapter enforces too.
MAX_MESSAGE_BYTES = 1024 * 1024
MAX_DELAY_SECONDS = 900

QueueName = Literal["traces", "scoring", "alerts"]


FIRST_SENT = "judgestack.first_sent"
"""An attribute that keeps a replayed message's first id and time, which SQS would replace."""


class Message(NamedTuple):
    body: str
    group: str
    """Groups share a queue fairly: a backlog in one does not delay the others."""
    delay: int = 0
    first_sent: str | None = None


class Queues(Protocol):
    def send(self, queue: QueueName, messages: Sequence[Message]) -> None: ...

    def redrive(self, queue: QueueName, limit: int) -> int:
        """Moves up to `limit` dead letters back to the queue, and counts them."""
