"""Commands that measure and improve a judge, and those for jobs."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from judgestack.cli import output
from judgestack.cli.common import Json, JudgeName, Yes, confirm_cost, connect, follow, given, group, judge_id
from judgestack.cli.judges import show_judge
from judgestack.errors import NotFoundError

if TYPE_CHECKING:
    from judgestack_core.api.common import JobView

tuning = typer.Typer()
jobs = group("Follow, cancel and promote background jobs.")
Writer = Annotated[str, typer.Option(help="The model that writes prompts.")]
_CANDIDATE_COLUMNS = (
    "candidate",
    "model",
    "labels",
    "agreement",
    "interval",
    "fixed",
    "broken",
    "p_value",
    "cost_per_1000_usd",
    "good_enough",
)


@tuning.command()
def alignment(judge: JudgeName, as_json: Json = False) -> None:
    """Show how well a judge agrees with people's labels."""
    client = connect()
    output.record(client.judges.alignment(judge_id(client, judge)), as_json, leave_out=("disagreements", "judge_id"))


@tuning.command()
def compare(
    judge: JudgeName,
    prompt: str | None = None,
    prompt_file: Annotated[Path | None, typer.Option(exists=True, dir_okay=False)] = None,
    model: str | None = None,
    tiers: Annotated[
        bool, typer.Option("--tiers", help="Try each tier, to find the cheapest that is good enough.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Try another prompt or model on the labelled traces, leaving the judge as it is."""
    client = connect()
    changes = given(prompt=prompt_file.read_text("utf-8-sig") if prompt_file else prompt, model=model)
    _show_candidates(
        follow(client, client.judges.compare(judge_id(client, judge), *filter(None, [changes]), tiers=tiers)), as_json
    )


@tuning.command()
def improve(
    judge: JudgeName,
    budget: Annotated[str, typer.Option(help="light, medium or heavy.")] = "medium",
    writer_model: Writer = "medium",
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Search for a prompt that agrees better with the labels. Nothing is applied until you promote it."""
    client = connect()
    options: dict[str, Any] = {"id": judge_id(client, judge), "budget": budget, "writer_model": writer_model}
    confirm_cost(client.judges.estimate_improvement(**options), yes=yes)
    _show_candidates(follow(client, client.judges.improve(**options)), as_json)


def _show_candidates(job: JobView, as_json: bool) -> None:
    result = job.result or {}
    if as_json:
        return output.print_json(job)
    candidates = [each | {"candidate": position} for position, each in enumerate(result["candidates"])]
    output.table([result["current"] | {"candidate": "current"}, *candidates], _CANDIDATE_COLUMNS)
    if "held_out_labels" in result:
        output.say(
            f"\nTried {result['prompts_tried']} prompts, "
            f"and measured on {result['held_out_labels']} labels that the search never saw."
        )
        output.say(f"\n{candidates[0]['changes']['prompt']}" if candidates else "None did better than the current one.")
    elif result["cheapest_good_enough"]:
        output.say(f"\nThe cheapest that is good enough: {result['cheapest_good_enough']}")
    return output.say(f"\nTo apply one: judgestack jobs promote {job.id} --candidate 0") if candidates else None


@tuning.command()
def draft(
    goal: Annotated[str, typer.Argument(help="What to watch for, in a sentence.")],
    writer_model: Writer = "medium",
    save: Annotated[bool, typer.Option("--save", help="Create the judge, instead of printing it for `apply`.")] = False,
    as_json: Json = False,
) -> None:
    """Propose a judge, and show its verdicts on a few of your traces."""
    import yaml

    from judgestack_core.api.judge_input import apply_changes

    client = connect()
    result = follow(client, client.judges.draft(goal, writer_model=writer_model)).result or {}
    if save:
        result["id"] = client.judges.create(**result["judge"]).id
    if as_json:
        return output.print_json(result)
    output.say(
        f"Created {result['id']}."
        if save
        else yaml.safe_dump({"judges": [result["judge"]]}, sort_keys=False, allow_unicode=True)
    )
    verdict_type = apply_changes(None, result["judge"]).verdict_type
    for verdict in result["verdicts"]:
        said = "no verdict" if verdict["value"] is None else verdict_type.describe(verdict["value"])
        output.say(" ".join(f"# {verdict['trace_id']}: {said}. {verdict['reason']}".split()))
    return None


@jobs.command("list")
def list_jobs(as_json: Json = False) -> None:
    """List recent jobs."""
    output.table(connect().jobs.list(), ("id", "status", "done", "total", "cost_usd", "created_at", "error"), as_json)


@jobs.command()
def get(job_id: str, as_json: Json = False) -> None:
    """Show a job and its result."""
    job = connect().jobs.get(job_id)
    if job is None:
        raise NotFoundError(f"there is no job {job_id!r}", "job_not_found")
    output.record(job, as_json)


@jobs.command()
def cancel(job_id: str, as_json: Json = False) -> None:
    """Stop a job after its current step."""
    output.record(connect().jobs.cancel(job_id), as_json)


@jobs.command()
def promote(job_id: str, candidate: int = 0, as_json: Json = False) -> None:
    """Make a compared or improved candidate the judge's new version."""
    show_judge(connect().jobs.promote(job_id, candidate), as_json)
