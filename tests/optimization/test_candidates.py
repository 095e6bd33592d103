"""Comparing, improving and drafting judges."""

import pytest

from judgestack import ConflictError
from tests.support.labelling import ALWAYS_PASS, labelled_judge, reflecting
from tests.support.model import Said, by_keyword


def test_a_comparison_leaves_the_judge_alone_until_it_is_promoted(service, model):
    model.script = lambda call: by_keyword(call) if "Careful" in call.prompt else ALWAYS_PASS
    judge = labelled_judge(service)
    candidates = [
        {"prompt": "Careful: {{output}}", "model": name} for name in ("openai/gpt-6.2-sol", "openai/gpt-6.1-terra")
    ]
    job = service.finish(service.client.judges.compare(judge.id, *candidates))
    better = job.result["candidates"][0]
    assert better["current_agreement"] == 0.5
    assert better["agreement"] == 1
    assert better["fixed"] == 15
    assert better["broken"] == 0
    assert len(better["flipped"]) == 15
    assert better["p_value"] == pytest.approx(2 / 2**15)
    assert better["cost_per_1000_usd"] == pytest.approx(0.324)
    assert job.result["cheapest_good_enough"] == "openai/gpt-6.1-terra"
    assert service.client.judges.get(judge.id).version == 1
    assert len(model.calls) == 90
    assert service.client.jobs.promote(job.id, 1).version == 2
    service.drain()
    assert service.client.judges.get(judge.id).alignment == 1
    assert len(model.calls) == 90
    with pytest.raises(ConflictError, match="compare again"):
        service.client.jobs.promote(job.id, 0)


def test_tiers_are_compared_once_for_each_model(local):
    local.stack.catalog.tiers["max"] = "openai/gpt-6.2-sol"
    result = local.finish(local.client.judges.compare(labelled_judge(local).id, tiers=True)).result
    assert sorted(each["model"] for each in result["candidates"]) == ["openai/gpt-6-luna", "openai/gpt-6.2-sol"]
    assert result["cheapest_good_enough"] == "openai/gpt-6-luna"


def test_improving_reports_a_gain_on_labels_that_it_never_saw(service, model):
    model.script = reflecting
    judge = labelled_judge(service)
    estimate = service.client.judges.estimate_improvement(judge.id, "light")
    job = service.finish(service.client.judges.improve(judge.id, "light"))
    (best,) = job.result["candidates"]
    assert best["agreement"] == 1
    assert best["labels"] == job.result["held_out_labels"]
    assert (job.result["search_labels"] + best["labels"]) == 30
    reflections = "".join(call.prompt for call in model.calls if "You improve" in call.system)
    assert not [flip for flip in best["flipped"] if f'question {flip["trace_id"]}"' in reflections]
    assert "People said no" in reflections
    assert 0 < len(model.calls) - 30 <= estimate.calls
    assert service.client.judges.get(judge.id).version == 1
    assert service.client.jobs.promote(job.id).variables == ["user_message", "agent_response"]


def test_improving_fails_if_no_prompt_can_be_written(local, model):
    model.script = lambda call: Said("I would rather not.") if "You improve" in call.system else ALWAYS_PASS
    job = local.client.judges.improve(labelled_judge(local).id, "light")
    local.drain()
    job = local.client.jobs.get(job.id)
    assert job.status == "failed"
    assert job.error.startswith(
        "every call to the model that writes new prompts failed, the last with the error unread"
    )
    assert job.cost_usd > 0


def test_a_sentence_becomes_a_judge_with_sample_verdicts(service, model):
    written = {
        "name": "Mood",
        "question": "How does it feel?",
        "type": "classification",
        "categories": ["positive", "negative"],
    }
    model.script = lambda call: written if "You design a judge" in call.system else by_keyword(call)
    service.send(good=2, bad=1)
    result = service.finish(service.client.judges.draft("how users feel")).result
    assert sorted(each["value"] for each in result["verdicts"]) == ["negative", "positive", "positive"]
    assert service.client.judges.list() == []
    assert service.client.judges.create(**result["judge"]).variables == ["user_message", "agent_response"]
