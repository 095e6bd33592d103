"""Judges whose subjects are spans."""

import random

from judgestack_core.domain.judges.scale import BINARY
from judgestack_core.domain.judges.verdict_types import Metric
from judgestack_core.domain.monitoring.conditions import WindowCondition
from judgestack_core.domain.stats.tally import Totals, counts_of_value
from tests.support.data import DATA, needs_data
from tests.support.remains import holds

TOOLS = {"scope": "span", "filter": ["span.kind equals tool"]}
PROMPT = "For {{user_message}}, a tool was given {{input}} and said {{output}}. Was that good?"


def tool(span_id, output="fine"):
    return {"id": span_id, "name": "search", "kind": "tool", "input": f"query {span_id}", "output": output}


def run(trace_id, *spans, **fields):
    return {"id": trace_id, "input": "Find it", "output": "Found", "spans": list(spans), **fields}


def test_each_span_is_counted_once_through_redelivery_and_late_pieces(service, model):
    judge = service.judge(continuous=True, prompt=PROMPT, settings=TOOLS)
    service.deliveries = 2
    first = run("t", tool("a"), tool("b", "BAD"), {"id": "c", "name": "think", "kind": "llm"})
    for piece in (first, first, {"id": "t", "spans": [tool("d")]}):
        service.client.traces.send([piece, run("bare")])
        service.drain()
    assert {each.span_id: each.passed for each in service.verdicts(judge)} == {"a": True, "b": False, "d": True}
    stats = service.stats(judge)
    assert stats.scored == 3
    assert stats.pending == 0
    assert len(model.calls) == 3
    assert stats.seen == stats.scored + sum(stats.skipped.values())
    assert "For Find it, a tool was given query a and said fine." in {
        each.prompt.partition(" Was")[0] for each in model.calls
    }
    assert {each.span_id for each in service.client.traces.get("t").verdicts} == {"a", "b", "d"}


def test_spans_past_the_limit_are_counted_as_skipped(local):
    judge = local.client.judges.create(
        "R", rule=["output equals fine"], evaluation_settings=TOOLS | {"mode": "continuous"}
    )
    local.client.traces.send([run("t", *(tool(f"s{n}") for n in range(230)))])
    local.drain()
    stats = local.stats(judge)
    assert stats.seen == 230
    assert stats.scored == 200
    assert sum(stats.skipped.values()) == 30
    assert stats.interval[0] < 0.1, "one trace is one piece of evidence"


def test_a_span_is_labelled_and_erased_with_its_trace(local):
    judge = local.judge(continuous=True, prompt=PROMPT, settings=TOOLS)
    local.client.traces.send([run("t", tool("a"), tool("b", "BAD"))])
    local.drain()
    labels = [{"trace_id": "t", "span_id": each, "value": True, "note": "a private note"} for each in "ab"]
    assert [each.verdict for each in local.client.labels.add(judge.id, labels).labels] == [True, False]
    local.drain()
    assert local.client.judges.alignment(judge.id).labels == 2
    local.client.labels.delete(judge.id, "t", span_id="a")
    assert [each.span_id for each in local.client.labels.list(judge.id).items] == ["b"]
    assert local.client.judges.evaluate(judge.id, trace_id="t", span_id="b").passed is False
    local.client.traces.delete("t")
    local.drain()
    assert local.verdicts(judge) == []
    assert local.client.labels.list(judge.id).items == []
    assert not holds(local, "a private note")


@needs_data
def test_a_sub_agent_gives_its_own_answer(cli, local):
    cli(f"traces import {DATA}/traces/agents/openai-agents-handoff.otlp.json")
    settings = {"scope": "span", "filter": ["span.kind equals agent", "span.name contains Billing"]}
    judge = local.judge(prompt="Answer: {{output}}", settings=settings)
    (shown,) = [each.prompt for each in local.client.judges.preview(judge.id) if each.would_score]
    answer = local.client.traces.list().items[0].agent_response
    assert shown == f"Answer: {answer}"


def test_intervals_and_alerts_allow_for_spans_that_fail_together():
    """All the spans of a trace share its fate, which is the worst case."""
    chance, metric, covered, alarms = random.Random(7), Metric("pass_rate", BINARY, True), 0, 0
    for _ in range(400):
        totals = Totals(BINARY)
        for _ in range(40):
            spans, passes = chance.randint(1, 20), chance.random() < 0.8
            for _ in range(spans):
                totals.counters.update(dict(counts_of_value(passes, BINARY)), siblings=spans - 1)
        estimate = totals.estimate(metric)
        covered += estimate.low <= 0.8 <= estimate.high
        alarms += WindowCondition(metric, "<", 0.8).surely_holds([totals.sample(metric)])
    assert covered >= 380
    assert alarms <= 2


def test_one_long_trace_does_not_silence_an_alert_and_a_late_error_counts(local, inbox):
    settings = TOOLS | {"mode": "continuous"}
    judge = local.client.judges.create("R", rule=["span.error not_exists"], evaluation_settings=settings)
    local.client.alerts.create(name="Fell", judge_id=judge.id, condition="pass_rate < 0.9", webhook_url=inbox.url)
    local.client.traces.send(
        [run("long", *(tool(f"s{n}") for n in range(200))), *(run(f"t{n}", tool("a")) for n in range(40))]
    )
    local.advance(1)
    assert inbox.received == []
    local.client.traces.send({"id": f"t{n}", "spans": [tool("a") | {"error": "boom"}]} for n in range(40))
    local.advance(1)
    assert local.client.alerts.list()[0].status == "firing"


@needs_data
def test_a_retrieval_that_is_recorded_twice_is_judged_once(cli, local):
    cli(f"traces import {DATA}/traces/agents/llamaindex-query.otlp.json")
    (shown,) = [
        each.prompt for each in local.client.judges.preview(local.client.gallery.install("retrieval-relevance").id)
    ]
    assert "NodeWithScore" not in shown
