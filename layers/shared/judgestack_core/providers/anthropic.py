"""Anthropic's Messages API."""

from typing import Any

from judgestack_core.domain.evaluation.verdict import Usage
from judgestack_core.domain.jsontext import as_text
from judgestack_core.providers.config import Profile
from judgestack_core.providers.wire import TOOL_DESCRIPTION, TOOL_NAME, Chat, Dialect, Reply, count

API_VERSION = "2026-10-21"
_STOPS: dict[str, Any] = {
    "max_tokens": "length",
    "refusal": "refusal",
    "model_context_window_exceeded": "context",
    "schema_enforcement_failed": "malformed",
    "pause_turn": "malformed",
}


def _body(name: str, profile: Profile, chat: Chat) -> dict[str, Any]:
    body: dict[str, Any] = {
        "model": name,
        "max_tokens": profile.max_output_tokens,
        "system": _blocks(chat.system, is_marked=False),
        "messages": chat.messages(_blocks),
    }
    output: dict[str, Any] = {}
    if profile.output_mode == "schema":
        output["format"] = {"type": "json_schema", "schema": chat.schema}
    elif profile.output_mode == "tool":
        body["tools"] = [{"name": TOOL_NAME, "description": TOOL_DESCRIPTION, "input_schema": chat.schema}]
        if profile.forced_tool:
            body["tool_choice"] = {"type": "tool", "name": TOOL_NAME}
    if profile.reasoning_effort == "none":
        body["thinking"] = {"type": "disabled"}
    elif profile.reasoning_effort:
        output["effort"] = profile.reasoning_effort
    if profile.temperature is not None:
        body["temperature"] = profile.temperature
    return body | {"output_config": output} if output else body


def _blocks(text: str, is_marked: bool) -> list[dict[str, Any]]:
    return [{"type": "text", "text": text} | ({"cache_control": {"type": "ephemeral"}} if is_marked else {})]


def _reply(body: dict[str, Any]) -> Reply:
    texts = [
        block["text"] if block["type"] == "text" else as_text(block["input"])
        for block in body["content"]
        if block["type"] in ("text", "tool_use")
    ]
    return Reply(
        "\n".join(texts), _STOPS.get(body["stop_reason"], "done"), _usage(body.get("usage")), body.get("model")
    )


def _usage(usage: dict[str, Any] | None) -> Usage | None:
    if not usage:
        return None
    read, written = count(usage, "cache_read_input_tokens"), count(usage, "cache_creation_input_tokens")
    return Usage(
        input_tokens=count(usage, "input_tokens") + read + written,
        output_tokens=count(usage, "output_tokens"),
        cached_tokens=read,
        cache_write_tokens=written,
        reasoning_tokens=count(usage.get("output_tokens_details"), "thinking_tokens"),
    )


DIALECT = Dialect(lambda _: "/v1/messages", _body, _reply, {"anthropic-version": API_VERSION}, key_header="x-api-key")
