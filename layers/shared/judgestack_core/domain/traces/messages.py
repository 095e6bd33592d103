"""Reads chat messages in the formats of OpenAI (Chat and Responses), Anthropic, Gemini, Bedrock, OpenTelemetry,
ShareGPT and the agent frameworks, into one. What is not understood is kept, as JSON."""

import re
from collections.abc import Sequence
from typing import Any

from judgestack_core.domain.jsontext import as_text, is_blank, unwrap
from judgestack_core.domain.traces import calls, gaps, streams
from judgestack_core.domain.traces.message import Call, Message, first_of, without_thinking
from judgestack_core.domain.traces.reprs import from_repr, is_cut_repr

_ROLES = {"human": "user", "customer": "user", "developer": "system"}
_ROLES |= dict.fromkeys(("ai", "model", "bot", "agent", "gpt", "chatgpt", "chatbot", "aimessagechunk"), "assistant")
_ROLES |= dict.fromkeys(("function_call", "tool-call"), "assistant")
_ROLES |= dict.fromkeys(("function", "observation", "ipython", "tool-response", "function_response"), "tool")
_SPEAKERS = ("system", "user", "assistant", "tool")
_LANGCHAIN_TYPES = ("human", "ai", "system", "tool", "AIMessageChunk")
_TEXT_TYPES = ("text", "input_text", "output_text", "refusal")
_PROMPT_TYPES = {"user-prompt": "user", "system-prompt": "system"}
_HIDDEN_TYPES: tuple[str, ...] = (
    "reasoning",
    "thinking",
    "redacted_thinking",
    "step-start",
    "mcp_list_tools",
    "cache_point",
)
_HIDDEN_TYPES += ("source", "source-url", "source-document")
_MEDIA_WORDS = ("image", "audio", "video", "file", "document", "blob", "uri", "binary", "inline")
_MESSAGE_KEYS = ("role", "parts", "tool_calls")
_HOLD_MESSAGES = ("role", "choices", "candidates", "generations", "messages", "message", "args")
_TOOL_PARTS_AS_TEXT = ('[{"toolResult"', '[{"function":')
_PARTS_AS_TEXT = ('[{"type"', '[{"text"', '[{"toolUse"', '[{"toolResult"', '[{"reasoningContent"')
_CONTENT_KEYS = ("parts", "content", "contents", "blocks", "text", "value", "message", "refusal")
_NOT_CONTENT = frozenset(
    {"role", "type", "id", "name", "index", "finish_reason", "status", "tool_calls", "function_call", "tool_call_id"}
    | {"additional_kwargs", "response_metadata", "usage", "reasoning", "reasoning_content", "timestamp", "metadata"}
)
_SYSTEM_KEYS = ("system", "system_instruction", "systemInstruction", "instructions")
_LIST_KEYS = ("messages", "contents", "new_message", "message", "kwargs", "inputs", "outputs", "request", "args")
_TEXT_KEYS = {
    "user": (
        *("user_message", "input", "prompt", "question", "query", "user_input", "user_msg", "query_str", "inputText"),
        *("task", "text", "content"),
    ),
    "assistant": (
        *("agent_response", "output", "final_output", "answer", "response", "reply", "result", "completion"),
        *("outputText", "generation", "output_text", "text", "content"),
    ),
}
_BOOKKEEPING = re.compile(
    r"(?i:\bid|_id|model|reason|time|created|status|type|name|object|version|source|usage|token|error|url)|Id$|_at$"
)
_WORKING = re.compile(
    r"(?i)context|doc|history|thought|thinking|rationale|scratch|plan|draft|prompt|intermediate|log|raw|meta|tool|trace"
    r"|citation|reference|retriev|confidence|score|cost|latency|duration|elapsed|count|index|num_|config|state|items"
)
_NUDGE = re.compile(r"<system-reminder>|(?i:(please )?continue\.?)\Z|(\[\w+, not shown\]\s*)+\Z")
_OBJECT_NAME = re.compile(r"<[\w.]+ object( [\w.<>]+)? at 0x[0-9a-fA-F]+>|\[object \w+\]")
"""What is recorded for a stream or a response that was never read."""


def read(value: Any, role: str) -> list[Message]:
    """The messages in a request, a response, a list or plain text. `role` is the speaker where none is named."""
    structure = unwrap(value)
    if isinstance(structure, str) and '"role"' in structure[:500] and gaps.is_cut_json(structure):
        return [Message(role, gaps.CUT)]
    if isinstance(structure, str) and _OBJECT_NAME.fullmatch(structure):
        return [Message(role, gaps.NOT_RECORDED)]
    joined: list[Message] = []
    tool_names: set[str | None] = set()
    for message in _read(structure, role):
        # Langfuse gives a tool's result the tool's name as its role.
        if message.role not in _SPEAKERS and message.role in tool_names:
            message = Message("tool", unwrap(message.content), answers=Call(None, message.role))
        elif message.role not in _SPEAKERS:
            message.role = message.role.lower()
        elif message.role == "user" and joined:
            message = _unless_plumbing(message, joined[-1])
        tool_names.update(call.name for call in message.calls)
        # The Responses API lists a turn's remark and each of its calls as separate items.
        if message.calls and message.content is None and joined and joined[-1].role == "assistant":
            joined[-1].calls += message.calls
        else:
            joined.append(message)
    return joined


def _unless_plumbing(message: Message, before: Message) -> Message:
    """Frameworks pass a tool's result, and nudges to go on, in the user's name."""
    text = message.content or ""
    if text.startswith("<tool_response>") and (before.calls or before.answers):
        result = text.removeprefix("<tool_response>").rstrip().removesuffix("</tool_response>").strip()
        return Message("tool", unwrap(result), answers=Call(None, before.calls[0].name if before.calls else None))
    is_observation = text.startswith("Observation:") and "Action:" in str(before.content)
    return Message("context", text) if is_observation or (before.answers and _NUDGE.match(text)) else message


def error_in(output: Any) -> str | None:
    """What went wrong, if this is a provider's error body and no answer."""
    body = unwrap(output)
    chunks = streams.events_in(body) if isinstance(body, str) else body
    if isinstance(chunks, list) and (broke_off := streams.error_among(chunks)):
        return as_text((isinstance(broke_off, dict) and broke_off.get("message")) or broke_off)
    if not isinstance(body, dict):
        return None
    feedback = body.get("promptFeedback")
    if isinstance(feedback, dict) and feedback.get("blockReason") and not body.get("candidates"):
        return f"the provider blocked the prompt: {as_text(feedback['blockReason'])}"
    error = body.get("error")
    if isinstance(error, dict) and error.get("message") and body.keys() <= {"error", "type", "request_id"}:
        return as_text(error["message"])
    return None


def is_envelope(value: dict[str, Any]) -> bool:
    """Whether this is a message, or a provider's or a framework's wrapping of one."""
    return not value.keys().isdisjoint(("choices", "candidates", "generations", "messages", "role", "stopReason"))


def verbatim(value: Any, role: str) -> list[Message]:
    """Structured content that holds no messages, as one message of JSON."""
    structure = unwrap(value)
    if not isinstance(structure, dict | list) and not isinstance(value, int | float):
        return []
    items = structure if isinstance(structure, list) else [structure]
    is_empty_message = any(isinstance(item, dict) and not item.keys().isdisjoint(_HOLD_MESSAGES) for item in items)
    is_empty = all(item in (None, {}) for item in items)
    return [] if is_empty or is_empty_message or error_in(structure) else [Message(role, as_text(value))]


def as_instructions(turns: list[Message]) -> list[Message]:
    return [Message("system", as_text(turn.content)) for turn in turns if turn.content]


def _read(value: Any, role: str) -> list[Message]:
    if isinstance(value, str):
        if streamed := streams.joined(streams.events_in(value)):
            return _read(streamed, role)
        fields = from_repr(value)
        if fields is None and is_cut_repr(value):
            return [Message(role, gaps.CUT)]
        return (_read(fields, role) if fields else []) or _from_parts([value], role)
    if isinstance(value, list):
        return _from_list(value, role)
    if not isinstance(value, dict):
        return []
    if role == "assistant" and _names_a_job(value):
        return [Message(role, as_text(value))]
    is_shared_chat = "from" in value and "value" in value
    if is_shared_chat or value.get("type") in _LANGCHAIN_TYPES or not value.keys().isdisjoint(_MESSAGE_KEYS):
        return _from_message(value, role)
    return _from_parts([value], role) if _is_part(value) else _from_envelope(value, role)


def _names_a_job(value: dict[str, Any]) -> bool:
    """A structured answer may have a field `role` too, such as {"name": "Ada", "role": "engineer"}."""
    is_message = not value.keys().isdisjoint((*_CONTENT_KEYS, "tool_calls", "function_call", "tool_call_id"))
    return "role" in value and not is_message and _role_of(value, "assistant") not in _SPEAKERS


def _from_list(items: list[Any], role: str) -> list[Message]:
    if len(items) == 2 and items[0] in (*_SPEAKERS, *_ROLES) and isinstance(items[1], str):
        return _from_parts([items[1]], _ROLES.get(items[0]) or items[0])
    if role == "user" and len(items) > 1 and all(isinstance(item, str) and item for item in items):
        items = ["".join(items)] if streams.joined(items) else items
    if role == "assistant" and items:
        items = [(isinstance(item, str) and from_repr(item)) or item for item in items]
        if whole := streams.joined(items):
            return _read(whole, role)
        if len(items) > 1 and all(isinstance(item, str) for item in items):
            return [Message(role, as_text(items))]
    if items and all(isinstance(item, dict) and _is_part(item) for item in items):
        return _from_parts(items, role)
    return [message for item in items for message in _read(item, role)]


def _from_envelope(envelope: dict[str, Any], role: str) -> list[Message]:
    """Finds the messages in a request body, a response body or a function's arguments."""
    for key in ("choices", "candidates", "generations", "results"):
        if isinstance(envelope.get(key), list) and (key != "results" or "inputTextTokenCount" in envelope):
            return _read(envelope[key][:1], role)
    if role == "assistant" and isinstance(envelope.get("raw"), str):  # CrewAI's name for the answer.
        return _from_parts([envelope["raw"]], role)
    system = None
    if role == "user":
        config = envelope.get("config")
        system = first_of(config | envelope if isinstance(config, dict) else envelope, *_SYSTEM_KEYS)
    keys = (*_LIST_KEYS, *_TEXT_KEYS.get(role, ()))
    for key in filter(envelope.__contains__, keys):
        if role == "assistant" and _is_one_field_of_many(envelope, key):
            return [Message(role, as_text(envelope))]
        if found := _read(envelope[key], role):
            # A graph's state may keep its answer beside the messages.
            if role == "assistant" and key == "messages" and found[-1].role == "user":
                found += _from_envelope({name: each for name, each in envelope.items() if name != key}, role)
            return as_instructions(_read(system, "system")) + found
    return []


def _is_one_field_of_many(output: dict[str, Any], key: str) -> bool:
    """Whether this is a structured answer that has such a field, and not a response that wraps its text."""
    if not isinstance(output[key], str):
        return False
    others = {
        name: value
        for name, value in output.items()
        if name != key and name not in _TEXT_KEYS["user"] and not _BOOKKEEPING.search(name)
    }
    if key in ("text", "content", "message") and any(isinstance(value, str) and value for value in others.values()):
        return True
    # A chain's state holds its question and its working too. Whatever else is beside the answer was said with it.
    is_state = not (output.keys() - {key}).isdisjoint((*_TEXT_KEYS["user"], "messages"))
    return not is_state and any(_has_substance(value) for name, value in others.items() if not _WORKING.search(name))


def _has_substance(value: Any) -> bool:
    """A flag or a single word, such as a route's name, has none."""
    if isinstance(value, dict | list):
        return any(map(_has_substance, value.values() if isinstance(value, dict) else value))
    return " " in value or not value.isascii() if isinstance(value, str) else type(value) in (int, float)


def _from_message(message: dict[str, Any], default_role: str) -> list[Message]:
    if isinstance(message.get("data"), dict):
        message = message | message["data"]
    extra = message["additional_kwargs"] if isinstance(message.get("additional_kwargs"), dict) else {}
    role, content = _role_of(message, default_role), _content_of(message, extra)
    if role == "user" and content == []:
        # OpenTelemetry drops content that is not plain text. The turn stays, or an older question would pass for it.
        return [Message("user", gaps.NOT_RECORDED)]
    if isinstance(content, str) and content.startswith(_TOOL_PARTS_AS_TEXT if role == "tool" else _PARTS_AS_TEXT):
        content = unwrap(content)
    parts = content if isinstance(content, list) else [content]
    if role == "tool" and not any(isinstance(part, dict) and calls.messages_in(part) for part in parts):
        # LangChain lists the tools on offer as messages from a tool.
        is_definition = isinstance(content, dict) and content.get("type") == "function"
        return [] if is_definition else [calls.result_of(extra | message | {"role": role, "response": content})]
    listed = unwrap(message.get("tool_calls") or extra.get("tool_calls"))
    listed = listed or message.get("invalid_tool_calls") or [first_of(extra | message, "function_call")]
    if gaps.gap_of(listed):
        listed = [{"arguments": listed}]
    made = [call | {"type": "tool_call"} for call in listed if isinstance(call, dict)] if type(listed) is list else []
    if role == "user" and len(parts) > 1 and str(_text_of(parts[0])).startswith("For context:"):
        role = "context"  # Google's ADK passes on what its other agents said as if the user had said it.
    return _from_parts([*parts, *made], role)


def _role_of(message: dict[str, Any], default_role: str) -> str:
    written = str(first_of(message, "role", "from", "type") or default_role)
    named = written.lower().removeprefix("messagerole.")
    if named == "unknown":  # OpenLLMetry's word for a streamed answer.
        return default_role
    if named in _ROLES or named in _SPEAKERS:
        return _ROLES.get(named, named)
    return "tool" if message.get("tool_call_id") else written


def _content_of(message: dict[str, Any], extra: dict[str, Any]) -> Any:
    content = first_of(message, *_CONTENT_KEYS)
    if content:
        return content
    audio = message.get("audio")
    spoken = first_of(audio, "transcript") or "[audio, not shown]" if isinstance(audio, dict) else None
    if other := spoken or message.get("refusal") or extra.get("refusal"):
        return other
    if message.keys().isdisjoint(_CONTENT_KEYS):
        unknown = {key: value for key, value in message.items() if value and key not in _NOT_CONTENT and "." not in key}
        return as_text(unknown) if unknown and "role" in message else None
    return content


def _is_part(part: dict[str, Any]) -> bool:
    if "role" in part or "messages" in part:
        return False
    kind = calls.kind_of(part)
    is_known = kind in _TEXT_TYPES or kind in _HIDDEN_TYPES or kind in _PROMPT_TYPES
    return is_known or calls.messages_in(part) is not None or (bool(kind) and _media_in(part) is not None)


def _from_parts(parts: Sequence[Any], role: str) -> list[Message]:
    messages: list[Message] = []
    texts: list[list[str]] = []
    for part in map(_decoded, parts):
        for new in _from_part(part, role):
            if not messages or new.answers or messages[-1].role != new.role:
                messages.append(Message(new.role, new.content if new.answers else None, answers=new.answers))
                texts.append([])
            if not new.answers:
                texts[-1] += [new.content] if new.content else []
                messages[-1].calls += [call for call in new.calls if call not in messages[-1].calls[-100:]]
    for message, said in zip(messages, texts, strict=True):
        if said:
            _set_text(message, said)
    return [message for message in messages if message.content or message.calls or message.answers]


def _from_part(part: Any, role: str) -> list[Message]:
    if isinstance(part, dict):
        if (found := calls.messages_in(part)) is not None:
            return found
        role = _PROMPT_TYPES.get(calls.kind_of(part), role)
    text = _text_of(part)
    return [] if is_blank(text) else [Message(role, text)]


def _set_text(message: Message, texts: list[str]) -> None:
    """Parts that end or start mid-sentence, as cited ones do, run on. Others get a line each."""
    text = texts[0]
    if len(texts) > 1:
        runs_on = any(each[0] in " .," or each[-1] == " " for each in texts)
        text = next(filter(gaps.gap_of, texts), None) or ("" if runs_on else "\n").join(texts)
    if message.role == "assistant":
        text, written = calls.calls_in_text(without_thinking(text))
        message.calls = message.calls or written
        text = gaps.CUT if text.endswith(("... [truncated]", "...[truncated]")) else text
    message.content = text or None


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
    kind = calls.kind_of(part)
    if kind in _HIDDEN_TYPES or part.get("thought") or "reasoningContent" in part or "cachePoint" in part:
        return None
    text = first_of(part, "text", "content", "refusal", "transcript")
    if isinstance(text, str) and (not kind or kind in _TEXT_TYPES or kind in _PROMPT_TYPES or "transcript" in part):
        return text
    if kind in _TEXT_TYPES and len(part) == 1:
        return gaps.NOT_RECORDED
    if media := _media_in(part):
        return f"[{media}, not shown]"
    return as_text(part) if any(part.values()) else None


def _media_in(part: dict[str, Any]) -> str | None:
    """What a part holds, if that is a file which has no text for a judge to read."""
    kind = calls.kind_of(part) or next((key for key, value in part.items() if isinstance(value, dict)), "")
    word = next((word for word in _MEDIA_WORDS if word in kind.lower().replace("profile", "")), None)
    source = first_of(part, "source", kind)
    has_text = isinstance(source, dict) and (source.get("type") in ("text", "content") or "text" in source)
    if word is None or has_text or kind == "Document":
        return None
    described = as_text([first_of(part, "modality", "mime_type", "mediaType"), source])[:200]
    return next((name for name in ("image", "audio", "video") if name in kind or name in described), "file")
