"""One seeded drill on both back ends, and real crashes of a real process."""

import json
import random
import resource
import signal
import subprocess
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from botocore.awsrequest import AWSResponse

from judgestack import Judgestack, JudgestackError
from judgestack_core.errors import Unavailable
from judgestack_core.ports.table import WriteConflict
from judgestack_core.store.slices import segments
from tests.support.model import Refused, by_keyword
from tests.support.process import COMMAND, Served, eventually
from tests.support.remains import holds
from tests.support.service import PROMPT, on_sqlite
from tests.support.slicing import groups
from tests.support.template import ADMIN_KEY

pytestmark = pytest.mark.slow

CONTINUOUS = {"type": "binary", "prompt": PROMPT, "evaluation_settings": {"mode": "continuous"}}


class Drill:
    def __init__(self, service, model, monkeypatch, seed):
        self.service, self.random, self.injected, self.is_on = service, random.Random(seed), Counter(), True
        for port, name in [
            *((service.table, name) for name in ("get_many", "query", "transact", "write_each")),
            (service.queues, "send"),
        ]:
            monkeypatch.setattr(port, name, self._unreliable(name, getattr(port, name)))
        monkeypatch.setattr(service, "receive", self._shuffled(service.receive))
        model.script = self._flapping
        if service.backend == "moto":
            service.hook("before-call", self._refuse_call)

    def happens(self, fault, chance):
        happened = self.is_on and bool(self.service.running) and self.random.random() < chance
        self.injected[fault] += happened
        return happened

    def _unreliable(self, name, call):
        def unreliable(*args, **kwargs):
            if self.happens("full disk or throttling", 0.02):
                raise Unavailable("injected")
            if name == "transact" and self.happens("conflict", 0.1):
                raise WriteConflict
            if name in ("write_each", "send") and self.happens("crash halfway through a batch", 0.05):
                call(*args[:-1], args[-1][: len(args[-1]) // 2])
                raise SystemError
            result = call(*args, **kwargs)
            if self.happens(f"crash after {name}", 0.02 if name in ("get_many", "query") else 0.06):
                raise SystemError
            return result

        return unreliable

    def _shuffled(self, receive):
        def shuffled(queue, size):
            event, finish = receive(queue, self.random.randint(1, size))
            self.random.shuffle(event["Records"])
            self.injected["duplicate or reordered delivery"] += len(event["Records"])
            return event, finish

        return shuffled

    def _flapping(self, call):
        if self.happens("provider down", 0.1):
            return Refused(503, headers={"retry-after": "100"})
        if self.happens("provider hangs", 0.01):
            time.sleep(1.2)
        return by_keyword(call)

    def _refuse_call(self, model, params, **_):
        """What DynamoDB and SQS really answer under strain."""
        sent = json.loads(params["body"]) if model.service_model.service_name in ("dynamodb", "sqs") else {}
        if model.name == "BatchGetItem" and self.happens("unprocessed items", 0.1):
            return AWSResponse("", 200, {}, None), {"Responses": {}, "UnprocessedKeys": sent["RequestItems"]}
        if model.name == "SendMessageBatch" and self.happens("partly failed SQS batch", 0.2):
            return AWSResponse("", 200, {}, None), {"Failed": [{"Id": each["Id"]} for each in sent["Entries"]]}
        if model.name == "PutItem" and self.happens("item held by a transaction", 0.02):
            return AWSResponse("", 400, {}, None), {"Error": {"Code": "TransactionConflictException"}}
        if model.name == "TransactWriteItems" and self.happens("throttled transaction", 0.1):
            return AWSResponse("", 400, {}, None), {
                "Error": {"Code": "TransactionCanceledException"},
                "CancellationReasons": [{"Code": "ThrottlingError"}],
            }
        return None


def until_acknowledged(request):
    while True:
        try:
            return request()
        except JudgestackError as error:
            if error.status_code < 500:
                return None


@pytest.mark.parametrize(("backend", "seed"), [("aws", 0), *(("local", seed) for seed in range(4))])
def test_the_promises_hold_through_a_drill_of_faults(request, model, inbox, monkeypatch, backend, seed):
    service = request.getfixturevalue(backend)
    found = service.stack.catalog.resolve("fast")
    found.profile = found.profile.model_copy(update={"timeout_seconds": 1})
    judge, doomed = service.judge(continuous=True), service.judge(continuous=True, settings={"sampling_rate": 0.1})
    service.client.alerts.create(
        name="n", judge_id=judge.id, condition="passed == false", webhook_url=f"{inbox.url}/hook"
    )
    drill, service.deliveries = Drill(service, model, monkeypatch, seed), 2
    total = 200 if backend == "local" else 80
    traces = [{"id": f"t{n}", "input": f"question t{n}", "output": "fine" if n % 4 else "BAD"} for n in range(total)]
    traces = [each | {"metadata": {"release": f"v{n % 2}", "plan": "pro"}} for n, each in enumerate(traces)]
    monkeypatch.setattr(segments, "ITEMS_BETWEEN_COMPACTIONS", 4)
    for start in range(0, total, 20):
        until_acknowledged(lambda start=start: service.client.traces.send(traces[start : start + 20]))
        service.deliver("traces")
        if start == total // 2:
            until_acknowledged(lambda: service.client.judges.update(judge.id, prompt="Edited {{output}}"))
            until_acknowledged(lambda: service.client.judges.delete(doomed.id))
            until_acknowledged(lambda: service.client.dimensions.set(["plan"]))
        service.deliver(drill.random.choice(["scoring", "alerts"]))
    service.drain()
    drill.is_on = False
    service.advance(3600, steps=8)

    stats, verdicts = service.stats(judge), service.verdicts(judge, limit=500)
    assert stats.seen == total
    assert stats.scored == total
    assert stats.pass_rate == 0.75
    assert groups(service, judge, "release", where="plan:pro") == {"v0": (total / 2, total / 4), "v1": (total / 2,) * 2}
    assert service.client.judges.get(judge.id).run_count == total
    assert sorted((each.trace_id, each.passed) for each in verdicts) == sorted(
        (each["id"], each["output"] == "fine") for each in traces
    )
    by_id = {headers["webhook-id"]: body for (_, headers, _), body in zip(inbox.received, inbox.bodies(), strict=True)}
    assert sum(body["data"]["verdicts"] for body in by_id.values()) == total / 4
    assert len(+drill.injected) >= 6
    assert backend == "local" or drill.injected["unprocessed items"]
    print(dict(drill.injected))


def test_sigkill_midway_loses_and_doubles_nothing(tmp_path, model):
    traces = [{"id": f"t{n}", "input": "q", "output": "BAD" if n % 4 == 0 else "fine"} for n in range(2000)]
    model.script = lambda call: [time.sleep(0.05), by_keyword(call)][1]
    with Served(tmp_path / "data", model.environment, "--concurrency", "32") as server:
        judge = server.client.judges.create("Good", **CONTINUOUS)
        for start in [*range(0, 2000, 100), *range(0, 1000, 100)]:
            server.client.traces.send(traces[start : start + 100])
        eventually(lambda: server.client.judges.stats(judge.id).scored > 200)
    assert len(model.calls) < 2000
    with Served(tmp_path / "data", model.environment) as server:
        server.client.traces.send(traces[1000:])
        eventually(lambda: server.client.judges.stats(judge.id).scored == 2000)
        stats = server.client.judges.stats(judge.id)
        verdicts = [each.trace_id for each in server.client.all_pages(server.client.verdicts.list, judge.id, limit=500)]
    assert stats.seen == 2000
    assert stats.pending == 0
    assert stats.pass_rate == 0.75
    assert len(verdicts) == 2000
    assert len(set(verdicts)) == 2000


def test_sigkill_with_calls_in_flight_holds_up_no_budget_and_no_job(tmp_path, model):
    released = threading.Event()
    model.script = lambda call: released.wait(60) and by_keyword(call)
    with Served(tmp_path / "data", model.environment) as server:
        client, settings = server.client, {"mode": "continuous", "daily_budget_usd": 0.1}
        live = client.judges.create("Live", **CONTINUOUS | {"evaluation_settings": settings})
        client.traces.send({"input": f"q{n}", "output": "a"} for n in range(100))
        later = client.judges.create("Later", type="binary", prompt="Later {{input}}")
        job = client.judges.backfill(later.id)
        eventually(lambda: len({"Later" in call.prompt for call in model.calls}) == 2)
    released.set()
    with Served(tmp_path / "data", model.environment) as server:
        assert server.client.jobs.wait(job.id).done == 100
        eventually(lambda: server.client.judges.stats(live.id).scored == 100)
        assert server.client.judges.stats(later.id).scored == 100
        assert server.client.judges.stats(live.id).cost_usd is None
        assert server.client.judges.stats(later.id).cost_usd is None
        assert server.client.jobs.get(job.id).cost_usd is None
        assert [each.total_cost_usd for each in server.client.judges.list()] == [None, None]


@pytest.mark.parametrize("cause", ["erasure", "retention"])
def test_sigkill_during_a_removal_leaves_no_verdict_behind(tmp_path, model, cause):
    with on_sqlite(tmp_path / "data", model.environment) as local:
        local.clock.ahead = -3 * 86_400
        judge = local.judge(continuous=True)
        local.send(good=600, user_id="ada")
    environment = model.environment | {"JUDGESTACK_RETENTION_DAYS": str(int(cause == "retention"))}
    with ThreadPoolExecutor(1) as pool, Served(local.folder, environment) as server:
        if cause == "erasure":
            pool.submit(Judgestack(ADMIN_KEY, server.url, max_retries=0).traces.erase_user, "ada")
        eventually(lambda: any(server.client.traces.get(each) is None for each in ("t0", "t300", "t599")))
    with on_sqlite(local.folder, model.environment) as service:
        service.configure(retention_days=int(cause == "retention"))
        service.advance(400, steps=2)
        assert service.client.traces.list().items == []
        assert not holds(service, "by keyword")
        assert service.stats(judge).scored == 600


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_serve_cleanly_even_while_the_model_hangs(tmp_path, model, number):
    model.script = lambda _: time.sleep(30)
    with Served(tmp_path / "data", model.environment) as server:
        judge = server.client.judges.create("Good", **CONTINUOUS)
        server.client.traces.send([{"input": "q", "output": "a"}])
        eventually(lambda: model.calls)
        server.process.send_signal(number)
        assert server.process.wait(20) == 0
        assert len(server.log.read_text().splitlines()) == 1
    model.script = by_keyword
    with Served(tmp_path / "data", model.environment) as server:
        eventually(lambda: server.client.judges.stats(judge.id).scored == 1)


def test_a_second_server_on_the_folder_or_the_port_is_told_why(served, tmp_path):
    clashes = {
        "another `judgestack serve` is using": ("0", "data"),
        "cannot listen on": (served.url.rpartition(":")[2], "other"),
    }
    for message, (port, folder) in clashes.items():
        result = subprocess.run(
            [COMMAND, "serve", "--port", port, "--data", tmp_path / folder], capture_output=True, text=True, timeout=60
        )
        assert result.returncode == 2
        assert message in result.stderr
        assert "Traceback" not in result.stderr


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_a_full_disk_refuses_traces_and_keeps_those_acknowledged(served):
    judge, acknowledged = served.client.judges.create("Good", **CONTINUOUS), []
    impatient = Judgestack(ADMIN_KEY, served.url, max_retries=0)
    resource.prlimit(served.process.pid, resource.RLIMIT_FSIZE, (1_000_000, resource.RLIM_INFINITY))
    with pytest.raises(JudgestackError, match="data folder"):  # noqa: PT012
        for _ in range(1000):
            acknowledged += impatient.traces.send([{"input": random.randbytes(20_000).hex(), "output": "a"}]).ids
    resource.prlimit(served.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    assert all(served.client.traces.get(each) for each in acknowledged)
    eventually(lambda: served.client.judges.stats(judge.id).scored >= len(acknowledged) > 0)
