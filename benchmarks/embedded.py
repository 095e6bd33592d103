"""Measures the embedded model on ROSCOE's labelled maths answers, then runs draft and improve on it.

Takes about half an hour on two cores.
"""

import json
import tempfile
import time
from pathlib import Path

from tests.support.data import DATA
from tests.support.process import Served, eventually

PROMPT = (
    "Problem: {{input}}\nWorked answer: {{output}}\nDoes the worked answer leave out a step that the problem needs?"
)
IMPROVE_LABELS = 40


def main():
    items = [json.loads(line) for line in (DATA / "roscoe/items.jsonl").read_text().splitlines()]
    labels = [{"trace_id": str(each["id"]), "value": each["human"]["missing_steps"]} for each in items]
    with tempfile.TemporaryDirectory() as folder, Served(Path(folder, "data"), {}, model=None) as server:
        client = server.client
        judge = client.judges.create(
            "Missing steps", type="binary", prompt=PROMPT, evaluation_settings={"mode": "continuous"}
        )
        client.traces.send({"id": each["id"], "input": each["question"], "output": each["response"]} for each in items)
        eventually(
            lambda: (
                time.sleep(5) or ((stats := client.judges.stats(judge.id)).seen == len(items) and not stats.pending)
            ),
            7200,
        )
        client.labels.add(judge.id, labels)
        print(client.judges.stats(judge.id).model_dump_json(include={"scored", "failures", "pass_rate"}))
        print(client.judges.alignment(judge.id).model_dump_json(exclude={"disagreements"}), flush=True)
        for label in labels[IMPROVE_LABELS:]:
            client.labels.delete(judge.id, label["trace_id"])
        print(
            json.dumps(client.jobs.wait(client.judges.draft("answers with an arithmetic mistake").id).result),
            flush=True,
        )
        print(json.dumps(client.jobs.wait(client.judges.improve(judge.id, "light").id).result), flush=True)


if __name__ == "__main__":
    main()
