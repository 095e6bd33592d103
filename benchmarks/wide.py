"""Times the routes, pages and commands as the data grows, and on inputs of unusual shape. Prints milliseconds."""

import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import httpx

from benchmarks.harness import CONTINUOUS, scripted_model, serving, timed, traces, with_dimensions
from benchmarks.writes import Writes
from tests.support.process import COMMAND, eventually
from tests.support.template import ADMIN_KEY

SIZES = [
    {"judges": 10, "versions": 10, "verdicts": 1_000, "labels": 100},
    {"judges": 500, "versions": 100, "verdicts": 20_000, "labels": 1_000},
]
SIZES += [{name: 10 * count for name, count in SIZES[1].items()}]
READS = [
    *("judges?page=1", "judges/{j}", "judges/{j}/versions", "judges/{j}/verdicts", "judges/{j}/verdicts?passed=false"),
    *(
        "judges/{j}/verdicts/export",
        "judges/{j}/stats",
        "judges/{j}/alignment",
        "judges/{j}/labels",
        "traces",
        "traces/t0-0",
    ),
    *(
        "traces?search=zzz",
        "behaviors",
        "behaviors/{b}/stats",
        "alerts",
        "judge-health",
        "datasets",
        "jobs",
        "models",
        "keys",
    ),
    *("dimensions", "refusals", "spend", "verdicts", "export/parts", "traces?user_id=user-1"),
    *("judges/{j}/stats?group_by=plan", "judges/{j}/changes", "judges/{j}/relation?other={x}"),
]
PAGES = [
    "judges",
    *(f"judges/{{j}}{tab}" for tab in ("", "/verdicts", "/alignment", "/label", "/jobs", "/versions", "/edit")),
]
PAGES += ["traces", "traces/t0-0", "behaviors", "behaviors/{b}", "alerts", "datasets", "keys"]
PAGES += ["dimensions", "spend", "data", "judges/{j}/changes", "judges/{j}/themes", "judges/{j}/relation?other={x}"]
STRATIX = ["judges", "traces", "traces?time_range=1h", "trace-evaluations"]
COMMANDS = [
    "--help",
    "judges list",
    "judges get {j}",
    "judges stats Good",
    "verdicts list {j}",
    "traces list",
    "judges alignment {j}",
    *("judges changes {j}", "judges relation {j} {x}", "dimensions list", "spend", "traces refused"),
]


def median_ms(run, times=5):
    return 1000 * statistics.median(timed(run) for _ in range(times))


def grow(client, judge, size, stage):
    for n in range(client.judges.get_many(page_size=1).total_count, size["judges"]):
        client.judges.create(f"Judge {n}", "Is it good?")
    for n in range(client.judges.get(judge.id).version, size["versions"]):
        client.judges.update(judge.id, description=str(n))
    listed = traces(size["verdicts"] - client.judges.stats(judge.id).scored, 200, f"t{stage}-")
    listed = [each | {"user_id": f"user-{n % 500}"} for n, each in enumerate(with_dimensions(listed))]
    for start in range(0, len(listed), 1000):
        client.traces.send(listed[start : start + 1000])
    eventually(lambda: client.judges.stats(judge.id).scored == size["verdicts"], 1800)
    labels = [
        {"trace_id": each["id"], "value": "BAD" not in each["output"]}
        for each in listed[: size["labels"] - client.judges.alignment(judge.id).labels]
    ]
    for start in range(0, len(labels), 5000):
        client.labels.add(judge.id, labels[start : start + 5000])
    eventually(lambda: not client.judges.alignment(judge.id).updating, 300)


def growth(server):
    client, http = server.client, httpx.Client(base_url=server.url, headers={"x-api-key": ADMIN_KEY}, timeout=60)
    http.post("/app/sign-in", data={"key": ADMIN_KEY})
    judge = client.judges.create("Good", **CONTINUOUS)
    ids = {"j": judge.id, "b": client.behaviors.create(name="Good", judge_id=judge.id).id}
    ids["x"] = client.judges.create("Thumbs", source="external", type="binary").id
    client.dimensions.set(["plan"])
    project = f"/api/v1/organizations/{judge.organization_id}/projects/{judge.project_id}"
    paths = {f"/v1/{each}": f"/v1/{each}" for each in READS} | {f"/app/{each}": f"/app/{each}" for each in PAGES}
    paths |= {f"Stratix {each}": f"{project}/{each}" for each in STRATIX}
    actions = {name: lambda path=path: http.get(path.format(**ids)).raise_for_status() for name, path in paths.items()}
    actions |= {
        "add one label": lambda: client.labels.add(judge.id, [{"trace_id": "t0-1", "value": True}]),
        "preview": partial(client.judges.preview, judge.id),
        "estimate a backfill": partial(client.judges.estimate_backfill, judge.id),
        "estimate an improvement": partial(client.judges.estimate_improvement, judge.id),
        "estimate themes": partial(client.judges.estimate_themes, judge.id),
        "add 100 thumbs": lambda: client.verdicts.add(
            ids["x"], ({"trace_id": f"t0-{n}", "value": True} for n in range(100))
        ),
        "start an export": client.workspaces.start_export,
        "evaluate a trace": partial(client.judges.evaluate, judge.id, trace_id="t0-2"),
    }
    for line in COMMANDS:
        command = [COMMAND, *line.format(**ids).split()]
        actions[f"judgestack {line}"] = partial(
            subprocess.run, command, env=server.environment, check=True, capture_output=True
        )
    columns, folder = [], tempfile.TemporaryDirectory()
    writes = Writes(server, http, ids, Path(folder.name))
    for stage, size in enumerate(SIZES):
        grow(client, judge, size, stage)
        columns.append(
            {name: median_ms(run, 3 if name.startswith("judgestack") else 5) for name, run in actions.items()}
            | writes.measure(stage)
        )
    print(*SIZES, sep="\n")
    for name in columns[-1]:
        print(
            f"{name:44}",
            *(f"{column.get(name, 0):9.1f}" for column in columns),
            f" x{columns[2][name] / columns[1].get(name, math.inf):.1f}",
            flush=True,
        )


def shapes(server):
    client = server.client
    judges = [client.judges.create(f"Judge {n}", **CONTINUOUS) for n in range(50)]

    def judged(count):
        eventually(
            lambda: (
                client.judges.stats(judges[-1].id).scored == count
                and all(client.judges.stats(each.id).scored == count for each in judges)
            ),
            600,
        )

    print(f"50 judges on each of 200 traces: {timed(lambda: [client.traces.send(traces(200)), judged(200)]):.1f} s")
    spans = [
        {"id": str(n), "name": "step", "start": 1.7e9 + n, "kind": ("llm", "tool")[n % 2], **each}
        for n, each in enumerate(traces(2000))
    ]
    print(
        "A trace of 2,000 spans, stored and judged 50 times: "
        f"{timed(lambda: [client.traces.send([{'id': 'long', 'spans': spans}]), judged(201)]):.1f} s"
    )
    print(f"Reading it: {median_ms(partial(client.traces.get, 'long'), 3):.0f} ms", flush=True)


def imports(server):
    for count in (5_000, 50_000):
        with tempfile.NamedTemporaryFile("w") as file:
            file.writelines(json.dumps(each) + "\n" for each in traces(count, prefix=str(count)))
            file.flush()
            with subprocess.Popen(
                [COMMAND, "traces", "import", file.name], env=server.environment, stdout=subprocess.DEVNULL
            ) as process:
                peaks = []

                def watch(process=process, peaks=peaks):
                    status = Path(f"/proc/{process.pid}/status").read_text()
                    peaks += [int(line.split()[1]) for line in status.splitlines() if line.startswith("VmHWM")]
                    return process.poll() is not None

                seconds = timed(partial(eventually, watch, 600))
            assert process.returncode == 0
            print(
                f"Importing {os.fstat(file.fileno()).st_size / 2**20:.0f} MiB: {seconds:.1f} s, "
                f"{peaks[-1] / 1024:.0f} MiB of memory",
                flush=True,
            )


if __name__ == "__main__":
    with scripted_model(0) as model:
        for measure in (shapes, imports, growth):
            if measure.__name__ in sys.argv or not sys.argv[1:]:
                with serving(model) as started:
                    measure(started)
