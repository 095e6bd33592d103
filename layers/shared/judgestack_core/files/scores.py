"""Files of an external judge's verdicts."""

from collections.abc import Iterator
from typing import IO

from judgestack_core.domain import jsontext
from judgestack_core.files.row import ColumnMap, Row, column_name
from judgestack_core.files.rows import read_rows

FIELDS = ("trace_id", "value", "reason", "timestamp")


def read_verdicts(file: IO[bytes], column_map: ColumnMap) -> Iterator[Row]:
    for row in read_rows(file, dict.fromkeys([*FIELDS, *map(column_name, column_map.values())])):
        named = {column_name(name): value for name, value in row.mapped(column_map).fields.items()}
        fields = {name: named[name] for name in FIELDS if not jsontext.is_blank(named.get(name))}
        if "trace_id" in fields:
            fields["trace_id"] = jsontext.as_text(fields["trace_id"]).strip()
        yield row._replace(fields=fields)
