"""Commands for datasets."""

import sys
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from judgestack.cli import output
from judgestack.cli.common import ExistingFile, Json, Map, Name, connect, group, named

if TYPE_CHECKING:
    from judgestack.cli.importing import Report
    from judgestack_core.files.row import Row

app = group("Keep examples to gate releases on.")
RECORDS_PER_REQUEST = 1_000


@app.command("create")
def create_dataset(name: str, description: str = "", as_json: Json = False) -> None:
    """Create an empty dataset."""
    output.record(connect().datasets.create(name, description), as_json)


@app.command("list")
def list_datasets(as_json: Json = False) -> None:
    """List the datasets."""
    output.table(connect().datasets.list(), ("id", "name", "record_count", "version", "description"), as_json)


@app.command("add")
def add_records(dataset: Name, file: ExistingFile, column_map: Map = None, as_json: Json = False) -> None:
    """Add records from a file with the columns input or trace_id, and optionally id, expected, metadata and tags."""
    from judgestack.cli.importing import import_file
    from judgestack_core.files import records, row

    columns = row.read_column_map(column_map or (), records.FIELDS, records.SYNONYMS)
    client = connect()
    dataset_id = named("dataset", dataset, client.datasets.list()).id

    def send(rows: list[Row], report: Report) -> None:
        report.imported += client.datasets.add_records(dataset_id, (each.fields for each in rows)).added

    import_file(file, "records", partial(records.read_records, column_map=columns), send, RECORDS_PER_REQUEST, as_json)


@app.command("export")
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


@app.command("delete")
def delete_dataset(dataset: Name) -> None:
    """Delete a dataset and its records."""
    client = connect()
    client.datasets.delete(named("dataset", dataset, client.datasets.list()).id)
    output.say("Deleted.")
