"""What the benchmarks share: inputs, the scripted model, and a server to measure."""

import json
import random
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from tests.support.process import Served
from tests.support.service import PROMPT

CONTINUOUS = {"type": "binary", "prompt": PROMPT, "evaluation_settings": {"mode": "continuous"}}
TUNED = ("--concurrency", "4000")


def traces(count, size=1000, prefix="t"):
    """Seeded text. Every fourth trace is one that the scripted model fails."""
    generator = random.Random(prefix)
    words = ["".join(generator.choices("etaoinshrdlucmfw", k=generator.randint(2, 9))) for _ in range(3000)]

    def text():
        return " ".join(generator.choices(words, k=size // 13))

    return [
        {"id": f"{prefix}{n}", "input": text(), "output": text() + (" BAD" if n % 4 == 0 else "")} for n in range(count)
    ]


def bodies(listed, size=100):
    return [json.dumps({"traces": listed[start : start + size]}).encode() for start in range(0, len(listed), size)]


@contextmanager
def scripted_model(delay):
    """Yields the environment that points a client at it."""
    with subprocess.Popen(
        [sys.executable, "-m", "benchmarks.model_server", str(delay)], stdout=subprocess.PIPE
    ) as process:
        try:
            yield {
                "OPENAI_BASE_URL": f"http://127.0.0.1:{int(process.stdout.readline())}/v1",
                "OPENAI_API_KEY": "dummy",
            }
        finally:
            process.kill()


@contextmanager
def serving(model, *flags):
    with tempfile.TemporaryDirectory() as folder, Served(Path(folder, "data"), model, *flags) as server:
        yield server


def with_dimensions(listed):
    """Gives each trace a release, one of 3 plans and one of 1,000 customers."""
    chance = random.Random(0)
    for trace in listed:
        values = {"release": "1.0", "plan": chance.choice(["free", "pro", "team"]), "customer": chance.randrange(1000)}
        yield trace | {"metadata": values}


def timed(run):
    began = time.perf_counter()
    run()
    return time.perf_counter() - began


def resident_mib(pid):
    """A process and all below it."""
    children = [
        int(child) for task in Path(f"/proc/{pid}/task").iterdir() for child in (task / "children").read_text().split()
    ]
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) / 256 + sum(map(resident_mib, children))
