import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from judgestack_core.services import jobs
from judgestack_core.services.evaluation import runner
from judgestack_core.services.evaluation.runner import Subject
from judgestack_core.store import timeline
from tests.support.model import Refused, by_keyword
from tests.support.scoring import why
from tests.support.service import Killed


def test_an_edit_and_a_backfill_keep_old_verdicts_and_live_scoring(service, model):
    judge = service.judge(continuous=True)
    service.send(good=10)
    service.client.traces.send([{"id": "queued", "input": "q", "output": "a"}])
    service.deliver("traces")
    service.client.judges.update(judge.id, prompt="Is this BAD? {{input}}")
    assert service.client.judges.estimate_backfill(judge.id, trace_ids=["t0", "t1"]).calls == 2
    assert service.finish(service.client.judges.backfill(judge.id, trace_ids=["t0", "t1"])).result["scored"] == 2
    service.send(good=1, prefix="new")
    assert [len(service.verdicts(judge, version=n)) for n in (1, 2)] == [11, 3]
    assert [service.stats(judge, version=n).scored for n in (1, 2, None)] == [11, 3, 12]
    service.finish(service.client.judges.backfill(judge.id, trace_ids=["t0"]))
    assert len(model.calls) == 14


def test_a_backfill_shows_progress_and_can_be_cancelled(local, model):
    local.send(good=450)
    judge = local.judge(continuous=True)
    assert judge.projected_daily.traces_per_day == (450 * 24)
    assert why(local, "t0") == [("not_run", "arrived_earlier")]
    assert judge.projected_daily.cost_usd > 0
    local.configure(concurrency=16)
    job = local.client.judges.backfill(judge.id)

    def cancelled_on_the_way(call):
        if len(model.calls) >= 150:
            local.client.jobs.cancel(job.id)
        return by_keyword(call)

    model.script = cancelled_on_the_way
    local.advance(600, steps=3)
    job = local.client.jobs.get(job.id)
    assert job.status == "cancelled"
    assert job.total == 450
    assert 150 <= job.done <= 256
    assert job.done == len(model.calls)
    assert job.result["scored"] == job.done
    assert job.cost_usd == pytest.approx(job.done * 16.4e-6)
    assert local.stats(judge).scored == job.done


def test_a_backfill_cancelled_in_an_outage_scores_nothing_afterwards(service, model):
    service.send(good=10)
    judge = service.judge()
    model.says(Refused(503, headers={"retry-after": "100"}))
    job = service.client.judges.backfill(judge.id)
    service.drain()
    service.client.jobs.cancel(job.id)
    model.script, model.calls[:] = by_keyword, []
    service.advance(600, steps=2)
    assert model.calls == []
    assert service.stats(judge).seen == 0


@pytest.mark.parametrize("ending", ["failed", "skipped"])
def test_a_backfill_that_gets_no_verdict_leaves_the_older_one_in_the_rate(service, model, ending):
    judge = service.judge(continuous=True)
    service.send(good=3, bad=1)
    budget = {"daily_budget_usd": 0.00001} if ending == "skipped" else {}
    service.client.judges.update(judge.id, prompt="New {{output}}", evaluation_settings=budget)
    model.says("no verdict")
    assert service.finish(service.client.judges.backfill(judge.id)).result[ending] == 4
    assert service.stats(judge).scored == 4
    assert service.stats(judge).pass_rate == 0.75
    assert service.stats(judge).cost_usd == pytest.approx(len(model.calls) * 16.4e-6)


def test_one_trace_that_the_provider_chokes_on_holds_up_no_other(local, model):
    local.configure(concurrency=2)
    local.send(good=40)
    judge = local.judge()
    choke = Refused(500, headers={"retry-after": "100"})
    model.script = lambda call: choke if "t39" in call.prompt else by_keyword(call)
    job = local.client.judges.backfill(judge.id)
    local.drain()
    assert local.client.jobs.get(job.id).done == 39
    model.script = by_keyword
    local.advance(101)
    assert local.finish(job).done == 40


def test_two_backfills_at_once_pay_for_each_trace_once(local, model):
    local.send(good=30)
    judge = local.judge()
    started = [local.client.judges.backfill(judge.id) for _ in range(2)]
    events = [local.receive("scoring", 1)[0] for _ in started]
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(partial(local.invoke, "score"), events))
    local.advance(3)
    assert [local.finish(job).done for job in started] == [30, 30]
    assert len(model.calls) == 30


def test_a_trace_deleted_while_a_backfill_judges_it_leaves_no_verdict(local, model):
    local.send(good=1)
    judge = local.judge()
    model.script = lambda call: [local.client.traces.delete("t0"), by_keyword(call)][1]
    local.finish(local.client.judges.backfill(judge.id))
    assert local.verdicts(judge) == []


@pytest.mark.parametrize(("counted", "tolerance"), [(20_000, 0), (2_000, 0.15), (100, 0.25)])
def test_an_odd_date_does_not_sway_the_estimate(local, monkeypatch, counted, tolerance):
    """With less counted, the list stands for one that is too long to count."""
    monkeypatch.setattr(timeline, "MAX_COUNTED", counted)
    monkeypatch.setattr(timeline, "PACE_SAMPLE", 20)
    odd = [{"input": "q", "output": "a", "timestamp": moment} for moment in (0, 4e9)]
    for batch in range(2):
        local.client.traces.send({"id": f"{batch}-{n}", "input": "q", "output": "a"} for n in range(2999))
    local.client.traces.send(odd)
    assert local.client.judges.estimate_backfill(local.judge().id).calls == pytest.approx(6000, rel=tolerance)


def test_a_backfill_waits_out_an_outage_and_never_goes_back_a_version(local, model):
    local.send(good=250)
    judge = local.judge()
    local.client.judges.update(judge.id, prompt="New {{input}}")
    model.says(Refused(401))
    job = local.client.judges.backfill(judge.id)
    local.advance(60)
    assert local.client.jobs.get(job.id).status == "running"
    assert local.client.jobs.get(job.id).done == 0
    model.script, model.calls[:] = by_keyword, []
    local.advance(600, steps=2)
    local.finish(local.client.judges.backfill(judge.id, version=1))
    assert local.client.jobs.get(job.id).done == 250
    assert local.stats(judge, version=2).scored == 250
    assert len(model.calls) == 250


def test_rows_that_format_1_left_queued_without_a_message_are_scored(local):
    local.send(good=3)
    judge = local.judge()
    store = local.stack.store.workspace(judge.project_id)
    traces, stored = store.traces.load(["t0", "t1"]), store.judges.get(judge.id)
    queued = {name: runner.assign(stored, Subject(each), "backfill", time.time()) for name, each in traces.items()}
    store.evaluations.change(judge.id, traces, lambda trace_id, _: queued[trace_id].evaluation)
    local.finish(local.client.judges.backfill(judge.id))
    assert local.stats(judge).scored == 3


def die_once_the_skips_are_saved(local, monkeypatch, model, before_dying):
    local.send(3, metadata={"plan": "pro"})
    local.send(7, prefix="other")
    judge, check_in = local.judge(settings={"filter": "metadata.plan equals pro"}), jobs.check_in
    model.script = lambda call: time.sleep(0.7) or by_keyword(call)
    job = local.client.judges.backfill(judge.id)

    def die(*arguments):
        check_in(*arguments)
        before_dying(job)
        raise Killed

    with monkeypatch.context() as patch, pytest.raises(Killed):  # noqa: PT012
        patch.setattr(jobs, "check_in", die)
        local.drain()
    local.advance(400, steps=2)
    return judge, local.client.jobs.get(job.id)


def test_a_backfill_that_is_killed_counts_its_skips_once(local, monkeypatch, model):
    _, job = die_once_the_skips_are_saved(local, monkeypatch, model, lambda _: None)
    assert job.result == {"scored": 3, "failed": 0, "skipped": 7}


def test_a_backfill_that_is_cancelled_and_then_killed_has_an_unknown_cost(local, monkeypatch, model):
    judge, job = die_once_the_skips_are_saved(local, monkeypatch, model, lambda job: local.client.jobs.cancel(job.id))
    assert job.status == "cancelled"
    assert job.cost_usd is None
    assert local.client.judges.get(judge.id).total_cost_usd is None
    assert local.client.judges.stats(judge.id).cost_usd is None
