"""Sums over one judge's facts, in DuckDB. No text of a user's is ever part of the SQL."""

import tempfile
import threading
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from judgestack_core.domain import jsontext
from judgestack_core.domain.archive import Fact
from judgestack_core.domain.judges.scale import Scale, scale_with_key
from judgestack_core.domain.stats.changes import WHOLE, Cut, Table
from judgestack_core.domain.stats.contrast import Contrast, Moments, Shift
from judgestack_core.domain.stats.tally import SCORE_UNIT, Series
from judgestack_core.domain.traces.dimensions import NONE, OTHER, Where
from judgestack_core.store.slices.facts import AMOUNTS, COUNTERS, LABELS, NOTE_SEPARATOR, column_of

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_STARTING = threading.Lock()
_IS_LEFT = " OR ".join(f'sum(facts."{name}") <> 0' for name in AMOUNTS)


class Side(NamedTuple):
    """The verdicts on one side of a comparison. `until` is left out."""

    since: int
    until: int
    where: Where


class Figure(NamedTuple):
    """What is compared: the share of the verdicts that are in these classes, or with none, their mean score."""

    versions: Collection[int]
    scale: Scale
    classes: Collection[str] | None


class Sums(NamedTuple):
    group: int
    first_minute: int
    series: Series
    counters: dict[str, int]


class Extent(NamedTuple):
    rows: int
    first_minute: int
    last_minute: int


@cache
def _database() -> DuckDBPyConnection:
    import duckdb  # Slow to import, and most requests never need it.

    settings: dict[str, Any] = {"threads": 2, "memory_limit": "400MB", "preserve_insertion_order": False}
    settings |= {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    return duckdb.connect(config=settings | {"temp_directory": f"{tempfile.gettempdir()}/judgestack-duckdb"})


class Cube:
    def __init__(
        self, files: Sequence[Path], tail: bytes, columns: Collection[str], named: Mapping[str, Collection[int]]
    ) -> None:
        """`tail` has the facts that are in no file. `named` has, by key, the codes that have a name."""
        with _STARTING:
            self._connection = _database().cursor()
        self._named, self._columns = named, sorted({*columns, *map(column_of, named)})
        types = LABELS | dict.fromkeys([*AMOUNTS, *self._columns], "BIGINT")
        structure = jsontext.dump([types]).decode()
        self._connection.execute(
            f"CREATE TEMP TABLE tail AS SELECT unnest(from_json(?, '{structure}'), recursive := true)",
            [f"[{tail.decode()}]"],
        )
        stored = f"UNION ALL BY NAME FROM read_parquet({_texts(map(str, files))}, union_by_name = true)"
        self._connection.execute(f"CREATE TEMP VIEW facts AS FROM tail {stored if files else ''}")

    def close(self) -> None:
        self._connection.close()

    def by_time(self, where: Where, since: int, until: int, seconds: int) -> Iterator[Sums]:
        return self._sums(f"minute // {seconds} * {seconds} AS start", "start", Side(since, until, where))

    def by_value(self, key: str, where: Where, since: int, until: int) -> Iterator[Sums]:
        return self._sums(column_of(key), self._code(key), Side(since, until, where))

    def _sums(self, column: str, group: str, side: Side) -> Iterator[Sums]:
        """Sums by `column` first, since finding the `group` of every single fact would take far longer."""
        labels = "version, scale, replaced, class, notes"
        totals = ", ".join(f'coalesce(sum("{name}"), 0)::BIGINT AS "{name}"' for name in ("n", *COUNTERS))
        sums = f"{labels}, min(minute) AS minute, {totals}"
        rows = self._connection.execute(
            f"SELECT {group}, {sums} FROM (SELECT {column}, {sums} FROM facts WHERE {self._holds(side)} GROUP BY ALL) "
            "GROUP BY ALL ORDER BY 1"
        ).fetchall()
        for value, version, scale, replaced, in_class, notes, first_minute, n, *amounts in rows:
            counters = {name: amount for name, amount in zip(COUNTERS, amounts, strict=True) if amount}
            if n:
                counters |= dict.fromkeys(notes.split(NOTE_SEPARATOR) if notes else (), n)
                counters |= {} if in_class is None else {f"class:{in_class}": n}
            if counters:
                yield Sums(value, first_minute, Series(version, scale_with_key(scale), replaced), counters)

    def classes(self, figure: Figure, side: Side) -> Counter[str]:
        rows = self._connection.execute(
            f"SELECT class, sum(n)::BIGINT FROM facts WHERE class IS NOT NULL AND {_counted(figure)} "
            f"AND {self._holds(side)} GROUP BY ALL"
        )
        return Counter(dict(rows.fetchall()))

    def contrasts(self, figure: Figure, before: Side, after: Side, keys: Sequence[str], cut: Cut) -> Table:
        after = after._replace(where=after.where | cut.only_after)
        wanted = [_counted(figure), f"({self._holds(before)} OR {self._holds(after)})", self._matches(cut.within)]
        wanted += [f"NOT ({self._matches(where)})" for where in cut.excluding]
        total, squares = (f'coalesce("{name}", 0) / {SCORE_UNIT}' for name in ("sum", "squares"))
        if figure.classes is not None:
            total = squares = "if(list_contains($classes, class), coalesce(n, 0), 0)"
        codes = [str(NONE), *map(column_of, keys)]
        statement = _CONTRASTS.format(
            is_after=self._holds(after),
            total=total,
            squares=squares,
            stratum=f"hash({', '.join(map(column_of, cut.strata))})" if cut.strata else "0",
            codes=", ".join(f"{code} AS k{number}" for number, code in enumerate(codes)),
            wanted=" AND ".join(wanted),
            code=f"coalesce({', '.join(f'k{number}' for number in range(len(codes)))}, {NONE})",
            named=_numbers([NONE, *(code for key in keys for code in self._named[key])]),
            other=OTHER,
            key=" + ".join(f"{number} * (1 - grouping(k{number}))" for number in range(len(codes))),
            sets=", ".join(f"(k{number}, stratum, is_after)" for number in range(len(codes))),
        )
        table: dict[str, dict[int, Contrast]] = defaultdict(dict)
        parameters = {} if figure.classes is None else {"classes": list(figure.classes)}
        for number, code, effect, *counted in self._connection.execute(statement, parameters).fetchall():
            sums = [each / effect for each in counted]
            contrast = Contrast(Moments(*sums[:3]), Moments(*sums[3:6]), Shift(*sums[6:]), effect)
            table[[WHOLE, *keys][number]][code] = contrast
        return dict(table)

    def stored_codes(self, key: str) -> set[int]:
        """The values that some stored trace still has."""
        column = column_of(key)
        rows = self._connection.execute(f"SELECT {column} FROM facts GROUP BY ALL HAVING sum(stored) > 0").fetchall()
        return {code for (code,) in rows}

    def holds_any(self, codes: Mapping[str, Collection[int]]) -> bool:
        tests = " OR ".join(f"{column_of(key)} IN ({_numbers(list(each))})" for key, each in codes.items())
        return bool(self._connection.execute(f"SELECT 1 FROM facts WHERE {tests} LIMIT 1").fetchall())

    def listed(self, since: int, until: int, size: int) -> Iterator[list[Fact]]:
        """The facts of a period, `size` at a time. Their order does not depend on which files they are in."""
        totals = ", ".join(f'sum("{name}")::BIGINT AS "{name}"' for name in AMOUNTS)
        names = [*LABELS, *self._columns]
        rows = self._connection.execute(
            f"SELECT {', '.join(names)}, {totals} FROM facts WHERE {self._holds(Side(since, until, {}))} "
            f"GROUP BY ALL HAVING {_IS_LEFT} ORDER BY ALL"
        )
        while part := rows.fetchmany(size):
            yield [
                {name: value for name, value in zip([*names, *AMOUNTS], row, strict=True) if value is not None}
                for row in part
            ]

    def write(self, path: Path, forgotten: Mapping[str, Collection[int]]) -> Extent:
        """Writes all the facts to one file, without those that cancel out. The `forgotten` codes become OTHER."""
        columns = {each: each for each in self._columns}
        for column, codes in ((column_of(key), list(each)) for key, each in forgotten.items()):
            columns[column] = f"if(facts.{column} IN ({_numbers(codes)}), {OTHER}, facts.{column}) AS {column}"
        labels = ", ".join([*LABELS, *columns.values()])
        totals = ", ".join(f'coalesce(sum("{name}"), 0)::BIGINT AS "{name}"' for name in AMOUNTS)
        self._connection.execute(
            f"COPY (SELECT {labels}, {totals} FROM facts GROUP BY ALL HAVING {_IS_LEFT}) "
            f"TO {_text(str(path))} (FORMAT parquet, COMPRESSION zstd)"
        )
        extent = "SELECT count(*), coalesce(min(minute), 0), coalesce(max(minute), 0) FROM read_parquet(?)"
        return Extent(*self._connection.execute(extent, [str(path)]).fetchall()[0])

    def _code(self, key: str) -> str:
        column, named = column_of(key), _numbers([OTHER, *self._named[key]])
        return f"(CASE WHEN {column} IS NULL THEN {NONE} WHEN {column} IN ({named}) THEN {column} ELSE {OTHER} END)"

    def _matches(self, where: Where) -> str:
        def test(key: str, code: int) -> str:
            if code == OTHER:
                return f"{self._code(key)} = {OTHER}"
            return f"{column_of(key)} IS NOT DISTINCT FROM {'NULL' if code == NONE else code}"

        return " AND ".join(test(key, code) for key, code in where.items()) or "TRUE"

    def _holds(self, side: Side) -> str:
        return f"(minute >= {side.since} AND minute < {side.until} AND {self._matches(side.where)})"


def _counted(figure: Figure) -> str:
    return f"version IN ({_numbers([0, *figure.versions])}) AND NOT replaced AND scale = {_text(figure.scale.key)}"


def _numbers(values: Sequence[int]) -> str:
    return ", ".join(map(str, values))


def _text(value: str) -> str:
    return "'" + value.replace("'", "''") + "'"


def _texts(values: Iterator[str]) -> str:
    return f"[{', '.join(map(_text, values))}]"


_CONTRASTS = """
WITH verdicts AS (
    SELECT {is_after} AS is_after, if(class IS NULL, 0, coalesce(n, 0)) AS rated, {total} AS total,
        {squares} AS squared, coalesce(siblings, 0) AS others, {stratum} AS stratum, {codes}
    FROM facts WHERE {wanted}
), sides AS (
    SELECT {key} AS key, {code} AS code, stratum, is_after,
        sum(rated)::DOUBLE AS n, sum(total)::DOUBLE AS t, sum(squared)::DOUBLE AS q, sum(others) AS others
    FROM verdicts GROUP BY GROUPING SETS ({sets})
), named AS (
    SELECT * REPLACE (if(code IN ({named}), code, {other}) AS code) FROM sides
), strata AS (
    SELECT key, code, sum(n) AS n_all, sum(t) AS t_all, sum(q) AS q_all, sum(others) AS others,
        sum(if(is_after, n, 0)) AS n1, sum(if(is_after, t, 0)) AS t1, sum(if(is_after, q, 0)) AS q1
    FROM named GROUP BY key, code, stratum HAVING sum(n) > 0
)
SELECT key, code, 1 + sum(others) / sum(n_all),
    sum(n_all - n1), sum(t_all - t1), sum(q_all - q1), sum(n1), sum(t1), sum(q1),
    sum(t1 - n1 * t_all / n_all),
    sum(n1 * (n_all - n1) * greatest(q_all - t_all * t_all / n_all, 0) / (n_all * greatest(n_all - 1, 1))),
    sum(n1 * (n_all - n1) / n_all),
    sum(((n_all - n1) ** 2 * (q1 - t1 * t1 / greatest(n1, 1))
        + n1 * n1 * (q_all - q1 - (t_all - t1) ** 2 / greatest(n_all - n1, 1))) / (n_all * n_all))
FROM strata GROUP BY key, code ORDER BY key, code
"""
