"""Judges that are conditions, and call no model."""

import re

import pytest

from judgestack import InvalidRequestError
from tests.support.slicing import declare, groups

CONTINUOUS = {"mode": "continuous"}


def rule(service, *conditions, name="Rule", **settings):
    return service.client.judges.create(name, rule=conditions, evaluation_settings=CONTINUOUS | settings)


def test_a_rule_is_scored_sliced_and_alerted_on_with_no_model(service, model, inbox):
    declare(service, "plan")
    judge = rule(service, "agent_response is_json", "agent_response not_contains sorry")
    service.client.alerts.create(name="Broken", judge_id=judge.id, condition="passed == false", webhook_url=inbox.url)
    outputs = {"json": '{"a": 1}', "prose": "Hello", "sorry": '"sorry"'}
    traces = [{"id": name, "input": "Hi", "output": text, "metadata": {"plan": name}} for name, text in outputs.items()]
    service.client.traces.send([*traces, {"id": "crash", "input": "Hi", "error": "boom"}])
    service.deliveries = 2
    service.drain()
    said = {each.trace_id: each for each in service.verdicts(judge)}
    assert {name for name, each in said.items() if each.passed} == {"json"}
    assert "is_json" in said["prose"].reason
    assert "not_contains" in said["sorry"].reason
    assert service.stats(judge).scored == 4
    assert service.stats(judge).cost_usd == 0
    assert model.calls == []
    assert groups(service, judge, "plan") == {"json": (1, 1), "prose": (1, 0), "sorry": (1, 0), None: (1, 0)}
    assert len(inbox.received) == 1


def test_each_operator(local):
    spans = [
        {"id": "a", "name": "agent", "start": 1_800_000_000, "end": 1_800_000_002},
        {"id": "b", "parent_id": "a", "name": "search", "kind": "tool", "start": 1_800_000_000, "error": "timeout"},
        {"id": "c", "parent_id": "a", "name": "chat", "kind": "llm", "start": 1_800_000_001, "output": "It ships"},
    ]
    trace = {"input": "Hi", "output": "Order 1234 ships", "metadata": {"tokens": 50, "release": "1.10"}, "spans": spans}
    expected = {
        r"agent_response matches ^Order \d{4}\b": True,
        "agent_response not_matches (?i)SHIPS": False,
        "agent_response contains Order": True,
        "agent_response not_contains 'Order'": False,
        "metadata.tokens greater_than 49.5": True,
        "metadata.tokens less_than 50": False,
        "metadata.release equals 1.10": True,
        "metadata.release equals 1.1": False,
        "duration_ms less_than 2001": True,
        "duration_ms less_than 2000": False,
        "span.error not_exists": False,
        "span.kind equals tool": True,
        "span.name not_equals search": False,
        "error not_exists": True,
        "metadata.absent not_exists": True,
        "metadata.absent not_equals x": False,
        "metadata.absent not_contains x": False,
        "metadata.absent not_matches x": False,
        "metadata.absent less_than 1": False,
    }
    found = {each: local.client.judges.try_draft({"rule": [each]}, trace=trace).verdict.passed for each in expected}
    assert found == expected


@pytest.mark.parametrize(
    ("condition", "place"),
    [
        ("agent_response matches (open", "rule.1"),
        (r"agent_response matches (a)\1", "rule.1"),
        ("agent_response is_jsn", "rule.1"),
        ("agent_respons is_json", "agent_response"),
        ("tool_calls.eror not_exists", "error"),
        ('agent_response equals "a', "double quotes"),
        ("duration_ms less_than soon", "needs a number"),
    ],
)
def test_a_condition_that_cannot_be_read_is_refused_with_its_place(local, condition, place):
    with pytest.raises(InvalidRequestError, match=re.escape(place)):
        rule(local, "error not_exists", condition)


@pytest.mark.parametrize(
    ("output", "is_json"), [("[]", True), ("{}", True), ('{"answer": "Hi"}', True), ('{"a":NaN}', False)]
)
def test_json_is_told_from_what_is_not(local, output, is_json):
    trial = local.client.judges.try_draft({"rule": ["agent_response is_json"]}, trace={"input": "Hi", "output": output})
    assert trial.verdict.passed == is_json


def test_a_pattern_that_would_backtrack_for_ever_is_answered(local):
    trial = local.client.judges.try_draft({"rule": ["output matches ^(a+)+$"]}, {"output": "a" * 100_000 + "!"})
    assert trial.verdict.passed is False


def test_a_backfill_and_a_new_version_count_each_trace_once(local, model):
    local.send(3, 2)
    judge = rule(local, "output equals fine")
    local.finish(local.client.judges.backfill(judge.id))
    assert local.stats(judge).scored == 5
    assert local.stats(judge).pass_rate == 0.6
    local.client.judges.update(judge.id, rule=["output equals BAD"])
    local.finish(local.client.judges.backfill(judge.id))
    stats = local.client.judges.stats(judge.id)
    assert stats.scored == 5
    assert stats.pass_rate == 0.4
    assert model.calls == []


def test_the_command_line_and_a_file_make_every_kind_of_judge(cli, local):
    cli("judges create JSON --rule 'agent_response is_json'")
    assert cli("evaluate JSON -i agent_response=[] --json")["passed"]
    text = """
judges:
  - {name: Quick, source: rule, rule: [duration_ms less_than 500], evaluation_settings: {scope: span}}
  - {name: Stars, source: external, type: score, score_min: 1, score_max: 5}
"""
    assert [each["action"] for each in cli("apply file --json", file=text)] == ["created"] * 2
    assert [each["action"] for each in cli("apply file --json")] == ["unchanged"] * 2
