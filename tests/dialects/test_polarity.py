"""The real Polarity client, over HTTP."""

import subprocess
import sys

import pytest
from polarity_keystone import KeystoneError, Polarity

from tests.support.process import eventually
from tests.support.service import PROMPT
from tests.support.template import ADMIN_KEY


@pytest.fixture
def plr(served):
    client = Polarity(api_key=ADMIN_KEY, base_url=served.url)
    client._http.request = client._http._request  # Its `update` calls a method that it does not have.
    return client


def test_judges_behaviors_and_alerts(plr, served, inbox):
    judge = plr.judges.create(name="Good", score_type="binary", prompt=PROMPT)
    verdict = plr.judges.evaluate(judge["id"], inputs={"user_message": "hi", "agent_response": "BAD"})
    assert verdict["type"] == "binary"
    assert verdict["passed"] is False
    assert verdict["reason"] == "by keyword"
    assert plr.judges.update(judge["id"], evaluation_settings={"sampling_rate": 0.5})["prompt"] == PROMPT
    assert served.client.judges.get(judge["id"]).version_label == "v0.0"

    alert = plr.alerts.create("Fell", "pass_rate < 0.8", window="last_24h", webhook_url=inbox.url)
    assert alert.eval_id == judge["id"]
    assert alert.window == "last_24h"
    assert plr.alerts.list() == [alert]
    other = plr.judges.create(name="Other", score_type="binary", prompt="p")
    with pytest.raises(KeystoneError, match="say which judge"):
        plr.alerts.create("Fell", "pass_rate < 0.8", webhook_url=inbox.url)
    plr.alerts.delete(alert.id)
    plr.judges.delete(other["id"])

    mood = plr.judges.create(
        name="Mood", score_type="categorical", prompt=PROMPT, categories=[{"name": "positive"}, {"name": "negative"}]
    )
    behaviors = [
        plr.behaviors.create_binary(judge["id"], "Good"),
        plr.behaviors.create_classifier(mood["id"], "Upset", categories=["negative"]),
    ]
    served.client.traces.send([{"input": "q", "output": each} for each in ("fine", "fine", "fine", "BAD")])
    eventually(lambda: [plr.behaviors.stats(each["id"])["detection_rate"] for each in behaviors] == [0.75, 0.25])
    assert plr.behaviors.update(behaviors[0]["id"], sampling_rate=0.1)["sampling_rate"] == 0.1
    plr.behaviors.delete(behaviors[0]["id"])
    assert [each["name"] for each in plr.behaviors.list()] == ["Upset"]
    assert len(plr.judges.list()) == 2


def test_workspaces_datasets_and_models(plr, served):
    team = plr.workspaces.create("team")
    scoped = Polarity(api_key=ADMIN_KEY, base_url=served.url, workspace="team")
    dataset = scoped.datasets.create("Cases")
    assert (
        scoped.datasets.add_records(dataset["id"], [{"input": {"q": 1}, "tags": ["hard"]}, {"input": "b"}])["added"]
        == 2
    )
    assert [each["input"] for each in scoped.datasets.get_records(dataset["id"], version=1, tags=["hard"])] == [
        {"q": 1}
    ]
    assert plr.datasets.list() == []
    with pytest.raises(KeystoneError) as raised:
        plr.workspaces.delete(team["id"])
    assert raised.value.status_code == 409
    assert plr._http.get("/v1/models")["models"][0]["id"] == "fast"


def test_routes_outside_judging_say_so(plr):
    for call in (plr.sandboxes.list, lambda: list(plr.export.traces()), plr.paragon.threads.list):
        with pytest.raises(KeystoneError, match="not supported"):
            call()


APPLICATION = """
import json, os, openai
from polarity import Polarity, traced

plr = Polarity()
plr.init_tracing()
llm = plr.wrap(openai.OpenAI())

@traced
def look_up():
    return {"order": 7}

@traced
def step(question):
    messages = [{"role": "system", "content": "Be kind."}, {"role": "user", "content": question}]
    return llm.chat.completions.create(model="m", messages=messages)

@traced
def agent(question):
    look_up()
    return step(question).choices[0].message.content

agent("short question")
agent("long question " * 1000)
plr.record_llm_call(provider="openai", model="m", input_tokens=1, output_tokens=1, duration_ms=5,
                    input_messages=[{"role": "user", "content": "recorded question"}], output_text="recorded answer")
"""


def test_a_traced_application_is_scored_even_where_its_input_was_cut(served, model):
    model.script = lambda call: {"reason": "r", "answer": True} if "judge" in call.system else "the answer"
    judge = served.client.judges.create(
        "Good", type="binary", prompt=PROMPT, evaluation_settings={"mode": "continuous"}
    )
    environment = model.environment | {"POLARITY_API_KEY": ADMIN_KEY, "POLARITY_BASE_URL": served.url}
    subprocess.run([sys.executable, "-c", APPLICATION], env=environment, check=True)
    eventually(lambda: served.client.judges.stats(judge.id).scored == 3)
    long, recorded, short = sorted(
        (served.client.traces.get(each.id).variables for each in served.client.traces.list().items),
        key=lambda each: each["user_message"],
    )
    assert short["user_message"] == "short question"
    assert short["agent_response"] == "the answer"
    assert short["system_prompt"] == "Be kind."
    assert [(each["name"], each["result"]) for each in short["tool_calls"]] == [("look_up", {"order": 7})]
    assert long["user_message"].endswith("[cut off by the tracing client]")
    assert recorded["user_message"] == "recorded question"
    assert recorded["agent_response"] == "recorded answer"
