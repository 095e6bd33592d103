"""Commands for labels."""

from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from judgestack.cli import output
from judgestack.cli.common import ExistingFile, Json, JudgeName, Map, connect, given, group, judge_id, judge_of
from judgestack.errors import InvalidRequestError

if TYPE_CHECKING:
    from judgestack.cli.importing import Report
    from judgestack_core.files.row import Row

app = group("Label traces, to measure how far a judge can be trusted.")
By = Annotated[str | None, typer.Option("--by", help="Who labelled it. By default, the key's name.")]
LABELS_PER_REQUEST = 2_000
_COLUMNS = ("trace_id", "span_id", "value", "verdict", "labelled_by", "labelled_at", "drawn")


@app.command()
def add(
    judge: JudgeName,
    trace_id: str,
    value: str,
    span_id: str | None = None,
    by: By = None,
    note: str | None = None,
    as_json: Json = False,
) -> None:
    """Label one trace."""
    client = connect()
    saved = client.labels.add(
        judge_id(client, judge), [given(trace_id=trace_id, span_id=span_id, value=value, labelled_by=by, note=note)]
    )
    output.table(saved.labels, _COLUMNS, as_json)


@app.command("import")
def import_labels(
    judge: JudgeName, file: ExistingFile, by: By = None, column_map: Map = None, as_json: Json = False
) -> None:
    """Import a Label Studio export, or a file with the columns trace_id and value, and maybe labelled_by and note."""
    from judgestack.cli.importing import import_file
    from judgestack_core.files import labels, row

    columns = row.read_column_map(column_map or (), labels.FIELDS, labels.SYNONYMS)
    client = connect()
    found = judge_of(client, judge)
    verdict_type = found.as_spec().verdict_type

    def send(rows: list[Row], report: Report) -> None:
        saved = client.labels.add(found.id, (given(labelled_by=by) | each.fields for each in rows))
        report.note_taken(rows, saved.rejected)

    read = partial(labels.read_labels, verdict_type=verdict_type, column_map=columns)
    import_file(file, "labels", read, send, LABELS_PER_REQUEST, as_json)


@app.command("list")
def list_labels(judge: JudgeName, as_json: Json = False) -> None:
    """List a judge's labels."""
    client = connect()
    output.table(client.all_pages(client.labels.list, judge_id(client, judge), limit=500), _COLUMNS, as_json)


@app.command()
def delete(judge: JudgeName, trace_id: str, span_id: str | None = None, by: By = None) -> None:
    """Take a label back."""
    client = connect()
    client.labels.delete(judge_id(client, judge), trace_id, span_id=span_id, labelled_by=by)
    output.say("Deleted.")


@app.command()
def draw(judge: JudgeName, limit: int = 20, as_json: Json = False) -> None:
    """Draw traces to label elsewhere. Their labels then count towards the corrected rate."""
    client = connect()
    output.table(
        client.labels.draw(judge_id(client, judge), limit),
        ("trace_id", "prompt"),
        as_json,
        empty="There are no live verdicts left to review.",
    )


@app.command()
def review(judge: JudgeName, by: By = None) -> None:
    """Label drawn traces one at a time. An empty answer stops."""
    client = connect()
    found = judge_of(client, judge)
    verdict_type = found.as_spec().verdict_type
    choices = " or ".join(map(verdict_type.describe, verdict_type.values)) or f"{found.score_min} to {found.score_max}"
    while items := client.labels.draw(found.id, 1):
        output.say(f"\n--- {items[0].trace_id}\n{items[0].prompt or items[0].conversation}\n")
        answer = typer.prompt(choices, "", show_default=False)
        if not answer:
            break
        try:
            saved = client.labels.add(found.id, [given(trace_id=items[0].trace_id, value=answer, labelled_by=by)])
            if (verdict := saved.labels[0].verdict) is not None:
                output.say(f"The judge said {verdict_type.describe(verdict)}.")
        except InvalidRequestError as error:
            output.warn(error.message)
    alignment = client.judges.alignment(found.id)
    output.say(f"The judge is {alignment.status}: {alignment.reason}.")
