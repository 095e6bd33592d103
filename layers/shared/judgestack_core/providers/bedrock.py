"""Amazon Bedrock's Converse API."""

import json
from typing import Any
from urllib.parse import quote

from judgestack_core.domain.evaluation.verdict import Usage
from judgestack_core.domain.jsontext import as_text
from judgestack_core.providers.config import Profile
from judgestack_core.providers.wire import TOOL_DESCRIPTION, TOOL_NAME, Chat, Dialect, Reply, count

_STOPS: dict[str, Any] = {
    "max_tokens": "length",
    "refusal": "refusal",
    "guardrail_intervened": "refusal",
    "content_filtered": "refusal",
    "model_context_window_exceeded": "context",
    "malformed_model_output": "malformed",
    "malformed_tool_use": "malformed",
}


def _body(_: str, profile: Profile, chat: Chat) -> dict[str, Any]:
    body: dict[str, Any] = {
        "system": [{"text": chat.system}],
        "messages": chat.messages(_blocks, lambda text: [{"text": text}]),
        "inferenceConfig": {"maxTokens": profile.max_output_tokens},
    }
    body |= {"serviceTier": {"type": "flex"}} if chat.is_flex else {}
    output: dict[str, Any] = {}
    if profile.output_mode == "schema":
        structure = {"jsonSchema": {"name": "answer", "schema": json.dumps(chat.schema)}}
        output["textFormat"] = {"type": "json_schema", "structure": structure}
    elif profile.output_mode == "tool":
        tool = {"name": TOOL_NAME, "description": TOOL_DESCRIPTION, "inputSchema": {"json": chat.schema}}
        choice = {"toolChoice": {"tool": {"name": TOOL_NAME}}} if profile.forced_tool else {}
        body["toolConfig"] = {"tools": [{"toolSpec": tool}], **choice}
    if profile.reasoning_effort == "none":
        body["additionalModelRequestFields"] = {"thinking": {"type": "disabled"}}
    elif profile.reasoning_effort:
        output["effort"] = profile.reasoning_effort
    if profile.temperature is not None:
        body["inferenceConfig"]["temperature"] = profile.temperature
    return body | {"outputConfig": output} if output else body


def _blocks(text: str, is_marked: bool) -> list[dict[str, Any]]:
    return [{"text": text}, {"cachePoint": {"type": "default"}}] if is_marked else [{"text": text}]


def _reply(body: dict[str, Any]) -> Reply:
    texts = [
        block["text"] if "text" in block else as_text(block["toolUse"]["input"])
        for block in body["output"].get("message", {}).get("content", ())
        if "text" in block or "toolUse" in block
    ]
    is_flex = (body.get("serviceTier") or {}).get("type") == "flex"
    return Reply("\n".join(texts), _STOPS.get(body["stopReason"], "done"), _usage(body.get("usage")), None, is_flex)


def _usage(usage: dict[str, Any] | None) -> Usage | None:
    if not usage:
        return None
    read, written = count(usage, "cacheReadInputTokens"), count(usage, "cacheWriteInputTokens")
    return Usage(
        input_tokens=count(usage, "inputTokens") + read + written,
        output_tokens=count(usage, "outputTokens"),
        cached_tokens=read,
        cache_write_tokens=written,
    )


DIALECT = Dialect(lambda name: f"/model/{quote(name, safe='')}/converse", _body, _reply, {}, key_header="authorization")
