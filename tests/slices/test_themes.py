"""Themes, and the judges that run after another."""

import re

import pytest

from judgestack.errors import ConflictError, InvalidRequestError
from tests.support.model import by_keyword
from tests.support.remains import holds
from tests.support.scoring import post
from tests.support.slicing import groups

KINDS = ("refund", "refund", "refund", "delivery", "weather")


def about(call):
    if "into two to six themes" in call.system:
        quoted = re.search(r"secret-\w+", call.prompt)[0]
        return {"themes": [{"name": "refund", "description": quoted}, {"name": "delivery", "description": "Late"}]}
    if found := re.search(r"gave this reason: about (\w+)", call.prompt):
        return {"reason": "so", "answer": found[1] if found[1] != "weather" else "other"}
    return by_keyword(call) | {"reason": re.search(r"The user said: (.*)", call.prompt)[1]}


def failures(service, count, prefix="t", **fields):
    listed = [
        {"id": f"{prefix}{n}", "input": f"about {KINDS[n % 5]} secret-ada", "output": "BAD"} for n in range(count)
    ]
    post(service, *(each | fields for each in listed), {"input": "about nothing", "output": "fine"})


@pytest.fixture(autouse=True)
def scripted(model):
    model.script = about


def test_a_few_failures_are_all_sorted_and_can_be_watched(service, model):
    judge = service.judge(continuous=True)
    failures(service, 10)
    estimate, before = service.client.judges.estimate_themes(judge.id), len(model.calls)
    job = service.finish(service.client.judges.themes(judge.id))
    assert len(model.calls) - before == estimate.calls == 11
    assert [(each["name"], each["share"]) for each in job.result["themes"]] == [
        ("refund", 0.6),
        ("delivery", 0.2),
        ("other", 0.2),
    ]
    assert job.result["themes"][1]["examples"][0]["reason"].startswith("about delivery")
    watcher = service.client.jobs.watch(job.id)
    assert service.client.jobs.watch(job.id).id == watcher.id
    failures(service, 5, "new", metadata={"release": "v2"})
    stats = service.stats(watcher)
    assert stats.categories == {"refund": 3, "delivery": 1, "other": 1}
    assert stats.skipped == {"not_triggered": 1}
    assert stats.coverage == 1
    assert groups(service, watcher, "release")["v2"][0] == 5


def test_many_failures_take_a_bounded_random_sample_of_their_slice(local, model):
    judge = local.judge(continuous=True)
    failures(local, 600, metadata={"release": "v2"})
    post(local, *({"input": "about delivery secret-x", "output": "BAD", "release": "v1"} for _ in range(200)))
    before = len(model.calls)
    result = local.finish(local.client.judges.themes(judge.id, where="release:v2")).result
    assert len(model.calls) - before == 161
    assert result["failures"] == 600
    assert result["sampled"] == 160
    assert result["themes"][0]["share"] == pytest.approx(0.6, abs=0.17)


def test_erasure_empties_the_themes_and_names_the_judge_that_was_written_from_them(service):
    judge = service.judge(continuous=True)
    failures(service, 5, user_id="ada")
    job = service.finish(service.client.judges.themes(judge.id))
    watcher = service.client.jobs.watch(job.id)
    assert [each.judge_id for each in service.client.traces.erase_user("ada").quoted_by] == [watcher.id]
    service.client.judges.delete(watcher.id)
    assert not holds(service, "secret-ada")


def test_a_score_needs_a_condition_and_no_failures_is_said_at_once(local):
    judge = local.judge(continuous=True, type="score")
    failures(local, 5)
    with pytest.raises(InvalidRequestError, match=r"such as score < 0\.5"):
        local.client.judges.themes(judge.id)
    with pytest.raises(InvalidRequestError, match="no verdict in this range"):
        local.client.judges.themes(judge.id, condition="score > 1")
    assert local.finish(local.client.judges.themes(judge.id, condition="score < 0.5")).result["failures"] == 5


def after(service, first, **more):
    settings = {"after": {"judge_id": first.id, "condition": "passed == false"}}
    return service.judge("Next", continuous=True, prompt="The user said: BAD {{reason}}", settings=settings, **more)


def test_a_judge_follows_the_latest_verdict_of_the_one_before_it(service, model):
    first = service.judge(continuous=True)
    second = after(service, first)
    third, service.deliveries = after(service, second), 2
    post(service, {"id": "t", "input": "q", "output": "fine"}, {"input": "q", "error": "down"})
    assert service.stats(third).skipped == {"not_triggered": 2}
    post(service, {"id": "t", "output": "BAD"})
    assert [each.reason for each in service.verdicts(third)] == ["BAD BAD q"]
    post(service, {"id": "t", "output": "fine again"})
    assert service.stats(third).scored == 0
    assert len(model.calls) == 5


def test_a_following_judge_can_be_backfilled_and_labelled(local):
    first = local.judge(continuous=True)
    failures(local, 3)
    second = after(local, first)
    local.finish(local.client.judges.backfill(second.id))
    local.client.labels.add(second.id, [{"trace_id": "t0", "value": False}])
    local.drain()
    assert local.stats(second).scored == 3
    assert local.client.judges.alignment(second.id).labels == 1


def test_after_is_checked_when_saved_and_when_its_judge_is_deleted(local):
    first = local.judge(continuous=True)
    second = after(local, first)
    for settings, message in [
        ({"judge_id": second.id}, "after itself"),
        ({"judge_id": "jdg_none"}, "no judge"),
        ({"judge_id": second.id, "condition": "pass_rate < 0.5"}, "a single verdict"),
    ]:
        with pytest.raises(InvalidRequestError, match=message):
            local.client.judges.update(first.id, evaluation_settings={"after": settings})
    with pytest.raises(ConflictError, match="judge 'Next'"):
        local.client.judges.delete(first.id)
    local.client.judges.delete(first.id, force=True)
    assert local.client.judges.get(second.id).evaluation_settings.mode == "on_demand"
