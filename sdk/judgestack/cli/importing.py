"""Streams a file to the server, with a progress bar and an account of each row that was left out."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

import typer

from judgestack.batching import batches
from judgestack.cli import output
from judgestack.errors import JudgestackError
from judgestack_core.files.rows import Row

MAX_LISTED = 100


@dataclass
class Report:
    imported: int = 0
    rejected: int = 0
    problems: list[str] = field(default_factory=list)

    def reject(self, row: Row, cause: str) -> None:
        self.rejected += 1
        if len(self.problems) < MAX_LISTED:
            self.problems.append(f"{row.place}: {cause}")

    def readable(self, rows: Iterable[Row]) -> Iterator[Row]:
        for row in rows:
            if row.problem:
                self.reject(row, row.problem)
            else:
                yield row


def import_file(
    file: Path,
    what: str,
    read: Callable[[IO[bytes]], Iterable[Row]],
    send: Callable[[list[Row], Report], object],
    most_rows: int,
    as_json: bool,
) -> None:
    report = Report()
    with file.open("rb") as stream, output.progress() as bar:
        task = bar.add_task(file.name, total=file.stat().st_size)
        try:
            for batch in batches(report.readable(read(stream)), most_rows):
                send(batch, report)
                bar.update(task, completed=stream.tell())
        except JudgestackError as error:
            raise JudgestackError(
                f"{file.name}: {error.message} ({report.imported:,} {what} were imported first)", error.code
            ) from None
    if not report.imported + report.rejected:
        raise JudgestackError(f"{file.name} holds no {what}")
    for problem in report.problems:
        output.warn(problem)
    if as_json:
        output.print_json(report)
    else:
        output.say(
            f"Imported {report.imported:,} {what}"
            + (f"; {report.rejected:,} were left out." if report.rejected else ".")
        )
    raise typer.Exit(1 if report.rejected else 0)
