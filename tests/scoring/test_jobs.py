import pytest

from judgestack_core.api.common import JobQuery
from judgestack_core.services import jobs
from judgestack_core.services.context import Context
from judgestack_core.services.workers import job_runner


def test_a_judges_jobs_are_listed_however_many_of_others_are_newer(service):
    judge, other = service.judge("Quiet"), service.judge("Busy")
    job = service.client.judges.backfill(judge.id)
    for _ in range(35):
        service.client.judges.backfill(other.id)
    context = Context(service.stack, judge.project_id)
    assert [each.id for each in jobs.recent(context, JobQuery(judge_id=judge.id), 30)] == [job.id]
    assert [each.id for each in service.client.jobs.list(judge_id=judge.id)] == [job.id]


def crashing(times):
    step, left = job_runner._STEPS["backfill"], iter(range(times))

    def crash_or_step(*arguments):
        if next(left, None) is not None:
            raise ZeroDivisionError
        return step(*arguments)

    return crash_or_step


@pytest.mark.parametrize(("crashes", "status"), [(4, "succeeded"), (1000, "failed")])
def test_a_step_that_crashes_is_repeated_and_in_the_end_fails_its_job(service, monkeypatch, crashes, status):
    monkeypatch.setitem(job_runner._STEPS, "backfill", crashing(crashes))
    job = service.client.judges.backfill(service.judge().id)
    service.advance(30, steps=7)
    assert service.client.jobs.get(job.id).status == status
