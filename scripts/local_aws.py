"""Starts moto, seeds what the samples in events/ need, and writes the environment file for `sam local invoke`."""

import argparse
import json
import logging
import os
import threading

from moto.server import ThreadedMotoServer

from judgestack_core import wiring
from judgestack_core.api.judge_input import apply_changes
from judgestack_core.domain.access import DEFAULT_WORKSPACE, ApiKey, hash_key
from judgestack_core.domain.judges.judge import Judge
from judgestack_core.services.context import Context
from judgestack_core.services.scoring import fanout
from judgestack_core.services.traces import ingest
from tests.support import template

SAMPLE_KEY = "jsk_sample"
PROMPT = (
    "The user said: {{user_message}}\nThe agent replied: "
    "{{agent_response}}\nDid the agent say when the refund will arrive?"
)
DUMMY_CREDENTIALS = {
    "AWS_ACCESS_KEY_ID": "testing",
    "AWS_SECRET_ACCESS_KEY": "testing",
    "AWS_DEFAULT_REGION": "us-east-1",
}


def seed(stack):
    """A key, a continuous judge, and a trace that waits for its verdict."""
    context = Context(stack, DEFAULT_WORKSPACE)
    key = ApiKey(
        id="key_sample", name="sample", scopes=["write"], workspace_id=DEFAULT_WORKSPACE, hash=hash_key(SAMPLE_KEY)
    )
    stack.store.accounts.save_key(DEFAULT_WORKSPACE, key)
    spec = apply_changes(
        None,
        {"name": "Refund timeline", "type": "binary", "prompt": PROMPT, "evaluation_settings": {"mode": "continuous"}},
    )
    judge = Judge(
        id="jdg_sample",
        version=1,
        spec=spec,
        created_at=context.now,
        updated_at=context.now,
        updated_by="sample",
        continuous_since=0,
    )
    context.store.judges.create(judge)
    ingest.take_json(context, [{"id": "sample", "input": "Where is my refund?", "output": "It arrives on Friday."}], "")
    fanout.fan_out(context, ["sample"])


def start(bind, port, model, model_url):
    """Returns the server, and the functions' environment."""
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer(bind, port, verbose=False)
    server.start()
    os.environ |= DUMMY_CREDENTIALS
    url = f"http://{bind}:{server.get_host_and_port()[1]}"
    environment = template.create({"OPENAI_API_KEY": os.environ.get("OPENAI_API_KEY", "")}, url)
    environment |= {f"JUDGESTACK_{tier}_MODEL": model for tier in ("FAST", "MEDIUM", "MAX")}
    environment |= {"JUDGESTACK_AWS_STAND_IN": url, "OPENAI_BASE_URL": model_url}
    seed(wiring.on_aws(environment))
    return server, environment


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--bind", default="127.0.0.1", help="On Linux, Docker's bridge address, so that containers can reach it."
    )
    parser.add_argument("--port", type=int, default=5055)
    parser.add_argument("--model", default="openai/gpt-6-luna")
    options = parser.parse_args()
    _, environment = start(options.bind, options.port, options.model, os.environ.get("OPENAI_BASE_URL", ""))
    in_container = json.dumps({"Parameters": environment}, indent=2).replace("127.0.0.1", "host.docker.internal")
    (template.ROOT / "local-env.json").write_text(in_container)
    print("moto is running until Ctrl-C. In another terminal, after `sam build`:")
    print("  sam local invoke CrudFunction --event events/crud.json --env-vars local-env.json", flush=True)
    threading.Event().wait()


if __name__ == "__main__":
    main()
