"""`make bench`: Judgestack beside its fastest peers, in one run, against one scripted model. Every verdict is checked.

Needs Linux and a python3.14 on PATH. Arguments choose among the measures; with none, all run.
"""

import json
import os
import resource
import signal
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from benchmarks.harness import (
    CONTINUOUS,
    TUNED,
    bodies,
    resident_mib,
    scripted_model,
    serving,
    timed,
    traces,
    with_dimensions,
)
from benchmarks.peer_tools import NO_TELEMETRY, peer_folder, run_peer
from scripts import local_aws
from tests.support.process import eventually
from tests.support.sam import PYTHON, build_layer
from tests.support.template import ADMIN_KEY, ROOT


def report(measure, ours, peer, theirs, unit):
    print(f"{measure}: {ours:,.5g} {unit}; {peer} {theirs:,.5g}; ratio {ours / theirs:.2f}", flush=True)


def post_all(server, listed, media_type="application/json"):
    with httpx.Client(
        base_url=server.url, headers={"x-api-key": ADMIN_KEY, "content-type": media_type}, timeout=60
    ) as http:
        for body in listed:
            http.post("/v1/traces", content=body).raise_for_status()


def our_verdicts_a_second(model, listed, *flags):
    with serving(model, *flags) as server:
        client, requests = server.client, bodies(listed)
        judge = client.judges.create("Good", **CONTINUOUS)
        client.dimensions.set(list(listed[0].get("metadata", ())))
        seconds = timed(
            lambda: [
                post_all(server, requests),
                eventually(lambda: client.judges.stats(judge.id).scored == len(listed), 300),
            ]
        )
        verdicts = [
            (each.trace_id, each.passed) for each in client.all_pages(client.verdicts.list, judge.id, limit=500)
        ]
        assert sorted(verdicts) == sorted((each["id"], "BAD" not in each["output"]) for each in listed)
    return len(listed) / seconds


def throughput():
    listed = traces(5000)
    with scripted_model(0.5) as model:
        ours = our_verdicts_a_second(model, listed, *TUNED)
        sliced = our_verdicts_a_second(model, list(with_dimensions(listed)), *TUNED)
        theirs = 5000 / run_peer("autoevals", listed, model)
        report("Tuned", ours, "autoevals", theirs, "verdicts/s")
        report("Tuned, with three dimensions", sliced, "autoevals", theirs, "verdicts/s")
        # pydantic-evals starts every case at once, and slows down with more than about a thousand.
        theirs = 1000 / run_peer("pydantic_evals", listed[:1000], model)
        report("Default", our_verdicts_a_second(model, listed), "pydantic-evals", theirs, "verdicts/s")


def as_otlp(listed):
    export = ExportTraceServiceRequest()
    spans = export.resource_spans.add().scope_spans.add().spans
    for trace in listed:
        span = spans.add(
            trace_id=os.urandom(16), span_id=os.urandom(8), name="chat", start_time_unix_nano=time.time_ns()
        )
        for side, role in (("input", "user"), ("output", "assistant")):
            messages = [{"role": role, "parts": [{"type": "text", "content": trace[side]}]}]
            span.attributes.add(key=f"gen_ai.{side}.messages").value.string_value = json.dumps(messages)
    return export.SerializeToString()


def mlflow_figures():
    """Traces a second and idle memory, of a server with one worker on SQLite."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [
        peer_folder("mlflow") / "bin/mlflow",
        "server",
        "--port",
        str(port),
        "--workers",
        "1",
        "--backend-store-uri",
        "sqlite:///db",
    ]
    environment = os.environ | NO_TELEMETRY | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with tempfile.TemporaryDirectory() as folder:
        server = subprocess.Popen(
            command,
            cwd=folder,
            env=environment,
            start_new_session=True,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        try:
            eventually(lambda: socket.socket().connect_ex(("127.0.0.1", port)) == 0, 120)
            httpx.get(f"http://127.0.0.1:{port}/health", timeout=60)
            memory = resident_mib(server.pid)
            return 500 / run_peer("mlflow", traces(500), {"MLFLOW_TRACKING_URI": f"http://127.0.0.1:{port}"}), memory
        finally:
            os.killpg(server.pid, signal.SIGKILL)


def ingest():
    rate, memory = mlflow_figures()
    listed = traces(10_000)
    forms = {
        "application/json": bodies(listed),
        "application/x-protobuf": [as_otlp(listed[n : n + 100]) for n in range(0, 10_000, 100)],
    }
    for media_type, requests in forms.items():
        with serving({}) as server:
            seconds = timed(lambda: post_all(server, requests, media_type))  # noqa: B023
            assert sum(1 for _ in server.client.all_pages(server.client.traces.list, limit=500)) == 10_000
            report(f"Ingest as {media_type}", 10_000 / seconds, "MLflow", rate, "traces/s")
    with scripted_model(0) as model, serving(model) as server:
        server.client.judges.evaluate(server.client.judges.create("Good", **CONTINUOUS).id, {"user_message": "hi"})
        time.sleep(2)
        report("Idle memory, after one verdict", resident_mib(server.process.pid), "MLflow", memory, "MiB")


def cpu_seconds(run):
    def used():
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    before = used()
    run()
    return used() - before


def cold_start():
    program = (
        "import json, evaluate.app as app; assert app.handler(json.load(open('../events/evaluate.json')), "
        "None)['statusCode'] == 200"
    )
    peer_folder("autoevals")
    with scripted_model(0) as model, tempfile.TemporaryDirectory() as folder:
        _, environment = local_aws.start("127.0.0.1", 0, "openai/gpt-6-luna", model["OPENAI_BASE_URL"])
        environment |= local_aws.DUMMY_CREDENTIALS | {
            "PYTHONPATH": str(build_layer(Path(folder))),
            "POWERTOOLS_LOG_LEVEL": "ERROR",
        }
        runs = [
            (
                cpu_seconds(
                    lambda: subprocess.run([PYTHON, "-c", program], cwd=ROOT / "functions", env=environment, check=True)
                ),
                cpu_seconds(lambda: run_peer("autoevals", traces(1), model)),
            )
            for _ in range(7)
        ]
    ours, theirs = map(statistics.median, zip(*runs, strict=True))
    report("Cold start", ours, "autoevals", theirs, "CPU s")


def overhead():
    with scripted_model(0) as model, serving(model) as server, httpx.Client(headers={"x-api-key": ADMIN_KEY}) as http:
        judge, (trace,) = server.client.judges.create("Good", **CONTINUOUS), traces(1)
        inputs = {"user_message": trace["input"], "agent_response": trace["output"]}
        calls = {
            "the model alone": lambda: http.post(
                f"{model['OPENAI_BASE_URL']}/chat/completions", json=inputs
            ).raise_for_status(),
            "HTTP": lambda: http.post(
                f"{server.url}/v1/judges/{judge.id}/evaluate", json={"inputs": inputs}
            ).raise_for_status(),
            "the client": lambda: server.client.judges.evaluate(judge.id, inputs),
        }
        cuts = {
            name: statistics.quantiles([1000 * timed(call) for _ in range(1050)][50:], n=100)
            for name, call in calls.items()
        }
    alone = cuts.pop("the model alone")[49]
    for name, each in cuts.items():
        print(
            f"Added by evaluate, through {name}: p50 {each[49] - alone:.1f} ms, p99 {each[98] - alone:.1f} ms",
            flush=True,
        )


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    for measure in (throughput, ingest, overhead, cold_start):
        if measure.__name__ in sys.argv or not sys.argv[1:]:
            measure()
