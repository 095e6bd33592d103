"""Commands for dimensions, for what changed, and for themes."""

from typing import TYPE_CHECKING, Annotated

import typer

from judgestack.cli import output
from judgestack.cli.common import Json, JudgeName, Where, Yes, confirm_cost, connect, follow, given, group, judge_id
from judgestack.cli.judges import show_judge
from judgestack.errors import NotFoundError

if TYPE_CHECKING:
    from judgestack.client import Judgestack

dimensions = group("Choose the metadata keys that rates are sliced by.")
causes = typer.Typer()

Keys = Annotated[list[str], typer.Argument(metavar="KEY...", help="Metadata keys.")]


@dimensions.command("list")
def list_dimensions(as_json: Json = False) -> None:
    """List the dimensions, and other keys that the latest traces carry."""
    found = connect().dimensions.get()
    if as_json:
        return output.print_json(found)
    output.say(f"Dimensions: {', '.join([*found.built_in, *found.keys])}")
    output.note_recount(found.recounting)
    output.say("\nSuggested:")
    return output.table(found.suggested, ("key", "traces", "values", "examples"), empty="None.")


@dimensions.command()
def add(keys: Keys) -> None:
    """Slice by these keys too. Stored verdicts are recounted, with no model call."""
    client = connect()
    _declare(client, [*client.dimensions.get().keys, *keys])


@dimensions.command()
def remove(keys: Keys) -> None:
    """Stop slicing by these keys, and forget their values."""
    client = connect()
    declared = client.dimensions.get().keys
    if unknown := [key for key in keys if key not in declared]:
        message = f"{unknown[0]!r} is not a declared key; those are: {', '.join(declared) or 'none'}"
        raise NotFoundError(message, "unknown_dimension")
    _declare(client, [key for key in declared if key not in keys])


def _declare(client: Judgestack, keys: list[str]) -> None:
    found = client.dimensions.set(keys)
    if found.recounting and (job := client.jobs.get(found.recounting.job_id)):
        follow(client, job)
    output.say(f"Dimensions: {', '.join([*found.built_in, *found.keys])}")


@causes.command()
def changes(
    judge: JudgeName,
    dimension: Annotated[str | None, typer.Option(help="Compare two of its values, by default the latest.")] = None,
    from_value: Annotated[str | None, typer.Option("--from", help="A release, or a value of --dimension.")] = None,
    to_value: Annotated[str | None, typer.Option("--to")] = None,
    span: Annotated[str | None, typer.Option("--range", help="The later period: 24h by default.")] = None,
    baseline: Annotated[str | None, typer.Option(help="The earlier period: 7d by default.")] = None,
    where: Where = None,
    category: str | None = None,
    as_json: Json = False,
) -> None:
    """Say what changed between two releases or two periods, and in which slices."""
    client = connect()
    options = given(range=span, baseline=baseline, where=where, category=category)
    found = client.judges.changes(judge_id(client, judge), dimension, from_value, to_value, **options)
    if as_json:
        return output.print_json(found)
    output.note_recount(found.recounting)
    output.say(f"{found.summary}\n")
    rows = [output.plain(found.overall) | {"slice": "overall"}]
    for each in found.findings:
        rows.append(
            output.plain(each) | {"slice": ", ".join(f"{key}:{value or '(none)'}" for key, value in each.where.items())}
        )
    return output.table(rows, ("slice", "before", "after", "change", "interval", "verdicts_before", "verdicts_after"))


@causes.command()
def themes(
    judge: JudgeName,
    condition: Annotated[str | None, typer.Option(help="What counts as failing, such as 'score < 3'.")] = None,
    where: Where = None,
    span: Annotated[str, typer.Option("--range")] = "30d",
    writer_model: Annotated[str | None, typer.Option(help="The model that proposes the themes.")] = None,
    model: Annotated[str | None, typer.Option(help="The model that sorts. By default, the judge's.")] = None,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Name the kinds of failure among a judge's verdicts, after showing what it will cost."""
    client = connect()
    chosen = judge_id(client, judge)
    options = given(condition=condition, where=where, range=span, writer_model=writer_model, model=model)
    confirm_cost(client.judges.estimate_themes(chosen, **options), yes=yes)
    job = follow(client, client.judges.themes(chosen, **options))
    if as_json or not job.result:
        return output.print_json(job)
    result = job.result
    output.say(
        f"{result['sampled']:,} of {'' if result['exact_count'] else 'about '}{result['failures']:,} failures:\n"
    )
    rows = [each | {"example": next((one["reason"] for one in each["examples"]), "")} for each in result["themes"]]
    output.table(rows, ("name", "count", "share", "interval", "description", "example"))
    return output.say(f"\nTo keep watching them: judgestack jobs watch {job.id}")


def watch(job_id: str, as_json: Json = False) -> None:
    """Save a job's themes as a continuous judge that runs on the first judge's failures."""
    show_judge(connect().jobs.watch(job_id), as_json)
