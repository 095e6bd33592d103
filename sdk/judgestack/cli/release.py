"""Commands for a release pipeline: applying a file of judges, and gating on their verdicts."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from judgestack.cli import output
from judgestack.cli.common import ExistingFile, Json, connect

if TYPE_CHECKING:
    from judgestack.gate import CheckResult

MAX_FLIPS_SHOWN = 20
_GATE_COLUMNS = (
    *("check", "passed", "value", "interval", "verdicts", "reused"),
    *("no_answer", "failed", "filtered", "judge_is", "problem"),
)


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
    baseline: Annotated[
        Path | None,
        typer.Option(exists=True, dir_okay=False, help="Answers to compare with, or an earlier gate's --json."),
    ] = None,
    fail_on_fall: Annotated[
        bool, typer.Option("--fail-on-fall", help="Fail if the candidate is clearly worse than the baseline.")
    ] = False,
    fresh: Annotated[bool, typer.Option("--fresh", help="Ask the model again about rows that it has judged.")] = False,
    max_failed: Annotated[float, typer.Option(min=0, max=1, help="The share of evaluations that may fail.")] = 0.05,
    allow_noisy: Annotated[
        bool, typer.Option("--allow-noisy", help="Use a judge that disagrees with its labels.")
    ] = False,
    junit: Annotated[Path | None, typer.Option(help="Write JUnit XML here.")] = None,
    concurrency: Annotated[int, typer.Option(min=1, max=100)] = 16,
    as_json: Json = False,
) -> None:
    """Judge a release candidate's answers. Exits with 1 if a threshold is missed, and 2 if the gate could not run."""
    from judgestack.gate import results, run_gate

    with output.counting("judging") as on_progress:
        found = run_gate(
            connect(),
            file,
            check,
            baseline=baseline,
            fail_on_fall=fail_on_fall,
            dataset=dataset,
            max_failed=max_failed,
            allow_noisy=allow_noisy,
            reuse=not fresh,
            concurrency=concurrency,
            on_progress=on_progress,
        )
    if junit:
        junit.write_bytes(results.junit(found))
    output.table(found, _GATE_COLUMNS, as_json)
    for each in () if as_json else found:
        _show_comparison(each)
    raise typer.Exit(0 if all(each.passed for each in found) else 1)


def _show_comparison(result: CheckResult) -> None:
    from judgestack.gate.baseline import summary

    if found := result.baseline:
        output.say(f"\n{result.check}\nAgainst the baseline, {found.outcome}: {summary(found)}.")
        if found.unpaired:
            output.say(f"{len(found.unpaired)} rows are in only one of the two files, such as {found.unpaired[0]!r}.")
        if flips := [*found.worse[:MAX_FLIPS_SHOWN], *found.better[:MAX_FLIPS_SHOWN]]:
            output.table(flips, ("id", "before", "after", "reason"))
