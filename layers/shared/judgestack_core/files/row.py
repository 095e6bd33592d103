"""One row of a user's file, and the user's own word on which column is which."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from judgestack_core.domain import jsontext
from judgestack_core.domain.judges.filters import look_up
from judgestack_core.domain.judges.scale import JudgeType
from judgestack_core.errors import Invalid

ColumnMap = Mapping[str, str]
"""For each of our fields, the column that holds it."""


class Score(NamedTuple):
    """What another tool says of a trace, or of one of its spans."""

    name: str
    type: JudgeType
    value: Any
    reason: str | None
    timestamp: str | None
    span_id: str | None


class Row(NamedTuple):
    place: str
    """For example `line 7`."""
    fields: dict[str, Any]
    problem: str | None = None
    is_text: bool = False
    """From a table, where every value is a string."""
    scores: Sequence[Score] = ()
    is_answered: bool = False
    """Whether it has been found to hold a question and an answer."""

    def mapped(self, columns: ColumnMap) -> Row:
        """A column may be a path into JSON, such as `request.text`."""
        if not columns:
            return self
        sources = set(map(column_name, columns.values()))
        fields = {name: value for name, value in self.fields.items() if column_name(name) not in {*sources, *columns}}
        by_name = {column_name(name): value for name, value in self.fields.items()}
        for ours, theirs in columns.items():
            value = by_name.get(column_name(theirs))
            if value is None:
                value = look_up({name: jsontext.unwrap(value) for name, value in self.fields.items()}, theirs)
            fields |= {} if value is None else {ours: value}
        return self._replace(fields=fields)


@lru_cache(maxsize=256)
def column_name(written: str) -> str:
    return re.sub(r"[\s-]+", "_", written.strip()).casefold()


def read_column_map(written: Iterable[str], fields: Collection[str], synonyms: Mapping[str, str]) -> ColumnMap:
    """Reads pairs such as `input=Frage`. Where only the right side is one of `fields`, they may be turned round."""
    columns = {}
    for pair in (part for each in written for part in (each.split(",") if each.count("=") > 1 else [each])):
        left, _, right = (side.strip() for side in pair.partition("="))
        if column_name(left) not in fields and (column_name(left) not in synonyms or column_name(right) in fields):
            left, right = right, left
        ours = synonyms.get(column_name(left), column_name(left))
        if ours not in fields or not right:
            raise Invalid(f"--map takes FIELD=COLUMN, not {pair!r}; the fields are {', '.join(fields)}")
        columns[ours] = right
    return columns
