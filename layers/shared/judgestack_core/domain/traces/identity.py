"""Finds whose a trace is, and what its sender said about it, wherever an instrumentation puts those."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from judgestack_core.domain import limits
from judgestack_core.domain.identifiers import digest
from judgestack_core.domain.jsontext import unquote, unwrap
from judgestack_core.domain.judges.filters import look_up
from judgestack_core.domain.traces.gaps import gap_of

USER_KEYS = (
    *("user_id", "user.id", "enduser.id", "userId", "langfuse.user.id", "langfuse_user_id", "enduser.pseudo.id"),
    *(
        "mlflow.trace.user",
        "gcp.vertex.agent.user_id",
        "gen_ai.user.id",
        "gen_ai.user",
        "gen_ai.request.user",
        "llm.user",
    ),
)
SESSION_KEYS = (
    *("session_id", "session.id", "gen_ai.conversation.id", "sessionId", "langfuse.session.id", "langfuse_session_id"),
    *("mlflow.trace.session", "gcp.vertex.agent.session_id"),
)
THREAD_KEYS = ("thread_id", "conversation_id")
"""What LangChain and LangSmith call a session, in a span's metadata."""

_METADATA = (
    *("metadata", "langfuse.trace.metadata", "langfuse.observation.metadata", "langsmith.metadata"),
    *("ai.telemetry.metadata", "ai.settings.context", "traceloop.association.properties", "logfire.metadata"),
    "mlflow.traceTag",
)
_MODEL_KEYS = (
    *("gen_ai.request.model", "llm.model_name", "ai.model.id", "langfuse.observation.model.name", "mlflow.llm.model"),
    *("gen_ai.response.model", "model"),
)


def model_in(request: Any, attributes: Mapping[str, Any]) -> str | None:
    """The model that a call went to: under the name that was asked for, where that is recorded."""
    return find_id([attributes], _MODEL_KEYS) or find_id([request], ("model", "modelId"))


def own_metadata(attributes: Mapping[str, Any]) -> dict[str, Any]:
    """The user's own metadata among a span's attributes, under its plain names."""
    found: dict[str, Any] = {}
    for key, value in attributes.items():
        if key in _METADATA:
            found |= whole if isinstance(whole := unwrap(value), dict) else {}
        elif key.startswith(_METADATA):
            plain = unquote(value) if key.startswith("langfuse.") else value
            found |= {key[len(prefix) + 1 :]: plain for prefix in _METADATA if key.startswith(prefix + ".")}
    return found


def find_id(places: Iterable[Any], keys: Sequence[str]) -> str | None:
    """The first id under any of the keys. `user.id` may also be written as an object, {"user": {"id": ...}}."""
    for place in places:
        if place and isinstance(place, dict):
            for key in keys:
                if key in place and (found := _as_id(place[key], key)):
                    return found
            if keys[1].partition(".")[0] in place and (found := _as_id(look_up(place, keys[1]), keys[1])):
                return found
    return None


def shortened_id(given: str) -> str:
    """A user's or a session's id as it is stored. Two long ones that start alike stay different."""
    if len(given) <= limits.ID_LENGTH:
        return given
    return f"{given[: limits.ID_LENGTH - 25]}~{digest(given, length=24)}"


def _as_id(value: Any, key: str) -> str | None:
    value = unquote(value) if key.startswith("mlflow.") else value
    return shortened_id(str(value)) if isinstance(value, str | int) and not gap_of(value) else None
