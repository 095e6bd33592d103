"""Checks against real services, for `make hosted-test`. Each runs only if its variable is set."""

import os

import pytest

from judgestack import Judgestack, smoke
from tests.support.process import eventually

pytestmark = pytest.mark.hosted


@pytest.fixture(autouse=True)
def only_loopback():
    """Takes the place of the guard that every other test has."""


def given(name):
    return os.environ.get(name) or pytest.skip(f"{name} is not set")


@pytest.fixture
def client():
    return Judgestack(given("HOSTED_API_KEY"), given("HOSTED_BASE_URL"))


def test_a_deployed_stack_and_its_models_pass_the_smoke_checks(client):
    assert [each for each in smoke.run(client, full_size=False) if each[1]] == []


def test_a_hosted_model_reads_a_policy_from_its_cache(client):
    policy = "\n".join(f"Rule {n}: a refund for order class {n} takes {n % 9 + 1} days." for n in range(600))
    prompt = "{{policy}}\nThe agent said: {{agent_response}}\nDoes that follow the policy?"
    judge = client.judges.create("Hosted check", type="binary", prompt=prompt, constants={"policy": policy})
    try:
        verdicts = [client.judges.evaluate(judge.id, {"agent_response": f"It takes {n} days."}) for n in range(4)]
    finally:
        client.judges.delete(judge.id)
    assert verdicts[-1].usage.cached_tokens > 0


@pytest.mark.parametrize(("field", "variable"), [("slack_webhook_url", "HOSTED_SLACK_URL"), ("emails", "HOSTED_EMAIL")])
def test_a_message_is_delivered(client, field, variable):
    channel = {field: [given(variable)] if field == "emails" else given(variable)}
    # A rule on no traces, so that the check calls no model.
    settings = {"mode": "continuous", "filter": ["metadata.hosted_check exists"]}
    judge = client.judges.create(
        "Hosted check", type="binary", source="rule", rule=["agent_response exists"], evaluation_settings=settings
    )
    try:
        alert = client.alerts.create(name="Hosted check", judge_id=judge.id, condition="passed == false", **channel)
        client.alerts.test(alert.id)
        eventually(lambda: [each.status for each in client.alerts.deliveries(alert.id).items] == ["delivered"], 90)
    finally:
        client.judges.delete(judge.id, force=True)
