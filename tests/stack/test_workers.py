"""A server that is given so many calls in flight that it scores in two processes."""

import os
import signal
import threading
import time
from pathlib import Path

import pytest

from tests.support.model import by_keyword
from tests.support.process import Served, eventually
from tests.support.service import PROMPT

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not Path("/proc/self/task").exists(), reason="needs Linux")]

CONTINUOUS = {"type": "binary", "prompt": PROMPT, "evaluation_settings": {"mode": "continuous"}}
TRACES = [{"id": f"t{n}", "input": f"question t{n}", "output": "fine" if n % 4 else "BAD"} for n in range(1000)]


def serving(tmp_path, model, *flags):
    return Served(tmp_path / "data", model.environment | {"PYTHON_CPU_COUNT": "2"}, "--concurrency", "4000", *flags)


def worker_of(server):
    children = Path(f"/proc/{server.process.pid}/task/{server.process.pid}/children").read_text().split()
    (worker,) = (int(each) for each in children if b"spawn_main" in Path(f"/proc/{each}/cmdline").read_bytes())
    return worker


def is_running(pid):
    try:
        return bool(Path(f"/proc/{pid}/cmdline").read_bytes())
    except OSError:
        return False


def threads_of(pid):
    return [(task / "comm").read_text().strip() for task in Path(f"/proc/{pid}/task").iterdir()]


def send_until_both_score(server):
    """Gives how many traces that took."""
    for end in range(20, len(TRACES), 20):
        server.client.traces.send(TRACES[end - 20 : end])
        if all("model-proxy" in threads_of(pid) for pid in (server.process.pid, worker_of(server))):
            return end
    raise AssertionError("one of the processes never called the model")


@pytest.mark.parametrize("ending", ["server killed", "worker killed", "stopped"])
def test_the_processes_end_together_and_no_trace_is_lost_or_counted_twice(tmp_path, model, ending):
    released = threading.Event()
    model.script = lambda call: released.wait(60) and by_keyword(call)
    with serving(tmp_path, model) as server:
        judge, worker = server.client.judges.create("Good", **CONTINUOUS), worker_of(server)
        sent = send_until_both_score(server)
        eventually(lambda: len(model.calls) == sent)
        if ending == "stopped":
            for pid in (worker, server.process.pid):
                os.kill(pid, signal.SIGINT)
        else:
            os.kill(worker if ending == "worker killed" else server.process.pid, signal.SIGKILL)
        assert server.process.wait(20) == {"server killed": -9, "worker killed": 2, "stopped": 0}[ending]
        eventually(lambda: not is_running(worker), 5)
        assert "Traceback" not in server.log.read_text()
    released.set()
    with serving(tmp_path, model) as server:
        eventually(lambda: server.client.judges.stats(judge.id).scored == sent)
        stats = server.client.judges.stats(judge.id)
    assert stats.seen == sent
    assert stats.pass_rate == 0.75
    assert stats.cost_usd is None


def test_a_budget_and_a_models_own_limit_hold_across_the_processes(tmp_path, model):
    models, running, most = tmp_path / "models.yaml", [], []
    models.write_text("models: {openai/small: {max_concurrency: 3}}")

    def answer(call):
        if call.body["model"] == "small":
            running.append(call)
            most.append(len(running))
            time.sleep(0.005)
            running.pop()
        return by_keyword(call)

    model.script = answer
    with serving(tmp_path, model, "--models", str(models)) as server:
        create, stats = server.client.judges.create, server.client.judges.stats
        limited = create("Limited", **CONTINUOUS, model="openai/small")
        frugal = create(
            "Frugal", **CONTINUOUS | {"evaluation_settings": {"mode": "continuous", "daily_budget_usd": 0.01}}
        )
        sent = send_until_both_score(server)
        server.client.traces.send(TRACES[sent:])
        eventually(
            lambda: all(stats(each.id).seen == 1000 and not stats(each.id).pending for each in (limited, frugal))
        )
        assert stats(limited.id).scored == 1000
        assert max(most) <= 3
        assert 0.009 < stats(frugal.id).cost_usd <= 0.01
