"""A cheap model before a judge's own."""

import math
import random

import pytest

from judgestack import InvalidRequestError
from judgestack_core.domain.stats.screening import Bounds, Check, Evidence
from judgestack_core.services.evaluation import screening
from judgestack_core.services.evaluation.budget import Budget
from tests.support.model import Refused, Said, by_keyword
from tests.support.vendors import configure

SCREEN = {"model": "typesafe/jev-1.14.0", "max_disagreement": 0.2, "max_missed": 0.3}


def status(service, judge):
    return service.client.judges.get(judge.id).screen_status


def certified(local, **screen):
    judge = local.judge(continuous=True, screen=SCREEN | screen)
    local.send(10, 5, "few")
    assert status(local, judge).status == "learning"
    assert status(local, judge).checked == 15
    local.send(10, 15, "more")
    assert status(local, judge).status == "screening"
    return judge


def test_a_screen_decides_passes_once_it_is_certified_and_is_audited(local, model):
    judge = certified(local)
    before, model.calls = local.client.judges.estimate_backfill(local.judge("Plain").id).cost_usd, []
    local.send(90, 10)
    latest = [each for each in local.verdicts(judge) if each.trace_id.startswith("t")]
    assert all(each.reason == "by keyword" for each in latest if not each.passed)
    assert 11 <= len(model.calls) == sum(not each.screened for each in latest) <= 32
    assert local.client.workspaces.spend().screen_saved_usd > 0 < before
    screened = [{"trace_id": each.trace_id, "value": True} for each in latest if each.screened]
    calls = len(model.calls)
    local.client.labels.add(judge.id, screened)
    local.drain()
    assert local.client.judges.alignment(judge.id).labels == len(screened)
    assert len(model.calls) == calls


@pytest.mark.parametrize("change", ["drift", "prompt"])
def test_a_screen_stops_and_the_user_is_told(local, model, inbox, change):
    judge = certified(local)
    local.client.alerts.create(
        name="Any", judge_id=judge.id, condition="status == failed", webhook_url=f"{inbox.url}/hook"
    )
    if change == "drift":
        model.decide = lambda *_: [0.9, 0.1]
    else:
        local.client.judges.update(judge.id, prompt=judge.prompt + " Really?")
    local.send(0, 150 if change == "drift" else 2)
    local.advance(60, 2)
    assert status(local, judge).status == "learning"
    assert sum("screen has stopped" in each["data"]["summary"] for each in inbox.bodies()) == 1
    local.send(0, 5, "after")
    assert not any(each.passed for each in local.verdicts(judge) if each.trace_id.startswith("after"))


def test_a_screen_that_is_down_costs_no_verdict(service, model):
    judge, model.decide = service.judge(continuous=True, screen=SCREEN), lambda *_: Refused(503)
    service.send(10, 2)
    assert service.stats(judge).scored == 12
    assert len(model.calls) == 12


def test_a_chat_model_screens_by_its_log_probabilities(local, model):
    configure(local, model, models={"openai/small": {"logprobs": True}})

    def script(call):
        if not call.body.get("logprobs"):
            return by_keyword(call)
        likely, other = "BA" if "BAD" in call.prompt else "AB"
        return Said(
            likely,
            "length",
            logprobs={likely: math.log(0.6), f" {likely.lower()}": math.log(0.3), other: math.log(0.1)},
        )

    model.script = script
    judge = certified(local, model="openai/small")
    local.send(10)
    assert {each.probability for each in local.verdicts(judge) if each.screened} == {0.9}


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"type": "score", "screen": SCREEN}, "binary or classification"),
        ({"screen": {"model": "fast"}}, "logprobs: true"),
        ({"screen": SCREEN | {"max_missed": 0}}, "max_missed"),
        ({"screen": SCREEN | {"max_disagreement": 1}}, "max_disagreement"),
        ({"model": SCREEN["model"], "screen": SCREEN}, "the judge's own model"),
    ],
)
def test_what_cannot_be_screened_is_refused(local, fields, cause):
    with pytest.raises(InvalidRequestError, match=cause):
        local.judge(**fields)


@pytest.mark.parametrize(("failing", "missed"), [(0.1, 0.105), (0.6, 0.085)], ids=["missed", "disagreement"])
def test_a_bound_that_is_just_broken_is_seldom_certified_however_often_it_is_looked_at(failing, missed):
    bounds, broken = Bounds(0.05, 0.1 if failing < 0.5 else 0.5, ["false"]), 0
    for seed in range(60):
        chance, evidence = random.Random(seed), Evidence()
        while evidence.total < 1000 and not evidence.threshold:
            fails = chance.random() < failing
            is_wrong = fails and chance.random() < missed
            evidence.add(Check(1.0 if is_wrong or not fails else 0, "false" if fails else "true", not is_wrong), bounds)
        broken += evidence.threshold is not None
    assert broken <= 3


def test_a_backfill_corrects_what_a_bad_screen_let_through(local, model):
    judge = certified(local)
    assert local.client.judges.estimate_backfill(judge.id).calls == 0
    model.decide = lambda *_: [0.9, 0.1]
    local.send(0, 30)
    assert local.stats(judge).pass_rate > 20 / 70
    local.client.judges.update(judge.id, screen=None)
    local.finish(local.client.judges.backfill(judge.id))
    assert local.stats(judge).scored == 70
    assert local.stats(judge).pass_rate == pytest.approx(20 / 70)


def test_the_screen_s_cost_is_in_the_statistics_when_the_budget_then_runs_out(local):
    judge = local.judge(continuous=True, screen=SCREEN, settings={"daily_budget_usd": 0.0005})
    local.send(20)
    local.advance(10, 3)
    stats = local.stats(judge)
    assert stats.skipped["over_budget"] > 0
    assert stats.cost_usd == pytest.approx(local.client.workspaces.spend().cost_usd, rel=1e-3)


def send_mixed(local, prefix, batches, size):
    """Every third trace fails."""
    for batch in range(batches):
        numbers = range(batch * size, (batch + 1) * size)
        local.client.traces.send({"input": f"{prefix}{n}", "output": "fine" if n % 3 else "BAD"} for n in numbers)
        local.drain()


@pytest.mark.parametrize(("batches", "size"), [(2, 60), (30, 1)])
def test_a_screen_does_not_raise_the_rate_while_the_judge_s_model_is_down(local, model, batches, size):
    judge = certified(local)
    model.script = lambda call: Refused(503)
    send_mixed(local, "down", batches, size)
    assert local.stats(judge).scored == 40
    assert local.stats(judge).health.status == "failing"
    assert status(local, judge).status == "paused"
    assert "paused" in status(local, judge).detail
    model.script = by_keyword
    local.stack.proxy._breakers.clear()
    local.advance(600, 4)
    assert local.stats(judge).scored == 40 + batches * size
    send_mixed(local, "up", 1, 30)
    assert "decides about" in status(local, judge).detail


def test_a_screen_does_not_raise_the_rate_when_the_budget_runs_out(local):
    judge = certified(local)
    local.client.judges.update(judge.id, evaluation_settings={"daily_budget_usd": 0.001})
    send_mixed(local, "poor", 4, 90)
    later = local.verdicts(judge)[:-40]
    assert local.stats(judge).skipped["over_budget"] > 100
    assert sum(each.passed for each in later) / len(later) == pytest.approx(2 / 3, abs=0.12)


def test_the_same_text_gets_the_model_s_verdict_where_it_has_one(local, model):
    judge, model.decide = certified(local), lambda *_: [0.9, 0.1]
    local.client.traces.send({"id": f"same{n}", "input": "Hi", "output": "BAD"} for n in range(40))
    local.drain()
    assert {each.passed for each in local.verdicts(judge) if each.trace_id.startswith("same")} == {False}


def test_a_screen_that_fails_says_so(local, model):
    judge, decide, model.decide = certified(local), model.decide, lambda *_: Refused(401)
    local.send(3)
    assert status(local, judge).status == "paused"
    assert "fail with provider_credentials" in status(local, judge).detail
    model.decide = decide
    local.send(3, prefix="again")
    assert "decides about" in status(local, judge).detail


@pytest.mark.parametrize(("batches", "size"), [(2, 60), (45, 1)])
@pytest.mark.parametrize("reply", [Refused(400), "no verdict in here"])
def test_a_screen_does_not_raise_the_rate_while_the_judge_s_model_fails_for_good(local, model, reply, batches, size):
    judge = certified(local)
    model.says(reply)
    send_mixed(local, "broken", batches, size)
    local.advance(2)
    assert local.stats(judge).scored == 40
    assert local.stats(judge).failed == batches * size
    assert status(local, judge).status == "paused"
    model.script = by_keyword
    send_mixed(local, "mended", 1, 30)
    assert status(local, judge).status == "screening"


def test_passes_that_wait_for_the_budget_come_back_mixed_with_the_failures(local, monkeypatch):
    """In messages of their own, they would have no calls beside them whose fate they could share."""
    judge, admit, put_off = certified(local), Budget.admit, []
    local.client.judges.update(judge.id, evaluation_settings={"daily_budget_usd": 1})

    def admit_only_the_screen(self):
        return admit(self) if all(each.is_optional for each in self._waiting.values()) else ({}, self.give_up())

    monkeypatch.setattr(Budget, "admit", admit_only_the_screen)
    monkeypatch.setattr(local.stack.store.outbox, "send_at", lambda works, _: put_off.extend(works))
    monkeypatch.setattr(screening, "PACED_UNTIL_CHECKED", 0)
    monkeypatch.setattr(Evidence, "audit_share", lambda *_: 0)
    local.send(50, 50, "late")
    assert len(put_off) == 4
    for work in put_off:
        assert 5 <= sum(int(each.removeprefix("late")) < 50 for each in work.trace_ids) <= 20


def test_a_screen_pauses_for_a_model_that_fails_for_good_on_both_back_ends(service, model):
    judge = certified(service)
    model.says(Refused(400))
    send_mixed(service, "broken", 1, 15)
    service.advance(2)
    assert service.stats(judge).scored == 40
    assert service.stats(judge).failed == 15
    assert status(service, judge).status == "paused"
