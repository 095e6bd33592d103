"""What the commands share: options, the client, and finding things by name."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from judgestack.client import Judgestack
    from judgestack.manifest import Named
    from judgestack_core.api.common import CostEstimate, JobView
    from judgestack_core.api.judges import JudgeView

Map = Annotated[list[str] | None, typer.Option("--map", help="FIELD=COLUMN, to say which column is which; repeat it.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON instead of a table.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]
JudgeName = Annotated[str, typer.Argument(metavar="JUDGE", help="A judge's id or name.")]
Name = Annotated[str, typer.Argument(help="An id or a name.")]
ExistingFile = Annotated[Path, typer.Argument(exists=True, dir_okay=False)]
Where = Annotated[list[str] | None, typer.Option(help="A slice, as KEY:VALUE; repeat it to narrow it.")]
GroupBy = Annotated[str | None, typer.Option(help="A dimension, such as release.")]
Since = Annotated[str | None, typer.Option(help="A time in ISO 8601, or an age such as 24h.")]


def group(description: str) -> typer.Typer:
    return typer.Typer(
        help=description,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )


def connect() -> Judgestack:
    from judgestack.client import Judgestack

    return Judgestack()


def named[N: Named](kind: str, name_or_id: str, listed: Sequence[N]) -> N:
    from judgestack.manifest import require_named

    return require_named(kind, name_or_id, listed)


def judge_id(client: Judgestack, name_or_id: str) -> str:
    return name_or_id if name_or_id.startswith("jdg_") else named("judge", name_or_id, client.judges.list()).id


def judge_of(client: Judgestack, name_or_id: str) -> JudgeView:
    found = client.judges.get(judge_id(client, name_or_id))
    return named("judge", name_or_id, [found] if found else [])


def given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None and value != []}


def pairs(written: Sequence[str] | None, option: str) -> dict[str, str]:
    if wrong := [each for each in written or () if "=" not in each]:
        raise typer.BadParameter(f"{option} takes NAME=VALUE, not {wrong[0]!r}")
    return dict(each.split("=", 1) for each in written or ())


def moment(written: str | None) -> str | None:
    import time

    from judgestack_core.domain.times import iso, parse_duration

    try:
        return written and iso(max(time.time() - parse_duration(written), 0))
    except ValueError:
        return written


def confirm_cost(estimate: CostEstimate, *, yes: bool) -> None:
    from judgestack.cli.output import money, warn

    warn(f"About {estimate.calls:,} calls to {estimate.model}, costing {money(estimate.cost_usd)}.")
    if not yes:
        typer.confirm("Go ahead?", abort=True, err=True)


def follow(client: Judgestack, job: JobView) -> JobView:
    """Ctrl-C leaves the job running."""
    from judgestack.cli.output import progress, warn

    warn(f"Started {job.id}. To stop it: judgestack jobs cancel {job.id}")
    with progress() as bar:
        task = bar.add_task(job.kind, total=job.total)
        return client.jobs.wait(
            job.id,
            on_progress=lambda now: bar.update(
                task, completed=now.done, total=now.total, description=now.error or now.kind
            ),
        )
