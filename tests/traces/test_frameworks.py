"""Runs of real frameworks against a scripted model, as their instrumentations sent them and their tools saved them.

docs/traces.md has the versions. The collector's and Tempo's files hold real spans, in an encoding written for this.
"""

import json
import zipfile
from pathlib import Path

import pytest

from tests.support.data import DATA, needs_data
from tests.support.scoring import why

RECORDED = Path(__file__).with_name("recorded")
FRAMEWORKS = sorted(path.stem for path in RECORDED.glob("*.zip"))
QUESTION = "And what about order B200? Please refund it too."
ANSWER = "Order B200 has shipped. I couldn't refund it because the payment service is down; please try again later."
HAVE_RETRIEVERS = ("lang", "llamaindex", "mlflow")
SEND_NO_USER, SEND_NO_METADATA = ("google-adk-1.14", "mlflow"), ("google-adk", "google-adk-1.14")


def replay(local, framework, run):
    """The trace, or None if there is no such run."""
    before = {each.id for each in local.client.traces.list().items}
    with zipfile.ZipFile(RECORDED / f"{framework}.zip") as archive:
        for name in (name for name in archive.namelist() if name.startswith(f"{run}/")):
            headers = {"content-type": "application/x-protobuf"}
            local.http.post(
                f"/v1/{name.partition('.')[2]}", content=archive.read(name), headers=headers
            ).raise_for_status()
    local.drain()
    new = {each.id for each in local.client.traces.list().items} - before
    return local.client.traces.get(new.pop()) if new else None


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_a_frameworks_runs_give_what_happened(local, framework):
    local.judge(continuous=True)

    turn = replay(local, framework, "tools")
    calls = {each["name"]: each for each in turn.variables["tool_calls"]}
    assert turn.variables["user_message"] == QUESTION
    assert turn.variables["agent_response"].strip() == ANSWER
    assert sorted(calls) == ["get_order", "refund_order"]
    assert [each["arguments"] for each in turn.variables["tool_calls"]] == [{"order_id": "B200"}] * 2
    assert "shipped" in str(calls["get_order"]["result"])
    assert turn.user_id == (None if framework in SEND_NO_USER else "user-42")
    assert turn.metadata.get("customer") == (None if framework in SEND_NO_METADATA else "acme")

    grounded = replay(local, framework, "rag").variables
    assert grounded["agent_response"].startswith("You have 30 days")
    assert len(grounded.get("documents", ())) == (2 if framework.startswith(HAVE_RETRIEVERS) else 0)

    assert json.loads(replay(local, framework, "structured").variables["agent_response"])["priority"] == 2
    for run, code in {"crash": "agent_error", "cut": "text_cut", "hidden": "text_redacted"}.items():
        if trace := replay(local, framework, run):
            assert why(local, trace.id) == [("skipped", code)]


@needs_data
@pytest.mark.parametrize(
    "name",
    [
        "langchain-openinference-rag",
        "llamaindex-query",
        "langgraph-openinference-user-id",
        "pydantic-ai-turn2-tool-calls",
        "pydantic-ai-under-http-span",
    ],
)
def test_the_shared_agents_give_their_expected_values(local, name):
    folder = DATA / "traces/agents"
    expected = json.loads((folder / f"{name}.expected.json").read_text())
    local.http.post("/v1/traces", content=(folder / f"{name}.otlp.json").read_bytes())
    trace = local.client.traces.get(expected["trace_id"])
    found = trace.variables | {
        "user_id": trace.user_id,
        "session_id": trace.session_id,
        "metadata.customer": trace.metadata.get("customer"),
        "conversation_roles": [turn["role"] for turn in trace.variables["conversation"]],
        "tool_calls": [[each["name"], each["arguments"]] for each in trace.variables["tool_calls"]],
    }
    assert {key: found[key] for key in expected["right"]} == expected["right"]
