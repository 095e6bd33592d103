import threading
import time
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from functools import partial

import pytest

from judgestack_core.services.context import LEASE_SECONDS
from tests.support.model import Refused, by_keyword
from tests.support.process import eventually
from tests.support.scoring import post, why


def test_resends_and_redeliveries_cost_nothing_even_after_an_edit(service, model):
    judge = service.judge(continuous=True)
    service.deliveries = 2
    service.send(good=3)
    service.client.judges.update(judge.id, prompt="Another {{output}}")
    service.send(good=3)
    post(service, {"id": "t0", "input": "question t0", "output": "fine"})
    assert len(model.calls) == 3
    assert service.stats(judge).seen == 3
    assert service.client.judges.get(judge.id).run_count == 3


def test_two_workers_with_one_message_make_one_call(service, model):
    judge = service.judge(continuous=True)
    other_has_finished = threading.Event()
    model.script = lambda call: [other_has_finished.wait(30), by_keyword(call)][1]
    service.client.traces.send([{"input": "a", "output": "b"}])
    service.deliver("traces")
    event, _ = service.receive("scoring", 5)
    with ThreadPoolExecutor(2) as pool:
        workers = [pool.submit(service.invoke, "score", event) for _ in range(2)]
        wait(workers, return_when=FIRST_COMPLETED)
        other_has_finished.set()
    service.advance(LEASE_SECONDS + 1)
    assert len(model.calls) == 1
    assert len(service.verdicts(judge)) == 1
    assert service.stats(judge).scored == 1


def test_a_late_piece_is_judged_again_only_if_the_judge_can_see_it(service, model):
    judge = service.judge(continuous=True)
    post(service, {"id": "t", "input": "q", "output": "BAD"})
    post(service, {"id": "t", "metadata": {"unseen": 1}})
    post(service, {"id": "t", "output": "mended"})
    post(service, {"id": "t", "input": "q", "output": "BAD"})
    assert len(model.calls) == 2
    assert service.stats(judge).scored == 1
    assert service.stats(judge).pass_rate == 1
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
    assert service.stats(judge).cost_usd == pytest.approx(2 * 16.4e-6)


def test_a_slow_agent_is_judged_once_after_it_answers(service, model):
    judges = [service.judge(continuous=True), service.judge(continuous=True, prompt="Was it good?")]
    post(
        service,
        {"id": "open", "input": "q", "complete": False, "timestamp": time.time() - 2400},
        {"id": "bare", "input": "another"},
    )
    service.advance(9 * 60)
    assert model.calls == []
    assert why(service, "open") == ([("pending", "not_ended")] * 2)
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
    assert [each.incomplete for each in service.verdicts(judge)] == [False]
    assert len(model.calls) == 1
    assert service.stats(judge).scored == 1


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
    assert preview.prompt == (seen and f"<{seen}>")
    assert preview.code == (None if seen else "missing_variable:x")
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


def test_a_trace_too_large_for_the_model_is_a_failure_not_a_fail(service, model):
    judge = service.judge(continuous=True)
    model.script = lambda call: (
        Refused(400, "maximum context length is 8192") if len(call.prompt) > 1e6 else by_keyword(call)
    )
    post(service, {"id": "big", "input": "q", "output": "words " * 400_000}, {"input": "q", "output": "a"})
    stats = service.stats(judge)
    trace = service.http.get("/v1/traces/big").json()
    assert stats.failures == {"input_too_large": 1}
    assert stats.pass_rate == 1
    assert trace["other_judges"][0]["code"] == "input_too_large"
    assert len(trace["output"]) == 2_400_000


@pytest.mark.parametrize(
    "refusal", [Refused(503, headers={"retry-after": "100"}), Refused(401)], ids=["down", "bad key"]
)
def test_an_outage_of_an_hour_only_delays_verdicts(service, model, refusal):
    judge = service.judge(continuous=True)
    model.says(refusal)
    service.send(good=3)
    service.advance(3600, steps=12)
    assert service.stats(judge).pending == 3
    assert sum(service.stats(judge).waiting.values()) == 3
    model.script = by_keyword
    service.advance(301)
    assert service.stats(judge).scored == 3
    assert service.stats(judge).waiting == {}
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
    assert service.stats(judge).scored == 3
    assert service.stats(judge).failed == 0


def test_a_deleted_judge_makes_no_more_calls_and_leaves_nothing_to_inherit(service, model):
    judge = service.judge(continuous=True)
    service.send(good=3)
    old = service.verdicts(judge)[0]
    service.client.traces.send([{"input": str(n), "output": "a"} for n in range(5)])
    service.deliver("traces")
    service.client.judges.delete(judge.id)
    heir = service.judge(continuous=True)
    service.drain()
    assert len(model.calls) == 3
    assert service.stats(heir).seen == 0
    assert service.client.traces.get("t0").verdicts == []
    assert service.client.verdicts.get(old.id) == old


def test_calls_that_wait_their_turn_stop_when_the_judge_is_deleted(local, model):
    local.configure(concurrency=1)
    judge = local.judge(continuous=True)
    evaluations = local.stack.store.workspace(judge.project_id).evaluations

    def until_the_others_are_stopped(call):
        local.client.judges.delete(judge.id)
        rows = partial(evaluations.live, judge.id, [f"t{n}" for n in range(25)])
        eventually(lambda: sum(row.failure is not None for row in rows().values()) == 24)
        return by_keyword(call)

    model.script = until_the_others_are_stopped
    local.send(good=25)
    assert len(model.calls) == 1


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
    assert local.stats(judge).scored == 1
    assert local.stats(judge).skipped == {"own_call": 1}


def test_a_session_is_judged_when_idle_and_again_if_it_resumes(service, model):
    judge = service.judge(continuous=True, prompt="{{conversation}}", settings={"scope": "session"})
    model.script = lambda call: {"reason": "r", "answer": "fixed, thanks" in call.prompt}
    for turn, said in enumerate(["help", "still broken", "still broken"]):
        post(service, {"id": f"t{turn}", "input": said, "output": "try this", "metadata": {"session.id": "s"}})
        service.advance(600)
    assert model.calls == []
    service.advance(301)
    assert service.stats(judge).pass_rate == 0
    assert model.calls[0].prompt.count("still broken") == 2
    for _ in range(2):
        post(service, {"id": "t3", "input": "fixed, thanks", "output": "good", "session_id": "s"})
        service.advance(901)
    assert service.stats(judge).seen == 1
    assert service.stats(judge).pass_rate == 1
    assert len(service.verdicts(judge)) == 2
    assert len(model.calls) == 2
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


def test_a_quick_judge_finishes_the_traces_that_a_slow_one_is_stuck_on(served, model):
    release, client = threading.Event(), served.client
    model.script = lambda call: [call.prompt.startswith("slow") and release.wait(60), by_keyword(call)][1]
    _, quick = (
        client.judges.create(
            name, type="binary", prompt=name + " {{input}}", evaluation_settings={"mode": "continuous"}
        )
        for name in ("slow", "quick")
    )
    client.traces.send([{"input": str(n), "output": "a " * 49_000} for n in range(200)])
    eventually(lambda: client.judges.stats(quick.id).scored == 200, seconds=30)
    release.set()


def test_a_paid_reply_with_no_answer_is_a_failure_and_not_an_outage(local, model):
    judge = local.judge(continuous=True)
    model.says(Refused(200, body={"choices": [], "usage": {"prompt_tokens": 9}}))
    local.send(good=1)
    assert local.stats(judge).failures == {"unreadable_reply": 1}
    assert local.stats(judge).cost_usd is None
    assert len(model.calls) == 2


def test_a_trace_that_comes_in_many_pieces_is_judged_at_its_first_and_once_it_is_quiet(local, model):
    local.configure(settle_seconds=3)
    judge = local.judge(continuous=True)
    for piece in range(40):
        post(local, {"id": "t", "input": "q", "output": f"so far {piece}"})
        local.advance(1)
    local.advance(4)
    assert len(model.calls) == 2
    assert "so far 39" in model.calls[1].prompt
    assert local.stats(judge).scored == 1


def test_a_trace_dated_in_the_future_is_in_no_range_and_not_in_health(service, model):
    judge = service.judge(continuous=True)
    model.says("no verdict")
    service.send(good=5, timestamp=time.time() + 70 * 365 * 86_400)
    assert [service.stats(judge, range=each).seen for each in ("15m", "24h", "30d", "all")] == [0, 0, 0, 5]
    assert service.stats(judge).health.status == "idle"
    assert service.judge(continuous=True).projected_daily.traces_per_day == 0
