"""Commands for the gallery of ready judges."""

from typing import Annotated

import typer

from judgestack.cli import output
from judgestack.cli.common import Json, connect, group
from judgestack.cli.judges import show_judge
from judgestack.errors import NotFoundError

app = group("Ready judges.")
_CHECK_COLUMNS = ("id", "examples", "agreed", "agreement", "interval", "hard", "hard_agreed", "no_verdict")


@app.command("list")
def list_gallery(as_json: Json = False) -> None:
    """List the ready judges."""
    rows = [{"id": entry.id} | entry.judge for entry in connect().gallery.list()]
    output.table(rows, ("id", "type", "pass_on", "description"), as_json)


@app.command()
def install(
    entry: str,
    model: str | None = None,
    continuous: Annotated[bool, typer.Option("--continuous", help="Start scoring live traces.")] = False,
    as_json: Json = False,
) -> None:
    """Create a judge from the gallery."""
    show_judge(connect().gallery.install(entry, model=model, continuous=continuous), as_json)


@app.command()
def check(
    entries: Annotated[list[str] | None, typer.Argument(help="The judges' ids. By default, all of them.")] = None,
    model: Annotated[str, typer.Option(help="A tier, or provider/name.")] = "fast",
    concurrency: Annotated[int, typer.Option(min=1, max=100)] = 4,
    as_json: Json = False,
) -> None:
    """Run the ready judges on their labelled examples, one model call each, and show how often they agree."""
    from judgestack.gallery_check import check_entry

    client = connect()
    listed = {entry.id: entry for entry in client.gallery.list()}
    if unknown := [each for each in entries or () if each not in listed]:
        raise NotFoundError(f"the gallery has no {unknown[0]!r}; it has {', '.join(listed)}", "gallery_entry_not_found")
    chosen = [listed[each] for each in dict.fromkeys(entries or listed) if listed[each].examples]
    total = sum(len(entry.examples) for entry in chosen)
    output.warn(f"Judging {total} model-labelled examples with {model}.")
    with output.progress() as bar:
        task = bar.add_task("judging", total=total)
        results = [check_entry(client, entry, model, concurrency, lambda: bar.advance(task)) for entry in chosen]
    output.table(results, _CHECK_COLUMNS, as_json)
    if not as_json:
        output.say("\nWith --json, each disagreement is listed with the judge's reason.")
    errors = [miss.verdict.error for result in results for miss in result.misses if miss.verdict.error]
    if errors:
        output.warn(f"{len(errors)} examples got no verdict. For the first, {errors[0].message}.")
        raise typer.Exit(1)
