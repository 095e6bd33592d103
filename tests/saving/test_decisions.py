"""Decision models."""

import json

import openai.types
import pytest
from pydantic import TypeAdapter
from typesafe_sdk._schemas.models import SystemOneRequest, SystemOneResponse

from judgestack import ConflictError, EvaluationError
from tests.support.browser import signed_in
from tests.support.model import Refused, _decided, by_probability
from tests.support.template import ADMIN_KEY

MODELS = ["openai-decisions/gpt-6-luna", "typesafe/jev-1.14.0"]
TYPES = [
    {},
    {"type": "classification", "categories": ["good", "so-so", "bad"]},
    {"type": "score", "score_min": 1, "score_max": 3},
]


@pytest.mark.parametrize("reference", MODELS)
def test_all_three_types_take_one_request_a_trace(local, model, reference):
    judges = [local.judge(continuous=True, model=reference, **fields) for fields in TYPES]
    local.send(1, 1)
    said = [{each.trace_id: (each.value, each.probability) for each in local.verdicts(judge)} for judge in judges]
    assert said == [
        {"t0": (True, 0.9), "t1": (False, 0.9)},
        {"t0": ("good", 0.9), "t1": ("bad", 0.9)},
        {"t0": (1.15, 0.9), "t1": (2.85, 0.9)},
    ]
    assert len(model.decisions) == 2
    assert model.calls == []
    assert "is a probability" in local.verdicts(judges[0])[0].reason
    assert local.client.workspaces.spend().cost_usd == pytest.approx(
        160e-6 * (0.1 if "luna" in reference else 0.042), rel=1e-3
    )
    body = model.decisions[0]
    reply = json.dumps(_decided(body, by_probability)[2])
    if "input" in body:
        assert (
            json.loads(json.dumps(TypeAdapter(openai.types.DecisionCreateParams).validate_python(body), default=list))
            == body
        )
        openai.types.Decision.model_validate_json(reply)
    else:
        assert SystemOneRequest.model_validate(body).model_dump(exclude_unset=True) == body
        SystemOneResponse.model_validate_json(reply)


@pytest.mark.parametrize(
    ("shares", "code"),
    [(None, "model_refused"), ([0.5], "ambiguous_verdict"), ([1.2], "invalid_verdict"), (["high"], "invalid_verdict")],
)
def test_no_verdict_is_made_up(local, model, shares, code):
    model.decide = lambda *_: shares
    with pytest.raises(EvaluationError) as raised:
        local.client.judges.evaluate(local.judge(model=MODELS[0]).id, {"user_message": "Hi"})
    assert raised.value.code == code


def test_a_question_that_is_rejected_fails_no_other(local, model):
    model.decide = lambda text, asked, n: Refused(422) if "odd" in asked else by_probability(text, asked, n)
    good, odd = (
        local.judge(continuous=True, model=MODELS[1], prompt=f"{{{{input}}}} {each}?") for each in ("ok", "odd")
    )
    local.send(1)
    assert local.stats(good).scored == 1
    assert local.stats(odd).failed == 1


def test_text_that_is_too_long_is_shortened(local, model):
    overflow = Refused(400, body={"detail": {"error_type": "max_tokens_exceeded"}})
    model.decide = lambda text, asked, n: overflow if len(text) > 5000 else by_probability(text, asked, n)
    judge = local.judge(continuous=True, model=MODELS[1], prompt="{{notes}} OK?")
    local.send(1, notes="word " * 2000)
    assert local.verdicts(judge)[0].shortened


def test_a_chat_model_explains_a_verdict(cli, local, model):
    judge = local.judge(continuous=True, model=MODELS[1])
    local.send(0, 1)
    (verdict,) = local.verdicts(judge)
    assert "agrees, not passed (no): by keyword" in cli(f"verdicts explain {verdict.id}")
    model.says({"reason": "It is fine", "answer": "yes"})
    browser = signed_in(local, ADMIN_KEY)
    assert (
        "disagrees: It is fine"
        in browser.post("/app/explain", data={"csrf": browser.csrf, "verdict_id": verdict.id}).text
    )
    assert local.verdicts(judge) == [verdict]
    assert "in all" in cli("spend")


def test_a_verdict_on_text_that_has_changed_is_not_explained(local):
    judge = local.judge(model=MODELS[1])
    local.client.traces.send([{"id": "a", "input": "Hello", "output": "Hi"}])
    verdict = local.client.judges.evaluate(judge.id, trace_id="a")
    local.client.traces.send([{"id": "a", "output": "BAD"}])
    with pytest.raises(ConflictError, match="has changed"):
        local.client.verdicts.explain(verdict.id)


def test_a_reply_that_is_a_web_page_may_have_been_charged(local, model):
    judge, model.decide = local.judge(continuous=True, model=MODELS[1]), lambda *_: Refused(200, body="<html>")
    local.send(1)
    local.advance(2400, 8)
    assert local.stats(judge).failed == 1
    assert local.stats(judge).cost_usd is None
