"""Commands for operators: models, keys, workspaces, and a smoke test."""

from pathlib import Path
from typing import Annotated

import typer

from judgestack.cli import output
from judgestack.cli.common import ExistingFile, Json, connect, group, named

models = group("List and check the models.")
keys = group("Make and revoke API keys, in the workspace that JUDGESTACK_WORKSPACE names.")
workspaces = group("Keep teams or environments apart.")


@models.command("list")
def list_models(as_json: Json = False) -> None:
    """List the tiers and the known models."""
    output.table(
        connect().models.get(),
        ("id", "resolves_to", "configured", "input_usd_per_million", "output_usd_per_million"),
        as_json,
    )


@models.command()
def check(
    model: Annotated[str | None, typer.Argument(help="By default, every configured model.")] = None,
    as_json: Json = False,
) -> None:
    """Put an easy question to each model, through the real parser, and say what is wrong."""
    found = connect().models.check(model)
    output.table(
        found,
        ("model", "ok", "output_mode", "latency_ms", "priced", "adjustments", "code", "problem"),
        as_json,
        empty="No model is configured.",
    )
    raise typer.Exit(0 if found and all(each.ok for each in found) else 1)


@keys.command("create")
def create_key(
    name: str,
    scope: Annotated[list[str], typer.Option(help="admin, write, ingest or read; repeat it.")],
    as_json: Json = False,
) -> None:
    """Make a key. It is shown once."""
    output.record(connect().keys.create(name, scope), as_json, leave_out=("hint",))


@keys.command("list")
def list_keys(as_json: Json = False) -> None:
    """List the workspace's keys."""
    output.table(connect().keys.list(), ("id", "name", "scopes", "hint", "created_at", "revoked_at"), as_json)


@keys.command()
def revoke(key: Annotated[str, typer.Argument(help="An id or a name.")]) -> None:
    """Revoke a key, at once."""
    client = connect()
    client.keys.revoke(named("key", key, [each for each in client.keys.list() if not each.revoked_at]).id)
    output.say("Revoked.")


@workspaces.command("create")
def create_workspace(name: str, description: str = "", as_json: Json = False) -> None:
    """Create a workspace."""
    output.record(connect().workspaces.create(name, description), as_json)


@workspaces.command("list")
def list_workspaces(as_json: Json = False) -> None:
    """List the workspaces that this key can see."""
    output.table(connect().workspaces.list(), ("id", "name", "description"), as_json)


@workspaces.command("delete")
def delete_workspace(workspace: str) -> None:
    """Delete an empty workspace, and revoke its keys."""
    connect().workspaces.delete(workspace)
    output.say("Deleted.")


@workspaces.command("export")
def export_workspace(
    file: Annotated[Path, typer.Option("--output", "-o", dir_okay=False)], as_json: Json = False
) -> None:
    """Write the whole workspace to a file, without its secrets. Run it again to resume."""
    from judgestack import moving

    client = connect()
    with output.counting("exporting") as on_progress:
        done = moving.export_workspace(client, file, on_progress)
    if done.has_deleted_text:
        output.warn("Traces were deleted meanwhile, and the file may still hold them. Export again to leave them out.")
    if done.recount:
        output.warn(
            "Verdicts were added or changed meanwhile, and the file may lack some of those. "
            "For an exact copy, export again when the workspace is quiet."
        )
    if as_json:
        output.print_json(done._asdict())
    else:
        output.say(f"Wrote {file}. Judges: {done.judges:,}. Traces and sessions: {done.traces:,}.")


@workspaces.command("import")
def import_workspace(
    file: ExistingFile,
    into: Annotated[str | None, typer.Option(help="A workspace's name. It is created if there is none.")] = None,
    as_json: Json = False,
) -> None:
    """Fill an unused workspace from an export. Run it again to resume."""
    from judgestack import Judgestack, moving

    checked, client = moving.check_export(file), connect()
    if into and not any(into.casefold() in (each.id, each.name.casefold()) for each in client.workspaces.list()):
        client.workspaces.create(into)
    target = Judgestack(workspace=into)
    if (begun := target.workspaces.start_import(checked)).next_part == begun.parts:
        output.warn("This file was imported here before, so nothing was changed. To restore it, use a new workspace.")
        if not as_json:
            return
    with output.counting("importing") as on_progress:
        done = moving.import_workspace(target, file, on_progress, checked)
    if done.paused_alerts:
        output.warn(f"These alerts are paused, and have no webhook URLs: {', '.join(done.paused_alerts)}.")
        output.warn("Start each with `judgestack alerts resume NAME --webhook-url URL`.")
    if as_json:
        output.print_json(done)
    else:
        output.say(f"Imported {file}.")


def spend(span: Annotated[str, typer.Option("--range")] = "30d", as_json: Json = False) -> None:
    """Show what the workspace has spent on models, and what caches and screens have saved, in US dollars."""
    found = connect().workspaces.spend(span)
    if as_json:
        return output.print_json(found)
    figures = ("cost_usd", "cache_saved_usd", "screen_saved_usd")
    output.table([*found.judges, output.plain(found) | {"name": "in all"}], ("name", *figures))
    output.say("")
    return output.table((each | {"day": each["day"][:10]} for each in output.plain(found.days)), ("day", *figures))


def smoke(
    full_size: Annotated[bool, typer.Option("--full-size", help="Also send, and erase, 5,000 traces at once.")] = False,
) -> None:
    """Try a deployed stack end to end, in a workspace of its own. Needs the first admin key."""
    from judgestack.smoke import run

    failed = False
    for name, problem in run(connect(), full_size=full_size):
        output.say(f"FAILED  {name}: {problem}" if problem else f"ok      {name}")
        failed |= bool(problem)
    raise typer.Exit(int(failed))
