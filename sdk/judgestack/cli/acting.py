"""Commands for behaviors, alerts and datasets."""

import sys
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from judgestack.cli import output
from judgestack.cli.common import ExistingFile, Json, JudgeName, connect, given, group, judge_id, named, pairs

if TYPE_CHECKING:
    from judgestack.cli.importing import Report
    from judgestack_core.files.rows import Row

behaviors = group("Name a judge's verdicts, and watch how often each occurs.")
alerts = group("Be told when verdicts or rates cross a line.")
datasets = group("Keep examples to gate releases on.")
Name = Annotated[str, typer.Argument(help="An id or a name.")]
RECORDS_PER_REQUEST = 1_000


@behaviors.command("create")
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


@behaviors.command("list")
def list_behaviors(as_json: Json = False) -> None:
    """List the behaviors."""
    output.table(
        connect().behaviors.list(), ("id", "name", "flavor", "evaluation_mode", "sampling_rate", "judge_id"), as_json
    )


@behaviors.command("stats")
def behavior_stats(
    behavior: Name, span: Annotated[str, typer.Option("--range")] = "30d", as_json: Json = False
) -> None:
    """Show a behavior's detection rate and each option's share."""
    client = connect()
    found = client.behaviors.stats(named("behavior", behavior, client.behaviors.list()).id, span)
    output.record(found, as_json, leave_out=("options", "activity"))
    if not as_json:
        output.say("")
        output.table(found.options, ("name", "detected", "count", "share", "interval"))


@behaviors.command("delete")
def delete_behavior(behavior: Name) -> None:
    """Delete a behavior. Its judge keeps running."""
    client = connect()
    client.behaviors.delete(named("behavior", behavior, client.behaviors.list()).id)
    output.say("Deleted.")


@alerts.command("create")
def create_alert(
    name: str,
    judge: JudgeName,
    condition: Annotated[str, typer.Argument(help="Such as 'pass_rate < 0.9' or 'passed == false'.")],
    window: str | None = None,
    cooldown: str | None = None,
    webhook: Annotated[str | None, typer.Option(help="A URL.")] = None,
    slack: Annotated[str | None, typer.Option(help="An incoming webhook's URL.")] = None,
    email: list[str] | None = None,
    dataset: Annotated[str | None, typer.Option(help="Add the traces to this dataset.")] = None,
    allow_noisy: Annotated[bool, typer.Option("--allow-noisy", help="Fire even if the judge is noisy.")] = False,
    as_json: Json = False,
) -> None:
    """Create an alert. A webhook's secret is shown once."""
    client = connect()
    dataset_id = dataset and named("dataset", dataset, client.datasets.list()).id
    fields = given(
        window=window,
        cooldown=cooldown,
        webhook_url=webhook,
        slack_webhook_url=slack,
        emails=email,
        dataset_id=dataset_id,
    )
    alert = client.alerts.create(
        name=name, judge_id=judge_id(client, judge), condition=condition, allow_noisy=allow_noisy, **fields
    )
    output.record(alert, as_json, leave_out=("eval_id",))


@alerts.command("list")
def list_alerts(as_json: Json = False) -> None:
    """List the alerts."""
    output.table(connect().alerts.list(), ("id", "name", "condition", "window", "notify", "status"), as_json)


@alerts.command("health")
def judge_health(as_json: Json = False) -> None:
    """Show whether each continuous judge is failing, over budget or matching nothing."""
    output.table(
        connect().alerts.health(),
        ("judge_id", "judge_name", "status", "detail"),
        as_json,
        empty="No judge is continuous.",
    )


@alerts.command("test")
def test_alert(alert: Name) -> None:
    """Send a test message on each of an alert's channels."""
    client = connect()
    found = named("alert", alert, client.alerts.list())
    output.say(
        f"Queued {len(client.alerts.test(found.id))}. To see how they went: judgestack alerts deliveries {found.id}"
    )


@alerts.command()
def deliveries(alert: Name, as_json: Json = False) -> None:
    """Show an alert's latest messages."""
    client = connect()
    found = client.alerts.deliveries(named("alert", alert, client.alerts.list()).id).items
    output.table(found, ("created_at", "event", "channel", "status", "attempts", "error"), as_json)


@alerts.command("delete")
def delete_alert(alert: Name) -> None:
    """Delete an alert and its log."""
    client = connect()
    client.alerts.delete(named("alert", alert, client.alerts.list()).id)
    output.say("Deleted.")


@datasets.command("create")
def create_dataset(name: str, description: str = "", as_json: Json = False) -> None:
    """Create an empty dataset."""
    output.record(connect().datasets.create(name, description), as_json)


@datasets.command("list")
def list_datasets(as_json: Json = False) -> None:
    """List the datasets."""
    output.table(connect().datasets.list(), ("id", "name", "record_count", "version", "description"), as_json)


@datasets.command("add")
def add_records(dataset: Name, file: ExistingFile, as_json: Json = False) -> None:
    """Add records from a file with the columns input or trace_id, and optionally id, expected, metadata and tags."""
    from judgestack.cli.importing import import_file
    from judgestack_core.files.records import read_records

    client = connect()
    dataset_id = named("dataset", dataset, client.datasets.list()).id

    def send(rows: "list[Row]", report: "Report") -> None:
        report.imported += client.datasets.add_records(dataset_id, (row.fields for row in rows)).added

    import_file(file, "records", read_records, send, RECORDS_PER_REQUEST, as_json)


@datasets.command("export")
def export_records(
    dataset: Name,
    file_format: Annotated[str, typer.Option("--format", help="jsonl or csv.")] = "jsonl",
    file: Annotated[Path | None, typer.Option("--output", "-o")] = None,
) -> None:
    """Write a dataset's records as JSON Lines or CSV."""
    from judgestack_core.files import exports

    if file_format not in exports.MEDIA_TYPES:
        raise typer.BadParameter("--format is jsonl or csv")
    client = connect()
    records = client.all_pages(client.datasets.records, named("dataset", dataset, client.datasets.list()).id)
    with file.open("wb") if file else sys.stdout.buffer as stream:
        stream.write(exports.as_file([], file_format, exports.RECORD_COLUMNS, header=True).encode())
        while part := output.plain(list(islice(records, 500))):
            stream.write(exports.as_file(part, file_format, exports.RECORD_COLUMNS, header=False).encode())


@datasets.command("delete")
def delete_dataset(dataset: Name) -> None:
    """Delete a dataset and its records."""
    client = connect()
    client.datasets.delete(named("dataset", dataset, client.datasets.list()).id)
    output.say("Deleted.")
