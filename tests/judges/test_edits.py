"""An edit keeps together what asks the same thing, and keeps apart what does not."""

import time

import pytest

from judgestack.errors import InvalidRequestError
from judgestack_core.domain.judges.judge import TIERS
from judgestack_core.providers.catalog import Catalog
from judgestack_core.providers.config import ModelsConfig
from tests.support import model as scripted
from tests.support.labelling import ALWAYS_PASS, label, labelled_judge
from tests.support.service import PROMPT


def alert_on(service, judge, inbox, condition="pass_rate < 0.9", **more):
    return service.client.alerts.create(
        name="a", judge_id=judge.id, condition=condition, webhook_url=f"{inbox.url}/hook", **more
    )


def events(inbox):
    return [each["type"].removeprefix("alert.") for each in inbox.bodies()]


def test_a_rate_covers_the_versions_that_ask_the_same_thing(service):
    judge = service.judge(continuous=True)
    update, stats = service.client.judges.update, service.client.judges.stats
    service.send(good=2, prefix="a")
    update(judge.id, name="Renamed", outcomes={"yes": "fine", "no": "poor"})
    service.send(good=2, prefix="b")
    assert stats(judge.id).scored == 4
    assert stats(judge.id).changes == []
    update(judge.id, prompt=f"Another question. {PROMPT}")
    service.send(bad=4, prefix="c")
    found = stats(judge.id)
    assert found.seen == 4
    assert found.pass_rate == 0
    assert [each.version for each in found.changes] == [3]
    assert sum(each.scored for each in found.other_versions) == 4
    assert stats(judge.id, all_versions=True).pass_rate == 0.5
    service.client.judges.restore(judge.id, 1)
    assert stats(judge.id).scored == 4
    assert stats(judge.id).pass_rate == 1


def test_only_a_new_question_starts_a_new_window_and_the_alert_says_so(service, inbox):
    judge = service.judge(continuous=True)
    alert = alert_on(service, judge, inbox)
    service.send(bad=10)
    service.advance()
    service.client.judges.update(
        judge.id, name="Renamed", evaluation_settings={"sampling_rate": 0.9, "daily_budget_usd": 5}
    )
    service.advance()
    assert service.client.alerts.get(alert.id).status == "firing"
    assert service.client.judges.stats(judge.id).health.status == "ok"
    service.client.judges.update(judge.id, prompt=f"Another question. {PROMPT}")
    service.advance(60, steps=2)
    found = service.client.alerts.get(alert.id)
    assert found.status == "no_data"
    assert "started afresh" in found.detail
    assert events(inbox) == ["fired", "restarted"]


def test_a_cooldown_holds_back_the_message_and_never_the_status(local, inbox):
    judge = local.judge(continuous=True)
    alert = alert_on(local, judge, inbox, "pass_rate < 0.7", cooldown="30m")
    for prefix, counts in {"a": (0, 10), "b": (40, 0), "c": (0, 100)}.items():
        local.send(*counts, prefix)
        local.advance(60)
    assert local.client.alerts.get(alert.id).status == "firing"
    assert events(inbox) == ["fired", "recovered"]
    local.advance(1800, steps=2)
    assert events(inbox) == ["fired", "recovered", "fired"]


@pytest.mark.parametrize(
    "change", [{"categories": ["positive", "neutral", "mixed"][::-1]}, {"evaluation_settings": {"mode": "on_demand"}}]
)
def test_an_alert_that_can_no_longer_fire_says_why_once(local, inbox, change):
    categories = ["positive", {"name": "negative", "description": "upset"}]
    judge = local.judge(continuous=True, type="classification", categories=categories)
    alert = alert_on(local, judge, inbox, "rate(negative) > 0.2")
    local.advance()
    local.client.judges.update(judge.id, **change)
    local.advance(60, steps=2)
    found = local.client.alerts.get(alert.id)
    assert found.status == "invalid"
    assert events(inbox) == ["invalid"]
    assert found.detail in inbox.bodies()[0]["data"]["summary"]


@pytest.mark.parametrize("name", ["Negative", "unhappy"])
def test_a_renamed_category_takes_its_labels_and_history_along(service, model, inbox, name):
    client = service.client
    judge = service.judge(continuous=True, type="classification", categories=["positive", "negative"])
    behavior = client.behaviors.create(name="b", judge_id=judge.id, categories=["negative"])
    alert = alert_on(service, judge, inbox, "rate(negative) > 0.05")
    ids = service.send(good=20, bad=10)
    client.labels.draw(judge.id, 30)
    label(service, judge, ids[:20], "positive")
    label(service, judge, ids[20:], "negative")
    client.judges.update(judge.id, categories=["positive", name])
    model.script = lambda call: {"reason": "r", "answer": name if "BAD" in call.prompt else "positive"}
    service.send(good=2, bad=1, prefix="later")
    service.advance()
    stats, alignment = service.stats(judge), client.judges.alignment(judge.id)
    assert stats.categories == {"positive": 22, name: 11}
    assert stats.corrected.categories[name].value == pytest.approx(1 / 3)
    assert alignment.status == "trusted"
    assert alignment.labels == 30
    assert {each.value for each in client.labels.list(judge.id).items} == {"positive", name}
    assert [each.category for each in service.verdicts(judge, category=name)] == [name] * 11
    assert client.behaviors.stats(behavior.id).detected == 11
    assert client.alerts.get(alert.id).status == "firing"


def test_a_former_name_can_come_back_but_cannot_be_given_to_another_category(local):
    judge = local.judge(type="classification", categories=["billing", "other"])
    update = local.client.judges.update
    update(judge.id, categories=["payments", "other"])
    assert update(judge.id, categories=["money", "other"]).former_names == {"billing": "money", "payments": "money"}
    with pytest.raises(InvalidRequestError, match="was renamed to 'money'"):
        update(judge.id, categories=["money", "other", "billing"])
    assert local.client.judges.restore(judge.id, 1).former_names == {"payments": "billing", "money": "billing"}
    assert update(judge.id, categories=[{"name": "shipping", "description": "parcels"}, "other"]).former_names == {}


def test_trust_does_not_pass_to_another_model(service, model):
    judge = labelled_judge(service, 12, 12)
    service.advance()
    assert service.client.judges.get(judge.id).alignment_status == "trusted"
    model.says(ALWAYS_PASS)
    service.stack.catalog = Catalog(ModelsConfig(), dict.fromkeys(TIERS, "openai/lenient"), model.environment)
    meanwhile = service.client.judges.alignment(judge.id)
    assert meanwhile.status == "uncalibrated"
    assert meanwhile.updating
    service.advance()
    assert service.client.judges.get(judge.id).alignment_status == "noisy"
    assert len(model.calls) == 2 * 24
    assert service.stats(judge).pass_rate == 0.5


def test_trust_does_not_outlive_a_providers_change_of_model(local, model, monkeypatch):
    judge = labelled_judge(local)
    wire_reply = scripted._wire_reply
    monkeypatch.setattr(scripted, "_wire_reply", lambda api, said: wire_reply(api, said) | {"model": "newer"})
    model.says(ALWAYS_PASS)
    local.send(good=2, prefix="later")
    local.send(good=2, prefix="last")
    assert local.client.judges.alignment(judge.id).status == "noisy"
    assert len(model.calls) == 30 + 4 + 30


def test_a_what_if_is_not_the_traces_verdict(service):
    judge = service.judge()
    ids = service.send(good=2)
    assert service.client.judges.evaluate(judge.id, {"agent_response": "BAD"}, trace_id=ids[0]).what_if
    label(service, judge, ids, True)
    service.drain()
    assert service.client.judges.alignment(judge.id).alignment == 1
    assert service.client.traces.get(ids[0]).verdicts == []


def test_another_model_behind_a_tier_starts_a_new_window(local, model, inbox):
    judge = local.judge(continuous=True)
    alert = alert_on(local, judge, inbox)
    local.send(bad=30, timestamp=time.time() - 120)
    local.advance()
    local.stack.catalog = Catalog(ModelsConfig(), dict.fromkeys(TIERS, "openai/lenient"), model.environment)
    local.advance(steps=2)
    assert events(inbox) == ["fired", "restarted"]
    found = local.client.alerts.get(alert.id)
    assert found.status == "no_data"
    assert "model is now lenient" in found.detail


def test_an_alert_on_a_judge_that_samples_nothing_says_so(local, inbox):
    judge = local.judge(continuous=True)
    alert_on(local, judge, inbox)
    local.client.judges.update(judge.id, evaluation_settings={"sampling_rate": 0})
    local.advance()
    assert events(inbox) == ["invalid"]
