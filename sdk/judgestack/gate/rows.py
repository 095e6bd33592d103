"""A release candidate's rows: reading them, and sorting out which are meant for a judge and which have no answer."""

import io
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import IO, Any

from judgestack.client import Judgestack
from judgestack_core.domain import jsontext
from judgestack_core.domain.evaluation import rules
from judgestack_core.domain.judges.judge import JudgeSpec
from judgestack_core.domain.traces import columns
from judgestack_core.domain.traces.json_format import read_trace
from judgestack_core.domain.traces.trace import Head, Trace, assemble
from judgestack_core.errors import Invalid
from judgestack_core.files.traces import read_traces

_WHOLE_RUN = ("conversation", "trace_json", "messages")


Rows = dict[str, dict[str, Any]]
"""By their ids."""
Answers = str | Path | Iterable[Mapping[str, Any]]


def read_answers(answers: Answers) -> Rows:
    """A gate on part of a file would pass for the whole, so any bad row stops it."""
    rows: Rows = {}
    name = Path(answers).name if isinstance(answers, str | Path) else "the list"
    with _opened(answers) as stream:
        for row in read_traces(stream, also_columns=["expected"]):
            row_id = str(row.fields.get("id", row.fields.get("trace_id")))
            if row.problem or row_id in rows:
                raise Invalid(f"{name}, {row.place}: {row.problem or f'the id {row_id!r} is used twice'}")
            rows[row_id] = row.fields
    if not rows:
        raise Invalid(f"{name} holds no answers")
    return rows


def _opened(answers: Answers) -> IO[bytes]:
    if isinstance(answers, str | Path):
        return Path(answers).open("rb")
    if not (lines := [jsontext.dump(dict(row)) for row in answers]):
        raise Invalid("the list holds no answers")
    return io.BytesIO(b"\n".join(lines))


def join(client: Judgestack, dataset_id: str, answers: Rows) -> Rows:
    """Each record's input with the candidate's answer of the same id. The old answer is never judged in its place."""
    records = {record.id: record for record in client.all_pages(client.datasets.records, dataset_id)}
    for ids, cause in (
        (records.keys() - answers.keys(), "records have no answer"),
        (answers.keys() - records.keys(), "answers have no record"),
    ):
        if ids:
            raise Invalid(f"{len(ids)} {cause} with the same id, such as {min(ids)!r}")
    rows = {}
    for record_id, record in records.items():
        named = record.input if isinstance(record.input, dict) else {}
        own = {name: value for name, value in named.items() if name not in ("id", "timestamp", *columns.ANSWER)}
        rows[record_id] = own | {"input": record.input, "expected": record.expected} | answers[record_id]
        rows[record_id]["metadata"] = record.metadata | (answers[record_id].get("metadata") or {})
    return rows


def as_traces(rows: Rows) -> dict[str, Trace]:
    """Where the file has a column of answers, a row that leaves it empty has no answer, whatever its history holds."""
    has_outputs = any("output" in row for row in rows.values())
    blank = {"output": ""} if has_outputs else {}
    return {
        row_id: assemble(Head.blank(row_id), [read_trace(blank | row, row_id).piece]) for row_id, row in rows.items()
    }


def is_meant_for(spec: JudgeSpec, trace: Trace) -> bool:
    """A run that crashed may have lost the metadata that the filter asks for, and must not vanish for that."""
    found = ((each, rules.value_for(spec, each, trace)) for each in spec.evaluation_settings.filter)
    unmet = [value for each, value in found if not each.holds(value)]
    is_known = any(value is not None for value in unmet)
    return not unmet or (not is_known and lacks_answer(spec, trace))


def lacks_answer(spec: JudgeSpec, trace: Trace) -> bool:
    """Only for a judge that reads the answer. One that reads just the tool calls, say, needs none."""
    if spec.source != "model":
        return False
    if trace.has_crashed:
        return "error" not in spec.references
    if trace.transcript.agent_response is not None:
        return False
    paths = " ".join(map(str, spec.variable_mapping.values()))
    if any(name in columns.ANSWER for name in spec.references) or "$.output" in paths:
        return (
            all(trace.variable(name) in (None, [], {}) for name in columns.ANSWER)
            or "agent_response" in spec.references
        )
    reads_all = not spec.references or any(name in _WHOLE_RUN for name in spec.references)
    return reads_all and trace.transcript.user_message is not None
