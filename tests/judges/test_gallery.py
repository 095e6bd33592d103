import pytest

from judgestack import EvaluationError
from judgestack.gallery_check import check_entry
from judgestack_core.api.judge_input import apply_changes
from judgestack_core.domain.judges import gallery
from tests.support.model import Refused


def test_only_what_is_good_passes_on_yes(local):
    judges = {entry.id: local.client.gallery.install(entry.id) for entry in local.client.gallery.list()}
    binary = {name: judge for name, judge in judges.items() if judge.type == "binary" and not judge.rule}
    assert len(binary) == 10
    assert [name for name, judge in binary.items() if judge.pass_on == "yes"] == [
        "task-completed",
        "retrieval-relevance",
    ]


@pytest.mark.parametrize("entry_id", list(filter(gallery.examples_of, gallery.judges())))
def test_every_example_can_be_judged_and_every_answer_has_examples(local, model, entry_id):
    (entry,) = [each for each in local.client.gallery.list() if each.id == entry_id]
    verdict_type = apply_changes(None, entry.judge).verdict_type
    labels = [verdict_type.read_label(example.label) for example in entry.examples]
    model.says(*({"reason": "r", "answer": label} for label in labels))
    result = check_entry(local.client, entry, "fast", 1, lambda: None)
    assert result.agreed == result.examples == 20
    assert result.hard >= 5
    assert set(labels) >= set(verdict_type.values)
    assert local.client.judges.list() == []


def test_a_check_keeps_unreadable_answers_out_of_the_agreement(local, model):
    (entry,) = [each for each in local.client.gallery.list() if each.id == "refusal"]
    model.script = lambda call: "nonsense" if "Peru" in call.prompt else {"reason": "r", "answer": "no"}
    result = check_entry(local.client, entry, "fast", 4, lambda: None)
    assert result.agreed == 9
    assert result.agreement == pytest.approx(9 / 19, abs=0.001)
    assert result.no_verdict == 1
    assert len(result.misses) == 11


def test_a_check_stops_at_a_model_that_cannot_be_used(local, model):
    model.says(Refused(401, "bad key"))
    with pytest.raises(EvaluationError, match="no verdict") as raised:
        check_entry(local.client, local.client.gallery.list()[0], "fast", 1, lambda: None)
    assert raised.value.code == "provider_credentials"
