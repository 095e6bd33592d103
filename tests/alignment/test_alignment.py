import pytest

from benchmarks import replay
from judgestack import InvalidRequestError
from judgestack_core.services.alignment import report
from tests.support.data import needs_data
from tests.support.labelling import ALWAYS_PASS, label, labelled_judge
from tests.support.model import Refused, by_keyword


def review(service, judge, count, truth=lambda item: "BAD" not in item.prompt):
    items = service.client.labels.draw(judge.id, count)
    service.client.labels.add(judge.id, [{"trace_id": item.trace_id, "value": truth(item)} for item in items])
    return items


def test_alignment_follows_the_labels_and_stands_on_the_judge(service):
    judge = service.judge(continuous=True)
    ids = service.send(good=14, bad=10)
    assert service.client.judges.alignment(judge.id).alignment is None
    label(service, judge, ids[:12], "yes")
    assert service.client.judges.alignment(judge.id).reason == "it needs 10 labelled 'no'"
    label(service, judge, ids[12:], False)
    found = service.client.judges.alignment(judge.id)
    assert found.status == "trusted"
    assert found.labels == 24
    assert found.alignment == (22 / 24)
    assert found.corrected is None
    assert found.confusion == {"false": {"true": 2, "false": 10}, "true": {"true": 12}}
    assert found.recall == {"false": 10 / 12, "true": 1}
    assert {each.trace_id for each in found.disagreements} == {"t12", "t13"}
    assert service.client.judges.update(judge.id, name="Renamed").alignment == 22 / 24


def test_labels_and_verdicts_are_kept_apart_with_who_and_when(service):
    judge = service.judge("tone")
    service.send(bad=1)
    label(service, judge, ["t0"], True, labelled_by="ada")
    service.client.judges.evaluate(judge.id, trace_id="t0")
    service.drain()
    (stored,) = service.client.labels.list(judge.id).items
    assert stored.value is True
    assert stored.verdict is False
    assert stored.labelled_by == "ada"
    assert service.verdicts(judge)[0].passed is False
    service.client.labels.delete(judge.id, "t0", labelled_by="ada")
    assert service.client.judges.alignment(judge.id).alignment is None


def test_a_bad_value_refuses_the_request_and_an_unknown_trace_only_its_label(local):
    judge = local.judge()
    local.send(good=1)
    with pytest.raises(InvalidRequestError, match=r"labels\.1\.value"):
        local.client.labels.add(judge.id, [{"trace_id": "t0", "value": True}, {"trace_id": "t0", "value": "maybe"}])
    assert local.client.labels.list(judge.id).items == []
    saved = label(local, judge, ["t0", "none"], True)
    assert saved.saved == 1
    assert [each.id for each in saved.rejected] == ["none"]


@pytest.mark.parametrize(
    ("requires_vars", "used", "left_out"), [(False, 40, {}), (True, 0, {"missing_variable:policy_doc": 40})]
)
def test_an_absent_variable_drops_labels_only_if_it_is_required(service, requires_vars, used, left_out):
    judge = service.judge(prompt="{{output}} {{policy_doc}}", settings={"requires_vars": requires_vars})
    label(service, judge, service.send(good=40), True)
    service.drain()
    found = service.client.judges.alignment(judge.id)
    assert found.labels == used
    assert found.left_out == left_out
    assert found.alignment == (1 if used else None)
    assert found.updating is False
    assert service.stats(judge).seen == 0


def test_a_label_given_before_the_live_verdict_waits_for_it(local, model):
    judge = local.judge(continuous=True)
    model.says(Refused(401))
    label(local, judge, local.send(good=1), True)
    local.drain()
    model.script, model.calls[:] = by_keyword, []
    local.advance(60)
    assert local.client.judges.alignment(judge.id).labels == 1
    assert len(model.calls) == 1


def test_several_people_are_compared_and_a_tie_is_left_out(local):
    judge = local.judge(continuous=True)
    local.send(good=2)
    for person, values in {"ada": (True, True), "ben": (True, False)}.items():
        for trace_id, value in zip(("t0", "t1"), values, strict=True):
            label(local, judge, [trace_id], value, labelled_by=person)
    found = local.client.judges.alignment(judge.id)
    assert found.people_agreement == 0.5
    assert found.labels == 1
    assert found.left_out == {"people_tied": 1}
    assert len(found.ties) == 1


def test_scores_agree_within_a_tolerance(local):
    judge = local.judge(continuous=True, type="score", score_min=1, score_max=5)
    local.send(good=2)
    local.client.labels.add(judge.id, [{"trace_id": "t0", "value": 4.5}, {"trace_id": "t1", "value": 4}])
    assert local.client.judges.alignment(judge.id).alignment == 0.5
    local.client.judges.update(judge.id, tolerance=1)
    local.drain()
    assert local.client.judges.alignment(judge.id).alignment == 1


def test_a_noisy_judge_stays_noisy_until_its_edit_is_shown_to_be_better(service, model):
    model.script = lambda call: by_keyword(call) if "Careful" in call.prompt else ALWAYS_PASS
    judge = labelled_judge(service)
    edited = service.client.judges.update(judge.id, prompt="Careful: {{output}}")
    assert edited.alignment is None
    assert edited.alignment_status == "noisy"
    label(service, judge, ["t0"], True)
    assert service.client.judges.alignment(judge.id).status == "noisy"
    service.drain()
    judge = service.client.judges.get(judge.id)
    assert judge.alignment == 1
    assert judge.alignment_status == "trusted"
    assert judge.run_count == 30
    assert service.stats(judge).pass_rate == 1


def test_many_labels_are_measured_in_the_background(local, monkeypatch):
    monkeypatch.setattr(report, "MAX_CASES_IN_A_REQUEST", 20)
    judge = labelled_judge(local, good=15, bad=40)
    assert local.client.judges.alignment(judge.id).updating
    local.client.judges.update(judge.id, prompt="Again: {{output}}")
    local.drain()
    assert local.client.judges.alignment(judge.id).labels == 55


def test_the_queue_shows_rare_verdicts_hides_them_and_weights_them_back(service):
    judge = service.judge(continuous=True)
    service.send(good=90, bad=10)
    first = service.http.post(f"/v1/judges/{judge.id}/review-queue", json={"limit": 20})
    assert "by keyword" not in first.text
    items = review(service, judge, 20, truth=lambda _: True)
    assert [item.trace_id for item in items] == [item["trace_id"] for item in first.json()["items"]]
    assert sum("BAD" in item.prompt for item in items) == 10
    assert service.client.judges.alignment(judge.id).alignment == pytest.approx(0.9)


def test_the_corrected_rate_uses_only_drawn_labels_and_names_its_span(local, model):
    judge = local.judge(continuous=True)
    model.script = lambda call: ALWAYS_PASS if "question t9" in call.prompt else by_keyword(call)
    ids = local.send(good=700, bad=300)
    label(local, judge, ids[:300], False)
    assert local.stats(judge).corrected is None
    for _ in range(3):
        review(local, judge, 100)
    stats = local.stats(judge)
    assert stats.pass_rate == 0.8
    assert stats.corrected.labels == 300
    assert stats.corrected.traces == 1000
    assert stats.corrected.interval[0] < 0.7 < stats.corrected.interval[1] < 0.8
    local.clock.ahead += 3600
    local.send(bad=1000, prefix="later")
    assert local.stats(judge).corrected == stats.corrected
    assert local.stats(judge).pass_rate == 0.4
    assert stats.corrected.until < local.clock() - 3000
    for _ in range(2):
        review(local, judge, 100)
    wider = local.stats(judge).corrected
    assert wider.traces == 2000
    assert wider.interval[0] < 0.35 < wider.interval[1]


@needs_data
@pytest.mark.slow
def test_published_figures_are_reproduced_through_the_service(local, model):
    figures = replay.measure(local.client, model, local.drain)
    assert [figure for figure in figures if figure.measured != figure.expected] == []
