"""Writes a small store in the current format, with the replies that later releases must still give from it.

Run it once for each new format, and never over a format that has been released.
"""

import json
import shutil
import sqlite3
import tempfile
from pathlib import Path

from judgestack_core.ports import FORMAT
from tests.support.model import ScriptedModel
from tests.support.service import on_sqlite
from tests.support.template import ROOT


def fill(service):
    client = service.client
    judge = service.judge(
        continuous=True,
        variable_mapping={"agent_response": "$.output"},
        settings={"filter": "metadata.skip not_exists"},
    )
    score = service.judge(
        "Whole session", continuous=True, type="score", score_min=1, score_max=5, settings={"scope": "session"}
    )
    dataset, behavior = client.datasets.create("Failures"), client.behaviors.create(name="Good", judge_id=judge.id)
    client.alerts.create(name="Failed", judge_id=judge.id, condition="passed == false", dataset_id=dataset.id)
    client.keys.create("reader", workspace=client.workspaces.create("team").id)
    service.send(good=2, bad=2, user_id="u", session_id="s")
    client.traces.send(
        [
            {"id": "t0", "output": "mended"},
            {"id": "large", "input": "q", "output": "a", "padding": "." * 70_000, "metadata": {"skip": 1}},
        ]
    )
    service.advance(901)
    client.labels.add(
        judge.id, [{"trace_id": each.trace_id, "value": True} for each in client.labels.draw(judge.id, 3)]
    )
    client.traces.delete("t1")
    job = service.finish(client.judges.compare(judge.id, {"prompt": "Other {{output}}"}))
    client.judges.update(judge.id, name="Renamed")
    parts = ("", "/verdicts", "/stats?range=all", "/labels", "/alignment")
    return [
        *(f"/v1/judges/{each.id}{part}" for each in (judge, score) for part in parts),
        *(f"/v1/{path}" for path in ("traces", "traces/t0", "traces/session:s", "workspaces", "alerts", "datasets")),
        *(f"/v1/datasets/{dataset.id}/records", f"/v1/behaviors/{behavior.id}", f"/v1/jobs/{job.id}"),
    ]


def main():
    target = ROOT / f"tests/stores/format-{FORMAT}"
    target.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as folder:
        with on_sqlite(Path(folder), ScriptedModel().environment) as service:
            replies = {path: service.http.get(path).json() for path in fill(service)}
        (target / "replies.json").write_text(json.dumps(replies) + "\n")
        (target / "judgestack.sql").write_text(
            "\n".join(sqlite3.connect(Path(folder, "judgestack.db")).iterdump()) + "\n"
        )
        shutil.copytree(Path(folder, "blobs"), target / "blobs")


if __name__ == "__main__":
    main()
