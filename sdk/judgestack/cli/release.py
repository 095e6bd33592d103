"""Commands for a release pipeline: applying a file of judges, and gating on their verdicts."""

import re
from pathlib import Path
from typing import Annotated, Any

import typer

from judgestack.cli import output
from judgestack.cli.common import ExistingFile, Json, connect, judge_of, named
from judgestack.errors import JudgestackError


def apply(file: ExistingFile, as_json: Json = False) -> None:
    """Create or update judges, behaviors, datasets and alerts from a YAML file, by name."""
    from judgestack import manifest

    done = []
    try:
        for applied in manifest.apply(connect(), file):
            done.append(applied._asdict())
    finally:
        if done:
            output.table(done, manifest.Applied._fields, as_json)


def gate(
    file: ExistingFile,
    check: Annotated[
        list[str],
        typer.Option(
            help="'JUDGE: CONDITION' or 'JUDGE@VERSION: CONDITION', such as 'Helpful@3: mean >= 4'; repeat it."
        ),
    ],
    dataset: Annotated[
        str | None, typer.Option(help="Take the inputs from this dataset, joined to the file's answers by id.")
    ] = None,
    max_failed: Annotated[float, typer.Option(min=0, max=1, help="The share of evaluations that may fail.")] = 0.05,
    allow_noisy: Annotated[
        bool, typer.Option("--allow-noisy", help="Use a judge that disagrees with its labels.")
    ] = False,
    junit: Annotated[Path | None, typer.Option(help="Write JUnit XML here.")] = None,
    concurrency: Annotated[int, typer.Option(min=1, max=100)] = 16,
    as_json: Json = False,
) -> None:
    """Judge a release candidate's answers. Exits with 1 if a threshold is missed, and 2 if the gate could not run."""
    from judgestack import gate as gating

    client, rows = connect(), _read_answers(file)
    checks = []
    for written in check:
        parts = re.fullmatch(r"(.+?)(?:@(\d+))?\s*:\s*([a-z_]+(?:\(.+\))?\s*[<>=!].*)", written)
        if not parts:
            raise typer.BadParameter(
                f"--check takes 'JUDGE: CONDITION', such as 'Helpful: pass_rate >= 0.9', not {written!r}"
            )
        version = int(parts[2]) if parts[2] else None
        checks.append(
            gating.prepare(client, judge_of(client, parts[1].strip()), version, parts[3], allow_noisy=allow_noisy)
        )
    if dataset:
        rows = gating.join(client, named("dataset", dataset, client.datasets.list()).id, rows)
    with output.progress() as bar:
        task = bar.add_task("judging", total=len(rows) * len({(each.judge.id, each.version) for each in checks}))
        gating.run(client, checks, rows, concurrency, lambda: bar.advance(task))
    if junit:
        junit.write_bytes(gating.junit(checks, max_failed))
    results = [
        {
            "check": each.name,
            "passed": each.problem(max_failed) is None,
            "value": each.estimate and each.estimate.value,
            "interval": each.estimate and each.estimate[1:],
            "verdicts": len(each.verdicts),
            "no_answer": len(each.unanswered),
            "failed": len(each.failures),
            "filtered": len(each.filtered),
            "judge_is": each.judge.alignment_status if each.version == each.judge.version else "pinned",
            "problem": each.problem(max_failed),
        }
        for each in checks
    ]
    output.table(results, list(results[0]), as_json)
    raise typer.Exit(0 if all(each["passed"] for each in results) else 1)


def _read_answers(file: Path) -> dict[str, dict[str, Any]]:
    """A gate on part of a file would pass for the whole, so any bad row stops it."""
    from judgestack_core.files.traces import read_traces

    rows: dict[str, dict[str, Any]] = {}
    with file.open("rb") as stream:
        for row in read_traces(stream, also_columns=["expected"]):
            row_id = str(row.fields.get("id", row.fields.get("trace_id")))
            if row.problem or row_id in rows:
                raise JudgestackError(f"{file.name}, {row.place}: {row.problem or f'the id {row_id!r} is used twice'}")
            rows[row_id] = row.fields
    if not rows:
        raise JudgestackError(f"{file.name} holds no answers")
    return rows
