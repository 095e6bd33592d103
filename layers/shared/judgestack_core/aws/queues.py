"""The queue port on SQS."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from judgestack_core.aws.clients import Clients, translated
from judgestack_core.errors import Unavailable
from judgestack_core.ports.queues import FIRST_SENT, MAX_MESSAGE_BYTES, Message, QueueName

MAX_BATCH = 10
MAX_TRIES = 4


class SqsQueues:
    def __init__(self, clients: Clients, environment: Mapping[str, str]) -> None:
        self._clients, self._environment = clients, environment

    def _url(self, queue: QueueName, kind: str = "QUEUE") -> str:
        return self._environment[f"JUDGESTACK_{queue.upper()}_{kind}_URL"]

    def send(self, queue: QueueName, messages: Sequence[Message]) -> None:
        with translated("SQS"):
            self._clients.in_parallel(partial(self._send_batch, self._url(queue)), _batches(messages))

    def _send_batch(self, url: str, messages: list[Message]) -> None:
        entries = [
            {"Id": str(n), "MessageBody": body, "MessageGroupId": group, "DelaySeconds": delay}
            | (
                {"MessageAttributes": {FIRST_SENT: {"DataType": "String", "StringValue": first_sent}}}
                if first_sent
                else {}
            )
            for n, (body, group, delay, first_sent) in enumerate(messages)
        ]
        for _ in range(MAX_TRIES):
            # A batch can answer 200 and still have failed in part.
            failed = self._clients["sqs"].send_message_batch(QueueUrl=url, Entries=entries).get("Failed", ())
            entries = [entry for entry in entries if any(entry["Id"] == each["Id"] for each in failed)]
            if not entries:
                return
        raise Unavailable("SQS did not take every message; try again", "storage_unavailable", retry_after=1)

    def redrive(self, queue: QueueName, limit: int) -> int:
        sqs, source, moved = self._clients["sqs"], self._url(queue, "DEAD_LETTER"), 0
        with translated("SQS"):
            while moved < limit:
                # Without a wait, SQS asks only some of its servers and may miss a short queue's messages.
                received = sqs.receive_message(
                    QueueUrl=source,
                    MaxNumberOfMessages=min(MAX_BATCH, limit - moved),
                    MessageSystemAttributeNames=["MessageGroupId", "SentTimestamp"],
                    MessageAttributeNames=[FIRST_SENT],
                    WaitTimeSeconds=1,
                ).get("Messages", ())
                if not received:
                    break
                self.send(queue, list(map(_again, received)))
                receipts = [{"Id": str(n), "ReceiptHandle": each["ReceiptHandle"]} for n, each in enumerate(received)]
                sqs.delete_message_batch(QueueUrl=source, Entries=receipts)
                moved += len(received)
        return moved


def _again(received: dict[str, Any]) -> Message:
    attributes = received["Attributes"]
    first_sent = received.get("MessageAttributes", {}).get(FIRST_SENT, {}).get("StringValue")
    first_sent = first_sent or f"{received['MessageId']} {attributes['SentTimestamp']}"
    return Message(received["Body"], attributes.get("MessageGroupId", "replayed"), first_sent=first_sent)


def _batches(messages: Sequence[Message]) -> Iterator[list[Message]]:
    batch: list[Message] = []
    size = 0
    for message in messages:
        length = len(message.body.encode())
        if batch and (len(batch) == MAX_BATCH or size + length > MAX_MESSAGE_BYTES):
            yield batch
            batch, size = [], 0
        batch.append(message)
        size += length
    if batch:
        yield batch
