"""The model bill beside autoevals', by the vendors' cache rules on a scripted provider, and eight judges' speed."""

import json
import resource
import subprocess
import sys
from contextlib import contextmanager

import httpx

from benchmarks.harness import TUNED, bodies, scripted_model, serving, timed, traces
from benchmarks.peer_tools import run_peer
from benchmarks.versus import post_all
from judgestack_core.domain.judges.dialogue import as_dialogue
from judgestack_core.domain.traces.json_format import read_trace
from judgestack_core.domain.traces.trace import Head, assemble
from scripts.local_aws import DUMMY_CREDENTIALS
from tests.support.data import DATA
from tests.support.process import eventually
from tests.support.service import PROMPT

MODELS = {
    "openai": "openai/gpt-6-luna",
    "anthropic": "anthropic/claude-haiku-5-5",
    "bedrock": "bedrock/us.anthropic.claude-haiku-5-5",
}
EIGHT = [
    "Here is a support chat: {{conversation}}\nDid the agent finish what the customer came for?",
    "You review an airline's assistant.\n{{conversation}}\nDid it confirm with the customer before changing a booking?",
    "Transcript:\n{{conversation}}\nWas the agent polite throughout?",
    "Read this exchange. {{conversation}}\nDid the agent keep to the airline's policy?",
    "Check the facts in the following.\n{{conversation}}\nIs each of the agent's claims borne out by a tool's result?",
    "Does the customer stay calm in this conversation?\n{{conversation}}",
    "A log of one session follows.\n{{conversation}}\nDid the agent use its tools with the right arguments?",
    "{{conversation}}\nDid the agent ask for the customer's id before it acted?",
]


def chats(copies=1):
    """Each copy has a first message of its own, so that no verdict can be reused."""
    rows = [json.loads(line) for line in (DATA / "tau_airline/conversations.jsonl").read_text().splitlines()]
    for copy in range(copies):
        for row in rows:
            system, first, *rest = row["messages"]
            first = first | {"content": f"({copy}) {first['content']}"} if copy else first
            yield {"id": f"{row['id']}-{copy}", "messages": [system, first, *rest]}


def as_json(listed):
    return [{"conversation": json.dumps(each["messages"])} for each in listed]


def as_transcripts(listed):
    whole = (assemble(Head.blank(""), [read_trace(each, "").piece]) for each in listed)
    return [{"conversation": as_dialogue(each.transcript.conversation)} for each in whole]


def our_seconds(environment, prompts, listed, *flags, **fields):
    with serving(environment, *flags) as server:
        settings, requests = {"mode": "continuous"}, bodies(listed, 25 if "messages" in listed[0] else 100)
        create, stats = server.client.judges.create, server.client.judges.stats
        judges = [create("J", type="binary", prompt=each, evaluation_settings=settings, **fields) for each in prompts]

        def score():
            post_all(server, requests)
            eventually(lambda: all(stats(each.id).scored == len(listed) for each in judges), 300)

        return timed(score)


def peer_seconds(environment, prompts, rows):
    unescaped = [each.replace("{{", "{{{").replace("}}", "}}}") for each in prompts]
    return run_peer("autoevals", {"prompts": unescaped, "rows": rows}, environment, "many")


@contextmanager
def provider():
    with subprocess.Popen(
        [sys.executable, "-m", "benchmarks.billing_server", "0.5"], stdout=subprocess.PIPE
    ) as process:
        try:
            yield f"http://127.0.0.1:{int(process.stdout.readline())}"
        finally:
            process.kill()


def bills():
    airline, short = list(chats()), traces(200)
    policy = "\n".join(f"{n}. {line}" for n, line in enumerate(airline[0]["messages"][0]["content"].splitlines() * 7))
    with_policy = f"{policy[:40_000]}\n{PROMPT}"
    rows = [{"user_message": each["input"], "agent_response": each["output"]} for each in short]
    works = {
        "Eight judges": (EIGHT, airline, {"as JSON": as_json(airline), "as a transcript": as_transcripts(airline)}),
        "A long policy": ([with_policy], short, {"": rows}),
        "One judge on short traces": ([PROMPT], short, {"": rows}),
    }
    with provider() as url:
        for rules, model in MODELS.items():
            environment = DUMMY_CREDENTIALS | {"OPENAI_API_KEY": "dummy", "AWS_REGION": "us-east-1"}
            for name in ("OPENAI_BASE_URL", "ANTHROPIC_BASE_URL", "AWS_ENDPOINT_URL_BEDROCK_RUNTIME"):
                environment[name] = f"{url}/{rules}"
            for work, (prompts, listed, peer_forms) in works.items():
                our_seconds(environment, prompts, listed, model=model)
                ours = httpx.get(url).json()
                for form, peer_rows in peer_forms.items():
                    peer_seconds(environment, prompts, peer_rows)
                    theirs = httpx.get(url).json()
                    assert ours["calls"] == theirs["calls"]
                    ratio = ours["units"] / theirs["units"]
                    print(
                        f"{work}, {rules}: {ratio:.3f} of autoevals' bill {form}; {ours['unread']} entries unread",
                        flush=True,
                    )


def speed():
    airline, short = list(chats(10)), traces(1000)
    rows = [{"user_message": each["input"], "agent_response": each["output"]} for each in short]
    works = {
        "airline conversations": (EIGHT, airline, as_json(airline)),
        "short traces": ([f"Check {n}. {PROMPT}" for n in range(8)], short, rows),
    }
    with scripted_model(0.5) as model:
        for work, (prompts, listed, peer_rows) in works.items():
            ours = 8 * len(listed) / our_seconds(model, prompts, listed, *TUNED)
            theirs = 8 * len(listed) / peer_seconds(model, prompts, peer_rows)
            print(
                f"Eight judges on {work}: {ours:,.0f} a second; autoevals {theirs:,.0f}; ratio {ours / theirs:.2f}",
                flush=True,
            )


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    for measure in (bills, speed):
        if measure.__name__ in sys.argv or not sys.argv[1:]:
            measure()
