"""Commands for alerts."""

from typing import Annotated

import typer

from judgestack.cli import output
from judgestack.cli.common import GroupBy, Json, JudgeName, Name, Where, connect, given, group, judge_id, named

app = group("Create and manage alerts on verdicts and rates.")


@app.command("create")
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
    where: Where = None,
    group_by: GroupBy = None,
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
        where=where,
        group_by=group_by,
    )
    alert = client.alerts.create(
        name=name, judge_id=judge_id(client, judge), condition=condition, allow_noisy=allow_noisy, **fields
    )
    output.record(alert, as_json, leave_out=("eval_id",))


@app.command("list")
def list_alerts(as_json: Json = False) -> None:
    """List the alerts."""
    columns = ("id", "name", "condition", "window", "where", "group_by", "notify", "status", "firing_for", "detail")
    output.table(connect().alerts.list(), columns, as_json)


@app.command()
def pause(alert: Name) -> None:
    """Stop an alert from firing, and keep it."""
    client = connect()
    client.alerts.update(named("alert", alert, client.alerts.list()).id, paused=True)
    output.say("Paused.")


@app.command()
def resume(
    alert: Name,
    webhook_url: Annotated[str | None, typer.Option(help="The URL to restore on an imported alert.")] = None,
    slack_webhook_url: str | None = None,
) -> None:
    """Let a paused alert fire again."""
    client, urls = connect(), given(webhook_url=webhook_url, slack_webhook_url=slack_webhook_url)
    resumed = client.alerts.update(named("alert", alert, client.alerts.list()).id, paused=False, **urls)
    output.say("Resumed.")
    if resumed.webhook_secret:
        output.say(f"Give its receiver the new secret, which is shown once: {resumed.webhook_secret}")


@app.command("health")
def judge_health(as_json: Json = False) -> None:
    """Show whether each continuous judge is failing, over budget or matching nothing."""
    output.table(
        connect().alerts.health(),
        ("judge_id", "judge_name", "status", "detail"),
        as_json,
        empty="No judge is continuous.",
    )


@app.command("test")
def test_alert(alert: Name) -> None:
    """Send a test message on each of an alert's channels."""
    client = connect()
    found = named("alert", alert, client.alerts.list())
    output.say(
        f"Queued {len(client.alerts.test(found.id))}. To see how they went: judgestack alerts deliveries {found.id}"
    )


@app.command()
def deliveries(alert: Name, as_json: Json = False) -> None:
    """Show an alert's latest messages."""
    client = connect()
    found = client.alerts.deliveries(named("alert", alert, client.alerts.list()).id).items
    output.table(found, ("created_at", "event", "channel", "status", "attempts", "error"), as_json)


@app.command("delete")
def delete_alert(alert: Name) -> None:
    """Delete an alert and its log."""
    client = connect()
    client.alerts.delete(named("alert", alert, client.alerts.list()).id)
    output.say("Deleted.")
