"""Reads the rows of a CSV file or an Excel workbook, below whatever title stands above its header."""

import csv
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import datetime
from itertools import chain, islice
from typing import IO, Any
from zipfile import BadZipFile

from judgestack_core.domain import limits
from judgestack_core.errors import Malformed
from judgestack_core.files.row import Row, column_name

DELIMITERS = ",;\t|"
HEADER_WITHIN_ROWS = 30
MAX_COLUMNS_NAMED = 30

Cells = Sequence[str]


def csv_rows(text: IO[str], known_columns: Collection[str], required: Collection[str]) -> Iterator[Row]:
    csv.field_size_limit(limits.ON_ONE_MACHINE.request)
    tops = [_top_rows(text, delimiter) for delimiter in DELIMITERS]
    table, position = _find_header(tops, known_columns, required)
    text.seek(0)
    next(islice(csv.reader(text, delimiter=DELIMITERS[table], skipinitialspace=True), position, None))
    reader = csv.reader(text, delimiter=DELIMITERS[table], skipinitialspace=True, strict=True)
    try:
        lines = ((f"line {position + 1 + reader.line_num}", cells) for cells in reader)
        yield from _rows(tops[table][position], lines, known_columns)
    except csv.Error as error:
        raise Malformed(f"line {position + 1 + reader.line_num}: {error}; check its quotes", "malformed_csv") from None


def workbook_rows(file: IO[bytes], known_columns: Collection[str], required: Collection[str]) -> Iterator[Row]:
    """Every sheet whose header is like the best one. A sheet of notes or of other columns is passed over."""
    import openpyxl

    try:
        sheets = openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets
    except BadZipFile, KeyError, ValueError, OSError:
        raise Malformed("the file is an archive, but not an .xlsx workbook", "malformed_workbook") from None
    readers = [([_as_text(value) for value in row] for row in sheet.iter_rows(values_only=True)) for sheet in sheets]
    tops = [list(islice(reader, HEADER_WITHIN_ROWS)) for reader in readers]
    table, position = _find_header(tops, known_columns, required)
    wanted = set(map(column_name, tops[table][position])) - {""}
    for sheet, top, rest in zip(sheets, tops, readers, strict=True):
        start = next((n for n, cells in enumerate(top) if wanted <= set(map(column_name, cells))), None)
        if start is not None:
            numbered = enumerate(chain(top[start + 1 :], rest), start + 2)
            yield from _rows(top[start], ((f"{sheet.title}, row {n}", cells) for n, cells in numbered), known_columns)


def _as_text(value: Any) -> str:
    if isinstance(value, datetime):
        return value.isoformat()
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else str(value)


def _top_rows(text: IO[str], delimiter: str) -> list[list[str]]:
    text.seek(0)
    rows: list[list[str]] = []
    try:
        for cells in islice(csv.reader(text, delimiter=delimiter, skipinitialspace=True), HEADER_WITHIN_ROWS):
            rows.append([cell[:200] for cell in cells])
    except csv.Error:
        pass
    return rows


def _find_header(
    tops: Sequence[Sequence[Cells]], known_columns: Collection[str], required: Collection[str]
) -> tuple[int, int]:
    """The table, and the row in it, with the most known columns. A title above the header has fewer."""
    found = []
    for table, rows in enumerate(tops):
        for position, cells in enumerate(rows):
            names = set(map(column_name, cells)) - {""}
            if not names.isdisjoint(required):
                found.append((len(names.intersection(known_columns)), len(names) > 1, -position, len(cells), -table))
    if not found:
        seen = [cell.strip()[:40] for cell in _likely_header(tops) if cell.strip()][:MAX_COLUMNS_NAMED]
        message = f"found no JSON, and no header with a column such as {' or '.join(list(required)[:2])}"
        raise Malformed(f"{message}; the columns are {seen}. Say which is which with --map", "no_header")
    _, _, position, _, table = max(found)
    return -table, -position


def _likely_header(tops: Sequence[Sequence[Cells]]) -> Cells:
    """The first row that has several cells."""
    several = ((position, -len(cells), cells) for rows in tops for position, cells in enumerate(rows) if any(cells[1:]))
    return min(several, default=(0, 0, next((cells for rows in tops for cells in rows if any(cells)), ())))[2]


def _rows(written: Cells, lines: Iterable[tuple[str, Cells]], known_columns: Collection[str]) -> Iterator[Row]:
    header = [column_name(cell) if column_name(cell) in known_columns else cell.strip() for cell in written]
    repeated = {name for name in header if name and header.count(name) > 1}
    for place, cells in lines:
        if not any(map(str.strip, cells)) or cells == written:
            continue
        # A data frame's index often repeats one of its columns.
        for name in repeated:
            if len({cell for column, cell in zip(header, cells, strict=False) if column == name}) > 1:
                raise Malformed(f"the header has the column {name!r} twice", "malformed_csv")
        if any(map(str.strip, cells[len(header) :])):
            count = f"it has {len(cells)} values for {len(header)} columns"
            yield Row(place, {}, f"{count}; put quotes around text that holds the separator")
        else:
            fields = {name: cell for name, cell in zip(header, cells, strict=False) if name and cell.strip()}
            yield Row(place, fields, is_text=True)
