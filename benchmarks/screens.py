"""What a screen saves on recorded answers, through the real service, and how often its bounds are broken."""

import json
import random
import re
import sys

from benchmarks.harness import CONTINUOUS, bodies, serving
from benchmarks.versus import post_all
from judgestack_core.domain.stats.screening import Bounds, Check, Evidence
from tests.support.data import DATA
from tests.support.model import ScriptedModel
from tests.support.process import eventually

TRACES, FAILING, RUNS = 5_000, 0.1, 200
BOUNDS = Bounds(0.05, 0.1, ["false"])


def recorded(name):
    return map(json.loads, (DATA / f"decisions/{name}/items.jsonl").read_text().splitlines())


def agent_steps(model):
    """Pairs of the screen's probability of a pass, and whether the strong model passed it."""
    rows = [row for row in recorded("agent_steps") if isinstance(row["strong"], bool)]
    tops = [(row[model]["top_probability"], row[model]["answer"], row["strong"]) for row in rows]
    return [(top if answer else round(1 - top, 2), passed) for top, answer, passed in tops]


def ragtruth():
    return [(row["probabilities"]["faithful"], row["strong"] == "faithful") for row in recorded("ragtruth")]


def resampled(pairs, seed):
    chance, sides = random.Random(seed), [[pair for pair in pairs if pair[1] == side] for side in (False, True)]
    return [chance.choice(sides[chance.random() >= FAILING]) for _ in range(TRACES)]


def through_the_service(pairs):
    drawn, model = resampled(pairs, 0), ScriptedModel()

    def pair_in(text):
        return drawn[int(re.search(r"item (\d+)", text)[1])]

    model.decide = lambda text, *_: [pair_in(text)[0], 1 - pair_in(text)[0]]
    model.script = lambda call: {"reason": "As recorded.", "answer": "yes" if pair_in(call.prompt)[1] else "no"}
    with serving(model.environment) as server:
        client = server.client
        judge = client.judges.create("Good", **CONTINUOUS, screen={"model": "typesafe/jev-1.14.0"})
        post_all(server, bodies([{"id": str(n), "input": f"item {n}", "output": "An answer."} for n in range(TRACES)]))
        eventually(lambda: client.judges.stats(judge.id).scored == TRACES, 600)
        passed = [
            int(each.trace_id) for each in client.all_pages(client.verdicts.list, judge.id, passed=True, limit=500)
        ]
    missed, failures = sum(not drawn[n][1] for n in passed), sum(not each for _, each in drawn)
    return f"{len(model.calls) / TRACES:.1%} of the strong calls, missing {missed} of {failures} failures"


def is_ever_broken(pairs, seed):
    """Whether a threshold is ever in use at which the true share of missed failures is over its bound."""
    chance, evidence, failures = random.Random(-seed), Evidence(), [each for each, passed in pairs if not passed]
    share, lowest = 1, 2
    for probability, passed in resampled(pairs, seed):
        if chance.random() < share:
            check = Check(probability if probability > 0.5 else 0, str(passed).lower(), (probability > 0.5) == passed)
            evidence = evidence if evidence.add(check, BOUNDS) else Evidence()
            share, lowest = evidence.audit_share(BOUNDS), min(lowest, evidence.threshold or 2)
    return sum(each >= lowest for each in failures) / len(failures) > BOUNDS.max_missed


if __name__ == "__main__":
    for name, pairs in {"Jev": agent_steps("jev"), "Luna": agent_steps("luna"), "RAGTruth": ragtruth()}.items():
        if name in sys.argv or not sys.argv[1:]:
            broken = sum(is_ever_broken(pairs, seed) for seed in range(RUNS))
            print(f"{name}: {through_the_service(pairs)}; the bound is broken in {broken} of {RUNS} runs", flush=True)
