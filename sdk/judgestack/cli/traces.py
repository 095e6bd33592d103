"""Commands for traces."""

from itertools import islice
from typing import Annotated

import typer

from judgestack.cli import output
from judgestack.cli.common import ExistingFile, Json, Map, Since, Where, connect, follow, given, group, moment, named
from judgestack.errors import NotFoundError

app = group("Import, find and delete traces.")


@app.command("import")
def import_traces(
    file: ExistingFile,
    column_map: Map = None,
    as_is: Annotated[bool, typer.Option("--as-is", help="Store rows that have no question and answer.")] = False,
    as_json: Json = False,
) -> None:
    """Import JSON, CSV or Excel: a data set, a chat log, OTLP or another tool's export. Repeats add no copies."""
    from judgestack.cli import trace_import
    from judgestack_core.files import row, traces

    columns = row.read_column_map(column_map or (), traces.FIELDS, traces.SYNONYMS)
    trace_import.import_traces(connect(), file, columns, as_is=as_is, as_json=as_json)


@app.command()
def refused(as_json: Json = False) -> None:
    """Count the requests and traces that were refused in the last day, by cause."""
    found = connect().traces.refused()
    if as_json:
        return output.print_json(found)
    rows = ({"cause": cause, "count": count} for cause, count in found.causes.items())
    return output.table(rows, ("cause", "count"), empty="Nothing was refused in the last day.")


@app.command("list")
def list_traces(
    user: str | None = None,
    session: str | None = None,
    search: str | None = None,
    behavior: Annotated[str | None, typer.Option(help="Only where this behavior was detected.")] = None,
    option: Annotated[str | None, typer.Option(help="One of the behavior's options.")] = None,
    since: Since = None,
    where: Where = None,
    limit: Annotated[int, typer.Option(min=1)] = 20,
    as_json: Json = False,
) -> None:
    """List traces, newest first."""
    client = connect()
    behavior_id = behavior and named("behavior", behavior, client.behaviors.list()).id
    filters = given(
        user_id=user,
        session_id=session,
        search=search,
        behavior_id=behavior_id,
        option=option,
        since=moment(since),
        where=where,
    )
    found = islice(client.all_pages(client.traces.list, limit=min(limit, 500), **filters), limit)
    output.table(found, ("id", "timestamp", "user_message", "agent_response"), as_json, empty="No traces.")


@app.command()
def get(trace_id: str, as_json: Json = False) -> None:
    """Show a trace, its verdicts, and why other judges gave none."""
    client = connect()
    trace = client.traces.get(trace_id)
    if trace is None:
        raise NotFoundError(f"there is no trace {trace_id!r}", "trace_not_found")
    if as_json:
        return output.print_json(trace)
    shown = {
        name: trace.variables.get(name)
        for name in ("system_prompt", "user_message", "documents", "tool_calls", "agent_response", "error")
    }
    output.record(
        trace.model_dump(
            mode="json", include={"id", "timestamp", "user_id", "session_id", "metadata", "fields", "dimensions"}
        )
        | shown
    )
    names = {each.id: each.name for each in client.judges.list()} if trace.verdicts else {}
    rows = [
        {"judge": names.get(each.judge_id, each.judge_id) + (f", span {each.span_id}" if each.span_id else "")}
        | {"verdict": each.summary, "reason": each.reason}
        for each in trace.verdicts
        if not each.superseded
    ]
    rows += [
        {"judge": each.judge_name, "verdict": f"({each.state})", "reason": each.reason} for each in trace.other_judges
    ]
    output.say("")
    return output.table(rows, ("judge", "verdict", "reason"), empty="No judges yet.")


@app.command()
def delete(
    trace_id: Annotated[str | None, typer.Argument()] = None,
    user: Annotated[str | None, typer.Option(help="Delete every trace of this end user.")] = None,
    as_json: Json = False,
) -> None:
    """Delete a trace, or an end user's traces, with every copy of their text."""
    if (trace_id is None) == (user is None):
        raise typer.BadParameter("give a trace's id or --user")
    client = connect()
    erased = client.traces.erase_user(user) if user is not None else client.traces.delete(trace_id or "")
    result = output.plain(erased)
    if erased.job_id and (job := client.jobs.get(erased.job_id)):
        job = follow(client, job)
        result |= {
            "deleted": erased.deleted + job.done,
            "quoted_by": result["quoted_by"] + (job.result or {}).get("quoted_by", []),
        }
    output.record(result, as_json, leave_out=("quoted_by", "job_id"))
    for each in result["quoted_by"]:
        output.warn(
            f"Version {each['version']} of {each['judge_name']!r} ({each['judge_id']}) quotes this text. "
            "Only deleting the judge removes it."
        )


def replay(as_json: Json = False) -> None:
    """Score failed traces again, and return dead letters to their queues."""
    output.record(connect().traces.replay(), as_json)
