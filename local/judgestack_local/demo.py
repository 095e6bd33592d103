"""`judgestack demo`: the real service and a real model, on bundled examples, in a folder that is thrown away."""

import json
import random
import sys
import tempfile
import time
from pathlib import Path
from urllib.parse import quote

from judgestack import manifest
from judgestack.cli.output import say, text_of
from judgestack.client import Judgestack
from judgestack_core.api.stats import Stats
from judgestack_core.domain.times import HOUR
from judgestack_core.errors import JudgestackError
from judgestack_local.server import Server

EXAMPLES = Path(__file__).with_name("examples")
SHOWN_ON_DEMAND = 3
TRACES_A_RELEASE = 2_000
WAIT_SECONDS = 600


def run(model: str | None, models_file: Path | None) -> None:
    with tempfile.TemporaryDirectory() as data, Server("127.0.0.1", 0, Path(data), model, models_file) as server:
        judging_model = server.local.stack.catalog.resolve("fast")
        say(f"Judgestack is running at {server.url}, judging with {judging_model.reference}.")
        if judging_model.is_embedded:
            say(
                "This small model takes some seconds for a verdict. To use a hosted one, pass --model (MODEL= to make)."
            )
            server.local.embedded.start(judging_model.name).result()
        client = Judgestack(server.admin_key, server.url, workspace="default")
        judges = list(manifest.apply(client, EXAMPLES / "judges.yaml"))
        traces = [json.loads(line) for line in (EXAMPLES / "traces.jsonl").read_text("utf-8").splitlines()]
        for trace in traces[:SHOWN_ON_DEMAND]:
            _judge_on_demand(client, judges, trace["input"], trace["output"])
        _judge_continuously(client, judges[0], traces)
        _find_a_regression(client)
        if sys.stdout.isatty():
            # A fragment never reaches a server or its log. The page reads it and signs in.
            say(f"\nThe dashboard, until you press Ctrl-C: {server.url}/app/sign-in#{quote(server.admin_key)}")
            server.wait_for_signal()


def _judge_on_demand(client: Judgestack, judges: list[manifest.Applied], asked: str, answered: str) -> None:
    say(f"\nUser:  {asked}\nAgent: {answered}")
    for judge in judges:
        verdict = client.judges.evaluate(judge.id, {"user_message": asked, "agent_response": answered})
        say(f"  {judge.name:<23}{verdict.summary:<26}{verdict.reason}")


def _judge_continuously(client: Judgestack, judge: manifest.Applied, traces: list[dict[str, object]]) -> None:
    say(f"\nNow {judge.name!r} is continuous, and {len(traces)} traces stream in.")
    client.judges.update(judge.id, evaluation_settings={"mode": "continuous"})
    stats = _score(client, judge.id, traces)
    client.judges.update(judge.id, evaluation_settings={"mode": "on_demand"})  # What follows is not for the model.
    say(f"  {stats.seen} seen: {stats.scored} scored, {stats.failed} failed, skipped {text_of(stats.skipped)}")
    if stats.pass_rate is not None and stats.interval:
        say(
            f"  pass rate {stats.pass_rate:.0%} (95% interval {stats.interval[0]:.0%} to "
            f"{stats.interval[1]:.0%}); the judge is {stats.alignment_status}"
        )


def _find_a_regression(client: Judgestack) -> None:
    say(f"\nA rule, which needs no model, now checks that {2 * TRACES_A_RELEASE:,} made-up answers are valid JSON.")
    say("A fault is planted in them: release 2.3 often breaks off its answers to enterprise customers.")
    client.dimensions.set(["plan", "region"])
    judge = client.gallery.install("valid-json", continuous=True)
    chance = random.Random(0)
    _score(client, judge.id, [_made_up(chance, name) for name in ("2.2", "2.3") for _ in range(TRACES_A_RELEASE)])
    say("Judgestack is asked only what changed from 2.2 to 2.3.")
    say(f"  {client.judges.changes(judge.id, 'release').summary}")


def _made_up(chance: random.Random, release: str) -> dict[str, object]:
    (plan,) = chance.choices(["free", "pro", "enterprise"], [6, 3, 1])
    is_broken = chance.random() < (0.34 if (release, plan) == ("2.3", "enterprise") else 0.08)
    hours_ago = chance.uniform(0, 23) if release == "2.3" else chance.uniform(25, 160)
    return {
        "input": "List my open orders as JSON.",
        "output": '[{"order": 9384, "status": "shi' + ("" if is_broken else 'pped"}]'),
        "timestamp": time.time() - hours_ago * HOUR,
        "metadata": {"release": release, "plan": plan, "region": chance.choice(["eu", "us", "apac"])},
    }


def _score(client: Judgestack, judge_id: str, traces: list[dict[str, object]]) -> Stats:
    client.traces.send(traces)
    deadline = time.monotonic() + WAIT_SECONDS
    while (stats := client.judges.stats(judge_id)).seen < len(traces) or stats.pending:
        if time.monotonic() > deadline:
            raise JudgestackError(f"{stats.pending} traces are still waiting: {stats.waiting}")
        time.sleep(0.2)
    return stats
