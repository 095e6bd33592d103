"""Sorts a release candidate's rows before any is judged: which are meant for a judge, and which have no answer."""

from typing import Any

from judgestack_core.domain.judges.judge import JudgeSpec
from judgestack_core.domain.traces import columns
from judgestack_core.domain.traces.json_format import read_trace
from judgestack_core.domain.traces.trace import Head, Trace, assemble

_WHOLE_RUN = ("conversation", "trace_json", "messages")


def as_traces(rows: dict[str, dict[str, Any]]) -> dict[str, Trace]:
    """Where the file has a column of answers, a row that leaves it empty has no answer, whatever its history holds."""
    has_outputs = any("output" in row for row in rows.values())
    blank = {"output": ""} if has_outputs else {}
    return {
        row_id: assemble(Head.blank(row_id), [read_trace(blank | row, row_id).piece]) for row_id, row in rows.items()
    }


def is_meant_for(spec: JudgeSpec, trace: Trace) -> bool:
    """A run that crashed may have lost the metadata that the filter asks for, and must not vanish for that."""
    conditions = spec.evaluation_settings.filter
    unmet = [each for each in conditions if not each.holds(trace.metadata, trace.span_names)]
    is_known = any(each.values_in(trace.metadata, trace.span_names) for each in unmet)
    return not unmet or (not is_known and lacks_answer(spec, trace))


def lacks_answer(spec: JudgeSpec, trace: Trace) -> bool:
    """Only for a judge that reads the answer. One that reads just the tool calls, say, needs none."""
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
