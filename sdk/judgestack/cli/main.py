"""The `judgestack` command. Commands import what they need when they run, so that `--help` is quick."""

import io
import os
import sys

from judgestack.cli import (
    admin,
    alerts,
    alignment,
    behaviors,
    datasets,
    gallery,
    judges,
    labels,
    release,
    server,
    slices,
    traces,
    verdicts,
)
from judgestack.cli.common import group
from judgestack.errors import JudgestackError

app = group(
    "LLM judges for live traces. The client's commands read JUDGESTACK_API_KEY, "
    "JUDGESTACK_BASE_URL and JUDGESTACK_WORKSPACE."
)
for command in (server.serve, server.demo, judges.evaluate, release.apply, release.gate, traces.replay):
    app.command()(command)
app.command()(admin.spend)
app.command()(admin.smoke)
judges.app.add_typer(alignment.tuning)
judges.app.add_typer(slices.causes)
alignment.jobs.command()(slices.watch)
for name, commands in {
    "judges": judges.app,
    "verdicts": verdicts.app,
    "dimensions": slices.dimensions,
    "gallery": gallery.app,
    "traces": traces.app,
    "labels": labels.app,
    "jobs": alignment.jobs,
    "behaviors": behaviors.app,
    "alerts": alerts.app,
    "datasets": datasets.app,
    "models": admin.models,
    "keys": admin.keys,
    "workspaces": admin.workspaces,
}.items():
    app.add_typer(commands, name=name)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A Windows pipe cannot encode most of Unicode.
    try:
        app()
    except JudgestackError as error:
        from judgestack.cli.output import warn

        warn(f"error: {error.message}")
        sys.exit(2)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        sys.exit(f"error: {error}")
