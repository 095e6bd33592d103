"""Commands for verdicts."""

import sys
import time
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from judgestack.cli import output
from judgestack.cli.common import (
    ExistingFile,
    Json,
    JudgeName,
    Map,
    Since,
    Where,
    connect,
    given,
    group,
    judge_id,
    moment,
)
from judgestack.errors import ConnectionFailedError, InvalidRequestError, UnavailableError

if TYPE_CHECKING:
    from judgestack.cli.importing import Report
    from judgestack_core.files.row import Row

app = group("List, export and follow verdicts, and add those of an external judge.")
Passed = Annotated[bool | None, typer.Option("--passed/--not-passed")]
Status = Annotated[str, typer.Option(help="scored, failed or all.")]
POLL_SECONDS = 2
VERDICTS_PER_REQUEST = 1_000


@app.command("list")
def list_verdicts(
    judge: JudgeName,
    passed: Passed = None,
    category: str | None = None,
    min_score: float | None = None,
    max_score: float | None = None,
    status: Status = "scored",
    version: int | None = None,
    since: Since = None,
    where: Where = None,
    limit: Annotated[int, typer.Option(min=1)] = 20,
    as_json: Json = False,
) -> None:
    """List a judge's verdicts, newest first."""
    client = connect()
    filters = given(
        passed=passed,
        category=category,
        min_score=min_score,
        max_score=max_score,
        version=version,
        since=moment(since),
        where=where,
    )
    found = list(
        islice(
            client.all_pages(
                client.verdicts.list, judge_id(client, judge), status=status, limit=min(limit, 500), **filters
            ),
            limit,
        )
    )
    shown = [
        output.plain(each) | {"verdict": each.summary, "reason": each.error.message if each.error else each.reason}
        for each in found
    ]
    subject = ("trace_id", "span_id") if any(each.span_id for each in found) else ("trace_id",)
    output.table(
        found if as_json else shown, ("id", "created_at", *subject, "judge_version", "verdict", "reason"), as_json
    )


@app.command()
def export(
    judge: JudgeName,
    file_format: Annotated[str, typer.Option("--format", help="csv or jsonl.")] = "csv",
    file: Annotated[Path | None, typer.Option("--output", "-o")] = None,
    passed: Passed = None,
    category: str | None = None,
    status: Status = "scored",
    version: int | None = None,
    since: Since = None,
    until: Since = None,
    where: Where = None,
) -> None:
    """Write a judge's verdicts as CSV or JSON Lines."""
    client = connect()
    filters = given(
        passed=passed,
        category=category,
        status=status,
        version=version,
        since=moment(since),
        until=moment(until),
        where=where,
    )
    parts = client.all_pages(client.verdicts.export, judge_id(client, judge), file_format, **filters)
    with file.open("wb") if file else sys.stdout.buffer as stream:
        stream.writelines(part.encode() for part in parts)


@app.command()
def explain(verdict_id: str, model: str = "medium", as_json: Json = False) -> None:
    """Ask a chat model the same question, for a verdict that is only a probability."""
    found = connect().verdicts.explain(verdict_id, model=model)
    if as_json:
        return output.print_json(found)
    return output.say(
        f"{found.verdict.model} {'agrees' if found.agrees else 'disagrees'}, {found.verdict.summary}: {found.reason}"
    )


@app.command()
def feed(
    cursor_file: Annotated[
        Path | None, typer.Option(dir_okay=False, help="Keeps the place, so that the next run prints only newer ones.")
    ] = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Wait for more.")] = False,
) -> None:
    """Print every judge's verdicts as JSON Lines, oldest first."""
    client = connect()
    cursor = cursor_file.read_text().strip() if cursor_file and cursor_file.exists() else None
    while True:
        try:
            page = client.verdicts.feed(cursor=cursor, limit=500)
        except (ConnectionFailedError, UnavailableError) as error:
            if not follow:
                raise
            output.warn(f"Waiting: {error.message}")
            time.sleep(POLL_SECONDS)
            continue
        sys.stdout.buffer.writelines(each.model_dump_json().encode() + b"\n" for each in page.items)
        sys.stdout.flush()
        is_at_end, cursor = page.next_cursor == cursor, page.next_cursor
        if cursor_file and not is_at_end:
            (fresh := cursor_file.with_name(f"{cursor_file.name}.new")).write_text(cursor)
            fresh.replace(cursor_file)
        if is_at_end and not follow:
            return
        time.sleep(POLL_SECONDS if is_at_end else 0)


@app.command()
def add(judge: JudgeName, trace_id: str, value: str, reason: str | None = None) -> None:
    """Give an external judge's verdict on one trace. With an ingest key, name the judge by its id."""
    client = connect()
    taken = client.verdicts.add(judge_id(client, judge), [given(trace_id=trace_id, value=value, reason=reason)])
    for rejection in taken.rejected:
        raise InvalidRequestError(rejection.error, rejection.code)
    output.say("Added.")


@app.command("import")
def import_verdicts(judge: JudgeName, file: ExistingFile, column_map: Map = None, as_json: Json = False) -> None:
    """Import an external judge's verdicts: the columns trace_id and value, and maybe reason and timestamp."""
    from judgestack.cli.importing import import_file
    from judgestack_core.files import row, scores

    client = connect()
    chosen = judge_id(client, judge)

    def send(rows: list[Row], report: Report) -> None:
        report.note_taken(rows, client.verdicts.add(chosen, (each.fields for each in rows)).rejected)

    read = partial(scores.read_verdicts, column_map=row.read_column_map(column_map or (), scores.FIELDS, {}))
    import_file(file, "verdicts", read, send, VERDICTS_PER_REQUEST, as_json)
