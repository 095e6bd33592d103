import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from judgestack_core.providers.limiter import ConcurrencyLimiter
from judgestack_core.services.context import BATCH_SECONDS, LEASE_SECONDS, REQUEST_SECONDS
from tests.support import template
from tests.support.model import Refused, by_keyword
from tests.support.process import eventually


def why(service, trace_id):
    return [(each.state, each.code) for each in service.client.traces.get(trace_id).other_judges]


def post(service, *traces):
    taken = service.client.traces.send(traces)
    service.drain()
    return taken


def test_live_traces_get_verdicts_and_a_rate_with_its_interval(service):
    judge = service.judge(continuous=True)
    service.judge("Idle")
    service.send(good=3, bad=1)
    stats = service.stats(judge)
    assert (stats.seen, stats.pass_rate, stats.alignment_status, sum(point.scored for point in stats.series)) == (
        4,
        0.75,
        "uncalibrated",
        4,
    )
    assert stats.interval == pytest.approx((0.1941, 0.9937), abs=1e-4)
    assert stats.cost_usd == pytest.approx(4 * 16.4e-6, abs=2e-6)
    assert [each.trace_id for each in service.verdicts(judge, passed=False)] == ["t3"]
    assert (service.client.traces.get("t3").verdicts[0].passed, why(service, "t3")) == (
        False,
        [("not_run", "on_demand")],
    )


def test_means_and_categories_are_tallied(service):
    score = service.judge(continuous=True, type="score", score_min=1, score_max=5)
    mood = service.judge(continuous=True, type="classification", categories=["positive", "neutral", "negative"])
    service.send(good=3, bad=1)
    assert (service.stats(score).mean, service.stats(mood).categories) == (
        4,
        {"positive": 3, "neutral": 0, "negative": 1},
    )
    service.client.judges.update(score.id, score_max=10)
    assert (service.stats(score).mean, service.stats(score, version=1).mean) == (None, 4)


def test_resends_and_redeliveries_cost_nothing_even_after_an_edit(service, model):
    judge = service.judge(continuous=True)
    service.deliveries = 2
    service.send(good=3)
    service.client.judges.update(judge.id, prompt="Another {{output}}")
    service.send(good=3)
    post(service, {"id": "t0", "input": "question t0", "output": "fine"})
    assert (len(model.calls), service.stats(judge).seen, service.client.judges.get(judge.id).run_count) == (3, 3, 3)


def test_two_workers_with_one_message_make_one_call(service, model):
    judge = service.judge(continuous=True)
    model.script = lambda call: [time.sleep(0.1), by_keyword(call)][1]
    service.client.traces.send([{"input": "a", "output": "b"}])
    service.deliver("traces")
    event, _ = service.receive("scoring", 5)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda _: service.invoke("score", event), range(2)))
    service.advance(LEASE_SECONDS + 1)
    assert (len(model.calls), len(service.verdicts(judge)), service.stats(judge).scored) == (1, 1, 1)


def test_a_late_piece_is_judged_again_only_if_the_judge_can_see_it(service, model):
    judge = service.judge(continuous=True)
    post(service, {"id": "t", "input": "q", "output": "BAD"})
    post(service, {"id": "t", "metadata": {"unseen": 1}})
    post(service, {"id": "t", "output": "mended"})
    post(service, {"id": "t", "input": "q", "output": "BAD"})
    assert (len(model.calls), service.stats(judge).scored, service.stats(judge).pass_rate) == (2, 1, 1)
    assert [(each.passed, each.superseded) for each in service.verdicts(judge)] == [(True, False), (False, True)]


def test_an_answer_to_content_that_has_since_changed_is_dropped_but_paid_for(service, model):
    judge = service.judge(continuous=True)

    def interrupted(call):
        if len(model.calls) == 1:
            service.client.traces.send([{"id": "t", "output": "mended"}])
            service.deliver("traces")
        return by_keyword(call)

    model.script = interrupted
    post(service, {"id": "t", "input": "q", "output": "BAD"})
    assert [each.passed for each in service.verdicts(judge)] == [True]
    assert service.stats(judge).cost_usd == pytest.approx(2 * 16.4e-6, abs=2e-6)


def test_a_slow_agent_is_judged_once_after_it_answers(service, model):
    judges = [service.judge(continuous=True), service.judge(continuous=True, prompt="Was it good?")]
    post(
        service,
        {"id": "open", "input": "q", "complete": False, "timestamp": time.time() - 2400},
        {"id": "bare", "input": "q"},
    )
    service.advance(9 * 60)
    assert (model.calls, why(service, "open")) == ([], [("pending", "not_ended")] * 2)
    post(service, {"id": "open", "output": "a"}, {"id": "bare", "output": "a"})
    service.advance(3600)
    assert [(service.stats(judge).scored, service.stats(judge).seen) for judge in judges] == [(2, 2)] * 2
    assert len(model.calls) == 4


def test_a_trace_that_never_ends_is_judged_when_idle_and_flagged(service, model):
    judge = service.judge(continuous=True)
    post(service, {"id": "t", "input": "q", "output": "a", "complete": False})
    service.advance(901)
    assert [each.incomplete for each in service.verdicts(judge)] == [True]
    post(service, {"id": "t"})
    assert ([each.incomplete for each in service.verdicts(judge)], len(model.calls), service.stats(judge).scored) == (
        [False],
        1,
        1,
    )


def test_a_judge_that_matches_nothing_says_why(service, model):
    judge = service.judge(continuous=True)
    post(
        service,
        *({"id": f"t{n}", "input": "q", "agent_reply": "a"} for n in range(50)),
        {"id": "empty", "metadata": {"a": 1}, "output": " "},
    )
    stats = service.stats(judge)
    assert (stats.seen, stats.skipped, stats.health.status) == (
        51,
        {"missing_variable:agent_response": 50, "no_content": 1},
        "matching_nothing",
    )
    assert model.calls == []


TURNS = {"turns": [{"text": "hi"}, {"text": "cancel it"}], "reply": "Ships Tuesday"}
LOOKUPS = {"spans": [{"name": "lookup", "start": 1e9 + n, "output": "abc"[n]} for n in (2, 0, 1)], "input": "q"}


@pytest.mark.parametrize(
    ("mapping", "trace", "seen"),
    [
        ("$.turns[-1].text", TURNS, "cancel it"),
        ("$.reply", TURNS, "Ships Tuesday"),
        ("$.turns[:1].text", TURNS, '["hi"]'),
        ("$.trns[0].text", TURNS, None),
        *(("$.output.text", {"input": "q", "output": output}, None) for output in (None, "done", [1], 7)),
        ("$.spans[?@.name=='lookup'].output", LOOKUPS, '["a", "b", "c"]'),
        ({"path": "$.spans[?@.name=='lookup'].output", "pick": "first"}, LOOKUPS, "a"),
        ({"path": "$.spans[?@.name=='lookup'].output", "pick": "last"}, LOOKUPS, "c"),
    ],
)
def test_the_preview_shows_what_a_mapping_sends(local, model, mapping, trace, seen):
    judge = local.judge(continuous=True, prompt="<{{x}}>", variable_mapping={"x": mapping})
    lenient = local.judge(prompt="<{{x}}>", variable_mapping={"x": mapping}, settings={"requires_vars": False})
    post(local, trace)
    (preview,) = local.client.judges.preview(judge.id)
    assert (preview.prompt, preview.code) == ((f"<{seen}>", None) if seen else (None, "missing_variable:x"))
    assert [call.prompt.split("\n")[0] for call in model.calls] == ([f"<{seen}>"] if seen else [])
    assert local.client.judges.preview(lenient.id)[0].prompt == f"<{seen or '{{x}}'}>"


@pytest.mark.parametrize(
    ("condition", "chosen"),
    [
        ('metadata.plan contains ""', ["pro", "free"]),
        ("metadata.plan == pro", ["pro"]),
        ("metadata.plan != pro", ["free"]),
        ("metadata.plan not_exists", ["none"]),
        ({"field": "metadata.team.size", "op": "in", "value": ["3", 4]}, ["free"]),
        (["metadata.plan exists", "span.name equals checkout"], ["pro"]),
    ],
)
def test_preview_live_scoring_and_backfill_read_a_filter_alike(local, condition, chosen):
    live, later = (local.judge(continuous=mode, settings={"filter": condition}) for mode in (True, False))
    extras = {
        "pro": {"metadata": {"plan": "pro"}, "name": "checkout"},
        "free": {"metadata": {"plan": "free", "team": {"size": 3}}},
        "none": {},
    }
    post(local, *({"id": name, "input": "q", "output": "a", **extra} for name, extra in extras.items()))
    local.finish(local.client.judges.backfill(later.id))
    assert {each.trace_id for each in local.client.judges.preview(live.id) if each.would_score} == set(chosen)
    assert [{each.trace_id for each in local.verdicts(judge)} for judge in (live, later)] == [set(chosen)] * 2


def test_samples_are_repeatable_and_nested(local):
    small, large = (local.judge(continuous=True, settings={"sampling_rate": rate}) for rate in (0.1, 0.2))
    for _ in range(5):
        local.send(good=1000)
    first, second = ({each.trace_id for each in local.verdicts(judge)} for judge in (small, large))
    assert first < second
    assert 70 < len(first) == local.stats(small).scored < 130
    assert local.stats(small).seen == 1000


def test_buckets_are_in_utc_by_the_time_of_the_trace(service):
    judge = service.judge(continuous=True)
    stamps = ("2030-03-01T01:30:00+09:00", "2030-02-28T16:30:00Z", "2030-02-28T16:30:00")
    post(service, *({"input": str(n), "output": "a", "timestamp": stamp} for n, stamp in enumerate(stamps)))
    series = service.http.get(f"/v1/judges/{judge.id}/stats").json()["series"]
    assert [(point["start"], point["scored"]) for point in series] == [("2030-02-28T00:00:00.000Z", 3)]
    assert service.verdicts(judge)[0].created_at < service.verdicts(judge)[0].trace_timestamp


def test_traces_spread_over_many_days_fit_their_transactions(service):
    judge = service.judge(continuous=True)
    for output in ("BAD", "fine"):
        post(
            service,
            *({"id": f"t{n}", "input": "q", "output": output, "timestamp": 1.7e9 + n * 90_000} for n in range(60)),
        )
    assert (service.stats(judge).scored, service.stats(judge).pass_rate) == (60, 1)


def test_a_trace_too_large_for_the_model_is_a_failure_not_a_fail(service, model):
    judge = service.judge(continuous=True)
    model.script = lambda call: (
        Refused(400, "maximum context length is 8192") if len(call.prompt) > 1e6 else by_keyword(call)
    )
    post(service, {"id": "big", "input": "q", "output": "words " * 400_000}, {"input": "q", "output": "a"})
    stats = service.stats(judge)
    trace = service.http.get("/v1/traces/big").json()
    assert (stats.failures, stats.pass_rate) == ({"input_too_large": 1}, 1)
    assert (trace["other_judges"][0]["code"], len(trace["output"])) == ("input_too_large", 2_400_000)


@pytest.mark.parametrize(
    "refusal", [Refused(503, headers={"retry-after": "100"}), Refused(401)], ids=["down", "bad key"]
)
def test_an_outage_of_an_hour_only_delays_verdicts(service, model, refusal):
    judge = service.judge(continuous=True)
    model.says(refusal)
    service.send(good=3)
    service.advance(3600, steps=12)
    assert (service.stats(judge).pending, sum(service.stats(judge).waiting.values())) == (3, 3)
    model.script = by_keyword
    service.advance(301)
    assert (service.stats(judge).scored, service.stats(judge).waiting) == (3, {})
    assert not any(service.client.traces.replay().dead_letters.values())


def test_work_is_given_up_after_a_day_and_can_be_replayed(service, model):
    judge = service.judge(continuous=True)
    model.says(Refused(401))
    service.send(good=3)
    assert service.stats(judge).health.status == "failing"
    service.advance(86_500)
    assert service.stats(judge).failures == {"provider_credentials": 3}
    model.script = by_keyword
    service.client.traces.replay()
    service.drain()
    assert (service.stats(judge).scored, service.stats(judge).failed) == (3, 0)


def test_a_deleted_judge_makes_no_more_calls_and_leaves_nothing_to_inherit(service, model):
    judge = service.judge(continuous=True)
    service.send(good=3)
    old = service.verdicts(judge)[0]
    service.client.traces.send([{"input": str(n), "output": "a"} for n in range(5)])
    service.deliver("traces")
    service.client.judges.delete(judge.id)
    heir = service.judge(continuous=True)
    service.drain()
    assert (len(model.calls), service.stats(heir).seen, service.client.traces.get("t0").verdicts) == (3, 0, [])
    assert service.client.verdicts.get(old.id) == old


def test_calls_that_wait_their_turn_stop_when_the_judge_is_deleted(local, model):
    local.configure(concurrency=1)
    judge = local.judge(continuous=True)
    model.script = lambda call: [
        time.sleep(0.2),
        len(model.calls) == 1 and local.client.judges.delete(judge.id),
        by_keyword(call),
    ][2]
    local.send(good=25)
    assert len(model.calls) < 10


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
    assert (judge.projected_daily.traces_per_day, why(local, "t0")) == (450 * 24, [("not_run", "arrived_earlier")])
    assert judge.projected_daily.cost_usd > 0
    job = local.client.judges.backfill(judge.id)
    model.script = lambda call: [len(model.calls) > 200 and local.client.jobs.cancel(job.id), by_keyword(call)][1]
    local.advance(600, steps=3)
    job = local.client.jobs.get(job.id)
    assert (job.status, job.done, job.total, local.stats(judge).scored) == ("cancelled", 200, 450, 400)


def test_a_budget_is_never_passed_and_what_it_skips_can_be_scored_later(service):
    judge = service.judge(continuous=True, settings={"daily_budget_usd": 0.0035})
    service.send(good=40)
    stats = service.stats(judge)
    assert 0 < stats.cost_usd <= 0.0035
    assert (stats.skipped["over_budget"], stats.health.status) == (40 - stats.scored, "over_budget")
    service.client.judges.update(judge.id, evaluation_settings={"daily_budget_usd": None})
    service.finish(service.client.judges.backfill(judge.id))
    assert service.stats(judge).scored == 40


@pytest.mark.parametrize(
    "logged_as", [lambda call: call.body, lambda call: call.prompt, lambda call: call.body["messages"]]
)
def test_our_own_calls_are_never_judged(local, model, logged_as):
    judge = local.judge(continuous=True)
    model.script = lambda call: [
        local.client.traces.send([{"input": logged_as(call), "output": "a"}]),
        by_keyword(call),
    ][1]
    post(local, {"input": "[judgestack-000000000000] is not the mark", "output": "a"})
    assert (local.stats(judge).scored, local.stats(judge).skipped) == (1, {"own_call": 1})


def test_a_session_is_judged_when_idle_and_again_if_it_resumes(service, model):
    judge = service.judge(continuous=True, prompt="{{conversation}}", settings={"scope": "session"})
    model.script = lambda call: {"reason": "r", "answer": "fixed, thanks" in call.prompt}
    for turn, said in enumerate(["help", "still broken", "still broken"]):
        post(service, {"id": f"t{turn}", "input": said, "output": "try this", "metadata": {"session.id": "s"}})
        service.advance(600)
    assert model.calls == []
    service.advance(301)
    assert (service.stats(judge).pass_rate, model.calls[0].prompt.count("still broken")) == (0, 2)
    for _ in range(2):
        post(service, {"id": "t3", "input": "fixed, thanks", "output": "good", "session_id": "s"})
        service.advance(901)
    assert (
        service.stats(judge).seen,
        service.stats(judge).pass_rate,
        len(service.verdicts(judge)),
        len(model.calls),
    ) == (1, 1, 2, 2)
    assert service.client.traces.get("session:s").trace_ids == ["t0", "t1", "t2", "t3"]


def test_a_batch_has_over_a_hundred_calls_in_flight_and_a_slow_judge_holds_up_no_other(served, model):

    release, client = threading.Event(), served.client
    model.script = lambda call: ["slow" in call.prompt and release.wait(30), by_keyword(call)][1]
    client.judges.create("slow", type="binary", prompt="slow {{input}}", evaluation_settings={"mode": "continuous"})
    client.traces.send([{"input": str(n), "output": "a"} for n in range(1000)])
    eventually(lambda: len(model.calls) >= 128)
    quick = client.judges.create("quick", type="binary", prompt="{{input}}", evaluation_settings={"mode": "continuous"})
    client.traces.send([{"input": "q", "output": "a"}])
    eventually(lambda: client.judges.stats(quick.id).scored, seconds=20)
    release.set()


def test_the_limit_halves_once_for_a_round_of_429s_and_climbs_again():
    limiter, started = ConcurrencyLimiter(256), time.monotonic()
    for _ in range(50):
        limiter.throttled(started, None)
    assert limiter._limit == 128
    for _ in range(100):
        limiter.succeeded()
    assert limiter._limit == pytest.approx(138)


def test_each_deadline_is_inside_the_next():
    score, evaluate = template.functions()["score"], template.template()["Globals"]["Function"]
    assert REQUEST_SECONDS < evaluate["Timeout"] < 30
    assert BATCH_SECONDS < score["Timeout"] < LEASE_SECONDS
    for function, source in template.events_of("SQS"):
        queue = template.resources("AWS::SQS::Queue")[template.logical_id(source["Queue"])]
        assert queue["VisibilityTimeout"] >= 6 * template.functions()[function]["Timeout"]


def test_a_backfill_waits_out_an_outage_and_never_goes_back_a_version(local, model):
    local.send(good=250)
    judge = local.judge()
    local.client.judges.update(judge.id, prompt="New {{output}}")
    model.says(Refused(401))
    job = local.client.judges.backfill(judge.id)
    local.advance(60)
    assert (local.client.jobs.get(job.id).status, local.stats(judge).pending) == ("running", 200)
    model.script, model.calls[:] = by_keyword, []
    local.advance(600, steps=2)
    local.finish(local.client.judges.backfill(judge.id, version=1))
    assert (local.client.jobs.get(job.id).done, local.stats(judge, version=2).scored, len(model.calls)) == (
        250,
        250,
        250,
    )


def test_a_paid_reply_with_no_answer_is_a_failure_and_not_an_outage(local, model):
    judge = local.judge(continuous=True)
    model.says(Refused(200, body={"choices": [], "usage": {"prompt_tokens": 9}}))
    local.send(good=1)
    assert (local.stats(judge).failures, local.stats(judge).cost_usd, len(model.calls)) == (
        {"unreadable_reply": 1},
        None,
        2,
    )
