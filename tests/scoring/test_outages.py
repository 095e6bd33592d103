"""A provider that is down, or slow, is called sparingly, and what it may have cost is never shown as nothing."""

import threading

import pytest

from judgestack_core.services.evaluation import questions, runner
from judgestack_core.services.scoring import worker
from judgestack_core.store.evaluations import Evaluations
from tests.support.model import Refused, by_keyword
from tests.support.service import MODEL, PROMPT, Killed, die
from tests.support.template import ADMIN_KEY


@pytest.fixture
def too_slow(service, model):
    released, profile = threading.Event(), service.stack.catalog.resolve(MODEL).profile
    profile.timeout_seconds = 0.15
    model.script = lambda call: released.wait(5) and by_keyword(call)
    yield
    released.set()


def test_a_provider_that_is_down_is_probed_and_scoring_resumes(local, model, monkeypatch):
    judge = local.judge(continuous=True)
    model.says(Refused(503))
    local.send(good=1000)
    leased, lease = [], Evaluations.lease
    monkeypatch.setattr(Evaluations, "lease", lambda *given: leased.extend(given[2]) or lease(*given))
    local.advance(45, steps=45)
    assert len(model.calls) < 500
    assert len(leased) < 1500
    assert local.stats(judge).waiting == {"provider_unavailable": 1000}
    assert local.stats(judge).health.status == "failing"
    model.script = by_keyword
    local.advance(60, steps=20)
    assert local.stats(judge).scored == 1000


def test_a_judge_whose_traces_break_the_model_holds_up_no_other(service, model):
    broken = service.judge(continuous=True, prompt="poison {{input}}")
    model.script = lambda call: Refused(500) if "poison" in call.prompt else by_keyword(call)
    service.send(good=12, prefix="first")
    sound = service.judge(continuous=True)
    service.send(good=12)
    assert service.stats(sound).scored == 12
    assert service.stats(broken).waiting == {"provider_unavailable": 24}


def test_many_traces_that_break_the_model_do_not_hold_up_their_judges_later_ones(local, model):
    judge = local.judge(continuous=True)
    model.script = lambda call: (
        Refused(500, headers={"retry-after": "100"}) if "poison" in call.prompt else by_keyword(call)
    )
    local.send(good=300, prefix="poison")
    local.advance(6)
    local.send(good=5)
    assert local.stats(judge).scored == 5


def test_other_judges_find_out_about_an_outage_with_a_few_calls(local, model):
    local.judge(continuous=True, prompt="First {{input}}")
    model.says(Refused(503, headers={"retry-after": "100"}))
    local.send(good=12, prefix="first")
    local.judge(continuous=True)
    local.send(good=200)
    assert sum("First" not in call.prompt for call in model.calls) < 50


def test_someone_who_waits_is_not_turned_away_by_the_breaker(service, model):
    judge = service.judge(continuous=True)
    model.says(Refused(401))
    service.send(good=10)
    model.script = by_keyword
    assert service.client.judges.evaluate(judge.id, trace_id="t0").passed


def test_one_trace_that_always_fails_never_opens_the_breaker(local, model):
    judge, choke = local.judge(continuous=True), Refused(500, headers={"retry-after": "70"})
    model.script = lambda call: choke if "poison" in call.prompt else by_keyword(call)
    local.send(good=1, prefix="poison")
    local.advance(3600, steps=12)
    local.send(good=5)
    assert local.stats(judge).scored == 5


@pytest.mark.usefixtures("too_slow")
def test_a_trace_is_paid_for_five_times_at_most_and_the_cost_is_unknown(service, model):
    judge = service.judge(continuous=True)
    service.send(good=2)
    service.advance(2400, steps=8)
    stats = service.stats(judge)
    assert len(model.calls) == 10
    assert stats.failures == {"provider_timeout": 2}
    assert stats.cost_usd is None
    assert [each.total_cost_usd for each in service.client.judges.list()] == [None]


@pytest.mark.usefixtures("too_slow")
def test_a_job_pays_five_times_at_most_too(service, model):
    service.send(good=1)
    job = service.client.judges.backfill(service.judge().id)
    service.advance(2400, steps=8)
    job = service.finish(job)
    assert len(model.calls) == 5
    assert job.result["failed"] == 1
    assert job.cost_usd is None


def test_a_model_without_a_price_has_an_unknown_cost_in_the_list(service):
    judge = service.judge(model="openai/home-grown")
    service.client.judges.evaluate(judge.id, {"user_message": "q", "agent_response": "a"})
    assert service.client.judges.get(judge.id).total_cost_usd is None


def test_a_provider_that_hangs_up_on_a_request_may_have_charged_for_it(service, model):
    judge = service.judge(continuous=True)
    model.script = lambda _: 1 / 0
    service.send(good=1)
    service.advance(2400, steps=8)
    assert len(model.calls) == 5
    assert service.stats(judge).failures == {"connection_lost": 1}
    assert service.stats(judge).cost_usd is None


def test_a_reply_that_breaks_our_reader_fails_that_trace_alone(local, model, monkeypatch):
    judge, read = local.judge(continuous=True), questions.read_answer
    monkeypatch.setattr(
        questions, "read_answer", lambda *given, **more: 1 / ('"no"' not in given[1]) and read(*given, **more)
    )
    local.send(good=3, bad=1)
    assert local.stats(judge).scored == 3
    assert local.stats(judge).failures == {"evaluation_failed": 1}
    assert len(model.calls) == 4


def test_work_that_has_no_time_left_makes_no_call_and_costs_nothing(local, model, monkeypatch):
    judge = local.judge(continuous=True)
    monkeypatch.setattr(worker, "BATCH_SECONDS", 0)
    local.send(good=10)
    assert model.calls == []
    assert local.stats(judge).waiting == {"model_busy": 10}
    assert local.stats(judge).cost_usd == 0


def test_slow_failures_in_one_workspace_do_not_hold_back_anothers_first_calls(local, model):
    local.judge(continuous=True, prompt="poison {{input}}")
    model.says(Refused(500, headers={"retry-after": "100"}))
    local.send(good=12, prefix="first")
    local.client.workspaces.create("other")
    other, together = local.client_as(ADMIN_KEY, workspace="other"), threading.Barrier(100, timeout=3)
    judge = other.judges.create("Good", type="binary", prompt=PROMPT, evaluation_settings={"mode": "continuous"})
    model.script = lambda call: (together.wait(), by_keyword(call))[1]  # None is answered until all are in flight.
    other.traces.send({"input": f"q{n}", "output": "fine"} for n in range(100))
    local.drain()
    assert other.judges.stats(judge.id).scored == 100


def test_an_evaluate_request_that_dies_leaves_the_cost_unknown(service, monkeypatch):
    judge, inputs = service.judge(), {"user_message": "q", "agent_response": "a"}
    service.client.judges.evaluate(judge.id, inputs)
    service.advance(200)
    assert service.client.judges.get(judge.id).total_cost_usd > 0
    monkeypatch.setattr(Evaluations, "add_on_demand", die)
    with pytest.raises(Killed):
        service.client.judges.evaluate(judge.id, inputs)
    service.advance(200)
    assert service.client.judges.get(judge.id).total_cost_usd is None


def delete(service):
    service.client.traces.delete("t0")


def replace(service):
    service.client.traces.send([{"id": "t0", "input": "question", "output": "another answer"}])
    service.deliver("traces")


def die_in_a_call(service, monkeypatch, work):
    with monkeypatch.context() as patch, pytest.raises(Killed):  # noqa: PT012
        patch.setattr(runner, "_finish", die)
        work()


@pytest.mark.parametrize("dies", [False, True])
@pytest.mark.parametrize("meanwhile", [delete, replace])
def test_a_call_whose_row_is_taken_away_has_an_unknown_cost_only_if_its_process_dies(
    service, model, monkeypatch, meanwhile, dies
):
    judge, changes = service.judge(continuous=True), [meanwhile]

    def answer(call):
        while changes:
            changes.pop()(service)
        return by_keyword(call)

    model.script = answer
    if dies:
        die_in_a_call(service, monkeypatch, lambda: service.send(good=1))
    else:
        service.send(good=1)
    service.advance(400, steps=2)
    assert (service.client.judges.get(judge.id).total_cost_usd is None) == dies
    assert (service.client.judges.stats(judge.id).cost_usd is None) == dies


@pytest.mark.usefixtures("too_slow")
@pytest.mark.parametrize("paid_before", [0, 4])
@pytest.mark.parametrize("is_live", [True, False])
def test_a_call_that_is_lost_in_a_crash_is_one_of_the_five(service, model, monkeypatch, is_live, paid_before):
    judge, finish = service.judge(continuous=is_live), runner._finish
    service.client.traces.send([{"input": "q", "output": "a"}])
    service.deliver("traces")
    if not is_live:
        service.client.judges.backfill(judge.id)
    with monkeypatch.context() as patch, pytest.raises(Killed):  # noqa: PT012
        patch.setattr(runner, "_finish", lambda *given: die() if len(model.calls) > paid_before else finish(*given))
        service.advance(2400, steps=8)
    service.advance(2400, steps=8)
    assert len(model.calls) == 5
    assert service.stats(judge).failed == 1


def test_crashes_alone_never_cost_a_trace_its_verdict(service, monkeypatch):
    judge = service.judge(continuous=True)
    service.client.traces.send([{"input": "q", "output": "a"}])
    for _ in range(6):
        die_in_a_call(service, monkeypatch, lambda: service.advance(200))
    service.advance(200)
    assert service.stats(judge).scored == 1


@pytest.mark.parametrize("meanwhile", [delete, replace])
def test_a_call_that_breaks_off_after_its_row_is_taken_away_has_an_unknown_cost(service, model, meanwhile):
    judge, changes = service.judge(continuous=True, settings={"daily_budget_usd": 1}), [meanwhile]
    model.script = lambda call: changes.pop()(service) / 0 if changes else by_keyword(call)
    service.send(good=1)
    service.advance(10)
    assert service.client.judges.get(judge.id).total_cost_usd is None


def test_a_lost_call_is_unknown_in_its_slice_and_for_a_judge_that_is_deleted(service, model, monkeypatch):
    judge, changes = service.judge(continuous=True), [replace]
    model.script = lambda call: (changes and changes.pop()(service)) or by_keyword(call)
    die_in_a_call(service, monkeypatch, lambda: service.send(good=1, metadata={"release": "a"}))
    service.advance(400, steps=2)
    assert service.client.judges.stats(judge.id, where="release:a").cost_usd is None

    doomed = service.judge("Doomed", continuous=True)
    service.client.judges.delete(judge.id)
    die_in_a_call(service, monkeypatch, lambda: service.send(good=1, prefix="later"))
    service.client.judges.delete(doomed.id)
    service.advance(400, steps=2)
    assert {each.judge_id: each.cost_usd for each in service.client.workspaces.spend().judges}[doomed.id] is None
