"""`judgestack` as a process of its own."""

import os
import re
import subprocess
import sys
import time
from pathlib import Path

from judgestack import Judgestack
from tests.support.template import ADMIN_KEY

COMMAND = str(Path(sys.executable).with_name("judgestack"))


NEVER_LOGGED = ("jsk_", "sk-provider-secret", "whsec_", "The user said", "question t", "BAD", "by keyword")


def leaks(lines):
    """The lines of a log that hold a key, a prompt or a trace's text."""
    return [line for line in lines if any(secret in line for secret in NEVER_LOGGED)]


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.03)
    return result


class Served:
    def __init__(self, data, environment, *flags, model="openai/gpt-6-luna", command=COMMAND, **popen):
        self.environment = (
            os.environ | {"JUDGESTACK_API_KEY": ADMIN_KEY, "JUDGESTACK_SETTLE_SECONDS": "1"} | environment
        )
        arguments = [
            command,
            "serve",
            "--port",
            "0",
            "--data",
            str(data),
            *(["--model", model] if model else []),
            *flags,
        ]
        self.log = Path(f"{data}.log")
        with self.log.open("w") as log:
            self.process = subprocess.Popen(arguments, env=self.environment, stdout=log, stderr=log, **popen)
        eventually(lambda: "serving at" in self.log.read_text() or self.process.poll() is not None)
        assert self.process.poll() is None, self.log.read_text()
        self.url = re.search(r"http://[\d.:]+", self.log.read_text())[0]
        self.environment["JUDGESTACK_BASE_URL"] = self.url
        self.client = Judgestack(ADMIN_KEY, self.url)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        assert leaks(self.log.read_text().splitlines()) == []
