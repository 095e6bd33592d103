"""Trust is not to be had by the choice of labels, by failing, or by timing."""

import time

import pytest

from judgestack.gate import checks as gate
from judgestack.gate import rows as gate_rows
from judgestack_core.errors import Invalid
from tests.support.labelling import ALWAYS_PASS, label, labelled_judge
from tests.support.model import by_keyword


def label_the_queue(service, judge, count, is_good):
    drawn = [each.trace_id for each in service.client.labels.draw(judge.id, count)]
    service.client.labels.add(judge.id, [{"trace_id": each, "value": is_good(each)} for each in drawn])


def prepare(service, judge, version=None):
    current = service.client.judges.get(judge.id)
    return gate.prepare(service.client, current, version, "pass_rate >= 0.9", allow_noisy=False)


def test_labels_picked_by_their_verdict_do_not_show_what_a_judge_misses(local):
    judge = local.judge(continuous=True)
    ids = local.send(good=190, bad=10)
    label(local, judge, ids[:10], True)
    label(local, judge, ids[190:], False)
    found = local.client.judges.alignment(judge.id)
    assert found.status == "uncalibrated"
    assert "live verdicts' shares" in found.reason
    label(local, judge, ids[10:190], True)
    assert local.client.judges.alignment(judge.id).status == "trusted"


def test_confirming_what_a_noisy_judge_flags_does_not_make_it_trusted(local):
    judge = local.judge(continuous=True)
    local.send(good=150, prefix="good")
    local.send(good=35, bad=15, prefix="bad")
    label_the_queue(local, judge, 100, lambda trace_id: trace_id.startswith("good"))
    before = local.client.judges.alignment(judge.id)
    label(local, judge, local.send(bad=150, prefix="flagged"), False)
    after = local.client.judges.alignment(judge.id)
    assert before.status == after.status == "noisy"
    assert after.recall == before.recall


def test_a_judge_that_fails_on_bad_answers_is_not_trusted(local, model):
    judge = labelled_judge(local, 30, 12)
    model.script = lambda call: "no idea" if "hard" in call.prompt else by_keyword(call)
    label(local, judge, local.send(bad=20, prefix="hard"), False)
    local.drain()
    found = local.client.judges.alignment(judge.id)
    assert found.status == "uncalibrated"
    assert "no verdict on 20 of the 32" in found.reason


def test_the_gate_waits_for_an_edit_to_be_measured_and_remembers_a_noisy_version(local, model, monkeypatch):
    judge = labelled_judge(local)
    model.script = lambda call: ALWAYS_PASS if "Lenient" in call.prompt else by_keyword(call)
    local.client.judges.update(judge.id, prompt="Lenient: {{output}}")
    monkeypatch.setattr(gate.time, "sleep", lambda _: local.drain())
    with pytest.raises(Invalid, match="'Good' is noisy"):
        prepare(local, judge)
    local.client.judges.restore(judge.id, 1)
    local.drain()
    assert prepare(local, judge, 1).version == 1
    with pytest.raises(Invalid, match="version 2 of 'Good' is noisy"):
        prepare(local, judge, 2)


def test_a_crashed_row_is_not_filtered_out_for_the_metadata_that_it_lost(local):
    judge = local.judge(settings={"filter": ["metadata.plan equals pro"]})
    crashed = {"input": "q", "error": "boom"}
    rows = {"lost": crashed, "free": crashed | {"metadata": {"plan": "free"}}, "other": {"input": "q", "output": "a"}}
    traces = gate_rows.as_traces(rows)
    assert [name for name, trace in traces.items() if gate_rows.is_meant_for(judge.as_spec(), trace)] == ["lost"]


def test_a_corrected_rate_is_not_shown_for_a_later_range(local):
    judge = local.judge(continuous=True)
    local.send(good=30, bad=10, timestamp=time.time() - 5 * 86400)
    label_the_queue(local, judge, 40, lambda _: True)
    assert local.stats(judge, range="30d").corrected
    assert local.stats(judge, range="1h").corrected is None


def test_a_pinned_gate_does_not_guess_which_answer_passes_after_the_question_is_turned(local):
    judge = local.judge(prompt="{{output}} Did it refuse?", pass_on="no")
    latest = local.client.judges.update(judge.id, prompt="{{output}} Did it answer?", pass_on="yes")
    with pytest.raises(Invalid, match="not clear which of its answers passes"):
        prepare(local, judge, 1)
    assert gate.prepare(local.client, latest, 1, "rate(yes) <= 0.1", allow_noisy=False).version == 1
