"""Reads chat messages in the formats of OpenAI (Chat and Responses), Anthropic, Gemini, Bedrock, OpenTelemetry,
LangChain and the Vercel AI SDK, into one."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from judgestack_core.domain.jsontext import as_text, is_blank, unwrap

_ROLES = {"human": "user", "ai": "assistant", "model": "assistant", "bot": "assistant", "agent": "assistant"}
_ROLES |= {"developer": "system", "function": "tool", "aimessagechunk": "assistant"}
_LANGCHAIN_TYPES = ("human", "ai", "system", "tool", "AIMessageChunk")
_CALL_TYPES = (
    *("tool_call", "tool-call", "tool_use", "function_call", "custom_tool_call"),
    *("server_tool_use", "server_tool_call", "mcp_tool_use"),
)
_RESULT_TYPES = (
    *("tool_call_response", "tool-result", "tool_result", "function_call_output", "custom_tool_call_output"),
    *("server_tool_call_response", "server_tool_result", "mcp_tool_result"),
    *("web_search_tool_result", "web_fetch_tool_result", "code_execution_tool_result"),
)
_HIDDEN_TYPES = ("reasoning", "thinking", "redacted_thinking", "step-start")
_CALL_KEYS = ("function_call", "functionCall", "toolUse")
_RESULT_KEYS = ("function_response", "functionResponse", "toolResult")
_ID_KEYS = ("call_id", "tool_call_id", "toolCallId", "tool_use_id", "toolUseId", "id")
_SYSTEM_KEYS = ("system", "system_instruction", "systemInstruction", "instructions")
_LIST_KEYS = ("messages", "contents", "new_message", "message", "kwargs", "inputs", "outputs", "args")
_TEXT_KEYS = {
    "user": ("user_message", "input", "prompt", "question", "query", "user_input", "task", "text", "content"),
    "assistant": ("agent_response", "output", "final_output", "answer", "response", "reply", "result", "completion"),
}
_TEXT_KEYS["assistant"] += ("text", "content")


@dataclass(slots=True)
class Call:
    id: str | None
    name: str | None
    arguments: Any = None


@dataclass(slots=True)
class Message:
    role: str
    content: Any = None
    """Text, or for a tool its result."""
    calls: list[Call] = field(default_factory=list)
    answers: Call | None = None
    """The call that a tool's message is the result of."""


def first_of(source: dict[str, Any], *keys: str) -> Any:
    return next((source[key] for key in keys if source.get(key) is not None), None)


def read(value: Any, role: str) -> list[Message]:
    """The messages in a request, a response, a list or plain text. `role` is the speaker where none is named."""
    structure = unwrap(value)
    found = _read(structure, role)
    if not found and isinstance(value, str) and value.strip() and not isinstance(structure, dict | list):
        return [Message(role, value)]
    joined: list[Message] = []
    for message in found:
        # The Responses API lists a turn's remark and each of its calls as separate items.
        if message.calls and message.content is None and joined and joined[-1].role == "assistant":
            joined[-1].calls += message.calls
        else:
            joined.append(message)
    return joined


def as_instructions(turns: list[Message]) -> list[Message]:
    return [Message("system", as_text(turn.content)) for turn in turns if turn.content]


def last_said(turns: Sequence[Message], role: str) -> str | None:
    spoken = (turn for turn in reversed(turns) if turn.role == role and (turn.content or not turn.calls))
    return next((turn.content for turn in spoken), None)


def final_answer(turns: Sequence[Message]) -> str | None:
    """Text that comes with a tool call is a remark on the way, not an answer."""
    return turns[-1].content if turns and turns[-1].role == "assistant" and not turns[-1].calls else None


def tool_arguments(value: Any) -> Any:
    """What a tool's span was given, without the wrapping of a decorator."""
    value = unwrap(value)
    if isinstance(value, dict) and value.keys() == {"args", "kwargs"} and not value["args"]:
        return value["kwargs"]
    return value


def tool_result(value: Any) -> Any:
    """What a tool's span returned, without the quotes of JSON or the message that LangChain puts it in."""
    value = unwrap(value)
    if isinstance(value, str) and value.startswith('"'):
        listed = unwrap(f"[{value}]")
        return listed[0] if isinstance(listed, list) and len(listed) == 1 else value
    message = (first_of(value, "kwargs", "data") or value) if isinstance(value, dict) else None
    if isinstance(message, dict) and {"tool_call_id", "content"} <= message.keys():
        return unwrap(message["content"])
    return value


def _read(value: Any, role: str) -> list[Message]:
    if isinstance(value, str):
        return [Message(role, value)] if value.strip() else []
    if isinstance(value, list):
        if value and all(isinstance(item, dict) and _is_part(item) for item in value):
            return _from_parts(value, role)
        if len(value) == 2 and value[0] in ("user", "assistant", *_ROLES, "system") and isinstance(value[1], str):
            return [Message(_ROLES.get(value[0]) or value[0], value[1])]
        return [message for item in value for message in _read(item, role)]
    if not isinstance(value, dict):
        return []
    if "role" in value or value.get("type") in _LANGCHAIN_TYPES or "parts" in value or "tool_calls" in value:
        return _from_message(value, role)
    return _from_parts([value], role) if _is_part(value) else _from_envelope(value, role)


def _from_envelope(envelope: dict[str, Any], role: str) -> list[Message]:
    """Finds the messages in a request body, a response body or a function's arguments."""
    for key in ("choices", "candidates", "generations"):
        if isinstance(envelope.get(key), list):
            return _read(envelope[key][:1], role)
    system = None
    if role == "user":
        config = envelope.get("config")
        system = first_of(config | envelope if isinstance(config, dict) else envelope, *_SYSTEM_KEYS)
    for key in (*_LIST_KEYS, *_TEXT_KEYS.get(role, ())):
        if found := _read(envelope.get(key), role):
            return as_instructions(_read(system, "system")) + found
    return []


def _from_message(message: dict[str, Any], default_role: str) -> list[Message]:
    if isinstance(message.get("data"), dict):
        message = message | message["data"]
    named = str(first_of(message, "role", "type") or default_role).lower()
    # OpenLLMetry gives a streamed answer the role "unknown".
    role = default_role if named == "unknown" else _ROLES.get(named, named)
    content = first_of(message, "parts", "content", "contents", "text", "refusal")
    if isinstance(content, str) and content.startswith('[{"type"') and role != "tool":
        content = unwrap(content)
    if role == "user" and content == []:
        # OpenTelemetry drops content that is not plain text. The turn stays, or an older question would pass for it.
        return [Message("user")]
    parts = content if isinstance(content, list) else [content]
    if role == "tool" and not any(isinstance(part, dict) and _result_in(part) for part in parts):
        # LangChain lists the tools on offer as messages from a tool.
        is_definition = isinstance(content, dict) and content.get("type") == "function"
        return [] if is_definition else [Message("tool", unwrap(content), answers=_call(message))]
    extra = message.get("additional_kwargs")
    calls = message.get("tool_calls") or (extra.get("tool_calls") if isinstance(extra, dict) else None)
    calls = unwrap(calls) or [message.get("function_call")]
    listed = (
        [call | {"type": "tool_call"} for call in calls if isinstance(call, dict)] if isinstance(calls, list) else []
    )
    return _from_parts([*parts, *listed], role)


def _is_part(part: dict[str, Any]) -> bool:
    known = ("text", "input_text", "output_text", *_CALL_TYPES, *_RESULT_TYPES, *_HIDDEN_TYPES)
    return "role" not in part and (part.get("type") in known or first_of(part, *_CALL_KEYS, *_RESULT_KEYS) is not None)


def _result_in(part: dict[str, Any]) -> dict[str, Any] | None:
    found = part if part.get("type") in _RESULT_TYPES else first_of(part, *_RESULT_KEYS)
    return found if isinstance(found, dict) else None


def _from_parts(parts: list[Any], role: str) -> list[Message]:
    messages: list[Message] = []
    for part in map(_decoded, parts):
        if isinstance(part, dict) and (result := _result_in(part)):
            messages.append(Message("tool", _result_value(result), answers=_call(result)))
            continue
        call = None
        if isinstance(part, dict):
            call = part if part.get("type") in _CALL_TYPES else first_of(part, *_CALL_KEYS)
        text = None if call else _text_of(part)
        if not isinstance(call, dict) and is_blank(text):
            continue
        speaker = "assistant" if call else role
        if not messages or messages[-1].role != speaker:
            messages.append(Message(speaker))
        current = messages[-1]
        if not call:
            current.content = text if current.content is None else f"{current.content}\n{text}"
        elif (made := _call(call)) not in current.calls:
            current.calls.append(made)
    return messages


def _decoded(part: Any) -> Any:
    """OpenLLMetry writes the Responses API's reasoning and calls, when LangChain passes them on, as text parts."""
    if isinstance(part, dict) and part.get("type") == "text" and isinstance(part.get("content"), str):
        item = unwrap(part["content"])
        if isinstance(item, dict) and "id" in item and item.get("type") in ("reasoning", "function_call"):
            return item
    return part


def _text_of(part: Any) -> str | None:
    if not isinstance(part, dict):
        return None if part is None else as_text(part)
    if part.get("type") in _HIDDEN_TYPES or part.get("thought") or "reasoningContent" in part:
        return None
    kind = part.get("type") or next(
        (key for key in ("inline_data", "inlineData", "file_data", "image") if key in part), None
    )
    text = first_of(part, "text", "content", "refusal")
    if isinstance(text, str) and kind in (None, "text", "input_text", "output_text", "refusal"):
        return text
    return f"[{kind}]" if kind else as_text(part)


def _call(source: dict[str, Any]) -> Call:
    inner = source["function"] if isinstance(source.get("function"), dict) else source
    call_id, name = first_of(source, *_ID_KEYS), first_of(inner, "name", "toolName")
    arguments = unwrap(first_of(inner, "arguments", "args", "input"))
    return Call(None if call_id is None else as_text(call_id), None if name is None else as_text(name), arguments)


def _result_value(result: dict[str, Any]) -> Any:
    value = first_of(result, "response", "output", "result", "content")
    if isinstance(value, dict) and value.keys() == {"type", "value"}:
        value = value["value"]
    if isinstance(value, list) and len(value) == 1 and isinstance(value[0], dict) and "text" in value[0]:
        value = value[0]["text"]
    return unwrap(value)
