"""Installs each peer in an environment of its own, and runs its scripts there."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.sam import PYTHON
from tests.support.template import ROOT

PEERS = {
    "autoevals": ["autoevals==0.6.2", "openai"],
    "pydantic_evals": ["pydantic-evals==2.86.0", "pydantic-ai-slim[openai]==2.86.0"],
    "mlflow": ["mlflow==3.19.0"],
}
NO_TELEMETRY = {"DO_NOT_TRACK": "1", "MLFLOW_DISABLE_TELEMETRY": "true", "LOGFIRE_SEND_TO_LOGFIRE": "false"}


def peer_folder(name):
    folder, uv = ROOT / ".tools" / name, Path(sys.executable).with_name("uv")
    if not (folder / "installed").exists():
        subprocess.run([uv, "venv", "--quiet", "--clear", "--python", PYTHON, folder], check=True)
        subprocess.run(
            [uv, "pip", "install", "--quiet", "--compile-bytecode", "--python", folder, *PEERS[name]], check=True
        )
        (folder / "installed").touch()
    return folder


def run_peer(name, work, environment, script="run"):
    """The JSON on the last line that the peer's script prints. For `run`, that is the seconds taken."""
    with tempfile.NamedTemporaryFile("w") as file:
        json.dump(work, file)
        file.flush()
        command = [peer_folder(name) / "bin/python", ROOT / f"benchmarks/peers/{script}_{name}.py", file.name]
        return json.loads(subprocess.check_output(command, env=NO_TELEMETRY | environment).splitlines()[-1])
