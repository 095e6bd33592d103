"""Imports a file of traces, and says what a judge will find in them."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from judgestack.batching import BATCH_BYTES, batches
from judgestack.cli.importing import Report, import_file, inflated
from judgestack.cli.score_import import ScoreImport
from judgestack.client import Judgestack
from judgestack.errors import InvalidRequestError, JudgestackError
from judgestack_core.domain import jsontext
from judgestack_core.domain.traces.json_format import read_trace
from judgestack_core.domain.traces.trace import Head, Trace, assemble
from judgestack_core.files.row import ColumnMap, Row
from judgestack_core.files.traces import FIELDS, read_traces

TRACES_PER_REQUEST = 500
EXCERPT_CHARACTERS = 200
MAX_COLUMNS_NAMED = 30
_OUR_OWN = frozenset({*FIELDS, "trace_id", "metadata", "complete", "user_message", "agent_response", "tags", "name"})


@dataclass
class TraceReport(Report):
    answered: int = 0
    """How many of the imported traces have a question and an answer."""
    first: dict[str, str] | None = None
    scores: int = 0

    def note(self, row: Row) -> None:
        self.answered += row.is_answered
        if row.is_answered and not self.first and (exchange := _exchange(row)):
            self.first = {name: text[:EXCERPT_CHARACTERS] for name, text in exchange.items()}

    def summary(self, what: str) -> str:
        lines = [f"{super().summary(what)} {self.answered:,} of them gave a question and an answer."]
        if self.scores:
            lines.append(f"Scores that came with them, as external judges' verdicts: {self.scores:,}.")
        if self.first:
            lines += [f"The first {name}: {' '.join(text.split())}" for name, text in self.first.items()]
        return "\n".join(lines)


def import_traces(client: Judgestack, file: Path, column_map: ColumnMap, *, as_is: bool, as_json: bool) -> None:
    if not as_is:
        _check_for_something_to_judge(file, column_map)
    report = TraceReport()
    scores = ScoreImport(client, report)

    def send(rows: list[Row], _: Report) -> None:
        _send(client, rows, report)
        for row in rows:
            scores.note(row)

    def finish() -> None:
        report.scores = scores.send()

    def read(stream: IO[bytes]) -> Iterator[Row]:
        return (row._replace(is_answered=bool(_exchange(row))) for row in read_traces(stream, column_map))

    import_file(file, "traces", read, send, TRACES_PER_REQUEST, as_json, report, finish)


def _check_for_something_to_judge(file: Path, column_map: ColumnMap) -> None:
    """Reads as far as the first exchange. A file with none is taken only if no column of it has been passed over."""
    seen: dict[str, None] = {}
    has_questions = False
    with file.open("rb") as stored, inflated(stored) as stream:
        for row in read_traces(stream, column_map):
            if _exchange(row):
                return
            has_questions = has_questions or ((trace := _assembled(row)) is not None and trace.transcript.has_content)
            seen |= dict.fromkeys(list(row.fields)[: MAX_COLUMNS_NAMED - len(seen)])
    has_all_mapped = column_map.keys() <= seen.keys()
    if seen and not (has_questions and has_all_mapped and (column_map or seen.keys() <= _OUR_OWN)):
        raise JudgestackError(
            f"{file.name}: no row gave a question and an answer, so nothing was stored. The columns are "
            f"{', '.join(column_map.get(name, name) for name in seen)}. Say which is which, as in "
            "--map input=COLUMN --map output=COLUMN, or pass --as-is if your judges read these columns by name",
            "nothing_to_judge",
        )


def _assembled(row: Row) -> Trace | None:
    try:
        return assemble(Head.blank(""), [read_trace(row.fields, "row").piece])
    except JudgestackError:
        return None


def _exchange(row: Row) -> dict[str, str] | None:
    trace = _assembled(row)
    if trace is None or not (trace.transcript.user_message and trace.transcript.agent_response):
        return None
    return {"question": trace.transcript.user_message, "answer": trace.transcript.agent_response}


def _send(client: Judgestack, rows: list[Row], report: TraceReport) -> None:
    try:
        if len(rows) == 1:
            for piece in _pieces(rows[0].fields):
                if (taken := client.traces.send([piece])).rejected:
                    break
        else:
            taken = client.traces.send(row.fields for row in rows)
    except InvalidRequestError as error:
        if len(rows) == 1:
            return report.reject(rows[0], error.message)
        _send(client, rows[: len(rows) // 2], report)  # Halving finds the row that is too large or too deep.
        return _send(client, rows[len(rows) // 2 :], report)
    report.imported += len(taken.ids)
    rejections = {rejection.index: rejection.error for rejection in taken.rejected}
    for index, row in enumerate(rows):
        if index in rejections:
            report.reject(row, rejections[index])
        else:
            report.note(row)
    return None


def _pieces(trace: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """A trace that is too large for one request to a stack on AWS goes a few spans at a time."""
    spans = trace.get("spans")
    if isinstance(spans, list) and spans and len(jsontext.dump(trace)) > BATCH_BYTES:
        *earlier, last = ([row.fields for row in batch] for batch in batches((Row("", each) for each in spans), 10_000))
        names = {key: trace[key] for key in ("id", "trace_id", "timestamp") if key in trace}
        yield from (names | {"spans": part, "complete": False} for part in earlier)
        trace = trace | {"spans": last}
    yield trace
