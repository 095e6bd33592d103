"""Reads tool calls and their results, in every form that the providers' APIs and the frameworks give them."""

import re
from typing import Any

from judgestack_core.domain.jsontext import as_text, unquote, unwrap
from judgestack_core.domain.traces.message import Call, Message, first_of
from judgestack_core.domain.traces.reprs import from_repr

_CALL_TYPES = ("_call", "-call", "tool_use", "tool-invocation", "mcp_approval_request")
_RESULT_TYPES = (
    *("_call_output", "_call_response", "tool_result", "function_result", "tool_search_output"),
    *("tool-result", "tool-error", "tool-return", "retry-prompt", "mcp_approval_response"),
)
_CALL_KEYS = ("function_call", "functionCall", "toolUse", "toolInvocation", "server_tool_call")
_RESULT_KEYS = ("function_response", "functionResponse", "toolResult", "server_tool_call_response")
_CODE_KEYS, _CODE_RESULT_KEYS = ("executable_code", "executableCode"), ("code_execution_result", "codeExecutionResult")
_ID_KEYS = ("call_id", "tool_call_id", "toolCallId", "tool_use_id", "toolUseId", "id")
_NAME_KEYS = ("name", "toolName", "tool_name")
_ARGUMENT_KEYS = ("arguments", "args", "input", "parameters", "tool_kwargs", "action", "queries", "code", "operation")
_OUTPUT_KEYS = ("response", "output", "result", "results", "outputs", "content")
_BARE_CALL_KEYS = frozenset({*_ID_KEYS, *_NAME_KEYS, "arguments", "args", "input", "parameters", "type", "index"})
_TAGGED_CALL = re.compile(r"<tool_call>((?:[^<]++|<(?!/?tool_call>))*+)</tool_call>")
_MISTRAL_CALLS = "[TOOL_CALLS]"
_REACT_CALL = re.compile(r"^Action: ([^\n]++)\n++Action Input:((?:(?!\nObservation:).)*+)", re.MULTILINE | re.DOTALL)


def kind_of(part: dict[str, Any]) -> str:
    kind = first_of(part, "type", "part_kind", "block_type")
    return kind if isinstance(kind, str) else ""


def messages_in(part: dict[str, Any]) -> list[Message] | None:
    """The call or the result that a part of a message holds, or both. None if it holds neither."""
    kind = kind_of(part)
    if kind == "text":
        return None
    if isinstance(code := first_of(part, *_CODE_KEYS), dict):
        return [Message("assistant", calls=[Call(None, "code_execution", code)])]
    if isinstance(ran := first_of(part, *_CODE_RESULT_KEYS), dict):
        return [result_of(ran | {"name": "code_execution"})]
    if isinstance(result := first_of(part, *_RESULT_KEYS), dict):
        return [result_of(part | result)]
    if kind.endswith(_RESULT_TYPES):
        return [result_of(part)]
    call = first_of(part, *_CALL_KEYS)
    if isinstance(call, dict):
        part = part | call
    elif not (kind.endswith(_CALL_TYPES) or _is_untyped_call(part)):
        return None
    made = [Message("assistant", calls=[call_of(part)])]
    # A tool that the provider ran, or one in a chat's saved state, has its outcome in the same item.
    return made if first_of(part, *_OUTPUT_KEYS, "error", "errorText") is None else [*made, result_of(part)]


def _is_untyped_call(part: dict[str, Any]) -> bool:
    inner = first_of(part, "function", "custom")
    has_arguments = isinstance(inner, dict) and "name" in inner and not inner.keys().isdisjoint(("arguments", "input"))
    return has_arguments or "toolCallId" in part


def call_of(source: dict[str, Any]) -> Call:
    inner = first_of(source, "function", "custom")
    inner = inner if isinstance(inner, dict) else source
    call_id, kind = first_of(source, *_ID_KEYS), kind_of(source)
    name = first_of(inner, *_NAME_KEYS)
    # A provider's own tool is named only by its type, as `web_search_call` is.
    if name is None and kind not in ("tool_call", "function_call", "tool-call") and "role" not in source:
        is_named = kind.endswith("_call") or (kind.startswith("tool-") and not kind.endswith(_RESULT_TYPES))
        name = kind.removesuffix("_call").removeprefix("tool-") if is_named else None
    arguments = unwrap(first_of(inner, *_ARGUMENT_KEYS))
    return Call(None if call_id is None else as_text(call_id), None if name is None else as_text(name), arguments)


def result_of(source: dict[str, Any]) -> Message:
    call, value = call_of(source), first_of(source, *_OUTPUT_KEYS)
    call.arguments = None
    error = first_of(source, "error", "errorText")
    has_failed = first_of(source, "is_error", "isError") is True or source.get("status") in ("error", "failed")
    has_failed |= kind_of(source) == "retry-prompt" or source.get("outcome") in ("OUTCOME_FAILED", "failed")
    if isinstance(value, dict) and value.keys() == {"type", "value"}:
        has_failed |= str(value["type"]).startswith("error")
        value = value["value"]
    value = tool_result(value)
    if isinstance(value, dict) and value.keys() == {"error"}:  # How Gemini's tools report one.
        error = error or value["error"]
    if error or has_failed:
        call.error = as_text(error if isinstance(error, str | dict) else value or "error")
    return Message("tool", call.error if value is None else value, answers=call)


def calls_in_text(text: str) -> tuple[str, list[Call]]:
    """Takes out the calls that a model wrote as JSON, because its server did not parse them."""
    if "<tool_call>" in text:
        calls = [call for found in _TAGGED_CALL.findall(text) for call in _written_calls(unwrap(found))]
        return (_TAGGED_CALL.sub("", text).strip() if calls else text), calls
    if text.startswith(_MISTRAL_CALLS) and ("[ARGS]" in text[:200] or '"name"' in text[:200]):
        return "", [call for written in text.split(_MISTRAL_CALLS)[1:] for call in _mistral_calls(written)]
    if text.startswith(("Thought:", "Action:")) and (action := _REACT_CALL.search(text)):
        return text, [Call(None, action[1].strip(), unwrap(action[2].strip()))]
    if '"' not in text or not any(word in text for word in ('"arg', '"parameters', '"input')):
        return text, []
    calls = _written_calls(unwrap(text))
    return ("" if calls else text), calls


def _mistral_calls(written: str) -> list[Call]:
    """A list in JSON, or in newer templates `name[ARGS]{...}`."""
    name, _, arguments = written.partition("[ARGS]")
    return _written_calls(unwrap(written.strip())) or [
        Call(None, name if arguments else None, unwrap(arguments or name))
    ]


def _written_calls(value: Any) -> list[Call]:
    if isinstance(value, dict) and len(value) == 1:
        value = first_of(value, "tool_calls", "function_call", "tool_call") or value
    listed = value if isinstance(value, list) else [value]
    return [call_of(each) for each in listed] if all(map(_is_written_call, listed)) else []


def _is_written_call(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    arguments = unwrap(first_of(value, "arguments", "args", "parameters", "input"))
    is_bare = value.keys() <= _BARE_CALL_KEYS and first_of(value, *_NAME_KEYS) and isinstance(arguments, dict)
    return bool(is_bare) or _is_untyped_call(value)


def tool_arguments(value: Any) -> Any:
    """What a tool's span was given, without the wrapping of a decorator."""
    value = unwrap(value)
    if isinstance(value, dict) and "kwargs" in value and value.keys() <= {"args", "kwargs"} and not value.get("args"):
        return value["kwargs"]
    return value


def tool_result(value: Any) -> Any:
    """What a tool returned, without the quotes of JSON or the message that a framework puts it in."""
    value = value if value == "null" else unquote(value)
    message = from_repr(value) if isinstance(value, str) else value
    if isinstance(message, dict):
        message = first_of(message, "kwargs", "data") or message
    if isinstance(message, dict) and {"tool_call_id", "content"} <= message.keys():
        return unwrap(message["content"])
    if isinstance(message, dict) and message.get("type") == "function_result":
        return unwrap(message.get("result"))
    if isinstance(message, dict) and {"tool_name", "raw_output"} <= message.keys():  # LlamaIndex
        return unwrap(message["raw_output"])
    if isinstance(value, dict) and value.keys() == {"content"} and isinstance(value["content"], list):  # MCP
        value = value["content"]
    if isinstance(value, list) and len(value) == 1 and isinstance(value[0], dict):
        only = value[0]
        if only.keys() - {"type", "annotations"} in ({"text"}, {"json"}):
            return unwrap(first_of(only, "text", "json"))
    return value
