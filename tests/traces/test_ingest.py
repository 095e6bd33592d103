import gzip
import itertools
import json
import subprocess
import sys
from pathlib import Path

import pytest
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from judgestack_core.errors import Unavailable
from judgestack_core.files.traces import read_traces
from judgestack_core.services.traces import lookup
from tests.support.data import DATA, needs_data
from tests.support.process import eventually

OWN_CAPTURES = Path(__file__).with_name("captures")
"""Small exports that were written for these tests. The shared ones were recorded from the real libraries."""
SHARED_CAPTURES = [
    "langfuse_sdk",
    "openinference_chat",
    "openinference_error_429",
    "openinference_split_gzip",
    "openllmetry_current",
    "openllmetry_legacy_indexed",
    "otel_genai_default_no_content",
    "otel_genai_latest",
    "otel_genai_log_events",
    "vercel_ai5_generate",
]
CAPTURES = [
    *sorted(folder.name for folder in OWN_CAPTURES.iterdir()),
    *(pytest.param(name, marks=needs_data) for name in SHARED_CAPTURES),
]
PROTOBUF = {"content-type": "application/x-protobuf"}


def folder_of(name):
    return OWN_CAPTURES / name if (OWN_CAPTURES / name).is_dir() else DATA / "traces" / name


def expected_of(name):
    return json.loads((folder_of(name) / "expected.json").read_text())


def replay(service, name, request, as_json=False):
    kept = (
        {}
        if as_json
        else {key: value for key, value in request["headers"].items() if key in ("content-type", "content-encoding")}
    )
    body = (folder_of(name) / request["as_json" if as_json else "wire_body"]).read_bytes()
    response = service.http.post(
        "/v1/" + request["path"].rpartition("/")[2], content=body, headers={"content-type": "application/json"} | kept
    )
    assert (response.status_code, response.content) in ((200, b""), (200, b"{}"))


def assert_variables(variables, expected):
    names = {
        "system_prompt": "system",
        "user_message": "user_message",
        "agent_response": "final_answer",
        "tool_calls": "tool_calls",
    }
    assert {name: variables.get(name) for name in names} == {name: expected[key] for name, key in names.items()}


@pytest.mark.parametrize("as_json", [False, True])
@pytest.mark.parametrize("name", CAPTURES)
def test_each_capture_gives_its_expected_values(local, name, as_json):
    expected, judge = expected_of(name), local.judge(continuous=True)
    for request in expected["requests"]:
        replay(local, name, request, as_json)
    local.drain()
    trace = local.client.traces.get(expected["trace_ids"][0])
    assert_variables(trace.variables, expected)
    assert sorted(span["name"] for span in trace.spans) == sorted(expected["span_names"])
    assert "service.name" in trace.metadata
    assert local.stats(judge).scored == bool(expected["final_answer"])
    if not expected["user_message"]:
        assert "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT" in trace.other_judges[0].reason


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_pieces_in_any_order_are_judged_once_after_the_root(local, model, order):
    local.configure(settle_seconds=3)
    name, judge = "genai_in_three_pieces", local.judge(continuous=True)
    for position in (*order, *order):
        replay(local, name, expected_of(name)["requests"][position])
        local.advance(1)
    local.advance(1000)
    assert len(model.calls) == 1
    assert local.stats(judge).scored == 1
    assert expected_of(name)["final_answer"] in model.calls[0].prompt


def test_otlp_goes_through_sqs_and_dynamodb(aws):
    name, judge = "genai_as_log_events", aws.judge(continuous=True)
    for request in expected_of(name)["requests"]:
        replay(aws, name, request)
        aws.drain()
    assert aws.stats(judge).scored == 1
    assert aws.stats(judge).skipped == {}


def imported(service, path):
    with path.open("rb") as file:
        (trace_id,) = service.client.traces.send(row.fields for row in read_traces(file)).ids
    return service.client.traces.get(trace_id).variables


@needs_data
def test_a_fine_tuning_file_and_langfuse_exports_give_their_expected_values(local):
    assert_variables(imported(local, DATA / "traces/openai_chat_jsonl/chat.jsonl"), expected_of("openai_chat_jsonl"))
    for name, expected in expected_of("langfuse_exports").items():
        variables = imported(local, DATA / "traces/langfuse_exports" / name)
        assert variables["user_message"] == expected["user_message"]
        assert variables["agent_response"] == expected["final_answer"]
        calls = [(call["name"], str(call["arguments"])) for call in variables["tool_calls"]]
        assert calls == [(call["name"], str(call["arguments"])) for call in expected["tool_calls"]]


def test_one_bad_trace_does_not_reject_its_batch(service):
    bad = ["text", {"id": "late", "timestamp": "yesterday"}, {"id": ["x"]}, {"metadata": 1}, {"id": "session:s"}]
    response = service.http.post("/v1/traces", json={"traces": [{"id": "a/b c#", "input": "q"}, *bad, {"id": 7}]})
    assert response.status_code == 202
    assert response.json()["ids"] == ["a/b c#", "7"]
    assert [each["index"] for each in response.json()["rejected"]] == [1, 2, 3, 4, 5]
    assert service.client.traces.get("a/b c#").input == "q"


def test_a_trace_without_an_id_is_kept_each_time_unless_it_is_a_retry(local):
    def send(key):
        return local.http.post(
            "/v1/traces", json={"traces": [{"input": "hi"}] * 2}, headers={"idempotency-key": key}
        ).json()["ids"]

    assert len({*send("one"), *send("one"), *send("two")}) == len(local.client.traces.list().items) == 4


def test_a_producer_may_write_straight_to_the_queue(service, model):
    judge = service.judge(continuous=True)
    service.client.workspaces.create("other")
    service.produce({"traces": [{"input": "q", "output": "a"}, {"timestamp": "bad"}]})
    service.deliver("traces")
    service.deliveries = 2
    service.produce({"id": "alone", "input": "q2", "output": "a"})
    service.produce({"workspace": "other", "traces": [{"id": "theirs", "input": "q"}]})
    service.advance(3600, steps=12)
    assert service.stats(judge).scored == 2
    assert len(model.calls) == 2
    assert service.client.traces.get("theirs") is None
    assert service.client_as("jsk_the-first-admin-key", workspace="other").traces.get("theirs")
    assert service.client.traces.replay().dead_letters["traces"] == 1


def test_lists_page_through_everything_once_and_filter(service):
    service.send(good=25, metadata={"user.id": "u"})
    service.send(bad=2, prefix="x", session_id="s")

    def ids(**filters):
        return [each.id for each in service.client.all_pages(service.client.traces.list, limit=7, **filters)]

    assert ids() == ["x1", "x0", *(f"t{n}" for n in range(24, -1, -1))]
    assert len(set(ids(user_id="u"))) == 25
    assert ids(search="bad") == ["x1", "x0"]
    assert ids(session_id="s") == ["x1", "x0"]
    assert ids(until="2001-01-01") == []


def test_otlp_errors_and_partial_success_are_in_otlps_own_form(local, monkeypatch):
    spans = [
        {"traceId": "AB" * 16, "spanId": "cd" * 8, "name": "ok", "startTimeUnixNano": 1.7e18, "unknown": 1},
        {"traceId": "zz", "name": "bad"},
    ]
    export = {"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}
    assert local.http.post("/v1/traces", json=export).json()["partialSuccess"]["rejectedSpans"] == "1"
    assert local.client.traces.get("ab" * 16).ended
    assert (
        ExportTraceServiceResponse.FromString(local.http.post("/v1/traces", headers=PROTOBUF).content).ByteSize() == 0
    )
    broken = local.http.post("/v1/traces", content=b"\xff\xff", headers=PROTOBUF)
    assert broken.status_code == 400
    assert Status.FromString(broken.content).code == 3
    for error in (Unavailable("down"), KeyError("a bug")):
        monkeypatch.setattr(local.queues, "send", lambda *_, error=error: (_ for _ in ()).throw(error))
        response = local.http.post("/v1/traces", content=gzip.compress(json.dumps(export).encode()))
        assert response.status_code == 503
        assert response.json()["code"] == 14


AGENT = """
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

provider = TracerProvider()
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
tracer = provider.get_tracer("agent")
for answer in ("fine", "BAD"):
    with tracer.start_as_current_span("request"), tracer.start_as_current_span("chat") as span:
        span.set_attribute("gen_ai.input.messages", '[{"role": "user", "parts": [{"type": "text", "content": "hi"}]}]')
        said = '[{"role": "assistant", "parts": [{"type": "text", "content": "%s"}]}]' % answer
        span.set_attribute("gen_ai.output.messages", said)
"""


def test_the_real_opentelemetry_sdk_leads_to_verdicts(served):
    settings = {"mode": "continuous", "filter": "metadata.service.name equals shop"}
    judge = served.client.judges.create(
        "Good", type="binary", prompt="{{user_message}} {{agent_response}}", evaluation_settings=settings
    )
    environment = {
        "OTEL_EXPORTER_OTLP_ENDPOINT": served.url,
        "OTEL_EXPORTER_OTLP_HEADERS": f"x-api-key={served.client.keys.create('agent', ['ingest']).key}",
        "OTEL_EXPORTER_OTLP_COMPRESSION": "gzip",
        "OTEL_SERVICE_NAME": "shop",
    }
    subprocess.run([sys.executable, "-c", AGENT], env=environment, check=True)
    eventually(lambda: served.client.judges.stats(judge.id).scored == 2)
    assert served.client.judges.stats(judge.id).pass_rate == 0.5


def test_a_trace_over_the_response_limit_comes_by_a_signed_link(served):
    served.client.traces.send([{"id": "big", "input": "q", "output": "word " * 500_000}])
    assert len(served.client.traces.get("big").output) == 2_500_000


@pytest.mark.parametrize("max_sorted", [3, 1_000])
def test_one_user_s_traces_are_newest_first_across_pages(service, monkeypatch, max_sorted):
    monkeypatch.setattr(lookup, "MAX_SORTED", max_sorted)
    traces = [{"id": f"t{n}", "input": "Hi", "timestamp": 1_700_000_000 + n, "user_id": f"u{n % 2}"} for n in range(14)]
    service.client.traces.send(traces)
    found = service.client.all_pages(service.client.traces.list, user_id="u0", limit=3)
    assert [each.id for each in found] == [f"t{n}" for n in range(12, -1, -2)]


def test_search_looks_at_what_was_said_and_not_at_the_json_around_it(local):
    call = {"id": "c", "function": {"name": "open_file", "arguments": {"path": 'C:\\a "b"'}}}
    turns = [
        {"role": "user", "content": 'open "Blue Plan" at D:\\docs'},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c", "content": "Opened"},
        *({"role": role, "content": "Fine"} for role in ("assistant", "user", "assistant")),
    ]
    local.client.traces.send([{"messages": turns}])
    wanted = ['"Blue Plan"', "D:\\docs", 'C:\\a "b"', "open_file", "opened"]
    assert [text for text in [*wanted, "assistant", "content"] if local.client.traces.list(search=text).items] == wanted
