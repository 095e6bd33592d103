"""Times rules, feedback, the feed, and a workspace's export and import, over HTTP on a server that has one core."""

import os
import sys
import tempfile
from itertools import batched
from pathlib import Path

from benchmarks.harness import bodies, resident_mib, serving, timed, traces
from benchmarks.versus import post_all
from judgestack import Judgestack, moving
from tests.support.process import eventually
from tests.support.template import ADMIN_KEY

RULES = ("valid-json", "run-answered", "no-tool-failed", "fast-enough", "no-email-address")


def read_feed(client):
    count, cursor = 0, None
    while (page := client.verdicts.feed(cursor=cursor, limit=500)).items:
        count, cursor = count + len(page.items), page.next_cursor
    return count


def measure(size, file):
    listed, cores = traces(size), os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    with serving({}) as server:
        os.sched_setaffinity(0, cores)
        client, requests = server.client, bodies(listed)
        judges = [client.gallery.install(each, continuous=True) for each in RULES]
        thumbs = client.judges.create("Thumbs", source="external", type="binary")

        def score():
            post_all(server, requests)
            eventually(lambda: all(client.judges.stats(each.id).scored == size for each in judges), 600)

        def give_feedback():
            for part in batched(listed, 1000):
                client.verdicts.add(thumbs.id, ({"trace_id": each["id"], "value": True} for each in part))

        print(f"{size:,} traces\n  rules: {len(RULES) * size / timed(score):,.0f} a second", flush=True)
        print(f"  feedback: {size / timed(give_feedback):,.0f} a second")
        fed = []
        print(f"  the feed: {6 * size / timed(lambda: fed.append(read_feed(client))):,.0f} a second")
        assert fed == [6 * size]
        print(f"  a relation: {1000 * timed(lambda: client.judges.relation(judges[0].id, thumbs.id)):,.0f} ms")
        seconds = timed(lambda: moving.export_workspace(client, file))
        print(f"  export: {seconds:.1f} s, {file.stat().st_size / 1e6:.0f} MB")
        copy = Judgestack(ADMIN_KEY, server.url, workspace=client.workspaces.create("copy").name)
        print(f"  import: {timed(lambda: moving.import_workspace(copy, file)):.1f} s")
        assert [copy.judges.stats(each.id).scored for each in judges] == [size] * len(RULES)
        print(f"  the server's memory: {resident_mib(server.process.pid):.0f} MiB", flush=True)


if __name__ == "__main__":
    for size in map(int, sys.argv[1:] or (3_000, 30_000)):
        with tempfile.TemporaryDirectory() as folder:
            measure(size, Path(folder, "export"))
