"""Every rate can be sliced, and the slices add up whatever happens to the traces."""

import csv
import io
import random
from collections import Counter

import pytest
from scipy.stats import binomtest

from judgestack.errors import InvalidRequestError
from judgestack_core.domain import limits
from judgestack_core.domain.access import DEFAULT_WORKSPACE
from judgestack_core.store.slices import segments
from tests.support.remains import holds
from tests.support.scoring import post
from tests.support.slicing import declare, groups, send
from tests.support.spans import USER, chat
from tests.support.spans import send as send_spans


@pytest.fixture
def always_compacting(monkeypatch):
    monkeypatch.setattr(segments, "ITEMS_BETWEEN_COMPACTIONS", 1)


@pytest.mark.parametrize("compacting", [False, True])
def test_one_dimension_groups_while_another_filters(service, request, compacting):
    if compacting:
        request.getfixturevalue("always_compacting")
    judge = service.judge(continuous=True)
    declare(service, "plan")
    send(service, "a", 6, 2, release="v1", plan="pro")
    send(service, "b", 1, 3, release="v2", plan="pro")
    send(service, "c", 2, 0, release="v2")
    send(service, "d", 3, 1)
    assert groups(service, judge, "plan") == {"pro": (12, 7), None: (6, 5)}
    assert groups(service, judge, "release", where="plan:pro") == {"v1": (8, 6), "v2": (4, 1)}
    assert groups(service, judge, "release", where={"plan": None}) == {"v2": (2, 2), None: (4, 3)}
    stats = service.stats(judge, where=["plan:pro", "release:v2"], group_by="plan")
    assert stats.groups[0].interval == pytest.approx(binomtest(1, 4).proportion_ci())
    assert stats.cost_usd == pytest.approx(service.stats(judge).cost_usd * 4 / 18)
    assert sum(point.scored for point in stats.series) == 4


def test_a_new_key_is_counted_over_stored_verdicts_with_no_model_call(service, model):
    judge = service.judge(continuous=True)
    send(service, "a", 3, 1, plan="pro", release="v1")
    send(service, "b", 0, 2, plan="free")
    assert [each.key for each in service.client.dimensions.get().suggested] == ["plan"]
    cost, declared = service.stats(judge).cost_usd, service.client.dimensions.set(["metadata.plan", "release"])
    assert declared.keys == ["plan"]
    assert service.stats(judge, group_by="plan").recounting.job_id == declared.job_id
    assert groups(service, judge, "plan") == {None: (6, 3)}
    assert service.finish(service.client.jobs.get(declared.job_id)).done == 6
    assert groups(service, judge, "plan") == {"pro": (4, 3), "free": (2, 0)}
    assert service.stats(judge, group_by="plan").recounting is None
    assert service.stats(judge, where="plan:free").cost_usd == pytest.approx(cost / 3)
    assert service.verdicts(judge, trace_id="a0")[0].dimensions == {"plan": "pro", "release": "v1"}
    assert len(model.calls) == 6


def test_a_key_that_is_declared_while_traces_wait_reaches_them(local):
    judge = local.judge(continuous=True)
    local.client.traces.send([{"id": "t", "input": "q", "output": "a", "metadata": {"plan": "pro"}}])
    local.deliver("traces")
    declare(local, "plan")
    assert groups(local, judge, "plan") == {"pro": (1, 1)}


def test_a_late_piece_moves_a_verdict_to_its_slice_without_another_call(service, model):
    judge = service.judge(continuous=True)
    send(service, "t", 1)
    for release in ("v1", "v2"):
        post(service, {"id": "t0", "metadata": {"release": release}})
        assert groups(service, judge, "release") == {release: (1, 1)}
    assert len(model.calls) == 1


def test_skips_and_backfills_are_in_their_slices(local):
    send(local, "a", 2, 1, release="v1")
    judge = local.judge(continuous=True)
    post(local, {"input": "q", "error": "down", "metadata": {"release": "v2"}})
    local.finish(local.client.judges.backfill(judge.id))
    local.client.judges.update(judge.id, prompt="Edited {{output}}")
    local.finish(local.client.judges.backfill(judge.id))
    assert groups(local, judge, "release") == {"v1": (3, 2), "v2": (1, 0)}
    assert local.stats(judge, where="release:v2").skipped == {"agent_error": 1}
    assert local.stats(judge, where="release:v1", version=1).scored == 3


def test_the_built_in_dimensions_come_from_the_conventions(local):
    title = chat([{"role": "user", "content": "Write a title for this conversation"}], "Weather")
    spans = [chat([USER], "Warm"), title]
    for span, model in zip(spans, ("large", "small"), strict=True):
        span |= {"gen_ai.request.model": model}
    root = {"service.version": "1.10", "deployment.environment.name": "prod"}
    send_spans(local, root, *spans)
    (trace,) = local.client.traces.list().items
    assert local.client.traces.get(trace.id).dimensions == {"release": "1.10", "environment": "prod", "model": "large"}


def test_lists_exports_and_behaviors_take_a_slice(local):
    judge = local.judge(continuous=True)
    behavior = local.client.behaviors.create(name="Good", judge_id=judge.id)
    send(local, "a", 2, 1, release="v1, the first: 'a'")
    send(local, "b", 0, 2, release="=v2")
    assert len(local.verdicts(judge, where="release:v1, the first: 'a'", counted=True)) == 3
    assert {each.id for each in local.client.traces.list(where="release:=v2").items} == {"b0", "b1"}
    exported = local.client.verdicts.export(judge.id, where="release:=v2").items[0]
    assert [row["dimensions.release"] for row in csv.DictReader(io.StringIO(exported))] == ["'=v2"] * 2
    found = local.client.behaviors.stats(behavior.id, group_by="release").groups
    assert [(each.scored, each.detected) for each in found] == [(3, 2), (2, 0)]


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("judges/{}/stats?group_by=plan", "known dimensions are release, environment, model"),
        ("judges/{}/stats?where=plan:pro", "'plan' is not a dimension"),
        ("judges/{}/stats?where=v1", "KEY:VALUE"),
        ("judges/{}/stats?where=release:v9", "known values are v1"),
        ("judges/{}/stats?where=release:v1&where=release:v1", "each key once"),
        ("judges/{}/verdicts?where=release:V1", "known values are v1"),
        ("judges/{}/changes?from=v1&to=v9", "known values are v1"),
        ("judges/{}/changes?dimension=release", "fewer than two values"),
        ("traces?where=release:v9", "known values are v1"),
    ],
)
def test_an_unknown_key_or_value_is_refused_with_the_known_ones(local, path, message):
    judge = local.judge(continuous=True)
    send(local, "a", 1, release="v1")
    response = local.http.get(f"/v1/{path.format(judge.id)}")
    assert response.status_code in (400, 422)
    assert message in response.json()["error"]


def test_a_ninth_key_is_refused(local):
    with pytest.raises(InvalidRequestError, match="limit of 8"):
        local.client.dimensions.set(list("abcdefghi"))


def test_values_past_the_limit_count_as_other(service, monkeypatch):
    monkeypatch.setattr(limits, "DIMENSION_VALUES", 2)
    judge = service.judge(continuous=True)
    for release in "abcd":
        send(service, release, 1, release=release)
    assert groups(service, judge, "release") == {"a": (1, 1), "b": (1, 1), "(other)": (2, 2)}
    assert service.stats(judge, where="release:(other)").scored == 2
    assert len(service.verdicts(judge, where="release:(other)")) == 2


@pytest.mark.usefixtures("always_compacting")
@pytest.mark.parametrize("cause", ["erasure", "retention"])
def test_a_value_goes_with_its_last_trace_and_its_counts_stay(service, inbox, cause):
    judge, sessions = service.judge(continuous=True), service.judge(continuous=True, settings={"scope": "session"})
    declare(service, "account", "plan")
    send(service, "a", 0, 12, user_id="ada", account="ada@example.com", plan="pro", session_id="s")
    service.client.alerts.create(
        name="n", judge_id=judge.id, condition="pass_rate < 0.9", group_by="account", webhook_url=f"{inbox.url}/hook"
    )
    service.advance(1000, steps=2)
    service.advance(2 * 86_400)
    service.client.traces.send([{"input": "q", "output": "a", "metadata": {"account": "bob", "plan": "pro"}}])
    service.drain()
    assert groups(service, sessions, "account") == {"ada@example.com": (1, 0)}
    if cause == "erasure":
        service.client.traces.erase_user("ada")
    else:
        service.configure(retention_days=1)
        service.advance(1)
    assert groups(service, judge, "account") == {"bob": (1, 1), "(other)": (12, 0)}
    assert groups(service, judge, "plan") == {"pro": (13, 1)}
    assert not holds(service, "ada@example.com")


def test_a_key_that_is_removed_leaves_no_value_outside_its_traces(local):
    judge = local.judge(continuous=True)
    declare(local, "plan")
    send(local, "a", 2, plan="pro")
    declare(local)
    assert local.verdicts(judge)[0].dimensions == {}
    assert local.stack.store.workspace(judge.project_id).dimensions.names("plan") == {}
    declare(local, "plan")
    assert groups(local, judge, "plan") == {"pro": (2, 2)}


@pytest.mark.parametrize("seed", range(3))
def test_slices_match_the_traces_through_any_history(local, monkeypatch, seed):
    monkeypatch.setattr(segments, "ITEMS_BETWEEN_COMPACTIONS", 4)
    chance, judge, truth = random.Random(seed), local.judge(continuous=True), {}
    for step in range(40):
        ids = {f"t{chance.randrange(60)}" for _ in range(8)}
        for trace_id in ids:
            truth[trace_id] = (chance.choice(["a", "b", None]), chance.choice(["fine", "BAD"]))
        pieces = [{"id": each, "input": "q", "output": truth[each][1], "step": step} for each in ids]
        local.client.traces.send([piece | {"metadata": {"plan": truth[piece["id"]][0]}} for piece in pieces])
        local.deliver(chance.choice(["traces", "scoring"]))
        if step % 13 == 12:
            local.drain()
            local.client.dimensions.set([["plan"], [], ["plan"]][step // 13])
        if step > 38:
            local.drain()
            local.client.traces.delete(chance.choice(sorted(truth)))
    seen, passed = Counter(plan for plan, _ in truth.values()), Counter(truth.values())
    assert groups(local, judge, "plan") == {plan: (count, passed[plan, "fine"]) for plan, count in seen.items()}


def test_the_command_line_declares_groups_and_compares(local, cli):
    judge = local.judge(continuous=True)
    declare(local, "plan")
    for release, bad in (("v1", 0), ("v2", 15)):
        send(local, f"{release}a", 20 - bad, bad, release=release, plan="pro", region="eu")
        send(local, f"{release}b", 20, release=release, plan="free")
    assert "region" in cli("dimensions list")
    assert cli(f"judges stats {judge.id} --where plan:pro --group-by release --json")["seen"] == 40
    assert "free" in cli("judges stats Good --group-by plan")
    assert "For plan pro, the pass rate fell from 100.0% to 25.0%" in cli("judges changes Good --from v1 --to v2")


def test_an_erased_value_that_comes_again_starts_afresh(service):
    declare(service, "user_id")
    judge = service.judge(continuous=True)
    send(service, "a", 1, 2, user_id="ann")
    service.stack.store.workspace(DEFAULT_WORKSPACE).slices.compact(judge.id)
    send(service, "b", 1, user_id="ann")
    send(service, "c", 1, user_id="bob")
    service.client.traces.erase_user("ann")
    send(service, "d", 1, user_id="ann")
    assert groups(service, judge, "user_id") == {"(other)": (4, 2), "ann": (1, 1), "bob": (1, 1)}
