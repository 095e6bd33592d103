"""Reads the rows of a JSON, JSON Lines, CSV or Excel file as a stream, in the forms that people really save."""

import io
import re
from collections.abc import Collection, Iterator
from typing import IO, Any

import ijson

from judgestack_core.domain import jsontext
from judgestack_core.errors import JudgestackError, Malformed
from judgestack_core.files import tables
from judgestack_core.files.row import Row

_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
_ZIP_MAGIC = b"PK\x03\x04"
_WRAPPER = re.compile(r'\{\s*"(traces|labels|records|data|items)"\s*:\s*\[\s*[{\]]')
_COMMENTED_JSON = re.compile(r'(?://|#|/\*).*\n\s*(?:\[\s*)?\{\s*"')
_PEEK = 64 * 1024


def read_rows(file: IO[bytes], known_columns: Collection[str], required: Collection[str] = ()) -> Iterator[Row]:
    """A table's header is the first row that has one of `required`, or with none required, of `known_columns`."""
    is_workbook = file.read(4) == _ZIP_MAGIC
    file.seek(0)
    if is_workbook:
        yield from tables.workbook_rows(file, known_columns, required or known_columns)
        return
    text = io.TextIOWrapper(file, encoding=_encoding_of(file), newline="")
    try:
        start = text.read(_PEEK).lstrip()
        text.seek(0)
        if start.startswith("```") or _COMMENTED_JSON.match(start):
            raise Malformed("the file starts with a comment or a Markdown fence; keep only the data", "not_only_data")
        if not re.match(r'\{|\[\s*[{\]"\[\d]', start):
            yield from tables.csv_rows(text, known_columns, required or known_columns)
        elif start.startswith("["):
            yield from _json_rows(text, "item")
        elif wrapper := _WRAPPER.match(start):
            yield from _json_rows(text, f"{wrapper[1]}.item")
        elif not _is_one_line(start):
            yield from _json_rows(text, "")
        else:
            yield from _json_lines(text)
    except UnicodeError:
        message = "the file is not text in UTF-8, UTF-16 or Windows-1252, or it mixes them; save it as UTF-8"
        raise Malformed(message, "not_utf8") from None
    finally:
        text.detach()


def _encoding_of(file: IO[bytes]) -> str:
    """The library is shown the first block that is not plain ASCII, since the others would fit any encoding."""
    blocks = iter(lambda: file.read(_PEEK), b"")
    sample = next((block for block in blocks if not block.isascii() or b"\0" in block), None)
    file.seek(0)
    if sample is None:
        return "utf-8"
    import chardet

    return chardet.detect(sample, include_encodings=_ENCODINGS)["encoding"] or "utf-8"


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
