import threading
import time

import pytest

from judgestack_core.domain.evaluation.verdict import Usage
from judgestack_core.domain.times import DAY
from judgestack_core.services.evaluation import budget
from judgestack_core.store.spending.budgets import Budgets, Reservation
from tests.support.model import Refused, Said, by_keyword
from tests.support.service import MODEL

CALL_USD = 0.0000164
"""What the scripted model's usage costs at the test model's prices."""


def budgeted(service, usd):
    return service.judge(continuous=True, settings={"daily_budget_usd": usd})


def test_a_budget_is_never_passed_and_what_it_skips_can_be_scored_later(service):
    judge = budgeted(service, 0.0008)
    service.send(good=40)
    service.advance(30, steps=3)
    stats = service.stats(judge)
    assert 0 < stats.cost_usd <= 0.0008
    assert stats.skipped["over_budget"] == 40 - stats.scored
    assert stats.health.status == "over_budget"
    service.client.judges.update(judge.id, evaluation_settings={"daily_budget_usd": None})
    service.finish(service.client.judges.backfill(judge.id))
    assert service.stats(judge).scored == 40


def test_nearly_all_of_a_budget_is_used_before_anything_is_skipped(local):
    judge = budgeted(local, 0.008)
    local.send(good=520)
    local.advance(30, steps=3)
    stats = local.stats(judge)
    assert stats.skipped["over_budget"] > 0
    assert 0.95 * 0.008 <= stats.cost_usd <= 0.008


def test_traces_wait_while_others_hold_the_room_and_a_dead_holder_is_charged_its_likely_cost(service):
    judge = budgeted(service, 1)
    budgets, day = service.stack.store.workspace(judge.project_id).budgets, int(time.time() // DAY)
    held = Reservation(id="rsv_dead", day=day, made_at=time.time(), worst=10**9, likely=6_400_000)
    assert budgets.reserve(judge.id, held, 10**9)
    service.send(good=3)
    assert service.stats(judge).pending == 3
    service.advance(170)
    assert service.stats(judge).scored == 3
    assert budgets.balance(judge.id, day).held == 0
    assert budgets.balance(judge.id, day).spent == pytest.approx(6_400_000 + 3 * CALL_USD * 1e9)


def test_an_outage_spends_none_of_the_budget(local, model):
    judge = budgeted(local, 0.05)
    model.says(Refused(503, headers={"retry-after": 100}))
    local.send(good=60)
    local.advance(960, steps=4)
    model.script = by_keyword
    local.advance(900, steps=4)
    stats = local.stats(judge)
    assert stats.scored == 60
    assert stats.cost_usd == pytest.approx(60 * CALL_USD)


def test_a_round_of_timeouts_leaves_the_budget_to_later_calls(local, model):
    judge, released = budgeted(local, 0.2), threading.Event()
    profile = local.stack.catalog.resolve(MODEL).profile
    profile.timeout_seconds = 0.1
    model.script = lambda call: released.wait(5) and by_keyword(call)
    local.send(good=32)
    profile.timeout_seconds = 60
    released.set()
    local.advance(120, steps=3)
    assert local.stats(judge).scored == 32


def test_a_bad_reply_gets_its_second_try_while_the_budget_can_pay_for_it(service, model):
    judge = budgeted(service, 0.001)
    model.says("hmm", {"reason": "r", "answer": "yes"}, "hmm")
    service.send(good=1)
    assert model.calls[1].turns[1] == "hmm"
    assert service.stats(judge).scored == 1
    service.send(good=1, prefix="later")
    service.advance(600, steps=6)
    assert service.stats(judge).failures == {"unreadable_reply": 1}
    assert len(model.calls) == 4
    assert service.stats(judge).cost_usd == pytest.approx(4 * CALL_USD)


def test_a_budget_holds_room_for_one_call_a_trace(local, model):
    """Room for a second try, with its larger allowance, would let a fifth as many calls run at once."""
    together = threading.Barrier(10, timeout=5)
    allowance = local.stack.catalog.resolve(MODEL).cost(Usage(input_tokens=2000, output_tokens=1024))
    judge = budgeted(local, 10 * allowance)
    model.script = lambda call: (together.wait(), by_keyword(call))[1]
    local.send(good=10)
    assert local.stats(judge).scored == 10


def test_a_second_try_that_the_budget_cannot_pay_for_leaves_the_first_failure(service, model):
    judge, model.script = budgeted(service, 0.001), lambda _: Said('{"reason": "Long', stop="length")
    service.send(good=1)
    service.advance(600, steps=6)
    assert service.stats(judge).failures == {"output_truncated": 1}
    assert len(model.calls) == 1


def test_a_reply_that_the_budget_cuts_short_is_paid_for_once_and_is_in_its_job_s_cost(service, model):
    service.send(good=1)
    judge, model.script = service.judge(settings={"daily_budget_usd": 0.0005}), lambda _: Said("{", stop="length")
    job = service.finish(service.client.judges.backfill(judge.id))
    assert [each.allowance < 1024 for each in model.calls] == [True]
    assert job.result["skipped"] == 1
    assert job.cost_usd == pytest.approx(CALL_USD)


def test_a_second_try_waits_for_room_that_others_hold(service, model, monkeypatch):
    judge, reserve, refusals = budgeted(service, 1), Budgets.reserve, [False] * 3
    monkeypatch.setattr(budget, "PATIENCE_SECONDS", 0)
    monkeypatch.setattr(
        Budgets, "reserve", lambda *given: refusals.pop() if model.calls and refusals else reserve(*given)
    )
    model.says("hmm", {"reason": "r", "answer": "yes"})
    service.send(good=1)
    assert refusals == []
    assert [len(each.turns) for each in model.calls] == [1, 3]
    assert service.stats(judge).scored == 1
