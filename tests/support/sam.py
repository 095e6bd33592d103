"""SAM and Python 3.14, for the checks that need a real build."""

import os
import platform
import shutil
import subprocess
from pathlib import Path

from tests.support.template import ROOT

PYTHON = shutil.which("python3.14")
DUMMY_ENVIRONMENT = {
    "SAM_CLI_TELEMETRY": "0",
    "AWS_ACCESS_KEY_ID": "testing",
    "AWS_SECRET_ACCESS_KEY": "testing",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
}


LOOPBACK_ONLY = {"HTTPS_PROXY": "http://127.0.0.1:1"}
"""A call that is meant for a stand-in and goes to AWS itself ends at a closed port on this machine."""


def sam(*arguments, **environment):
    command = [ROOT / ".tools/sam/bin/sam", *arguments]
    result = subprocess.run(
        command, cwd=ROOT, env=os.environ | DUMMY_ENVIRONMENT | environment, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-3000:]


def build_layer(folder: Path) -> Path:
    """The layer as SAM builds it, but for this machine's processor, so that it can run here."""
    subprocess.run(
        ["make", "-s", "-C", ROOT / "layers/shared", f"ARTIFACTS_DIR={folder}", f"MACHINE={platform.machine()}"],
        check=True,
    )
    return folder / "python"
