from tests.support.model import Refused, by_keyword
from tests.support.scoring import why


def test_an_edit_and_a_backfill_keep_old_verdicts_and_live_scoring(service, model):
    judge = service.judge(continuous=True)
    service.send(good=10)
    service.client.traces.send([{"id": "queued", "input": "q", "output": "a"}])
    service.deliver("traces")
    service.client.judges.update(judge.id, prompt="Is this BAD? {{output}}")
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
    job = local.client.judges.backfill(judge.id)
    model.script = lambda call: [len(model.calls) > 200 and local.client.jobs.cancel(job.id), by_keyword(call)][1]
    local.advance(600, steps=3)
    job = local.client.jobs.get(job.id)
    assert job.status == "cancelled"
    assert job.done == 200
    assert job.total == 450
    assert local.stats(judge).scored == 400


def test_a_backfill_waits_out_an_outage_and_never_goes_back_a_version(local, model):
    local.send(good=250)
    judge = local.judge()
    local.client.judges.update(judge.id, prompt="New {{output}}")
    model.says(Refused(401))
    job = local.client.judges.backfill(judge.id)
    local.advance(60)
    assert local.client.jobs.get(job.id).status == "running"
    assert local.stats(judge).pending == 200
    model.script, model.calls[:] = by_keyword, []
    local.advance(600, steps=2)
    local.finish(local.client.judges.backfill(judge.id, version=1))
    assert local.client.jobs.get(job.id).done == 250
    assert local.stats(judge, version=2).scored == 250
    assert len(model.calls) == 250
