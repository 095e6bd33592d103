"""The table port on DynamoDB."""

import random
import time
from collections.abc import Iterable, Sequence
from itertools import batched
from typing import Any

from botocore.exceptions import ClientError

from judgestack_core import FORMAT
from judgestack_core.aws.clients import PARALLEL_CALLS, Clients, error_code, translated
from judgestack_core.errors import Unavailable
from judgestack_core.ports.table import (
    ABSENT,
    EVERYTHING,
    Add,
    Delete,
    IndexEntry,
    Item,
    Key,
    KeyRange,
    Put,
    Write,
    WriteConflict,
)

INDEX = "timeline"
COUNTER_PREFIX = "c:"
MAX_KEYS_PER_GET = 100
MAX_WRITES_PER_BATCH = 25
MAX_TRIES = 8
_WORTH_RETRYING = {"ConditionalCheckFailed", "TransactionConflict", "ThrottlingError", "ProvisionedThroughputExceeded"}


class DynamoTable:
    def __init__(self, clients: Clients, name: str) -> None:
        self._clients, self._name = clients, name

    def get_many(self, keys: Iterable[Key]) -> dict[Key, Item]:
        unique = [_key(key) for key in dict.fromkeys(keys)]
        batches = (unique[start : start + MAX_KEYS_PER_GET] for start in range(0, len(unique), MAX_KEYS_PER_GET))
        with translated("DynamoDB"):
            return {item.key: item for batch in self._clients.in_parallel(self._get_batch, batches) for item in batch}

    def _get_batch(self, keys: list[dict[str, Any]]) -> list[Item]:
        items: list[Item] = []
        request = {self._name: {"Keys": keys, "ConsistentRead": True}}
        for tries in range(MAX_TRIES):
            response = self._clients["dynamodb"].batch_get_item(RequestItems=request)
            items += map(_item, response["Responses"].get(self._name, ()))
            if not (request := response.get("UnprocessedKeys")):
                return items
            _back_off(tries)
        raise _throttled()

    def query(
        self, partition: str, keys: KeyRange = EVERYTHING, limit: int | None = None, *, descending: bool = False
    ) -> list[Item]:
        options = {"ConsistentRead": True, "ScanIndexForward": not descending}
        return [
            _item(found) for found in self._query("pk = :p AND sk BETWEEN :a AND :z", partition, keys, limit, options)
        ]

    def query_index(
        self, partitions: Sequence[str], keys: KeyRange, limit: int, *, descending: bool
    ) -> list[list[IndexEntry]]:
        def read(partition: str) -> list[IndexEntry]:
            options = {"IndexName": INDEX, "ScanIndexForward": not descending}
            found = self._query("ipk = :p AND isk BETWEEN :a AND :z", partition, keys, limit, options)
            return [IndexEntry(each["isk"]["S"], (each["pk"]["S"], each["sk"]["S"])) for each in found]

        return self._clients.in_parallel(read, partitions)

    def _query(
        self, condition: str, partition: str, keys: KeyRange, limit: int | None, options: dict[str, Any]
    ) -> list[dict[str, Any]]:
        values = {":p": {"S": partition}, ":a": {"S": keys.first}, ":z": {"S": keys.last}}
        found: list[dict[str, Any]] = []
        while keys.first <= keys.last and (limit is None or len(found) < limit):
            size = {} if limit is None else {"Limit": limit - len(found)}
            with translated("DynamoDB"):
                page = self._clients["dynamodb"].query(
                    TableName=self._name,
                    KeyConditionExpression=condition,
                    ExpressionAttributeValues=values,
                    **options,
                    **size,
                )
            found += page["Items"]
            if "LastEvaluatedKey" not in page:
                break
            options = options | {"ExclusiveStartKey": page["LastEvaluatedKey"]}
        return found

    def transact(self, writes: Sequence[Write]) -> None:
        # A lone put needs no transaction. A lone add does, for the token that makes botocore's retries safe.
        if len(writes) == 1 and not isinstance(writes[0], Add):
            if not self._write_one(writes[0]):
                raise WriteConflict
            return
        actions = [{_ACTIONS[type(write)]: self._request(write)} for write in writes]
        with translated("DynamoDB"):
            try:
                self._clients["dynamodb"].transact_write_items(TransactItems=actions)
            except ClientError as error:
                reasons: Any = error.response.get("CancellationReasons", ())
                if _WORTH_RETRYING.intersection(reason.get("Code") for reason in reasons):
                    raise WriteConflict from error
                raise

    def write_each(self, writes: Sequence[Put | Delete]) -> list[bool]:
        # A batch takes no conditions.
        if len(writes) <= PARALLEL_CALLS or any(write.expect is not None for write in writes):
            return self._clients.in_parallel(self._write_one, writes)
        with translated("DynamoDB"):
            self._clients.in_parallel(self._write_batch, batched(writes, MAX_WRITES_PER_BATCH))
        return [True] * len(writes)

    def _write_batch(self, writes: Sequence[Put | Delete]) -> None:
        listed = [
            {"PutRequest": {"Item": _attributes(write)}}
            if isinstance(write, Put)
            else {"DeleteRequest": {"Key": _key(write.key)}}
            for write in writes
        ]
        request = {self._name: listed}
        for tries in range(MAX_TRIES):
            if not (
                request := self._clients["dynamodb"].batch_write_item(RequestItems=request).get("UnprocessedItems")
            ):
                return
            _back_off(tries)
        raise _throttled()

    def _write_one(self, write: Put | Delete) -> bool:
        client = self._clients["dynamodb"]
        send = client.put_item if isinstance(write, Put) else client.delete_item
        with translated("DynamoDB"):
            for tries in range(MAX_TRIES):
                try:
                    send(**self._request(write))
                except ClientError as error:
                    if error_code(error) == "ConditionalCheckFailedException":
                        return False
                    if error_code(error) != "TransactionConflictException":
                        raise
                    _back_off(tries)
                else:
                    return True
        raise _throttled()

    def scrub(self) -> None:
        """DynamoDB owns its files. Its point-in-time backups keep deleted items for 35 days."""

    def _request(self, write: Write) -> dict[str, Any]:
        if isinstance(write, Add):
            return {"TableName": self._name, "Key": _key(write.key), **_addition(write)}
        target = {"Item": _attributes(write)} if isinstance(write, Put) else {"Key": _key(write.key)}
        condition: dict[str, Any] = {}
        if write.expect == ABSENT:
            condition = {"ConditionExpression": "attribute_not_exists(pk)"}
        elif write.expect is not None:
            condition = {"ConditionExpression": "r = :r", "ExpressionAttributeValues": {":r": _number(write.expect)}}
        return {"TableName": self._name, **target, **condition}


_ACTIONS = {Put: "Put", Delete: "Delete", Add: "Update"}


def _addition(add: Add) -> dict[str, Any]:
    names = {f"#{n}": COUNTER_PREFIX + name for n, name in enumerate(add.counters)}
    values = {f":{n}": _number(amount) for n, amount in enumerate(add.counters.values())}
    request: dict[str, Any] = {
        "UpdateExpression": "SET f = :f ADD " + ", ".join(f"#{n} :{n}" for n in range(len(names)))
    }
    if add.at_most:
        name, limit = add.at_most
        room = limit - add.counters[name]
        names["#limited"], values[":room"] = COUNTER_PREFIX + name, _number(room)
        request["ConditionExpression"] = "#limited <= :room" + (
            " OR attribute_not_exists(#limited)" if room >= 0 else ""
        )
    return request | {"ExpressionAttributeNames": names, "ExpressionAttributeValues": values | {":f": _number(FORMAT)}}


def _attributes(put: Put) -> dict[str, Any]:
    attributes = _key(put.key) | {"r": _number(put.revision), "f": _number(FORMAT)}
    if put.counters:
        attributes |= {COUNTER_PREFIX + name: _number(amount) for name, amount in put.counters.items()}
    else:
        attributes["b"] = {"B": put.body}
    if put.index:
        attributes |= {"ipk": {"S": put.index[0]}, "isk": {"S": put.index[1]}}
    if put.expires_at:
        attributes["expires_at"] = _number(put.expires_at)
    return attributes


def _item(attributes: dict[str, Any]) -> Item:
    return Item(
        key=(attributes["pk"]["S"], attributes["sk"]["S"]),
        body=attributes["b"]["B"] if "b" in attributes else b"",
        revision=int(attributes["r"]["N"]) if "r" in attributes else ABSENT,
        format=int(attributes["f"]["N"]),
        counters={
            name.removeprefix(COUNTER_PREFIX): int(value["N"])
            for name, value in attributes.items()
            if name.startswith(COUNTER_PREFIX)
        },
        index=(attributes["ipk"]["S"], attributes["isk"]["S"]) if "ipk" in attributes else None,
    )


def _key(key: Key) -> dict[str, Any]:
    return {"pk": {"S": key[0]}, "sk": {"S": key[1]}}


def _number(value: int) -> dict[str, str]:
    return {"N": str(value)}


def _back_off(tries: int) -> None:
    time.sleep(random.uniform(0, 0.02 * 2**tries))


def _throttled() -> Unavailable:
    return Unavailable("DynamoDB is throttling requests; try again", "storage_unavailable", retry_after=1)
