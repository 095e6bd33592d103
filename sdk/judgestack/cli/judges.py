"""Commands for judges."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from judgestack.cli import output
from judgestack.cli.common import (
    GroupBy,
    Json,
    JudgeName,
    Since,
    Where,
    Yes,
    confirm_cost,
    connect,
    follow,
    given,
    group,
    judge_id,
    judge_of,
    moment,
    pairs,
)

if TYPE_CHECKING:
    from judgestack_core.api.judges import JudgeView

app = group("Create, change, watch and improve judges.")

_FIGURES = {"binary": ("pass_rate", "interval"), "score": ("mean", "interval")}

Type = Annotated[str | None, typer.Option("--type", help="binary, classification or score.")]
Prompt = Annotated[str | None, typer.Option(help="The question, with {{variables}}.")]
Categories = Annotated[list[str] | None, typer.Option("--category", help="NAME or NAME=DESCRIPTION; repeat it.")]
PassOn = Annotated[str | None, typer.Option(help="The good answer to a binary judge's question: yes or no.")]
Outcomes = Annotated[list[str] | None, typer.Option("--outcome", help="yes=NAME, and again for no=NAME.")]
Mode = Annotated[str | None, typer.Option(help="on_demand or continuous.")]
Filters = Annotated[list[str] | None, typer.Option("--filter", help="Such as 'metadata.plan equals pro'; repeat it.")]
Budget = Annotated[float | None, typer.Option(help="In US dollars.")]
Rule = Annotated[list[str] | None, typer.Option(help="A condition, such as 'agent_response is_json'; repeat it.")]
Screen = Annotated[str | None, typer.Option(help="A cheap model to ask first, or `none`.")]
Scope = Annotated[str | None, typer.Option(help="trace, session or span.")]
_SETTINGS = ("mode", "sampling_rate", "filter", "daily_budget_usd", "scope")
_REPEATED = (
    "versions",
    "evaluation_goal",
    "model_id",
    "organization_id",
    "project_id",
    "projected_daily",
    "turned_alerts",
    "screen_status",
)


def _fields(**options: Any) -> dict[str, Any]:
    fields = given(**options)
    if "categories" in fields:
        fields["categories"] = [
            dict(zip(("name", "description"), each.split("=", 1), strict=False)) for each in fields["categories"]
        ]
    if "screen" in fields:
        fields["screen"] = None if fields["screen"] == "none" else {"model": fields["screen"]}
    if "outcomes" in fields:
        fields["outcomes"] = pairs(fields["outcomes"], "--outcome")
    settings = {name: fields.pop(name) for name in _SETTINGS if name in fields}
    return fields | given(evaluation_settings=settings or None)


def show_judge(judge: JudgeView, as_json: bool) -> None:
    output.record(judge, as_json, leave_out=_REPEATED)
    for alert in judge.turned_alerts:
        output.warn(f"Note: {alert.notice}.")
    if judge.screen_status and not as_json:
        output.say(f"\nScreen: {judge.screen_status.detail}.")
    if (day := judge.projected_daily) and not as_json:
        spend = (
            f"{day.calls:,} calls a day, costing {output.money(day.cost_usd)}"
            if day.traces_per_day
            else "unknown, with no traces yet"
        )
        output.say(f"\nProjected daily spend: {spend}.")


@app.command()
def create(
    name: str,
    prompt: Prompt = None,
    judge_type: Type = None,
    source: Annotated[str | None, typer.Option(help="model, rule or external.")] = None,
    rule: Rule = None,
    model: str | None = None,
    screen: Screen = None,
    pass_on: PassOn = None,
    outcome: Outcomes = None,
    category: Categories = None,
    score_min: float | None = None,
    score_max: float | None = None,
    mode: Mode = None,
    scope: Scope = None,
    sampling_rate: float | None = None,
    filters: Filters = None,
    daily_budget: Budget = None,
    as_json: Json = False,
) -> None:
    """Create a judge. `judgestack apply` takes every field."""
    asks = {
        "prompt": prompt,
        "rule": rule,
        "type": judge_type,
        "source": source,
        "model": model,
        "screen": screen,
        "pass_on": pass_on,
        "outcomes": outcome,
        "categories": category,
        "score_min": score_min,
        "score_max": score_max,
    }
    fields = _fields(
        **asks, mode=mode, scope=scope, sampling_rate=sampling_rate, filter=filters, daily_budget_usd=daily_budget
    )
    show_judge(connect().judges.create(name, **fields), as_json)


@app.command()
def update(
    judge: JudgeName,
    name: str | None = None,
    prompt: Prompt = None,
    rule: Rule = None,
    model: str | None = None,
    screen: Screen = None,
    pass_on: PassOn = None,
    outcome: Outcomes = None,
    category: Categories = None,
    mode: Mode = None,
    scope: Scope = None,
    sampling_rate: float | None = None,
    filters: Filters = None,
    daily_budget: Budget = None,
    as_json: Json = False,
) -> None:
    """Change the fields given, as a new version."""
    client = connect()
    asks = {
        "name": name,
        "prompt": prompt,
        "rule": rule,
        "model": model,
        "screen": screen,
        "pass_on": pass_on,
        "outcomes": outcome,
        "categories": category,
    }
    fields = _fields(
        **asks, mode=mode, scope=scope, sampling_rate=sampling_rate, filter=filters, daily_budget_usd=daily_budget
    )
    show_judge(client.judges.update(judge_id(client, judge), **fields), as_json)


@app.command("list")
def list_judges(as_json: Json = False) -> None:
    """List the judges."""
    listed = connect().judges.list()
    rows = listed if as_json else [dict(each) | {"mode": each.evaluation_settings.mode} for each in listed]
    output.table(
        rows,
        ("id", "name", "type", "source", "version", "mode", "run_count", "total_cost_usd", "alignment_status"),
        as_json,
    )


@app.command()
def get(judge: JudgeName, as_json: Json = False) -> None:
    """Show one judge."""
    show_judge(judge_of(connect(), judge), as_json)


@app.command()
def delete(
    judge: JudgeName, force: Annotated[bool, typer.Option("--force", help="Its behaviors and alerts too.")] = False
) -> None:
    """Delete a judge with its versions and labels."""
    client = connect()
    client.judges.delete(judge_id(client, judge), force=force)
    output.say(f"Deleted {judge}.")


@app.command()
def versions(judge: JudgeName, as_json: Json = False) -> None:
    """List a judge's versions, newest first."""
    client = connect()
    output.table(
        client.all_pages(client.judges.versions, judge_id(client, judge)),
        ("version", "updated_at", "updated_by", "model", "pass_on", "prompt"),
        as_json,
    )


@app.command()
def restore(judge: JudgeName, version: int, as_json: Json = False) -> None:
    """Make a new version that asks what an old one asked."""
    client = connect()
    show_judge(client.judges.restore(judge_id(client, judge), version), as_json)


@app.command()
def stats(
    judge: JudgeName,
    span: Annotated[str, typer.Option("--range")] = "30d",
    version: int | None = None,
    all_versions: Annotated[
        bool, typer.Option("--all-versions", help="Also count versions that ask a different question.")
    ] = False,
    where: Where = None,
    group_by: GroupBy = None,
    as_json: Json = False,
) -> None:
    """Show a judge's live rate, and where its traces went."""
    client = connect()
    found = client.judges.stats(
        judge_id(client, judge), span, version=version, all_versions=all_versions, where=where, group_by=group_by
    )
    output.record(found, as_json, leave_out=("series", "other_versions", "bucket_seconds", "groups", "recounting"))
    output.note_recount(found.recounting)
    if found.groups and not as_json:
        figures = _FIGURES.get(found.type, ("categories",))
        output.say("")
        rows = (output.plain(each) | {"value": each.value or "(none)"} for each in found.groups)
        output.table(rows, ("value", "seen", "scored", *figures, "coverage"))


@app.command()
def relation(
    judge: JudgeName,
    other: Annotated[str, typer.Argument(help="Another judge's id or name.")],
    span: Annotated[str, typer.Option("--range")] = "30d",
    where: Where = None,
    as_json: Json = False,
) -> None:
    """Show what another judge, such as users' feedback, says among each of this one's answers."""
    client = connect()
    second = judge_of(client, other)
    found = client.judges.relation(judge_id(client, judge), second.id, span, where=where)
    if as_json:
        return output.print_json(found)
    if found.is_partial:
        output.warn("These are the latest 5,000 verdicts.")
    figures = _FIGURES.get(second.type, ("category_rates",))
    return output.table(
        found.rows,
        ("answer", "passed", "verdicts", *figures),
        empty=f"No trace in the range {span} has verdicts from both judges.",
    )


@app.command()
def preview(judge: JudgeName, limit: int = 5, as_json: Json = False) -> None:
    """Show what a judge would be sent for recent traces, without calling a model."""
    client = connect()
    output.table(
        client.judges.preview(judge_id(client, judge), limit=limit),
        ("trace_id", "span_id", "would_score", "reason", "prompt"),
        as_json,
        empty="No traces yet.",
    )


@app.command()
def backfill(
    judge: JudgeName,
    since: Since = None,
    until: Since = None,
    trace_id: Annotated[list[str] | None, typer.Option(help="Only this trace; repeat it.")] = None,
    limit: int | None = None,
    sampling_rate: float | None = None,
    half_price: Annotated[bool, typer.Option("--half-price", help="Use the provider's slower flex tier.")] = False,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Score stored traces, after showing what it will cost."""
    client = connect()
    which = given(
        since=moment(since), until=moment(until), trace_ids=trace_id, limit=limit, sampling_rate=sampling_rate
    )
    chosen, which["half_price"] = judge_id(client, judge), half_price
    confirm_cost(client.judges.estimate_backfill(chosen, **which), yes=yes)
    job = follow(client, client.judges.backfill(chosen, **which))
    output.record(job, as_json)
    if job.result and job.result["failed"] and not job.result["scored"]:
        output.warn(f"Every trace failed. To see why: judgestack verdicts list {chosen} --status failed")
        raise typer.Exit(1)


def evaluate(
    judge: JudgeName,
    inputs: Annotated[list[str] | None, typer.Option("--input", "-i", help="NAME=VALUE; repeat it.")] = None,
    trace_id: str | None = None,
    span_id: str | None = None,
    version: int | None = None,
    as_json: Json = False,
) -> None:
    """Get one verdict, on typed inputs or a stored trace."""
    client = connect()
    verdict = client.judges.evaluate(
        judge_id(client, judge), pairs(inputs, "--input") or None, trace_id=trace_id, span_id=span_id, version=version
    )
    output.record(
        verdict,
        as_json,
        leave_out=(
            "judge_id",
            "type",
            "status",
            "origin",
            "usage",
            "incomplete",
            "superseded",
            "reused",
            "screened",
            "answered_by",
        ),
    )
