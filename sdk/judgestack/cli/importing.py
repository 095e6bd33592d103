"""Streams a file to the server, with a progress bar and an account of each row that was left out."""

import gzip
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, cast

import typer

from judgestack.batching import batches
from judgestack.cli import output
from judgestack.errors import JudgestackError
from judgestack_core.api.common import Rejection
from judgestack_core.files.row import Row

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

    def note_taken(self, rows: Sequence[Row], rejected: Sequence[Rejection]) -> None:
        self.imported += len(rows) - len(rejected)
        for rejection in rejected:
            self.reject(rows[rejection.index], rejection.error)

    def summary(self, what: str) -> str:
        return f"Imported {self.imported:,} {what}" + (f"; {self.rejected:,} were left out." if self.rejected else ".")

    def readable(self, rows: Iterable[Row]) -> Iterator[Row]:
        for row in rows:
            if row.problem:
                self.reject(row, row.problem)
            else:
                yield row


def inflated(stored: IO[bytes]) -> IO[bytes]:
    """Bedrock's logs, for one, come gzipped."""
    is_gzip = stored.read(2) == b"\x1f\x8b"
    stored.seek(0)
    return cast("IO[bytes]", gzip.GzipFile(fileobj=stored)) if is_gzip else stored


def _read_ahead(source: Iterator[list[Row]], reader: Executor) -> Iterator[list[Row]]:
    """The next batch is read while the server takes this one."""
    following = reader.submit(next, source, list[Row]())
    while batch := following.result():
        following = reader.submit(next, source, list[Row]())
        yield batch


def import_file(
    file: Path,
    what: str,
    read: Callable[[IO[bytes]], Iterable[Row]],
    send: Callable[[list[Row], Report], object],
    max_rows: int,
    as_json: bool,
    report: Report | None = None,
    finish: Callable[[], object] = lambda: None,
) -> None:
    report = report or Report()
    with (
        file.open("rb") as stored,
        inflated(stored) as stream,
        ThreadPoolExecutor(1) as reader,
        output.progress() as bar,
    ):
        task = bar.add_task(file.name, total=file.stat().st_size)
        try:
            for batch in _read_ahead(batches(read(stream), max_rows), reader):
                if rows := list(report.readable(batch)):
                    send(rows, report)
                bar.update(task, completed=stored.tell())
            finish()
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
        output.say(report.summary(what))
    raise typer.Exit(1 if report.rejected else 0)
