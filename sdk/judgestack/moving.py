"""A workspace's export, as a file of gzipped JSON Lines: a header, the parts, an ending and a checksum.

The dashboard's `moving.js` reads and writes the same file.
"""

import gzip
import hashlib
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from judgestack.client import Judgestack
from judgestack.errors import UnavailableError
from judgestack_core import FORMAT
from judgestack_core.api.moving import ExportEnding, ExportHeader, ExportPart, ImportProgress, NewImport
from judgestack_core.domain.archive import DaysByJudge
from judgestack_core.domain.base import Record
from judgestack_core.errors import Invalid

RESUME_WITHIN_SECONDS = 6 * 3600
MAX_LINE_BYTES = 8_000_000
_DAMAGE = (EOFError, gzip.BadGzipFile, zlib.error, ValueError)

Progress = Callable[[int, int], object]
"""Is told how much is done, and of about how much."""


class Checksum(Record):
    sha256: str = ""

    def add(self, line: bytes) -> None:
        """Each line is hashed with the hash before it, because a browser cannot hash a stream."""
        self.sha256 = hashlib.sha256(self.sha256.encode() + line).hexdigest()


class Exported(NamedTuple):
    traces: int
    judges: int
    recount: DaysByJudge
    """The days whose counts changed during the export."""
    has_deleted_text: bool
    """Whether traces were deleted meanwhile, some of which the file may hold."""


def export_workspace(client: Judgestack, file: Path, on_progress: Progress = lambda *_: None) -> Exported:
    """The file appears only when it is whole. An export that began up to six hours ago goes on where it was."""
    header, checksum, traces = _header(client), Checksum(), 0
    partial, earlier = (file.with_name(f"{file.name}.{ending}") for ending in ("partial", "earlier"))
    if partial.exists():
        partial.replace(earlier)
    header, kept = _resumable(earlier, header)
    if not file.parent.is_dir():
        raise Invalid(f"there is no folder {file.parent}")
    partial.touch(0o600)
    with gzip.open(partial, "wb", compresslevel=3) as stream:

        def write(document: Record) -> None:
            line = document.model_dump_json().encode() + b"\n"
            checksum.add(line)
            stream.write(line)
            stream.flush()

        write(header)
        for part in _parts(client, kept):
            write(part)
            traces += part.traces
            on_progress(traces, header.traces)
        write(ending := client.workspaces.end_export(header.id))
        write(checksum)
    partial.replace(file)
    earlier.unlink(missing_ok=True)
    return Exported(traces, ending.judges, ending.recount, ending.has_deleted_text)


def import_workspace(
    client: Judgestack, file: Path, on_progress: Progress = lambda *_: None, checked: NewImport | None = None
) -> ImportProgress:
    """Checks the whole file, and then fills the client's workspace. Called again, it goes on where it was."""
    progress = client.workspaces.start_import(checked or check_export(file))
    for number, line in islice(enumerate(_lines(file), -1), progress.next_part + 1, progress.parts + 1):
        progress = client.workspaces.import_part(progress.id, number, ExportPart.model_validate_json(line).records)
        on_progress(progress.next_part, progress.parts)
    return progress


def check_export(file: Path) -> NewImport:
    lines, checksum, parts = _lines(file), Checksum(), -2
    try:
        last = next(lines, b"")
        header = ExportHeader.model_validate_json(last)
    except _DAMAGE:
        raise Invalid(f"{file.name} is not a workspace's export, or its start is damaged", "invalid_export") from None
    if header.format > FORMAT:
        raise Invalid(
            f"{file.name} has format {header.format}, which is newer than this release; upgrade", "newer_format"
        )
    with suppress(*_DAMAGE):
        ending = b""
        for line in lines:
            checksum.add(last)
            ending, last, parts = last, line, parts + 1
        if Checksum.model_validate_json(last) == checksum:
            return NewImport(
                id=checksum.sha256,
                format=header.format,
                parts=parts,
                exported_at=header.exported_at,
                recount=ExportEnding.model_validate_json(ending).recount,
            )
    raise Invalid(f"{file.name} is damaged or cut short, so nothing was imported", "invalid_export")


def _header(client: Judgestack) -> ExportHeader:
    while True:
        try:
            return client.workspaces.start_export()
        except UnavailableError as error:
            if error.code != "migrating":
                raise
            time.sleep(1)


def _lines(file: Path) -> Iterator[bytes]:
    with file.open("rb") as raw:
        stream = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(b"\x1f\x8b") else raw  # Safari unpacks downloads.
        yield from iter(lambda: stream.readline(MAX_LINE_BYTES), b"")


def _resumable(file: Path, fresh: ExportHeader) -> tuple[ExportHeader, Iterator[bytes]]:
    """The header to write, and the lines that an earlier try at the same workspace has fetched."""
    lines, same = _lines(file), {"format", "organization_id", "workspace_id", "deletions"}
    with suppress(FileNotFoundError, *_DAMAGE):
        header = ExportHeader.model_validate_json(next(lines, b""))
        is_recent = header.exported_at > fresh.exported_at - RESUME_WITHIN_SECONDS
        if is_recent and header.model_dump(include=same) == fresh.model_dump(include=same):
            return header, lines
    return fresh, iter(())


def _parts(client: Judgestack, kept: Iterator[bytes]) -> Iterator[ExportPart]:
    part = None
    with suppress(*_DAMAGE):
        for line in kept:
            yield (part := ExportPart.model_validate_json(line))
    while part is None or part.next_cursor:
        yield (part := client.workspaces.export_part(part.next_cursor if part else None))
