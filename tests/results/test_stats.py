import pytest

from tests.support.scoring import post, why


def test_live_traces_get_verdicts_and_a_rate_with_its_interval(service):
    judge = service.judge(continuous=True)
    service.judge("Idle")
    service.send(good=3, bad=1)
    stats = service.stats(judge)
    assert stats.seen == 4
    assert stats.pass_rate == 0.75
    assert stats.alignment_status == "uncalibrated"
    assert sum(point.scored for point in stats.series) == 4
    assert stats.interval == pytest.approx((0.1941, 0.9937), abs=1e-4)
    assert stats.cost_usd == pytest.approx(4 * 16.4e-6, abs=2e-6)
    assert [each.trace_id for each in service.verdicts(judge, passed=False)] == ["t3"]
    assert service.client.traces.get("t3").verdicts[0].passed is False
    assert why(service, "t3") == [("not_run", "on_demand")]


def test_means_and_categories_are_tallied(service):
    score = service.judge(continuous=True, type="score", score_min=1, score_max=5)
    mood = service.judge(continuous=True, type="classification", categories=["positive", "neutral", "negative"])
    service.send(good=3, bad=1)
    assert service.stats(score).mean == 4
    assert service.stats(mood).categories == {"positive": 3, "neutral": 0, "negative": 1}
    service.client.judges.update(score.id, score_max=10)
    assert service.stats(score).mean is None
    assert service.stats(score, version=1).mean == 4


def test_a_judge_that_matches_nothing_says_why(service, model):
    judge = service.judge(continuous=True)
    post(
        service,
        *({"id": f"t{n}", "input": "q", "agent_reply": "a"} for n in range(50)),
        {"id": "empty", "metadata": {"a": 1}, "output": " "},
    )
    stats = service.stats(judge)
    assert stats.seen == 51
    assert stats.skipped == {"missing_variable:agent_response": 50, "no_content": 1}
    assert stats.health.status == "matching_nothing"
    assert model.calls == []


def test_buckets_are_in_utc_by_the_time_of_the_trace(service):
    judge = service.judge(continuous=True)
    stamps = ("2020-03-01T01:30:00+09:00", "2020-02-29T16:30:00Z", "2020-02-29T16:30:00")
    post(service, *({"input": str(n), "output": "a", "timestamp": stamp} for n, stamp in enumerate(stamps)))
    series = service.http.get(f"/v1/judges/{judge.id}/stats?range=all").json()["series"]
    assert [(point["start"], point["scored"]) for point in series] == [("2020-02-29T00:00:00.000Z", 3)]
    assert service.verdicts(judge)[0].created_at > service.verdicts(judge)[0].trace_timestamp


def test_traces_spread_over_many_days_fit_their_transactions(service):
    judge = service.judge(continuous=True)
    for output in ("BAD", "fine"):
        post(
            service,
            *({"id": f"t{n}", "input": "q", "output": output, "timestamp": 1.7e9 + n * 90_000} for n in range(30)),
        )
    assert service.stats(judge).scored == 30
    assert service.stats(judge).pass_rate == 1
