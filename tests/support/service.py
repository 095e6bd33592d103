"""The service in this process, on either back end. Requests and messages go through the real handlers."""

import copy
import json
import threading
import time
from collections import Counter, defaultdict
from contextlib import contextmanager
from functools import cache

import boto3
import botocore.loaders
import botocore.session
import httpx
from moto import mock_aws
from moto.core.botocore_stubber import BotocoreStubber
from moto.dynamodb.models.table import Table

from judgestack import Judgestack
from judgestack_core import wiring
from judgestack_core.ports.queues import Message
from judgestack_core.settings import Settings
from judgestack_local import events, functions
from judgestack_local.stack import LocalStack, local_catalog
from tests.support import template
from tests.support.ledger import Ledger
from tests.support.template import ADMIN_KEY

MODEL = "openai/gpt-6-luna"
PROMPT = "The user said: {{user_message}}\nThe agent replied: {{agent_response}}\nWas it good?"
SETTINGS = {
    "settle_seconds": 0,
    "allow_private_webhooks": True,
    "mail_from": "alerts@example.com",
    "public_url": "http://judgestack.test",
}


class Killed(BaseException):
    """Stands for the death of the process: nothing catches it."""


def die(*_):
    raise Killed


class Clock:
    def __init__(self):
        self.ahead = 0

    def __call__(self):
        return time.time() + self.ahead


class Service:
    def __init__(self, stack, clock):
        self.stack, self.clock = stack, clock
        self.table, self.blobs, self.queues = stack.store._table, stack.store._blobs, stack.store.outbox._queues
        self.running = Counter()
        self.deliveries = 1
        self.ledger = Ledger()
        self.transport = httpx.MockTransport(self._handle)
        self.http = self.http_as(ADMIN_KEY)
        self.client = self.client_as(ADMIN_KEY)
        wiring.install(stack)

    def http_as(self, key, **headers):
        headers |= {"authorization": f"Bearer {key}"} if key else {}
        return httpx.Client(transport=self.transport, base_url="http://judgestack.test", headers=headers)

    def client_as(self, key, **options):
        return Judgestack(key, "http://judgestack.test", transport=self.transport, **{"max_retries": 0} | options)

    def configure(self, **settings):
        self.stack.settings = self.stack.settings.model_copy(update=settings)

    def invoke(self, function, event):
        token = (function, threading.get_ident())
        self.running[token] += 1
        try:
            return functions.handler_of(function)(event, None)
        finally:
            del self.running[token]

    def _handle(self, request):
        path, _, query = request.url.raw_path.decode().partition("?")
        event = events.http_event(request.method, path, query, request.headers.multi_items(), request.read())
        response = self.invoke(functions.function_for(request.method, event["rawPath"]), event)
        self.ledger.note_request(request, response)
        headers = [*response["headers"].items(), *(("set-cookie", each) for each in response["cookies"])]
        return httpx.Response(response["statusCode"], headers=headers, content=events.body_of(response))

    def deliver(self, queue):
        """Gives one batch to its function, and says whether there was one."""
        source = functions.SOURCES[queue]
        event, finish = self.receive(queue, source.batch_size)
        if event["Records"]:
            failed = {record["messageId"] for record in event["Records"]}
            try:
                for _ in range(self.deliveries):
                    reply = self.invoke(source.function, event)
                failed = {each["itemIdentifier"] for each in reply["batchItemFailures"]}
            finally:
                finish(failed)
        if queue == "traces":
            self.ledger.note_delivery(event, failed if event["Records"] else ())
        return bool(event["Records"])

    def drain(self):
        while any([self.deliver(queue) for queue in functions.SOURCES]):  # noqa: C419
            pass

    def advance(self, seconds=0, steps=1):
        for _ in range(steps):
            self.drain()
            self.clock.ahead += seconds / steps
            self.invoke("tick", {})
        self.drain()

    def judge(self, name="Good", *, continuous=False, settings=None, **fields):
        settings = {"mode": "continuous" if continuous else "on_demand"} | (settings or {})
        return self.client.judges.create(
            name, **{"type": "binary", "prompt": PROMPT} | fields, evaluation_settings=settings
        )

    def send(self, good=0, bad=0, prefix="t", **fields):
        """Sends traces that the scripted model will pass or fail, and lets the queues empty."""
        outputs = ["fine"] * good + ["BAD"] * bad
        traces = [
            {"id": f"{prefix}{n}", "input": f"question {prefix}{n}", "output": each, **fields}
            for n, each in enumerate(outputs)
        ]
        ids = self.client.traces.send(traces).ids
        self.drain()
        return ids

    def stats(self, judge, **options):
        """Over every version. Also holds `seen` to the traces that this test sent, where they settle it."""
        stats = self.client.judges.stats(judge.id, **{"range": "all", "all_versions": True} | options)
        assert min(stats.scored, stats.failed, stats.pending, *stats.skipped.values()) >= 0
        if not options and (expected := self.ledger.expected_seen(judge.id)) is not None:
            assert stats.seen == expected, "traces were lost, or counted twice"
        return stats

    def verdicts(self, judge, **filters):
        return list(self.client.all_pages(self.client.verdicts.list, judge.id, **filters))

    def finish(self, job):
        self.drain()
        job = self.client.jobs.get(job.id)
        assert job.status == "succeeded", job.error
        return job


class LocalService(Service):
    backend = "sqlite"

    def __init__(self, folder, environment):
        clock = Clock()
        self.folder = folder
        catalog = local_catalog(MODEL, None, environment)
        self.local = LocalStack(
            folder,
            Settings(**SETTINGS, many_calls=True),
            catalog,
            environment | {"JUDGESTACK_API_KEY": ADMIN_KEY},
            clock,
        )
        super().__init__(self.local.stack, clock)

    def receive(self, queue, size):
        batch = self.local.queues.receive(queue, size, 10_000, wait=0)
        return events.sqs_event(batch), lambda failed: self.local.queues.finish(batch, failed)

    def produce(self, document):
        self.queues.send(
            "traces", [Message(document if isinstance(document, str) else json.dumps(document), "producer")]
        )

    def upload(self, url, data):
        url = httpx.URL(url)
        key = url.path.removeprefix("/blobs/")
        assert self.local.blobs.check_link("PUT", key, dict(url.params)) == len(data)
        self.local.blobs.put(key, data)

    def stored_bodies(self):
        with self.local.table._database.connection() as connection:
            bodies = [body for (body,) in connection.execute("SELECT body FROM items")]
        # Only tests put text on the local queue, so its live messages are searched and its file is not.
        bodies += [message.body.encode() for message in self.local.queues._load("TRUE")]
        return bodies + [
            path.read_bytes() for path in self.folder.rglob("*") if path.is_file() and "queues.db" not in path.name
        ]


_ACTIONS = {
    "SendMessageBatch": "SendMessage",
    "DeleteMessageBatch": "DeleteMessage",
    "ListObjectsV2": "ListBucket",
    "Put": "PutItem",
    "Delete": "DeleteItem",
    "Update": "UpdateItem",
}


class AwsService(Service):
    backend = "moto"

    def __init__(self, environment):
        clock = Clock()
        self.environment = (
            environment
            | template.create(environment)
            | {f"JUDGESTACK_{tier}_MODEL": MODEL for tier in ("FAST", "MEDIUM", "MAX")}
        )
        stack = wiring.on_aws(self.environment)
        stack.clock, stack.settings = clock, Settings(**SETTINGS)
        self.denied, self._hidden = set(), []
        self._clients = stack.store._table._clients
        self.hook("provide-client-params", self._check_role)
        self._sqs = boto3.client("sqs")
        super().__init__(stack, clock)

    def hook(self, event, handler):
        for name in ("dynamodb", "sqs", "s3", "secretsmanager", "sesv2"):
            self._clients[name].meta.events.register(event, handler)

    def _check_role(self, params, model, **_):
        """Holds each call to the role that the template gives the function making it."""
        service = model.service_model.signing_name
        operations = [kind for item in params.get("TransactItems", ()) for kind in item] or [model.name]
        target = params.get("QueueUrl", "").rpartition("/")[2] or params.get("SecretId")
        target = target or {"dynamodb": "Table", "s3": "Bucket"}.get(
            service, "arn:${AWS::Partition}:ses:${AWS::Region}:${AWS::AccountId}:identity/*"
        )
        running = {function for function, _ in list(self.running)}
        for operation in operations if running else ():
            wanted = (f"{service}:{_ACTIONS.get(operation, operation)}", target)
            if not any(wanted in template.allowed(function) for function in running):
                self.denied.add((*running, *wanted))

    def _url(self, queue):
        return self.environment[f"JUDGESTACK_{queue.upper()}_QUEUE_URL"]

    def receive(self, queue, size):
        url = self._url(queue)
        messages = self._sqs.receive_message(
            QueueUrl=url, MaxNumberOfMessages=min(size, 10), AttributeNames=["All"]
        ).get("Messages", [])

        def finish(failed):
            for message in messages:
                receipt = {"QueueUrl": url, "ReceiptHandle": message["ReceiptHandle"]}
                if message["MessageId"] in failed:
                    self._hidden.append(receipt)
                else:
                    self._sqs.delete_message(**receipt)

        return {
            "Records": [
                {"messageId": each["MessageId"], "body": each["Body"], "attributes": each["Attributes"]}
                for each in messages
            ]
        }, finish

    def advance(self, seconds=0, steps=1):
        """moto keeps real time, so failed messages are made visible by hand."""
        for _ in range(steps):
            self.drain()
            while self._hidden:
                self._sqs.change_message_visibility(**self._hidden.pop(), VisibilityTimeout=0)
            time.sleep(0.002)
            super().advance(seconds / steps)

    def produce(self, document):
        self._sqs.send_message(
            QueueUrl=self._url("traces"), MessageBody=document if isinstance(document, str) else json.dumps(document)
        )

    def upload(self, url, data):
        import requests  # moto intercepts this library, and not httpx.

        requests.put(url, data=data, headers={"content-type": "application/jsonl"}, timeout=10).raise_for_status()

    def stored_bodies(self):
        s3 = boto3.client("s3")
        items = [
            item
            for page in boto3.client("dynamodb").get_paginator("scan").paginate(TableName="Table")
            for item in page["Items"]
        ]
        keys = [each["Key"] for each in s3.list_objects_v2(Bucket="bucket").get("Contents", ())]
        bodies = [item["b"]["B"] for item in items if "b" in item] + [repr(items).encode()]
        return bodies + [s3.get_object(Bucket="bucket", Key=key)["Body"].read() for key in keys]


@contextmanager
def on_sqlite(folder, environment):
    service = LocalService(folder, environment)
    try:
        yield service
    finally:
        service.local.close()


@cache
def _one_loader(search_path):
    """Each session would otherwise parse the descriptions of AWS's services again."""
    return botocore.loaders.create_loader(search_path)


def _snapshot(table, _memo):
    """moto copies the whole table for each transaction, to roll it back. Only counters are ever changed in place."""
    copied = copy.copy(table)
    copied.items = defaultdict(dict)
    for partition, items in table.items.items():
        copied.items[partition] = {
            key: item if "b" in item.attrs else copy.deepcopy(item) for key, item in items.items()
        }
    return copied


@contextmanager
def on_moto(environment, monkeypatch):
    lock, respond = threading.RLock(), BotocoreStubber.__call__

    def one_at_a_time(*args, **kwargs):
        with lock:  # moto's transactions are not thread-safe.
            return respond(*args, **kwargs)

    monkeypatch.setattr(botocore.session, "create_loader", _one_loader)
    monkeypatch.setattr(Table, "__deepcopy__", _snapshot, raising=False)
    monkeypatch.setattr(BotocoreStubber, "__call__", one_at_a_time)
    with mock_aws(config={"core": {"reset_boto3_session": False}}):
        service = AwsService(environment)
        try:
            yield service
        finally:
            service.stack.stop_model_calls()
    assert not service.denied, "the template's roles do not allow these calls"
