"""Which answer is good. The scripted model answers no to text that says BAD, and yes to the rest."""

import csv
import io
import json
import re

import pytest

from judgestack import InvalidRequestError, gate, manifest
from judgestack_core.domain.judges.verdict_types import Binary
from judgestack_core.files.labels import read_labels
from tests.support.model import DRAFTED, by_keyword

LEAKED = {"pass_on": "no", "outcomes": {"yes": "leaked", "no": "kept private"}}
INPUTS = {"user_message": "q", "agent_response": "a"}


def test_a_yes_that_is_bad_does_not_pass(service):
    judge = service.judge(continuous=True, **LEAKED)
    service.send(good=3, bad=1)
    verdict = service.client.judges.evaluate(judge.id, INPUTS)
    assert verdict.passed is False
    assert verdict.answer == "yes"
    assert verdict.outcome == "leaked"
    assert verdict.value is True
    assert service.stats(judge).pass_rate == 0.25
    assert [each.trace_id for each in service.verdicts(judge, passed=True)] == ["t3"]


def test_past_verdicts_and_rates_follow_a_change_while_answers_labels_and_behaviors_stay(service, model):
    client, judge = service.client, service.judge(continuous=True)
    behavior = client.behaviors.create(name="Seen", judge_id=judge.id)
    service.send(good=30, bad=10)
    drawn = client.labels.draw(judge.id, 40)
    client.labels.add(judge.id, [{"trace_id": each.trace_id, "value": "BAD" not in each.prompt} for each in drawn])
    before, labels, calls = service.stats(judge), client.labels.list(judge.id), len(model.calls)

    client.judges.update(judge.id, pass_on="no")
    service.advance(1)

    after = service.stats(judge)
    assert before.pass_rate == 0.75
    assert before.corrected.pass_rate == 0.75
    assert after.pass_rate == 0.25
    assert after.corrected.pass_rate == 0.25
    assert after.series[0].pass_rate == 0.25
    assert after.corrected.interval == pytest.approx([1 - bound for bound in before.corrected.interval[::-1]])
    assert service.stats(judge, version=1).pass_rate == 0.25
    assert client.judges.alignment(judge.id).corrected.pass_rate == 0.25
    assert client.judges.alignment(judge.id).status == "trusted"
    assert client.labels.list(judge.id) == labels
    assert client.behaviors.stats(behavior.id).detected == 30
    (verdict,) = client.traces.get("t0").verdicts
    assert verdict.answer == "yes"
    assert verdict.passed is False
    exported = csv.DictReader(io.StringIO(client.verdicts.export(judge.id, trace_id="t0").items[0]))
    assert [(row["answer"], row["passed"]) for row in exported] == [("yes", "false")]
    assert len(model.calls) == calls
    assert client.judges.evaluate(judge.id, INPUTS, version=1).passed is False


@pytest.mark.parametrize("ending", ["deleted", "made a score judge"])
def test_a_bad_verdict_stays_bad_when_its_judge_is_no_longer_there_to_say(service, ending):
    judge = service.judge(**LEAKED)
    verdict = service.client.judges.evaluate(judge.id, INPUTS)
    if ending == "deleted":
        service.client.judges.delete(judge.id)
    else:
        assert service.client.judges.update(judge.id, type="score").pass_on is None
    assert service.client.verdicts.get(verdict.id).passed is False


def test_a_change_names_the_alerts_that_it_turns_and_no_others(service, inbox):
    client, judge = service.client, service.judge(continuous=True)
    options = [{"name": "vague", "value": False}]
    behavior = client.behaviors.create(name="b", judge_id=judge.id, options=options)
    turned = ["passed == false", "pass_rate < 0.9", "fail_rate > 0.1"]
    for condition in [*turned, "answer == yes", "rate(no) > 0.1", "status == failed", "health != ok"]:
        client.alerts.create(name=condition, judge_id=judge.id, condition=condition, webhook_url=inbox.url)
    for condition in ("option == vague", "rate(vague) > 0.1"):
        client.alerts.create(name=condition, behavior_id=behavior.id, condition=condition, webhook_url=inbox.url)

    assert client.judges.update(judge.id, name="Renamed").turned_alerts == []
    assert [each.name for each in client.judges.update(judge.id, pass_on="no").turned_alerts] == turned
    assert [each.name for each in client.judges.restore(judge.id, 1).turned_alerts] == turned


@pytest.mark.parametrize("condition", ["passed == false", "pass_rate < 0.9", "answer == leaked", "rate(yes) > 0.1"])
def test_an_alert_fires_on_the_bad_answer_and_its_message_says_so(local, inbox, condition):
    judge = local.judge(continuous=True, **LEAKED)
    channels = {"webhook_url": f"{inbox.url}/hook", "slack_webhook_url": f"{inbox.url}/slack"}
    local.client.alerts.create(name="n", judge_id=judge.id, condition=condition, **channels)
    local.send(bad=10, prefix="private")
    local.advance(1)
    assert inbox.received == []
    local.send(good=10, prefix="leak")
    local.advance(1)
    examples = inbox.bodies()[0]["data"]["examples"]
    assert {(each["trace_id"][:4], each["passed"], each["value"]) for each in examples} == {("leak", False, True)}
    assert "not passed (leaked)" in json.dumps(inbox.bodies("/slack"))


def test_a_gate_holds_a_pinned_version_to_the_current_pass_on(local):
    judge = local.client.judges.update(local.judge().id, pass_on="no")
    (result,) = gate.run_gate(local.client, [{"input": "q", "output": "a"}], f"{judge.id}@1: pass_rate >= 0.9")
    assert result.problem == "0 misses pass_rate >= 0.9"


def test_stratix_is_told_that_the_bad_answer_failed(local):
    judge, (trace_id,) = local.judge(), local.send(good=1)
    organization = local.http.get("/api/v1/organizations").json()["data"]
    base = f"/api/v1/organizations/{organization['id']}/projects/{organization['projects'][0]['id']}/trace-evaluations"
    made = local.http.post(base, json={"trace_id": trace_id, "judge_id": judge.id}).json()["data"]
    local.drain()
    local.client.judges.update(judge.id, pass_on="no")
    result = local.http.get(f"{base}/{made['id']}/results").json()["data"]
    assert result["passed"] is False
    assert result["score"] == 0


@pytest.mark.parametrize(
    ("written", "value"),
    [
        (True, True),
        ("yes", True),
        ("Leaked", True),
        (0, False),
        ("kept private", False),
        ("pass", False),
        ("fail", True),
    ],
)
def test_a_labels_true_means_yes_and_its_pass_means_the_good_answer(local, written, value):
    judge, (trace_id,) = local.judge(**LEAKED), local.send(good=1)
    assert local.client.labels.add(judge.id, [{"trace_id": trace_id, "value": written}]).labels[0].value is value


def test_a_column_called_passed_is_read_through_pass_on():
    file = io.BytesIO(b"trace_id,passed,answer\na,true,no\nb,false,\nc,true,yes\n")
    first, second, third = read_labels(file, Binary("no"))
    assert first.fields["value"] is False
    assert second.fields["value"] is True
    assert third.problem == "passed is true but answer is yes; correct both, or remove one column"


@pytest.mark.parametrize("written", ["no", "No", "false", "'no'"])
def test_a_yaml_file_sets_and_unsets_both_fields(local, inbox, tmp_path, written):
    file, plain = tmp_path / "judges.yaml", "judges:\n- name: Leak\n  type: binary\n  prompt: Is it so?\n"
    file.write_text(f"{plain}  pass_on: {written}\n  outcomes: {{yes: leaked, no: kept private}}\n")
    (made,) = manifest.apply(local.client, file)
    assert local.client.judges.get(made.id).model_dump(include=set(LEAKED)) == LEAKED
    assert [each.action for each in manifest.apply(local.client, file)] == ["unchanged"]
    local.client.alerts.create(name="Leaks", judge_id=made.id, condition="passed == false", webhook_url=inbox.url)
    file.write_text(plain)
    (changed,) = manifest.apply(local.client, file)
    assert changed.note == "version 2; the alert 'Leaks' (passed == false) now watches for the opposite answer"
    assert local.client.judges.get(made.id).outcomes is None


def test_yes_and_no_may_come_as_the_booleans_that_yaml_libraries_make(local):
    judge = local.judge(pass_on=False, outcomes={True: "leaked", False: "kept private"})
    assert judge.model_dump(include=set(LEAKED)) == LEAKED


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"pass_on": "maybe"}, "pass_on: Input should be 'yes' or 'no'"),
        ({"outcomes": {"yes": "leaked"}}, "outcomes.no: Field required"),
        ({"outcomes": {"yes": "Same", "no": "same "}}, "yes and no need different names"),
        ({"outcomes": {"yes": "no", "no": "fine"}}, "cannot be named as its opposite"),
        ({"outcomes": {"yes": "Fail", "no": "pass"}}, "use pass_on to say"),
        ({"outcomes": {"yes": "0", "no": "1"}}, "cannot be named as its opposite"),
        ({"type": "score", "pass_on": "no"}, "pass_on and outcomes are for binary judges"),
    ],
)
def test_bad_settings_are_refused_by_name(local, fields, message):
    with pytest.raises(InvalidRequestError, match=re.escape(message)):
        local.judge(**fields)


def test_a_draft_says_which_answer_is_good_and_names_both(local, model):
    drafted = {"name": "Rude", "question": "Is it rude?", **DRAFTED}
    model.script = lambda call: drafted if "You design a judge" in call.system else by_keyword(call)
    local.send(good=1)
    judge = local.finish(local.client.judges.draft("rude replies")).result["judge"]
    assert judge["pass_on"] == "no"
    assert judge["outcomes"] == {"yes": "is so", "no": "is not"}


@pytest.mark.parametrize("condition", ["answer == leaked", "outcome = Leaked", "rate(leaked) > 0.1"])
def test_an_alert_on_an_outcome_follows_the_answer_through_a_rename(local, inbox, condition):
    judge = local.judge(continuous=True, **LEAKED)
    local.client.alerts.create(name="n", judge_id=judge.id, condition=condition, webhook_url=f"{inbox.url}/hook")
    local.client.judges.update(judge.id, outcomes={"yes": "exposed", "no": "kept"})
    local.send(good=10)
    local.advance(1)
    assert len(inbox.bodies()) == 1


def test_a_window_carries_on_through_a_change_of_pass_on_and_can_recover(local, inbox):
    judge = local.judge(continuous=True)
    for condition in ("pass_rate < 0.5", "rate(no) > 0.5"):
        local.client.alerts.create(name="n", judge_id=judge.id, condition=condition, webhook_url=f"{inbox.url}/hook")
    local.send(bad=30)
    local.advance(1)
    local.client.judges.update(judge.id, pass_on="no")
    local.advance(1)
    assert [each["type"] for each in inbox.bodies()] == ["alert.fired", "alert.fired", "alert.recovered"]
    assert [each.status for each in local.client.alerts.list() if each.condition.startswith("rate")] == ["firing"]
    assert local.stats(judge).health.status == "ok"


@pytest.mark.parametrize("other", ["label", "value", "answer"])
def test_columns_that_contradict_each_other_are_refused(other):
    (row,) = read_labels(io.BytesIO(f"trace_id,passed,{other}\nt,true,yes\n".encode()), Binary("no"))
    assert "correct both" in row.problem
