"""Commands for behaviors."""

from typing import Annotated

import typer

from judgestack.cli import output
from judgestack.cli.common import GroupBy, Json, JudgeName, Name, Where, connect, given, group, judge_id, named, pairs

app = group("Name a judge's verdicts, and watch how often each occurs.")


@app.command("create")
def create_behavior(
    name: str,
    judge: JudgeName,
    option: Annotated[
        list[str] | None, typer.Option(help="NAME=VERDICT, for a verdict that counts as detected; repeat it.")
    ] = None,
    sampling_rate: float | None = None,
    as_json: Json = False,
) -> None:
    """Wrap a binary or classification judge, and make it continuous."""
    client = connect()
    options = [{"name": each, "value": value, "detected": True} for each, value in pairs(option, "--option").items()]
    output.record(
        client.behaviors.create(
            name=name, judge_id=judge_id(client, judge), **given(options=options, sampling_rate=sampling_rate)
        ),
        as_json,
    )


@app.command("list")
def list_behaviors(as_json: Json = False) -> None:
    """List the behaviors."""
    output.table(
        connect().behaviors.list(), ("id", "name", "flavor", "evaluation_mode", "sampling_rate", "judge_id"), as_json
    )


@app.command("stats")
def behavior_stats(
    behavior: Name,
    span: Annotated[str, typer.Option("--range")] = "30d",
    where: Where = None,
    group_by: GroupBy = None,
    as_json: Json = False,
) -> None:
    """Show a behavior's detection rate and each option's share."""
    client = connect()
    found = client.behaviors.stats(
        named("behavior", behavior, client.behaviors.list()).id, span, where=where, group_by=group_by
    )
    output.record(found, as_json, leave_out=("options", "activity", "groups", "recounting"))
    output.note_recount(found.recounting)
    if not as_json:
        output.say("")
        output.table(found.options, ("name", "detected", "count", "share", "interval"))
    if found.groups and not as_json:
        output.say("")
        rows = (output.plain(each) | {"value": each.value or "(none)"} for each in found.groups)
        output.table(rows, ("value", "scored", "detected", "detection_rate", "interval"))


@app.command("delete")
def delete_behavior(behavior: Name) -> None:
    """Delete a behavior. Its judge keeps running."""
    client = connect()
    client.behaviors.delete(named("behavior", behavior, client.behaviors.list()).id)
    output.say("Deleted.")
