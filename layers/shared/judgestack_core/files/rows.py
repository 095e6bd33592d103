"""Reads the rows of a JSON, JSON Lines or CSV file as a stream, in the forms that people really save."""

import csv
import io
import re
from collections.abc import Collection, Iterator
from itertools import islice
from typing import IO, Any, NamedTuple

import ijson

from judgestack_core.domain import jsontext, limits
from judgestack_core.errors import JudgestackError, Malformed

DELIMITERS = ",;\t|"
HEADER_WITHIN_ROWS = 30
_WRAPPER = re.compile(r'\{\s*"(traces|labels|records|data|items)"\s*:\s*\[\s*[{\]]')
_COMMENTED_JSON = re.compile(r'(?://|#|/\*).*\n\s*(?:\[\s*)?\{\s*"')
_PEEK = 64 * 1024


class Row(NamedTuple):
    place: str
    """For example `line 7`."""
    fields: dict[str, Any]
    problem: str | None = None
    is_text: bool = False
    """From CSV, where every value is a string."""


def column_name(written: str) -> str:
    return re.sub(r"[\s-]+", "_", written.strip()).casefold()


def read_rows(file: IO[bytes], known_columns: Collection[str], required: Collection[str] = ()) -> Iterator[Row]:
    """A CSV's header is the first row that has one of `required`, or with none required, of `known_columns`."""
    text = io.TextIOWrapper(file, encoding="utf-8-sig", newline="")
    try:
        start = text.read(_PEEK).lstrip()
        text.seek(0)
        if "\0" in start[:4]:  # UTF-16 without a byte order mark.
            raise UnicodeDecodeError("utf-8", b"", 0, 0, "")
        if start.startswith("```") or _COMMENTED_JSON.match(start):
            raise Malformed("the file starts with a comment or a Markdown fence; keep only the data", "not_only_data")
        if not re.match(r'\{|\[\s*[{\]"\[\d]', start):
            yield from _csv_rows(text, known_columns, required or known_columns)
        elif start.startswith("["):
            yield from _json_rows(text, "item")
        elif wrapper := _WRAPPER.match(start):
            yield from _json_rows(text, f"{wrapper[1]}.item")
        elif not _is_one_line(start):
            yield from _json_rows(text, "")
        else:
            yield from _json_lines(text)
    except UnicodeDecodeError:
        raise Malformed("the file is not UTF-8 text; save it as UTF-8 (in Excel, 'CSV UTF-8')", "not_utf8") from None
    finally:
        text.detach()


def _is_one_line(start: str) -> bool:
    first, *rest = start.splitlines()
    return not rest or first.rstrip().endswith("}") or rest[0].startswith("{")


def _row(place: str, value: Any) -> Row:
    return Row(place, value) if isinstance(value, dict) else Row(place, {}, "expected a JSON object")


def _json_lines(text: IO[str]) -> Iterator[Row]:
    for number, line in enumerate(text, 1):
        if line.strip():
            try:
                yield _row(f"line {number}", jsontext.load(line.lstrip("\ufeff")))
            except JudgestackError as error:
                yield Row(f"line {number}", {}, error.message)


class _Encoded:
    """The text as bytes again, which is what ijson reads."""

    def __init__(self, text: IO[str]) -> None:
        self._text = text

    def read(self, size: int) -> bytes:
        return self._text.read(size).encode()


def _json_rows(text: IO[str], prefix: str) -> Iterator[Row]:
    number = 0
    try:
        for number, value in enumerate(ijson.items(_Encoded(text), prefix, multiple_values=True, use_float=True), 1):
            yield _row(f"item {number}", value)
    except ijson.JSONError as error:
        cause = str(error).splitlines()[0]
        raise Malformed(f"the file is not valid JSON after item {number}: {cause}", "malformed_json") from None


def _csv_rows(text: IO[str], known_columns: Collection[str], required: Collection[str]) -> Iterator[Row]:
    csv.field_size_limit(limits.TRACE_BYTES)
    position, delimiter = _find_header(text, known_columns, required)
    text.seek(0)
    reader = csv.reader(text, delimiter=delimiter, skipinitialspace=True)
    written = next(islice(reader, position, None))
    header = [column_name(cell) if column_name(cell) in known_columns else cell.strip() for cell in written]
    if repeated := [name for name in header if name and header.count(name) > 1]:
        raise Malformed(f"the header has the column {repeated[0]!r} twice", "malformed_csv")
    reader = csv.reader(text, delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        for cells in reader:
            if any(map(str.strip, cells)) and cells != written:
                yield _csv_row(f"line {position + 1 + reader.line_num}", header, cells)
    except csv.Error as error:
        raise Malformed(f"line {position + 1 + reader.line_num}: {error}; check its quotes", "malformed_csv") from None


def _csv_row(place: str, header: list[str], cells: list[str]) -> Row:
    if any(map(str.strip, cells[len(header) :])):
        return Row(
            place,
            {},
            f"it has {len(cells)} values for {len(header)} columns; put quotes around text that holds the separator",
        )
    return Row(
        place, {name: cell for name, cell in zip(header, cells, strict=False) if name and cell.strip()}, is_text=True
    )


def _find_header(text: IO[str], known_columns: Collection[str], required: Collection[str]) -> tuple[int, str]:
    """The row and separator that give the most known columns. A title above the header has fewer."""
    found = []
    for delimiter in DELIMITERS:
        text.seek(0)
        try:
            for position, cells in enumerate(
                islice(csv.reader(text, delimiter=delimiter, skipinitialspace=True), HEADER_WITHIN_ROWS)
            ):
                names = set(map(column_name, cells))
                if not names.isdisjoint(required):
                    found.append(
                        (
                            len(names.intersection(known_columns)),
                            len(names - {""}) > 1,
                            -position,
                            len(cells),
                            delimiter,
                        )
                    )
        except csv.Error:
            continue
    if not found:
        raise Malformed(
            f"found no JSON, and no CSV header with any of the columns {', '.join(sorted(required))}", "no_header"
        )
    _, _, position, _, delimiter = max(found, key=lambda each: each[:4])
    return -position, delimiter
