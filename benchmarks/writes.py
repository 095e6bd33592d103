"""The routes, forms and commands that change something, for `wide` to time once at each size of the store."""

import json
import re
import subprocess
from functools import partial

from benchmarks.harness import timed, traces
from tests.support.process import COMMAND, eventually


class Writes:
    def __init__(self, server, http, ids, folder):
        self._server, self._client, self._http, self._ids, self._folder = server, server.client, http, ids, folder
        self._csrf = re.search(r'name="csrf" value="(\w+)"', http.get("/app/judges").text)[1]
        self.ms = {}

    def measure(self, stage):
        self.ms = {}
        for group in (self._slices, self._forms, self._commands, self._deletions, self._moving):
            group(stage)
        return self.ms

    def _time(self, name, run, *arguments, **options):
        results = []
        self.ms[name] = 1000 * timed(lambda: results.append(run(*arguments, **options)))
        return results[0]

    def _job(self, name, job_id):
        get = partial(self._client.jobs.get, job_id)
        self._time(name, eventually, lambda: get().finished_at, 1800)
        assert get().status == "succeeded", get().error

    def _command(self, name, line):
        run = partial(subprocess.run, env=self._server.environment, cwd=self._folder, capture_output=True, text=True)
        done = self._time(f"judgestack {name}", run, [COMMAND, *name.split(), *line])
        assert done.returncode == 0, done.stderr

    def _form(self, path, **fields):
        reply = self._time(
            f"POST /app/{path}", self._http.post, f"/app/{path}".format(**self._ids), data=fields | {"csrf": self._csrf}
        )
        assert reply.status_code in (200, 303), reply.text

    def _slices(self, _):
        client, judge_id = self._client, self._ids["j"]
        declared = self._time("add a dimension", client.dimensions.set, ["plan", "customer"])
        self._job("  its recount", declared.job_id)
        job = self._time("start themes", client.judges.themes, judge_id)
        self._job("  their job", job.id)
        client.judges.delete(self._time("keep watching", client.jobs.watch, job.id).id)
        self._time("remove a dimension", client.dimensions.set, ["plan"])
        self._time("explain a verdict", client.verdicts.explain, client.verdicts.list(judge_id, limit=1).items[0].id)

    def _forms(self, stage):
        client = self._client
        self._ids["d"] = client.datasets.create(f"Kept {stage}").id
        fields = {"name": "Low", "condition": "pass_rate < 0.5", "group_by": "plan", "dataset_id": self._ids["d"]}
        self._form("alerts", judge_id=self._ids["j"], **fields)
        self._ids["a"] = client.alerts.list()[0].id
        self._form("alerts/{a}", paused="true")
        self._command("alerts resume", [self._ids["a"]])
        self._form("alerts/{a}/delete")
        self._form("judges/{j}/label", trace_id="t0-3", value="true")
        self._form("datasets/{d}", trace_id="t0-3")
        self._form("datasets/{d}/remove", record_id=client.datasets.records(self._ids["d"]).items[0].id)

    def _commands(self, stage):
        rows = traces(100, prefix=f"gate{stage}")
        (self._folder / "rows.jsonl").write_text("".join(json.dumps(each) + "\n" for each in rows))
        self._command(
            "gate", ["rows.jsonl", "--check", f"{self._ids['j']}: pass_rate > 0.5", "--baseline", "rows.jsonl"]
        )
        (self._folder / "thumbs.csv").write_text(
            "trace_id,value\n" + "".join(f"t{stage}-{n},no\n" for n in range(1000))
        )
        self._command("verdicts import", [self._ids["x"], "thumbs.csv"])
        self._command("verdicts add", [self._ids["x"], "t0-4", "yes"])
        self._command("verdicts feed", [])

    def _deletions(self, stage):
        """A user has a five-hundredth of the traces."""
        self._time("delete a trace", self._client.traces.delete, f"t{stage}-999")
        erased = self._time("erase a user", self._client.traces.erase_user, f"user-{400 + stage}")
        if erased.job_id:
            self._job("  the rest, as a job", erased.job_id)

    def _moving(self, stage):
        self._command("workspaces export", ["-o", f"export{stage}"])
        self._command("workspaces import", [f"export{stage}", "--into", f"copy{stage}"])
