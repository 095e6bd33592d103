"""Checks that need SAM, a real model or a fresh installation. `make system-test` runs them."""

import json
import os
import queue
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import boto3
import httpx
import pytest

from judgestack_core.services.context import Context
from judgestack_local import events
from judgestack_local.stack import local_catalog
from scripts import local_aws
from tests.support import template
from tests.support.model import Receiver
from tests.support.process import Served, eventually
from tests.support.sam import DUMMY_ENVIRONMENT, LOOPBACK_ONLY, build_layer, sam
from tests.support.service import PROMPT, on_sqlite
from tests.support.template import ROOT, check_sample

pytestmark = pytest.mark.system
TOOLS, UV = ROOT / ".tools/ministack/bin", Path(sys.executable).with_name("uv")
SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
ELF_AARCH64 = 183


@contextmanager
def listening(command, environment):
    """Runs a server on a free loopback port. `{port}` in its command or environment is filled in."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    environment = os.environ | {name: value.format(port=port) for name, value in environment.items()}
    process = subprocess.Popen(
        [str(each).format(port=port) for each in command], env=environment, start_new_session=True
    )
    try:
        eventually(lambda: socket.socket().connect_ex(("127.0.0.1", port)) == 0)
        yield f"http://127.0.0.1:{port}"
    finally:
        os.killpg(process.pid, 9)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("build")
    sam("validate", "--lint")
    sam("build", "--build-dir", folder)
    return folder


@pytest.fixture(scope="module")
def native_layer(tmp_path_factory):
    return build_layer(tmp_path_factory.mktemp("layer"))


def test_the_layer_is_for_arm64_has_bytecode_and_fits_lambda(built):
    layer = built / "SharedLayer/python"
    assert {path.read_bytes()[18] for path in layer.rglob("*.so")} == {ELF_AARCH64}
    assert (layer / "judgestack_core/__pycache__/wiring.cpython-314.pyc").exists()
    assert sum(path.stat().st_size for path in layer.rglob("*")) < 200_000_000


class RuntimeApi(BaseHTTPRequestHandler):
    def do_GET(self):
        event = self.server.events.get()
        self.send_response(200)
        for name, value in {
            "Aws-Request-Id": "1",
            "Deadline-Ms": "9999999999999",
            "Invoked-Function-Arn": "arn",
        }.items():
            self.send_header(f"Lambda-Runtime-{name}", value)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(event)))
        self.end_headers()
        self.wfile.write(event)

    def do_POST(self):
        self.server.replies.put((self.path, json.loads(self.rfile.read(int(self.headers["content-length"])))))
        self.send_response(202)
        self.end_headers()


def test_each_built_function_runs_its_sample_under_the_lambda_runtime(built, native_layer, model):
    moto, environment = local_aws.start("127.0.0.1", 0, "openai/gpt-6-luna", model.environment["OPENAI_BASE_URL"])
    for function, properties in template.functions().items():
        runtime = Receiver()
        runtime.RequestHandlerClass, runtime.events, runtime.replies = RuntimeApi, queue.Queue(), queue.Queue()
        runtime.events.put((ROOT / f"events/{function}.json").read_bytes())
        own = {
            "AWS_LAMBDA_RUNTIME_API": runtime.url.removeprefix("http://"),
            "AWS_LAMBDA_FUNCTION_NAME": function,
            "PYTHONPATH": str(native_layer),
        }
        own |= {
            name: value
            for name, value in properties.get("Environment", {}).get("Variables", {}).items()
            if isinstance(value, str)
        }
        command = [ROOT / ".tools/runtime/bin/python", "-m", "awslambdaric", properties["Handler"]]
        with subprocess.Popen(
            command,
            cwd=built / f"{function.capitalize()}Function",
            env=environment | DUMMY_ENVIRONMENT | LOOPBACK_ONLY | own,
        ) as process:
            try:
                path, reply = runtime.replies.get(timeout=60)
            finally:
                process.kill()
        assert path.endswith("/response"), reply
        check_sample(function, reply)
    moto.stop()
    assert len(model.calls) == 2


def test_a_deployment_to_ministack_turns_a_queued_trace_into_a_verdict(built, native_layer, model, tmp_path):
    deployable = shutil.copytree(built, tmp_path / "build", ignore=shutil.ignore_patterns("SharedLayer"))
    shutil.copytree(native_layer, deployable / "SharedLayer/python")
    settings = {"BIND_HOST": "127.0.0.1", "GATEWAY_PORT": "{port}", "SFTP_ENABLED": "0", "IOT_MTLS_ENABLED": "0"}
    with listening([TOOLS / "ministack"], settings | DUMMY_ENVIRONMENT | LOOPBACK_ONLY) as url:
        models = json.dumps({"endpoints": {"openai": {"base_url": f"{model.url}/v1"}}}, separators=(",", ":"))
        overrides = ["--parameter-overrides", "FastModel=openai/gpt-6-luna", f"Models='{models}'"]
        sam(
            "deploy",
            "--template-file",
            deployable / "template.yaml",
            "--config-file",
            ROOT / "samconfig.toml",
            "--no-confirm-changeset",
            *overrides,
            AWS_ENDPOINT_URL=url,
            **LOOPBACK_ONLY,
        )
        aws = {
            name: boto3.client(name, endpoint_url=url) for name in ("cloudformation", "lambda", "sqs", "secretsmanager")
        }
        made = aws["cloudformation"].describe_stack_resources(StackName="judgestack")["StackResources"]
        ids = {each["LogicalResourceId"]: each["PhysicalResourceId"] for each in made}
        key = aws["secretsmanager"].get_secret_value(SecretId=ids["AdminKey"])["SecretString"]

        def crud(method, path, body=None):
            """ministack's HTTP API has no routes, so the function gets the gateway's event directly."""
            event = events.http_event(method, path, "", [("x-api-key", key)], json.dumps(body or {}).encode())
            reply = json.load(
                aws["lambda"].invoke(FunctionName=ids["CrudFunction"], Payload=json.dumps(event))["Payload"]
            )
            assert reply.get("statusCode") in (200, 201), reply
            return json.loads(reply["body"])

        judge = crud(
            "POST",
            "/v1/judges",
            {"name": "n", "type": "binary", "prompt": PROMPT, "evaluation_settings": {"mode": "continuous"}},
        )
        aws["sqs"].send_message(
            QueueUrl=ids["TracesQueue"],
            MessageBody=json.dumps({"traces": [{"id": "t", "input": "q", "output": "BAD"}]}),
        )
        (verdict,) = eventually(lambda: time.sleep(0.5) or crud("GET", f"/v1/judges/{judge['id']}/verdicts")["items"])
    assert verdict["trace_id"] == "t"
    assert verdict["passed"] is False


def install(folder, requirement):
    subprocess.run([UV, "venv", "--quiet", "--python", sys.executable, folder], check=True, cwd=folder.parent)
    subprocess.run(
        [UV, "pip", "install", "--quiet", "--python", folder, "--constraint", ROOT / "requirements.txt", requirement],
        check=True,
        cwd=folder.parent,
    )
    return folder / "bin"


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run([UV, "build", "--quiet", "--out-dir", folder, ROOT], check=True)
    return next(folder.glob("*.whl"))


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installation_runs_the_demo_and_the_dashboard(wheel, source, tmp_path, model):
    url = wheel.as_uri() if source == "wheel" else f"git+{ROOT.as_uri()}"
    command = install(tmp_path / "environment", f"judgestack[server] @ {url}") / "judgestack"
    assert "pass rate" in subprocess.check_output(
        [command, "demo", "--model", "openai/m"], cwd=tmp_path, env=model.environment, text=True
    )
    with Served(tmp_path / "data", model.environment, command=command, cwd=tmp_path) as server:
        assert [
            httpx.get(server.url + path).status_code
            for path in ("/app/sign-in", "/app/static/app.css", "/openapi.json")
        ] == [200] * 3
        assert len(server.client.gallery.list()) == 17


def test_the_base_install_is_the_client_without_boto3(wheel, tmp_path, served):
    scripts = install(tmp_path / "environment", str(wheel))
    assert subprocess.run([scripts / "python", "-c", "import boto3"], capture_output=True).returncode == 1
    assert (
        subprocess.check_output([scripts / "judgestack", "judges", "list"], env=served.environment, cwd=tmp_path)
        == b"None yet.\n"
    )
    assert (
        b"`server` or `local` extra"
        in subprocess.run([scripts / "judgestack", "serve"], capture_output=True, cwd=tmp_path).stderr
    )


def give_all_three_verdicts(client):
    inputs = {"user_message": "When does the shop open?", "agent_response": "At nine."}
    kinds = [{"type": "binary"}, {"categories": ["helpful", "unhelpful"]}, {"score_min": 0, "score_max": 10}]
    binary, label, score = (
        client.judges.evaluate(client.judges.create("n", prompt=PROMPT, **kind).id, inputs) for kind in kinds
    )
    assert binary.passed in (True, False)
    assert label.category in ("helpful", "unhelpful")
    assert 0 <= score.score <= 10
    assert all(each.reason and each.usage.output_tokens for each in (binary, label, score))


@pytest.fixture(scope="module")
def small_model():
    program = f"from judgestack_local.model_files import gguf_file; print(gguf_file({SMALL_MODEL!r}))"
    return subprocess.check_output([sys.executable, "-c", program], text=True).strip()


def test_a_real_embedded_model_gives_each_type_of_verdict(small_model, tmp_path):
    with Served(tmp_path / "data", {}, model=f"local/{SMALL_MODEL}") as server:
        give_all_three_verdicts(server.client)


def test_a_real_llama_server_gives_each_type_of_verdict(small_model, tmp_path, monkeypatch):
    assert shutil.which("llama-server"), "put llama.cpp's llama-server on PATH"
    # The mark in each prompt is otherwise random, and some send so small a model into a loop.
    monkeypatch.setattr(Context, "call_mark", "judgestack")
    (tmp_path / "models.yaml").write_text("models: {openai/small: {temperature: 0, own_schema: true}}")
    with listening(["llama-server", "--model", small_model, "--host", "127.0.0.1", "--port", "{port}"], {}) as url:
        eventually(lambda: httpx.get(f"{url}/health").is_success)
        environment = {"OPENAI_BASE_URL": f"{url}/v1"}
        with on_sqlite(tmp_path / "data", environment) as service:
            service.stack.catalog = local_catalog("openai/small", tmp_path / "models.yaml", environment)
            give_all_three_verdicts(service.client)
