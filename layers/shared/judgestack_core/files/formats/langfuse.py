"""Langfuse: a trace downloaded with its observations, one from its API, or a row of its table export."""

from typing import Any

from judgestack_core.domain.jsontext import unquote, unwrap
from judgestack_core.domain.judges.scale import JudgeType
from judgestack_core.files.row import Score

_FIELDS = {"id": "id", "timestamp": "timestamp", "name": "name", "userId": "user_id", "sessionId": "session_id"}
_SCORE_TYPES: dict[str, JudgeType] = {"BOOLEAN": "binary", "CATEGORICAL": "classification"}


def read(export: dict[str, Any]) -> dict[str, Any] | None:
    if "observations" not in export and "projectId" not in export:
        return None
    trace = export["trace"] if isinstance(export.get("trace"), dict) else export
    fields = {ours: trace[theirs] for theirs, ours in _FIELDS.items() if trace.get(theirs) is not None}
    fields |= {
        name: value for name in ("input", "output", "tags") if (value := unquote(unquote(trace.get(name)))) is not None
    }
    metadata = unwrap(trace.get("metadata"))
    described = {name: trace[name] for name in ("environment", "release", "version") if trace.get(name)}
    fields["metadata"] = described | (metadata if isinstance(metadata, dict) else {})
    observations = unwrap(export.get("observations") or trace.get("observations"))
    if isinstance(observations, list):
        fields["spans"] = [_span(each) for each in observations if isinstance(each, dict)]
    return fields


def read_scores(export: dict[str, Any]) -> list[Score]:
    if "observations" not in export and "projectId" not in export:
        return []
    trace = export["trace"] if isinstance(export.get("trace"), dict) else export
    listed = unwrap(trace.get("scores") or export.get("scores"))
    return [_score(each) for each in listed if isinstance(each, dict)] if isinstance(listed, list) else []


def _score(score: dict[str, Any]) -> Score:
    kind = _SCORE_TYPES.get(str(score.get("dataType")), "score")
    value = score.get("value")
    if kind == "classification":
        value = score.get("stringValue") or value
    elif kind == "binary" and value in (0, 1):
        value = bool(value)
    name = str(score.get("name") or "score")
    return Score(name, kind, value, score.get("comment"), score.get("timestamp"), score.get("observationId"))


def _span(observation: dict[str, Any]) -> dict[str, Any]:
    name = str(observation.get("name") or "")
    return {
        "id": observation.get("id"),
        "parent_id": observation.get("parentObservationId"),
        "name": name.removeprefix("execute_tool ") if observation.get("type") == "TOOL" else name,
        "type": observation.get("type"),
        **({"model": observation["model"]} if observation.get("model") else {}),
        "start": observation.get("startTime"),
        "end": observation.get("endTime"),
        "input": unquote(observation.get("input")),
        "output": unquote(observation.get("output")),
        "error": (observation.get("statusMessage") or "error") if observation.get("level") == "ERROR" else None,
    }
