"""Large traces arrive whole, are stored once, and are fitted to the model. What is refused is counted."""

import gzip
import json
import random
import string
import zlib

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from judgestack.otel import JudgestackSpanExporter
from judgestack_core.domain import jsontext, limits
from judgestack_core.store.traces.pieces import pack_piece, unpack_piece
from judgestack_local import gateway
from tests.support.model import Refused, by_keyword
from tests.support.scoring import post, why
from tests.support.spans import ANSWER, QUESTION, REPLY, TRACE_ID, USER, chat, export, observed, span
from tests.support.template import ADMIN_KEY

GENERATOR = random.Random(0)
WORDS = ["".join(GENERATOR.choices(string.ascii_lowercase, k=6)) for _ in range(5000)]


def prose(size):
    return " ".join(GENERATOR.choices(WORDS, k=size // 7))


def steps(count, size):
    """The messages of a run that calls a tool again and again."""
    listed = [USER]
    for n in range(count):
        call = {"id": str(n), "function": {"name": f"tool_{n}", "arguments": "{}"}}
        listed += [
            {"role": "assistant", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": str(n), "content": prose(size)},
        ]
    return listed


def test_a_long_run_is_kept_whole_and_its_history_stored_once(service):
    history = steps(30, 40_000)
    for first in range(0, 30, 3):
        calls = (
            chat(history[: 2 * n + 3], [REPLY] if n == 29 else [history[2 * n + 3]]) for n in range(first, first + 3)
        )
        assert export(service, (span(first + n + 2, each) for n, each in enumerate(calls))) == {}
    export(service, [span(1, {}, 0)])
    variables = service.stack.store.workspace("ws_0000000000000000").traces.load([TRACE_ID])[TRACE_ID].transcript
    assert [each["result"] for each in variables.tool_calls] == [each["content"] for each in history[2::2]]
    stored = (zlib.decompress(body) for body in service.stored_bodies() if body.startswith((b"x\x01", b"x\x9c")))
    assert sum(map(len, stored)) < 1.1 * 30 * 40_000


@given(
    st.lists(
        st.recursive(
            st.text() | st.just("long " * 60),
            lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
            max_leaves=8,
        ),
        max_size=3,
    )
)
def test_packed_pieces_come_back_as_they_were(values):
    known, index = {}, b""
    for data in map(jsontext.dump, values):
        packed, _, index = pack_piece(data, index)
        assert unpack_piece(packed, known) == data


def test_a_chat_whose_turns_carry_their_history_is_judged_to_its_end(local, model):
    judge = local.judge(continuous=True, prompt="{{conversation}} Good?", settings={"scope": "session"})
    said = [{"role": role, "content": f"{role} {n} {prose(4000)}"} for n in range(70) for role in ("user", "assistant")]
    for first in range(0, 70, 10):
        turns = range(first, first + 10)
        post(local, *({"session_id": "s", "timestamp": 1.7e9 + n, "messages": said[: 2 * n + 2]} for n in turns))
    local.advance(1000)
    assert local.stats(judge).scored == 1
    assert [model.calls[0].prompt.count(each["content"]) for each in said] == [1] * 140


def test_the_rest_of_a_trace_that_was_too_large_is_not_judged_as_whole(local):
    local.judge(continuous=True)
    assert export(local, [span(1, {}, 0), span(2, chat([USER], "billing"))]) == {}
    assert "16 MB" in export(local, [span(3, chat("x" * 17_000_000, ANSWER))])["partialSuccess"]["errorMessage"]
    local.drain()
    assert why(local, TRACE_ID) == [("skipped", "trace_too_large")]
    assert local.client.traces.refused().causes == {"trace_too_large": 1}


def test_one_machine_takes_a_default_exporters_batch(served):
    spans = [span(1, chat(prose(1000) * 500, ANSWER), 0, f"{n:032x}") for n in range(1, 21)]
    body = json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}).encode()
    assert len(body) > 2 * limits.ON_AWS.request
    assert httpx.post(f"{served.url}/v1/traces", content=body, headers={"x-api-key": ADMIN_KEY}).json() == {}
    assert len(served.client.traces.list().items) == 20


def test_our_exporter_splits_a_batch_and_marks_what_cannot_be_sent(local, monkeypatch):
    local.stack.intake = limits.ON_AWS._replace(request=100_000)
    monkeypatch.setattr(limits, "ON_AWS", local.stack.intake)
    judge, provider = local.judge(continuous=True), TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(JudgestackSpanExporter(local.client)))
    for size in [50_000] * 20 + [1_000_000]:
        provider.get_tracer("test").start_span("chat", attributes=chat(prose(size), ANSWER)).end()
    provider.shutdown()
    local.drain()
    stats = local.client.judges.stats(judge.id)
    assert stats.scored == 20
    assert stats.skipped == {"text_cut": 1}
    assert local.client.traces.refused().total == 0


def test_every_refusal_is_counted_and_shown(service):
    judge = service.judge(continuous=True)
    service.send(good=3)
    service.stack.intake = limits.ON_AWS
    assert service.http.post("/v1/traces", content=b" " * 4_200_000).status_code == 413
    assert service.http.post("/v1/logs", content=b"{").status_code == 400
    assert service.http_as("wrong").post("/v1/traces", json={}).status_code == 401
    service.client.traces.send([{"metadata": 1}])
    causes = {"request_too_large": 1, "malformed_json": 1, "unauthorized": 1, "invalid_request": 1}
    assert service.client.traces.refused().causes == causes
    health = service.client.judges.stats(judge.id).health
    assert health.status == "failing"
    assert health.cause == "traces_refused"
    assert "request_too_large" in health.detail


def test_a_run_whose_root_never_comes_is_judged_within_a_minute_of_its_answer(local):
    judge = local.judge(continuous=True)
    calling = {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "slow"}}]}
    node = observed("chain", QUESTION, "billing") | {"metadata": {"langgraph_node": "router"}}
    runs = [observed("agent", QUESTION, ANSWER), chat([USER], [REPLY]), chat([USER], [calling]), node]
    export(local, (span(2, each, 1, f"{n:032x}") for n, each in enumerate(runs, 1)))
    local.advance(45, steps=3)
    assert sorted(each.trace_id[-1] for each in local.verdicts(judge)) == ["1", "2"]
    local.advance(900)
    assert local.client.judges.stats(judge.id, "all").seen == 4


def within(limit):
    def script(call):
        return Refused(400, "prompt is too long: 300000 tokens") if len(call.prompt) > limit else by_keyword(call)

    return script


@pytest.mark.parametrize("variable", ["conversation", "tool_calls", "trace_json"])
@pytest.mark.parametrize(("count", "size"), [(30, 27_000), (600, 300)])
def test_a_trace_that_is_too_long_is_shortened_and_says_so(local, model, variable, count, size):
    model.script = within(40_000)
    judge = local.judge(continuous=True, prompt=f"{{{{user_message}}}} {{{{{variable}}}}} {{{{agent_response}}}} Good?")
    answer = prose(3000)
    post(local, {"messages": [*steps(count, size), {"role": "assistant", "content": answer}]})
    (verdict,) = local.verdicts(judge)
    prompt = model.calls[-1].prompt
    assert verdict.shortened
    assert verdict.calls == len(model.calls)
    assert local.stats(judge).shortened == 1
    assert 20_000 < len(prompt) <= 40_000
    assert all(text in prompt for text in (QUESTION, answer, "left out to fit the model"))
    assert [n for n in range(count) if f"tool_{n}" not in prompt] == []


def test_a_judge_can_refuse_to_shorten_and_a_budget_covers_it(service, model):
    model.script = within(40_000)
    settings = [{"shorten": False}, {"daily_budget_usd": 1}]
    strict, budgeted = (
        service.judge(continuous=True, prompt="{{conversation}} Good?", settings=each) for each in settings
    )
    post(service, {"messages": [*steps(3, 20_000), REPLY]})
    assert service.stats(strict).failures == {"input_too_large": 1}
    assert service.stats(budgeted).shortened == 1
    assert service.client.judges.update(strict.id, evaluation_settings={"shorten": True}).evaluation_settings.shorten


def test_a_structured_answer_is_not_cut_while_anything_else_can_be(local, model):
    model.script, summary = within(22_000), prose(10_000)
    local.judge(continuous=True, prompt="{{documents}} {{output}} Good?")
    post(local, {"input": "q", "documents": [prose(20_000)] * 2, "output": {"summary": summary}})
    assert summary in model.calls[-1].prompt
    assert len(model.calls[-1].prompt) <= 22_000


@pytest.mark.parametrize("pack", [bytes, gzip.compress, zlib.compress])
def test_a_large_request_is_known_before_it_is_inflated(pack):
    assert gateway._is_large(pack(b" " * (limits.REQUEST_BYTES + 1)))
    assert not gateway._is_large(pack(b" " * 1000))


def test_an_export_of_empty_spans_in_json_is_refused(local):
    spans = [{}] * (limits.EMPTY_RECORDS + 1)
    reply = local.http.post("/v1/traces", json={"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]})
    assert reply.status_code == 413
    assert "empty records" in reply.text
