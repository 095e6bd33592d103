"""Works out the AWS cost of a million continuous verdicts, and the load on the hottest partitions.

The calls and item sizes are recorded from the real handlers on moto. The batch sizes follow from the template, taking
Lambda's five pollers to share the traffic. Durations are assumed, since moto's say nothing.
"""

import json
import logging
import math
import os
import re
from collections import Counter

import pytest

from benchmarks.harness import scripted_model, with_dimensions
from judgestack_core import telemetry
from judgestack_core.domain.access import DEFAULT_WORKSPACE
from scripts.local_aws import DUMMY_CREDENTIALS
from tests.support import template
from tests.support.data import DATA
from tests.support.service import on_moto
from tests.support.slicing import declare

PER_MILLION = {
    "writes": 0.625,
    "reads": 0.125,
    "API": 1.0,
    "invocations": 0.2,
    "SQS": 0.5,
    "GB-seconds": 13.3334,
    "log bytes": 0.5e-3,
}
POLLERS, MODEL_SECONDS, TRACE_BYTES = 5, 2, 8000
SECONDS_AN_INVOCATION, SECONDS_A_TRACE = 0.05, 0.004
VERDICTS = 400


def real_traces():
    chats = [json.loads(line)["messages"] for line in (DATA / "llm_rubric/items.jsonl").read_text().splitlines()]
    text = " ".join(message["content"] for chat in chats for message in chat)
    cuts = (text[n * 1500 :][:TRACE_BYTES] for n in range(VERDICTS))
    return [{"id": os.urandom(16).hex(), "input": cut[:2000], "output": cut[2000:]} for cut in cuts]


def size_of(item):
    return sum(len(name) + len(next(iter(value.values()))) for name, value in item.items())


class Meter:
    def __init__(self, service):
        self.units, self.partitions = Counter(), Counter()
        service.hook("provide-client-params", self._request)
        service.hook("after-call.dynamodb", self._response)
        handler = logging.Handler()
        handler.emit = lambda _: self.units.update({"log bytes": 300})
        telemetry.logger().addHandler(handler)

    def use(self, kind, partition, units):
        self.units[kind] += units
        self.partitions[kind, re.sub(r"ws_\w+#|#jdg_\w+|(?<=key)#\w+", "", partition)] += units

    def _write(self, request, factor):
        item = request.get("Item") or request["Key"]
        self.use("writes", item["pk"]["S"], factor * math.ceil(size_of(item) / 1024))
        if "ipk" in item:
            self.use("writes", "index " + item["ipk"]["S"], 1)

    def _request(self, params, model, **_):
        if model.name in ("PutItem", "DeleteItem"):
            self._write(params, 1)
        for action in params.get("TransactItems", ()):
            self._write(next(iter(action.values())), 2)
        for action in params["RequestItems"]["Table"] if model.name == "BatchWriteItem" else ():
            self._write(next(iter(action.values())), 1)
        for key in params["RequestItems"]["Table"]["Keys"] if model.name == "BatchGetItem" else ():
            self.use("reads", key["pk"]["S"], 1)
        if model.name == "Query":
            self.use("reads", params["ExpressionAttributeValues"][":p"]["S"], 1)
        self.units["SQS"] += model.name == "SendMessageBatch"

    def _response(self, parsed, **_):
        """Each key was charged one unit. An item over 4 KB takes more."""
        for item in parsed.get("Responses", {}).get("Table", ()):
            self.use("reads", item["pk"]["S"], math.ceil(size_of(item) / 4096) - 1)

    def invoked(self, function, traces):
        memory = template.functions()[function].get(
            "MemorySize", template.template()["Globals"]["Function"]["MemorySize"]
        )
        seconds = SECONDS_AN_INVOCATION + SECONDS_A_TRACE * traces + MODEL_SECONDS * (function == "score")
        self.units.update(
            {"invocations": 1, "GB-seconds": seconds * memory / 1024, "log bytes": 600, f"{function} seconds": seconds}
        )
        self.units.update({"API": 1} if function == "ingest" else {"SQS": 2})


def record(rate, per_request, model, *, is_sliced=False):
    with pytest.MonkeyPatch.context() as patch, on_moto(model, patch) as service:
        service.judge(continuous=True)
        producer = service.client_as(service.client.keys.create("agent", ["ingest"]).key)
        listed = list(with_dimensions(real_traces())) if is_sliced else real_traces()
        if is_sliced:
            declare(service, "plan", "customer")
            # A value is named once, and so costs next to nothing among a million verdicts.
            store = service.stack.store.workspace(DEFAULT_WORKSPACE)
            store.dimensions.name({key: str(value) for key, value in each["metadata"].items()} for each in listed)
        meter = Meter(service)
        for start in range(0, VERDICTS, per_request):
            producer.traces.send(listed[start : start + per_request])
            meter.invoked("ingest", per_request)
        for function, source in template.events_of("SQS")[:2]:
            queue, messages = template.logical_id(source["Queue"]).removesuffix("Queue").lower(), []
            while received := service.receive(queue, 10)[0]["Records"]:
                messages += received
            arriving = rate * len(messages) / VERDICTS * source["MaximumBatchingWindowInSeconds"] / POLLERS
            size = max(1, min(source["BatchSize"], round(arriving)))
            for batch in (messages[start : start + size] for start in range(0, len(messages), size)):
                assert service.invoke(function, {"Records": batch}) == {"batchItemFailures": []}
                meter.invoked(function, sum(len(json.loads(each["body"]).get("trace_ids", ())) for each in batch))
        recorded = meter.units.copy(), meter.partitions.copy()
        assert service.client.judges.list()[0].run_count == VERDICTS
        return recorded


def main():
    os.environ |= DUMMY_CREDENTIALS
    telemetry.logger().registered_handler.setLevel(logging.ERROR)
    with scripted_model(0) as model:
        units, _ = record(100, 10, model, is_sliced=True)
        print(
            f"With three dimensions: {sum(units[name] / VERDICTS * price for name, price in PER_MILLION.items()):.2f}"
        )
        for rate, per_request in ((100, 10), (100, 100), (1000, 100), (10_000, 100)):
            units, partitions = record(rate, per_request, model)
            parts = {name: round(units[name] / VERDICTS * price, 2) for name, price in PER_MILLION.items()}
            print(f"{rate}/s, {per_request} to a request: {sum(parts.values()):.2f} USD a million {parts}")
            for kind in ("writes", "reads"):
                shared = [
                    (n, name)
                    for (each, name), n in partitions.items()
                    if each == kind and not name.startswith(("index", "trace#"))
                ]
                print(f"  hottest partition: {max(shared)[0] * rate / VERDICTS:,.0f} {kind}/s ({max(shared)[1]})")
            totals = ("writes", "reads", "SQS", "ingest seconds", "fanout seconds", "score seconds")
            print("  in all, a second:", {name: round(units[name] * rate / VERDICTS, 1) for name in totals})


if __name__ == "__main__":
    main()
