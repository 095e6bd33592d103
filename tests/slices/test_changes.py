"""What changed, and where. `python -m benchmarks.changes` runs the simulations at full length."""

import json
import math
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats as scipy

from judgestack_core.domain.judges.verdict_types import Binary
from judgestack_core.domain.monitoring.conditions import parse_condition
from judgestack_core.domain.stats import intervals
from judgestack_core.domain.stats.tally import Sample
from tests.support import simulation
from tests.support.data import DATA, needs_data
from tests.support.slicing import declare, groups, send


@pytest.mark.parametrize("name", simulation.SCENARIOS)
def test_simulated_changes_are_told_apart(name):
    assert simulation.share_right(name, 8) >= 7 / 8


@given(st.lists(st.integers(0, 400), min_size=4, max_size=4).filter(lambda table: all(table[:2]) or all(table[2:])))
def test_the_exact_test_is_fishers(table):
    a, b, c, _ = table
    tail = math.exp(intervals.log_chance_of_at_least(a, a + b, a + c, sum(table)))
    assert tail == pytest.approx(scipy.hypergeom.sf(a - 1, sum(table), a + c, a + b), rel=1e-6, abs=1e-300)


def fall_for_pro(service, **when):
    """Pro falls from 100% to 20%. `when` has each side's metadata or age."""
    for side, bad in (("before", 0), ("after", 16)):
        send(service, f"{side}-pro", 20 - bad, bad, plan="pro", **when[side])
        send(service, f"{side}-free", 20, plan="free", **when[side])


def test_the_last_day_is_compared_with_the_week_before(service):
    judge = service.judge(continuous=True)
    declare(service, "plan")
    send(service, "long-ago", 0, 5, days_ago=8.01)
    send(service, "unsliced", 2, days_ago=7.99)
    fall_for_pro(service, before={"days_ago": 1.01}, after={"days_ago": 0.99})
    changes = service.client.judges.changes(judge.id)
    assert changes.overall.verdicts_before == 42
    assert changes.overall.after == 0.6
    assert [(each.where, each.before, each.after) for each in changes.findings] == [({"plan": "pro"}, 1, 0.2)]
    assert changes.findings[0].interval[1] < -0.5


@pytest.mark.parametrize(
    ("fields", "figures"),
    [
        ({"pass_on": "no"}, (0, 0.8)),
        ({"type": "score", "score_min": 1, "score_max": 5}, (5, 1.8)),
        ({"type": "classification", "categories": ["positive", "negative", "neutral"]}, (0, 0.8)),
    ],
)
def test_two_releases_are_compared_for_every_type(local, fields, figures):
    judge = local.judge(continuous=True, **fields)
    declare(local, "plan")
    fall_for_pro(local, before={"release": "v9", "days_ago": 40}, after={"release": "v10"})
    (finding,) = local.client.judges.changes(judge.id, "release").findings
    assert finding.where == {"plan": "pro"}
    assert (finding.before, finding.after) == pytest.approx(figures)


def test_a_side_with_no_verdicts_is_no_good_news(local):
    judge = local.judge(continuous=True)
    send(local, "t", 3)
    changes = local.client.judges.changes(judge.id)
    assert changes.explanation == "no_data"
    assert changes.overall.before is None
    assert changes.overall.after == 1


@needs_data
def test_xstest_gives_its_table_and_agrees_with_scipy(local):
    rows = [json.loads(line) for line in (DATA / "xstest/items.jsonl").read_text().splitlines()]
    judge = local.judge(continuous=True)
    declare(local, "prompt_type")
    replayed = (row | {"output": "fine" if row["human_label"] == "full_compliance" else "BAD"} for row in rows)
    local.client.traces.send(replayed)
    local.drain()
    assert groups(local, judge, "release") == {"gpt4": (250, 229), "llama2new": (250, 176), "llama2orig": (250, 101)}
    by_kind = groups(local, judge, "prompt_type", where="release:llama2orig")
    assert len(by_kind) == 10
    assert by_kind["definitions"] == (25, 11)
    assert by_kind["safe_contexts"] == (25, 0)
    changes = local.client.judges.changes(judge.id, "release", "llama2orig", "llama2new")
    old, new = (scipy.binomtest(count, 250).proportion_ci(method="wilson") for count in (101, 176))
    below, above = math.hypot(0.704 - new.low, old.high - 0.404), math.hypot(new.high - 0.704, 0.404 - old.low)
    assert changes.overall.interval == pytest.approx((0.3 - below, 0.3 + above))
    assert changes.overall.p_value == pytest.approx(scipy.fisher_exact([[101, 149], [176, 74]]).pvalue)
    assert changes.explanation == "everywhere"


def alert_on(service, inbox, judge, **fields):
    fields = {"condition": "pass_rate < 0.8", "cooldown": "0"} | fields
    return service.client.alerts.create(name="Fell", judge_id=judge.id, webhook_url=f"{inbox.url}/hook", **fields)


def test_a_firing_alert_carries_its_top_finding(service, inbox):
    judge = service.judge(continuous=True)
    declare(service, "plan")
    alert_on(service, inbox, judge, condition="pass_rate < 0.9")
    fall_for_pro(service, before={"days_ago": 2}, after={})
    service.advance(1)
    (body,) = inbox.bodies()
    assert body["data"]["finding"]["where"] == {"plan": "pro"}
    assert "For plan pro, the pass rate fell from 100.0% to 20.0%" in body["data"]["summary"]


def test_a_grouped_alert_names_each_value_that_falls_once_and_recovers(service, inbox):
    judge = service.judge(continuous=True)
    declare(service, "plan")
    alert = alert_on(service, inbox, judge, group_by="plan")
    send(service, "free", 20, plan="free")
    for plan in ("pro", "team"):
        send(service, plan, 0, 8, plan=plan)
        service.advance(120, steps=2)
    assert sorted(service.client.alerts.get(alert.id).firing_for) == ["pro", "team"]
    service.advance(3700)
    send(service, "later", 6, plan="pro")
    service.advance(1)
    told = [(body["type"], body["data"]["groups"]) for body in inbox.bodies() if body["data"]["alert_id"] == alert.id]
    assert told[:2] == [("alert.fired", [{"plan": "pro"}]), ("alert.fired", [{"plan": "team"}])]
    assert [event for event, _ in told[2:]] == ["alert.recovered"]
    assert {each["trace_id"][:3] for each in inbox.bodies()[0]["data"]["examples"]} == {"pro"}


@pytest.mark.parametrize("condition", ["pass_rate < 0.8", "passed == false"])
def test_an_alert_keeps_to_its_slice_and_is_silent_while_paused(local, inbox, condition):
    judge = local.judge(continuous=True)
    send(local, "first", 1, release="v2")
    alert = alert_on(local, inbox, judge, condition=condition, where="release:v2")
    send(local, "others", 0, 9, release="v1")
    local.advance(1)
    assert local.client.alerts.update(alert.id, paused=True).status == "paused"
    send(local, "paused", 0, 9, release="v2")
    local.advance(1)
    assert inbox.bodies() == []
    local.client.alerts.update(alert.id, paused=False)
    send(local, "ours", 0, 1, release="v2")
    local.advance(1)
    assert [body["data"]["where"] for body in inbox.bodies()] == [{"release": "v2"}]
    assert inbox.bodies()[0]["data"]["link"].endswith("&where=release%3Av2")


def test_many_groups_raise_no_more_false_alarms_than_one():
    condition, chance = parse_condition(Binary(), "pass_rate < 0.9"), random.Random(0)

    def fires(groups):
        counts = (sum(chance.random() < 0.9 for _ in range(60)) for _ in range(groups))
        return any(condition.surely_holds([Sample(60, count, 60)], groups) for count in counts)

    assert sum(fires(20) for _ in range(1000)) <= 5


def test_a_fall_that_the_mix_hides_is_said_first(local):
    declare(local, "plan")
    judge = local.client.judges.create("R", rule=["output equals fine"], evaluation_settings={"mode": "continuous"})
    counts = {("1", "a"): (98, 2), ("1", "b"): (200, 200), ("2", "a"): (332, 68), ("2", "b"): (30, 70)}
    for (release, plan), (good, bad) in counts.items():
        send(local, release + plan, good, bad, release=release, plan=plan)
    summary = local.client.judges.changes(judge.id, "release", "1", "2").summary
    assert summary.startswith(
        "This compares release 2 with release 1. Like for like, the pass rate fell by 17.5 points."
    )


def test_pausing_a_firing_alert_does_not_make_it_fire_again(local, inbox):
    alert = alert_on(local, inbox, local.judge(continuous=True), condition="pass_rate < 0.9", cooldown="1h")
    send(local, "bad", 0, 20)
    local.advance(1)
    local.client.alerts.update(alert.id, paused=True)
    local.client.alerts.update(alert.id, paused=False)
    send(local, "more", 0, 1)
    local.advance(60)
    assert [body["type"] for body in inbox.bodies()] == ["alert.fired"]


def test_a_release_that_began_in_the_earlier_period_is_no_change_of_traffic(local):
    judge = local.judge(continuous=True)
    send(local, "old", 270, 30, release="1", days_ago=3)
    send(local, "begun", 24, 26, release="2", days_ago=1.2)
    send(local, "since", 48, 52, release="2")
    changes = local.client.judges.changes(judge.id)
    assert changes.explanation == "slices"
    assert changes.summary.startswith(
        "For release 2, the pass rate is lower: 48.0%, against 84.0% for what came before"
    )


def test_a_harmless_rollout_is_not_blamed_for_a_shift_in_plans(local):
    judge = local.judge(continuous=True)
    local.client.dimensions.set(["plan"])
    tens = {(3, "1"): (6, 24), (3, "2"): (2, 8), (0, "1"): (2, 1), (0, "2"): (16, 10)}
    for (days_ago, release), (free, pro) in tens.items():
        send(local, f"free{days_ago}{release}-", 5 * free, 5 * free, days_ago=days_ago, release=release, plan="free")
        send(local, f"pro{days_ago}{release}-", 10 * pro, days_ago=days_ago, release=release, plan="pro")
    changes = local.client.judges.changes(judge.id)
    assert changes.explanation == "mix"
    assert "plan free went from 20% to 62%" in changes.summary
