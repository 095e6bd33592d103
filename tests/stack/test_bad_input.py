import gzip
import json
import resource
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from judgestack_core.domain import limits
from tests.support.template import ADMIN_KEY

ODD = [r'"\ud83d"', r'"a\u0000b"', r'"\uffff"', "NaN", "-Infinity", "1e999", "9" * 400]


@pytest.mark.parametrize("odd", ODD, ids=range(len(ODD)))
def test_odd_values_neither_crash_a_handler_nor_poison_a_queue(service, odd):
    judge = service.judge(continuous=True, prompt="{{trace_json}}")
    trace = '{"input": ODD, "output": [ODD], "user_id": ODD, "session_id": ODD, "metadata": {"k": ODD}}'
    bodies = {
        "/v1/traces": f'{{"traces": [{trace}, {{"id": ODD, "input": 1}}, {{"timestamp": ODD, "input": 1}}]}}',
        f"/v1/judges/{judge.id}/evaluate": '{"inputs": {"trace_json": ODD}}',
        "/v1/judges": '{"name": ODD, "prompt": ODD, "score_max": ODD}',
        f"/v1/judges/{judge.id}/labels": '{"labels": [{"trace_id": ODD, "value": ODD}]}',
    }
    replies = [service.http.post(path, content=body.replace("ODD", odd)) for path, body in bodies.items()]
    assert [each.status_code for each in replies[:2]] == [202, 200]
    assert max(each.status_code for each in replies) < 500
    service.advance(1000)
    assert service.stats(judge).scored == len(replies[0].json()["ids"]) > 0
    assert service.http.get(f"/v1/traces/{replies[0].json()['ids'][0]}").status_code == 200


@pytest.mark.parametrize(
    ("body", "status", "named"),
    [
        (b'{"traces": [', 400, "not valid JSON"),
        (b"\xff\xfe\xfd", 400, "not valid JSON"),
        (b"[]", 422, "traces: expected"),
        (b"[" * 65 + b"]" * 65, 413, "64 levels"),
        (b"[" * 1_000_000, 413, "64 levels"),
        (json.dumps({"traces": [{}] * 5001}).encode(), 413, "5,000"),
        (b" " * (4 * 2**20 + 1), 413, "4 MB"),
        (gzip.compress(b" " * 2**20) * 1000, 413, "32 MB"),
        (gzip.compress(b'{"traces": []}')[:-9], 400, "cut off"),
    ],
    ids=range(9),
)
def test_what_is_past_a_limit_is_refused_by_name(local, body, status, named):
    local.stack.intake = limits.ON_AWS
    response = local.http.post("/v1/traces", content=body)
    assert response.status_code == status
    assert named in response.json()["error"]


def test_a_trace_stops_growing_at_its_limit(local):
    def send(n):
        return local.http.post(
            "/v1/traces",
            content=gzip.compress(json.dumps({"traces": [{"id": "t", f"part{n}": str(n) * 9_000_000}]}).encode(), 1),
        ).json()

    assert [[each["code"] for each in send(n)["rejected"]] for n in range(2)] == [[], ["trace_too_large"]]


def test_a_list_past_the_response_limit_names_paging(local):
    for _ in range(26):
        local.judge(prompt="." * 100_000)
    response = local.http.get("/v1/judges")
    assert response.status_code == 413
    assert "page" in response.json()["error"]


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_bombs_are_refused_within_little_memory(served):
    bomb = gzip.compress(b" " * 2**20) * 3000
    for body in (bomb, b" " * 100_000_000):
        assert httpx.post(f"{served.url}/v1/traces", content=body, headers={"x-api-key": ADMIN_KEY}).status_code == 413
    peak = next(
        line for line in Path(f"/proc/{served.process.pid}/status").read_text().splitlines() if line.startswith("VmHWM")
    )
    assert int(peak.split()[1]) < 450_000


def test_exported_csv_cannot_run_a_formula(local, model):
    model.says({"reason": "=HYPERLINK(1)", "answer": -2})
    judge = local.judge(continuous=True, type="score", score_min=-5, score_max=5)
    local.client.traces.send([{"id": "@SUM(1)", "input": "q", "output": "a"}])
    local.drain()
    text = local.http.get(f"/v1/judges/{judge.id}/verdicts/export").text
    assert all(cell in text for cell in ('"\'=HYPERLINK(1)"', '"\'@SUM(1)"', '"-2.0"'))


@pytest.mark.slow
def test_schemathesis_finds_no_server_error_and_no_reply_off_its_schema(served, tmp_path):
    judge = served.client.gallery.install("refusal", continuous=True)
    served.client.traces.send([{"id": "t", "input": "q", "output": "a"}])
    dataset, behavior = served.client.datasets.create("d"), served.client.behaviors.create(name="b", judge_id=judge.id)
    known = {"judge_id": judge.id, "trace_id": "t", "dataset_id": dataset.id, "behavior_id": behavior.id}
    (tmp_path / "schemathesis.toml").write_text(
        "[parameters]\n" + "".join(f'"path.{name}" = "{value}"\n' for name, value in known.items())
    )
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    # Left out: what would delete the fixtures, or send to a made-up address.
    left_out = ["--exclude-method", "DELETE", "--exclude-operation-id-regex", "create_alert|update_alert"]
    command = [
        Path(sys.executable).with_name("schemathesis"),
        "run",
        f"{served.url}/openapi.json",
        "-H",
        f"x-api-key: {ADMIN_KEY}",
    ]
    command += [
        "--checks",
        checks,
        "--phases",
        "fuzzing",
        "--max-examples",
        "8",
        "--seed",
        "1",
        "--suppress-health-check",
        "all",
        *left_out,
    ]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=600)
    assert result.returncode == 0, result.stdout[-6000:]
