"""Commands for operators: models, keys, workspaces, and a smoke test."""

from typing import Annotated

import typer

from judgestack.cli import output
from judgestack.cli.common import Json, connect, group, named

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
