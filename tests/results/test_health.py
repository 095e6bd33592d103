"""No healthy number comes from a broken agent or a blind judge."""

import time

import pytest

from tests.support.model import Refused
from tests.support.scoring import post

GOOD, CRASHED, SILENT = {"input": "q", "output": "fine"}, {"input": "q", "error": "boom"}, {"input": "q"}


def dated(trace, count, minutes_ago=0):
    return [trace | {"timestamp": time.time() - 60 * minutes_ago - n / 1000} for n in range(count)]


def health(service, judge):
    found = service.client.judges.stats(judge.id).health
    return found.cause or found.status


def test_a_crashing_agent_is_not_healthy_and_its_rate_says_what_it_covers(service, inbox):
    judge = service.judge(continuous=True, settings={"filter": ["metadata.internal not_exists"]})
    behavior = service.client.behaviors.create(name="b", judge_id=judge.id)
    alert = service.client.alerts.create(
        name="a", judge_id=judge.id, condition="coverage < 0.9", webhook_url=f"{inbox.url}/hook"
    )
    post(service, *[GOOD] * 4, *[CRASHED] * 16, GOOD | {"metadata": {"internal": True}})
    service.advance()
    stats = service.stats(judge)
    assert stats.pass_rate == 1
    assert stats.coverage == 0.2
    assert stats.missing == {"agent_error": 16}
    assert stats.health.status == "failing"
    assert stats.health.cause == "agent_errors"
    assert service.client.behaviors.stats(behavior.id).coverage == 0.2
    assert service.client.alerts.get(alert.id).status == "firing"
    assert {each["data"]["condition"] for each in inbox.bodies()} == {"coverage < 0.9", "health != ok"}


def test_a_sudden_rise_in_skips_is_not_ok(local):
    judge = local.judge(continuous=True)
    post(local, *dated(GOOD, 95, 40), *dated(SILENT, 5, 40))
    assert health(local, judge) == "ok"
    post(local, *dated(GOOD, 20), *dated(SILENT, 20))
    assert health(local, judge) == "skips_rose"


def test_a_judge_that_only_ever_applies_to_a_few_traces_stays_healthy(local):
    judge = local.judge(continuous=True)
    for hours in range(3, 12):
        post(local, *dated(GOOD, 1, hours * 60), *dated(SILENT, 29, hours * 60))
    post(local, *dated(SILENT, 40))
    assert health(local, judge) == "ok"
    post(local, *dated(SILENT, 400))
    assert health(local, judge) == "matching_nothing"


def test_traffic_that_stops_is_not_ok_but_a_usual_night_is(local):
    steady = local.judge(continuous=True)
    post(local, *(each for minutes in range(0, 90, 3) for each in dated(GOOD, 2, minutes)))
    assert health(local, steady) == "ok"
    local.advance(40 * 60)
    assert health(local, steady) == "traffic_stopped"

    local.clock.ahead = 0
    by_day = local.judge(continuous=True)
    post(local, *(each for day in range(3) for hour in range(8) for each in dated(GOOD, 3, (day * 24 + hour) * 60 + 1)))
    local.advance(14 * 3600)
    assert health(local, by_day) == "idle"
    local.advance(14 * 3600)
    assert health(local, by_day) == "traffic_stopped"


def test_any_channel_hears_of_a_judge_that_stops_scoring_once(service, model, inbox):
    other, judge = service.judge("Other"), service.judge(continuous=True)
    for condition in ("passed == false", "pass_rate < 0.5"):
        service.client.alerts.create(name="a", judge_id=other.id, condition=condition, webhook_url=f"{inbox.url}/hook")
    model.says(Refused(400))
    service.send(good=3)
    service.advance(120, steps=2)
    (message,) = inbox.bodies()
    assert message["type"] == "alert.fired"
    assert message["data"]["judge_id"] == judge.id
    assert "request_rejected" in message["data"]["summary"]


@pytest.mark.parametrize(
    ("fields", "trace"),
    [
        ({"prompt": "{{user_message}} {{error}}", "variables": ["user_message"]}, CRASHED),
        ({"settings": {"sampling_rate": 0.001}}, CRASHED),
        ({}, GOOD | {"output": ""}),
    ],
    ids=["judged", "sampled out", "empty"],
)
def test_a_broken_run_counts_against_health_whatever_the_judge_does_with_it(service, fields, trace):
    judge = service.judge(continuous=True, **fields)
    post(service, *[GOOD] * 16, *[trace] * 4)
    found = service.stats(judge).health
    assert found.cause == "agent_errors"
    assert found.detail.startswith("4 of 20 recent runs")


def test_a_judge_that_failed_on_its_only_two_traces_is_not_ok(service, model):
    judge = service.judge(continuous=True)
    model.says({"reason": "Hard to say.", "answer": "perhaps"})
    service.send(good=2)
    stats = service.stats(judge)
    assert stats.failed == 2
    assert stats.health.status == "failing"
    assert stats.health.cause == "no_verdicts"
