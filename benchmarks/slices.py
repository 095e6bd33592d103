"""Times grouped statistics and `changes` over HTTP, at 200,000 and 2,000,000 verdicts with 8 dimensions and a release.

Judging so many would take half an hour. So their counts are written as scoring writes them, with no traces or rows.
"""

import random
import statistics
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import httpx

from benchmarks.harness import CONTINUOUS, timed
from judgestack_core.domain.evaluation.evaluation import Evaluation
from judgestack_core.domain.evaluation.verdict import Answer, Receipt, Usage
from judgestack_core.domain.judges.scale import BINARY
from judgestack_core.domain.times import DAY
from judgestack_core.store.tallies import TallyChange
from tests.support.process import Served
from tests.support.service import on_sqlite
from tests.support.template import ADMIN_KEY

VALUES = {"customer": 1000, "plan": 3, "region": 6, "channel": 5, "language": 20, "flow": 50, "tier": 2, "team": 10}
READS = [
    "/v1/judges/{}/stats?group_by=plan",
    "/v1/judges/{}/stats?group_by=customer",
    "/v1/judges/{}/stats?group_by=customer&where=plan:plan-0",
    "/v1/judges/{}/changes",
    "/v1/judges/{}/changes?from=v1&to=v2",
    "/app/judges",
    "/app/judges/{}",
    "/app/judges/{}/changes",
    "/app/judges/{}/lead",
]
AT_ONCE = 500


def verdict(chance, judge_id, moment, is_late):
    """The last day has a new release, which fails more in one of ten teams, and a shift in the mix of plans."""
    values = {key: f"{key}-{chance.randrange(count)}" for key, count in VALUES.items()}
    values |= {"release": "v2" if is_late else "v1"} | ({"plan": "plan-0"} if is_late and chance.random() < 0.2 else {})
    return Evaluation(
        judge_id=judge_id,
        judge_version=1,
        scale=BINARY,
        basis="",
        origin="live",
        state="scored",
        changed_at=moment,
        trace_time=moment,
        dimensions=values,
        answer=Answer(value=chance.random() < (0.65 if is_late and values["team"] == "team-0" else 0.92), reason=""),
        receipt=Receipt(
            model="", usage=Usage(), calls=1, latency_ms=chance.randrange(900), cost_usd=chance.random() / 1e3
        ),
    )


def fill(folder, count):
    chance, now = random.Random(count), time.time()
    with on_sqlite(folder, {}) as service:
        judge = service.client.judges.create("Good", **CONTINUOUS)
        service.client.dimensions.set(list(VALUES))
        store = service.stack.store.workspace(judge.project_id)
        for start in range(0, count, AT_ONCE):
            change = TallyChange(judge.project_id, judge.id)
            ages = (8 * DAY * (1 - n / count) for n in range(start, start + AT_ONCE))
            rows = [verdict(chance, judge.id, now - age, age < DAY) for age in ages]
            for row in rows:
                change.count(row, 1)
                change.count_run()
                change.spend(row.receipt, row)
            service.table.transact(change.writes())
            store.dimensions.name(row.dimensions for row in rows)
            store.slices.note_written(judge.id, len(change.facts))
            service.drain()
    return judge.id


def measure(count):
    with tempfile.TemporaryDirectory() as folder:
        judge_id = fill(Path(folder, "data"), count)
        with Served(Path(folder, "data"), {}) as server, httpx.Client(base_url=server.url, timeout=60) as http:
            http.headers["x-api-key"] = ADMIN_KEY
            http.post("/app/sign-in", data={"key": ADMIN_KEY})
            assert server.client.judges.stats(judge_id, group_by="tier").scored == count
            for path in READS:
                read = partial(lambda url: http.get(url).raise_for_status(), path.format(judge_id))
                first, *later = (1000 * timed(read) for _ in range(6))
                print(f"{count:,} {path}: first {first:.0f} ms, then {statistics.median(later):.0f} ms", flush=True)
            assert server.client.judges.changes(judge_id).findings[0].where == {"team": "team-0"}


if __name__ == "__main__":
    for size in map(int, sys.argv[1:] or (200_000, 2_000_000)):
        measure(size)
