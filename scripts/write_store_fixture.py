"""Writes a store that holds every kind of item and queue message, with the replies that it must always give.

Run it once for each stored format, with the code that is released, and give the fixture's name as the argument.
"""

import json
import shutil
import sqlite3
import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

from judgestack_core.errors import Invalid, Unavailable
from judgestack_core.notify import webhook
from judgestack_core.services.deletion import erasure
from judgestack_core.services.traces import uploads
from judgestack_core.services.workers import job_runner
from tests.support.model import DRAFTED, Refused, ScriptedModel, by_keyword
from tests.support.service import PROMPT, on_sqlite
from tests.support.template import ROOT

HOOKS = "https://hooks.example"
JUDGE_PAGES = ("", "/versions", "/verdicts?status=all", "/stats?range=all", "/labels", "/alignment")
TRACES = ("t0", "t20", "large", "spans", "session:s", "session:shared", "t1", "old", "theirs")


def script(call):
    if "You design a judge" in call.system:
        return {"name": "Drafted", "question": "Is it kind?", **DRAFTED}
    if "You improve the prompt" in call.system:
        return {"lesson": "It is too strict.", "prompt": f"Take care. {PROMPT}"}
    if "OUTAGE" in call.prompt:
        return Refused(503, headers={"retry-after": "200"})
    return "nonsense" if "GARBLED" in call.prompt else by_keyword(call)


def receive_webhook(url, *_, **__):
    if url.endswith("/down"):
        raise Unavailable("the receiver answered 503")
    if url.endswith("/gone"):
        raise Invalid("the receiver answered 410")


class Author:
    """Fills one service's store, through its API."""

    def __init__(self, service):
        self.service, self.client = service, service.client
        organization = service.http.get("/api/v1/organizations").json()["data"]
        self.stratix = f"/api/v1/organizations/{organization['id']}/projects/{organization['projects'][0]['id']}"

    def make_judges(self):
        service, client = self.service, self.client
        settings = {"filter": "metadata.skip not_exists", "daily_budget_usd": 5}
        self.good = service.judge(continuous=True, variable_mapping={"agent_response": "$.output"}, settings=settings)
        categories = ["positive", {"name": "negative", "description": "cross"}]
        self.tone = service.judge("Tone", continuous=True, type="classification", categories=categories)
        self.rating = service.judge(
            "Rating", continuous=True, type="score", score_min=1, score_max=5, settings={"scope": "session"}
        )
        self.unpriced = service.judge("Unpriced", model="openai/unpriced", constants={"policy": "Be kind."})
        client.gallery.install("refusal")
        service.http.post("/v1/judges", json={"name": "Once", "prompt": "p"}, headers={"idempotency-key": "once"})
        client.keys.create("reader", workspace=client.workspaces.create("team").id)
        client.keys.revoke(client.keys.create("revoked").id)

    def make_monitors(self):
        client = self.client
        self.dataset = client.datasets.create("Failures")
        client.datasets.add_records(self.dataset.id, [{"id": "typed", "input": "q", "expected": "a", "tags": ["x"]}])
        options = [{"name": "poor", "value": False, "detected": True}]
        client.behaviors.create(name="Poor", judge_id=self.good.id, options=options)
        client.behaviors.create(name="Cross", judge_id=self.tone.id, categories=["negative"])
        for name, condition, channels in (
            ("Each failure", "passed == false", {"webhook_url": f"{HOOKS}/up", "dataset_id": self.dataset.id}),
            ("Rate", "pass_rate < 0.95", {"webhook_url": f"{HOOKS}/down", "slack_webhook_url": f"{HOOKS}/gone"}),
            ("Health", "health != ok", {"webhook_url": f"{HOOKS}/up"}),
        ):
            client.alerts.create(name=name, judge_id=self.good.id, condition=condition, **channels)

    def send_traces(self):
        service, client = self.service, self.client
        client.traces.send([{"id": "old", "input": "q", "output": "a", "timestamp": "2020-01-01"}])
        service.advance(2 * 86_400)
        service.configure(retention_days=1)
        service.advance(1)
        service.configure(retention_days=0)
        service.send(good=20, bad=12)
        service.send(good=2, prefix="turn", user_id="u", session_id="s")
        span = {"id": "1", "name": "chat", "kind": "llm", "input": "q", "output": "a"}
        client.traces.send(
            [
                {"id": "t0", "output": "mended"},
                {"id": "large", "input": "q", "output": "a", "padding": "." * 70_000, "metadata": {"skip": 1}},
                {"id": "spans", "spans": [span]},
                {"id": "garbled", "input": "q", "output": "GARBLED"},
                {"id": "theirs", "input": "private", "output": "a", "user_id": "gone", "session_id": "shared"},
                {"id": "ours", "input": "q", "output": "a", "session_id": "shared"},
            ]
        )
        service.advance(901)
        client.traces.erase_user("gone")
        client.traces.delete("t1")

    def label_and_run_jobs(self):
        service, client, good = self.service, self.client, self.good
        drawn = client.labels.draw(good.id, 40)[:33]
        wrong = ("t2", "t3", "t4", "t5", "t20")
        labels = [
            {"trace_id": each.trace_id, "value": ("BAD" not in each.prompt) != (each.trace_id in wrong), "note": "n"}
            for each in drawn
        ]
        client.labels.add(good.id, labels)
        client.labels.add(self.tone.id, [{"trace_id": "t0", "value": "negative"}])
        client.labels.add(self.rating.id, [{"trace_id": "session:s", "value": 4}])
        client.labels.add(self.unpriced.id, [{"trace_id": "t0", "value": True}])
        client.judges.evaluate(good.id, {"user_message": "q", "agent_response": "a"})
        client.judges.evaluate(good.id, trace={"input": "q", "output": "a", "user_id": "u"})
        client.judges.update(self.tone.id, prompt=f"Again. {PROMPT}")
        self.start_jobs(backfilled=self.tone)
        service.drain()

    def start_jobs(self, backfilled):
        client, good = self.client, self.good
        client.judges.backfill(backfilled.id, limit=5)
        client.judges.compare(good.id, {"prompt": f"Other, for {backfilled.name}: {{{{output}}}}"})
        client.judges.improve(good.id, "light")
        client.judges.draft("unkind replies")
        self.service.http.post(f"{self.stratix}/trace-evaluations", json={"trace_id": "t2", "judge_id": good.id})
        self.upload(f"{backfilled.name}.jsonl", finish=True)
        client.traces.send([{"id": f"of {backfilled.name}", "input": "q", "output": "a", "user_id": backfilled.name}])
        client.traces.erase_user(backfilled.name)

    def upload(self, filename, *, finish):
        data = "\n".join(json.dumps({"id": f"{filename}{n}", "input": "q", "output": "a"}) for n in range(3)).encode()
        begun = self.service.http.post(f"{self.stratix}/traces/upload", json={"filename": filename, "size": len(data)})
        self.service.upload(begun.json()["data"]["url"], data)
        if finish:
            self.service.http.post(f"{self.stratix}/traces", json={"filename": filename}).raise_for_status()

    def leave_work_pending(self):
        service, client = self.service, self.client
        service.produce("not JSON")
        service.advance(3600, steps=12)
        client.traces.send([{"id": "parked", "input": "q", "output": "OUTAGE"}])
        client.traces.send([{"id": "unended", "input": "q", "output": "a", "complete": False}])
        with patch.object(job_runner, "START_STEPS_FOR_SECONDS", -1):  # Each job stops after one step.
            self.start_jobs(backfilled=self.rating)
            service.drain()
        self.upload("unfinished.jsonl", finish=False)
        client.traces.send([{"id": "announced", "input": "q", "output": "BAD"}])
        while service.deliver("traces") or service.deliver("scoring"):
            pass
        client.traces.send([{"id": "queued", "input": "q", "output": "BAD"}])
        service.deliver("traces")
        client.judges.update(self.unpriced.id, prompt="Edited {{output}}")
        client.judges.backfill(self.unpriced.id, limit=2)
        client.traces.send([{"id": "arrived", "input": "q", "output": "a"}])
        service.produce({"traces": [{"id": "produced", "input": "q", "output": "a"}]})
        client.alerts.test(client.alerts.list()[0].id)
        service.invoke("tick", {})

    def paths(self):
        client = self.client
        lists = ("judges", "traces", "workspaces", "keys", "alerts", "behaviors", "datasets", "jobs")
        jobs = [*client.jobs.list(), *client.jobs.list(kind="evaluation"), *client.jobs.list(kind="retention")]
        return [
            *(f"/v1/{name}" for name in lists),
            *(f"/v1/judges/{each.id}{page}" for each in client.judges.list() for page in JUDGE_PAGES),
            *(f"/v1/traces/{trace_id}" for trace_id in TRACES),
            *(f"/v1/alerts/{each.id}/deliveries" for each in client.alerts.list()),
            *(f"/v1/behaviors/{each.id}/stats?range=all" for each in client.behaviors.list()),
            *(f"/v1/jobs/{each.id}" for each in jobs),
            *(f"{self.stratix}/{name}" for name in ("trace-evaluations", "traces?page_size=5")),
            f"/v1/datasets/{self.dataset.id}/records",
            "/v1/traces?user_id=u",
        ]


def fill(service):
    author = Author(service)
    author.make_judges()
    author.make_monitors()
    author.send_traces()
    with (
        patch.object(erasure, "SECONDS_AT_A_TIME", 0),
        patch.object(uploads, "STORE_FOR_SECONDS", 0),
        patch.object(uploads, "BATCH", 1),
    ):
        author.label_and_run_jobs()
        author.leave_work_pending()
    return {path: service.http.get(path).json() for path in author.paths()}


def main(name):
    target, model = ROOT / "tests/stores" / name, ScriptedModel()
    target.mkdir(parents=True)
    model.script = script
    with tempfile.TemporaryDirectory() as folder, patch.object(webhook, "post", receive_webhook):
        with on_sqlite(Path(folder), model.environment) as service:
            replies, written_at = fill(service), service.clock()
        (target / "replies.json").write_text(json.dumps(replies) + "\n")
        (target / "written_at").write_text(f"{written_at}\n")
        for database in ("judgestack", "queues"):
            statements = sqlite3.connect(Path(folder, f"{database}.db")).iterdump()
            (target / f"{database}.sql").write_text("\n".join(statements) + "\n")
        shutil.copytree(Path(folder, "blobs"), target / "blobs")


if __name__ == "__main__":
    main(sys.argv[1])
