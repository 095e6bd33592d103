"""Providers' errors, in the shapes that their documentation gives."""

import json

import pytest

from judgestack import EvaluationError
from judgestack_core.providers.failures import classify
from tests.support.asking import MODELS, YES, evaluate
from tests.support.model import Refused

QUOTED = [
    "Your credit balance is too low",
    "insufficient_quota",
    "API key not valid",
    "model_not_found",
    "Operation not allowed",
    "content_filter",
    "maximum context length",
]


def error(message="m", **fields):
    return {"error": {"message": message, **fields}}


@pytest.mark.parametrize("quoted", QUOTED)
@pytest.mark.parametrize("sentence", ["{}", "Invalid input: '{}'"])
def test_a_customers_words_in_an_error_decide_nothing(local, model, quoted, sentence):
    model.says(Refused(400, sentence.format(quoted)))
    with pytest.raises(EvaluationError) as raised:
        evaluate(local, "openai/gpt-6-luna", "binary", f"They said: {quoted}.")
    assert raised.value.code == "request_rejected"


UPSTREAM = json.dumps(error("too long", code="context_length_exceeded"))


@pytest.mark.parametrize(
    ("status", "body", "code", "remedy"),
    [
        (429, error("Request too large for m: Limit 30000, Requested 50000"), "input_too_large", "fail"),
        (413, error("Request too large for m. See /billing", code="rate_limit_exceeded"), "input_too_large", "fail"),
        (429, {"message": "Too many tokens, please wait before trying again."}, "rate_limited", "retry"),
        (403, error(code=403, metadata={"reasons": ["x"], "flagged_input": "text"}), "model_refused", "fail"),
        (400, error("Provider returned error", metadata={"raw": UPSTREAM}), "input_too_large", "fail"),
        (402, error(code=402), "provider_billing", "park"),
        (200, error(code=429), "rate_limited", "retry"),
        (200, "<html>Bad gateway</html>", "provider_unavailable", "retry"),
        (498, error(code="capacity_exceeded"), "provider_unavailable", "retry"),
        (400, error(code="json_validate_failed", failed_generation="credit balance"), "unreadable_reply", "fail"),
        (400, error(code="blocked_api_access"), "provider_billing", "park"),
        (
            400,
            [error(status="INVALID_ARGUMENT", details=[{"reason": "API_KEY_INVALID"}])],
            "provider_credentials",
            "park",
        ),
        (400, [error(status="FAILED_PRECONDITION")], "provider_credentials", "park"),
        (400, error(innererror={"code": "ResponsibleAIPolicyViolation"}), "model_refused", "fail"),
        (404, error(code="DeploymentNotFound"), "model_not_found", "park"),
    ],
)
def test_an_error_is_known_by_its_fields(status, body, code, remedy):
    failure = classify(status, {}, json.dumps(body))
    assert failure.code == code
    assert failure.remedy == remedy


def test_a_firewalls_page_is_not_blamed_on_the_key():
    assert classify(403, {}, "<html>Blocked</html>").code == "provider_unavailable"


def test_geminis_delay_is_read_from_the_body():
    body = [error(status="RESOURCE_EXHAUSTED", details=[{"violations": []}, {"retryDelay": "34.5s"}])]
    assert classify(429, {}, json.dumps(body)).retry_after == 34.5


@pytest.mark.parametrize(
    ("status", "message", "advice"),
    [
        (403, "anthropic.claude-haiku-5-5 is not available for this account.", "nova"),
        (403, "Model access is denied due to a role that lacks the AWS Marketplace actions", "subscribes"),
        (404, "Model use case details have not been submitted for this account.", "one-time form"),
        (400, "anthropic-workspace-id is required with this key", "give the endpoint the header"),
    ],
)
def test_a_problem_of_access_is_named_with_its_remedy(status, message, advice):
    failure = classify(status, {}, json.dumps({"message": message}))
    assert failure.remedy == "park"
    assert advice in failure.message


def test_a_200_whose_choice_holds_an_error_is_an_outage(local, model):
    choice = {"finish_reason": "error", "message": {"content": ""}, "error": {"code": 502, "message": "down"}}
    model.says(Refused(200, headers={"retry-after": "100"}, body={"choices": [choice]}))
    judge = local.judge(continuous=True)
    local.send(good=1)
    assert local.stats(judge).waiting == {"provider_unavailable": 1}


def test_a_prompt_over_the_whole_rate_limit_does_not_slow_the_model(local, model):
    model.says(Refused(429, "Request too large for m", {"retry-after": "600"}), YES)
    with pytest.raises(EvaluationError, match="whole rate limit"):
        evaluate(local, MODELS[0], "binary")
    assert evaluate(local, MODELS[0], "binary").passed


def test_a_huge_reply_is_refused_and_not_asked_for_again(service, model):
    model.says("x" * 5_000_000)
    with pytest.raises(EvaluationError, match="larger than 4,000,000 bytes"):
        evaluate(service, MODELS[0], "binary")
    assert len(model.calls) == 1
