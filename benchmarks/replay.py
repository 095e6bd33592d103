"""Replays recorded judges' replies and people's labels through the service, and checks the published figures."""

import json
import re
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from tests.support.data import DATA
from tests.support.model import ScriptedModel
from tests.support.process import Served, eventually


class Figure(NamedTuple):
    name: str
    measured: object
    expected: object


def rows(name):
    return [json.loads(line) for line in (DATA / name).read_text().splitlines()]


def align(client, model, settle, name, cases, **fields):
    """`cases` maps an id to the recorded reply and the people's label."""
    model.script = lambda call: cases[re.search(r"case (\S+)", call.prompt)[1]][0]
    settings = {"mode": "continuous", "filter": {"field": "metadata.set", "value": name}}
    judge = client.judges.create(name, prompt="case {{input}}", evaluation_settings=settings, **fields)
    client.traces.send({"id": f"{name}-{case}", "input": case, "metadata": {"set": name}} for case in cases)
    settle()
    eventually(lambda: (stats := client.judges.stats(judge.id)).scored + stats.failed == len(cases), 300)
    client.labels.add(judge.id, ({"trace_id": f"{name}-{case}", "value": label} for case, (_, label) in cases.items()))
    client.judges.update(judge.id, evaluation_settings={"mode": "on_demand"})
    return client.judges.alignment(judge.id)


def nq301(*service):
    items = [
        each
        for each in rows("nq301/items.jsonl")
        if None not in (each["human_label"], each["bem_p"], *each["recorded"].values())
    ]
    for judge, share, kappa in (("gpt-4", 84.8, 0.696), ("text-davinci-003", 83.7, 0.674)):
        said = {str(each["id"]): (each["recorded"][judge], each["human_label"]) for each in items}
        cases = {
            case: ({"reason": text or "-", "answer": text.lower().startswith("yes")}, label)
            for case, (text, label) in said.items()
        }
        found = align(*service, judge, cases, type="binary")
        yield Figure(
            f"nq301 {judge}: labels, agreement, kappa",
            (found.labels, round(100 * found.alignment, 1), round(found.kappa, 3)),
            (1488, share, kappa),
        )


def llmbar(*service):
    items = {each["id"]: each for each in rows("llmbar/items.jsonl")}
    recorded = [
        each
        for each in rows("llmbar/recorded_vanilla.jsonl")
        if (each["model"], each["prompt"]) == ("GPT-4", "Vanilla")
    ]
    for subset, accuracy in {
        "Natural": 95.5,
        "Neighbor": 78.7,
        "GPTInst": 86.4,
        "GPTOut": 77.7,
        "Manual": 80.4,
    }.items():
        cases = {
            f"{each['id']}-{each['swapped']}": (
                {"reason": "recorded", "answer": each["completion"]},
                "Output (a)" if (items[each["id"]]["human_label"] == 1) != each["swapped"] else "Output (b)",
            )
            for each in recorded
            if items[each["id"]]["subset"].endswith(subset)
        }
        found = align(*service, subset, cases, categories=["Output (a)", "Output (b)"])
        # The paper counts an unparsed reply as wrong, where the service leaves it out.
        yield Figure(
            f"llmbar {subset}: accuracy", round(100 * found.alignment * found.labels / len(cases), 1), accuracy
        )


def llm_rubric(*service):
    def expected_value(item):
        return sum(n * chance for n, chance in enumerate(item["recorded_probs"]["Q0"], 1))

    cases = {
        str(n): ({"reason": "recorded", "answer": expected_value(each)}, each["human"]["Q0"])
        for n, each in enumerate(rows("llm_rubric/items.jsonl"))
    }
    found = align(*service, "rubric", cases, type="score", score_min=1, score_max=4)
    measured = tuple(round(each, 6) for each in (found.rmse, found.pearson, found.spearman))
    yield Figure("llm_rubric: RMSE, Pearson, Spearman", measured, (0.918676, 0.177301, 0.086675))
    yield Figure("llm_rubric: status", found.status, "noisy")


def measure(client, model, settle=lambda: None):
    return [figure for data_set in (nq301, llmbar, llm_rubric) for figure in data_set(client, model, settle)]


def main():
    model = ScriptedModel()
    with tempfile.TemporaryDirectory() as folder, Served(Path(folder, "data"), model.environment) as server:
        figures = measure(server.client, model)
    for name, measured, expected in figures:
        print(f"{'ok     ' if measured == expected else 'DIFFERS'} {name}: {measured}, published {expected}")
    sys.exit(any(each.measured != each.expected for each in figures))


if __name__ == "__main__":
    main()
