"""Puts together an answer that was recorded as it streamed, a chunk at a time."""

from typing import Any

from judgestack_core.domain.jsontext import unwrap
from judgestack_core.domain.judges.filters import look_up
from judgestack_core.domain.traces import gaps

_TEXT_PATHS = ("contentBlockDelta.delta.text", "delta.text", "delta.content", "textDelta", "outputText", "generation")
_ARGUMENT_PATHS = ("contentBlockDelta.delta.toolUse.input", "delta.toolUse.input", "delta.partial_json")
_CALL_PATHS = ("contentBlockStart.start.toolUse", "start.toolUse", "content_block")
_FIELDS = ("data:", "event:", "id:", "retry:", ":")
_CUT_OFF = {"delta": None}


def joined(chunks: list[Any]) -> dict[str, Any] | None:
    """The one message that the chunks make up. None if the list is not a stream."""
    if len(chunks) > 1 and all(isinstance(chunk, str) for chunk in chunks):
        return {"role": "assistant", "content": "".join(chunks)} if _are_fragments(chunks) else None
    events = [_event(chunk) for chunk in chunks if isinstance(chunk, dict)]
    if not any(map(_is_chunk, events)):
        return None
    if error_among(chunks) or chunks[-1] is _CUT_OFF:
        return {"role": "assistant", "content": gaps.CUT if chunks[-1] is _CUT_OFF else ""}
    events = [event for event in events if not (event.get("choices") and event.get("index"))]  # Other candidates.
    for event in events:
        if event.get("type") == "response.completed" and isinstance(event.get("response"), dict):
            return dict(event["response"])
    calls: list[dict[str, Any]] = []
    for event in events:
        _add_to_calls(calls, event)
    for call in calls:
        is_text = all(isinstance(piece, str) for piece in call["arguments"])
        call["arguments"] = "".join(call["arguments"]) if is_text else call["arguments"][0]
    return {"role": "assistant", "content": "".join(map(_text, events)), "tool_calls": calls}


def events_in(text: str) -> list[Any]:
    """The chunks of a response that was recorded as it came, as server-sent events. Empty for any other text."""
    lines = [line for line in text.split("\n") if line.strip()] if text.startswith(_FIELDS) else []
    if not all(line.startswith(_FIELDS) for line in lines):
        return []
    data = [line.removeprefix("data:").strip() for line in lines if line.startswith("data:")]
    events = [event for event in map(unwrap, data) if isinstance(event, dict)]
    return [*events, _CUT_OFF] if events and gaps.is_cut_json(data[-1]) else events


def error_among(chunks: list[Any]) -> Any:
    """The error that a stream broke off with, if it did."""
    events = [_event(chunk) for chunk in chunks if isinstance(chunk, dict)]
    errors = (event.get("error") or look_up(event, "response.error") for event in events)
    return next(filter(None, errors), None) if any(map(_is_chunk, events)) else None


def _are_fragments(texts: list[str]) -> bool:
    """Items of a list, such as three cities, have no spaces at their ends and are not bare punctuation."""
    has_edges = any(text != text.strip() or not any(map(str.isalnum, text)) for text in texts)
    return has_edges or all(ord(text[0]) >= 0x2E80 for text in texts)  # Chinese and Japanese have no spaces at all.


def _event(chunk: dict[str, Any]) -> dict[str, Any]:
    """A chunk without the list of choices, or LangChain's wrapping, around it."""
    choices = chunk.get("choices") or chunk.get("candidates")
    inner = choices[0] if isinstance(choices, list) and choices else chunk.get("kwargs") or chunk.get("data")
    return chunk | inner if isinstance(inner, dict) else chunk


def _is_chunk(event: dict[str, Any]) -> bool:
    is_gemini = "candidates" in event and not (event.get("finishReason") or event.get("finish_reason"))
    marks = ("delta", "contentBlockDelta", "textDelta", "outputText", "generation")
    is_ollama = event.get("done") is False
    return is_gemini or is_ollama or event.get("type") == "AIMessageChunk" or any(mark in event for mark in marks)


def _text(event: dict[str, Any]) -> str:
    if isinstance(event.get("delta"), str):
        return event["delta"] if event.get("type") in (None, "response.output_text.delta", "text-delta") else ""
    for path in (*_TEXT_PATHS, "message.content", "content.parts", "content", "response"):
        found = look_up(event, path)
        if isinstance(found, str):
            return found
        if isinstance(found, list):
            parts = (part for part in found if isinstance(part, dict) and not part.get("thought"))
            return "".join(part["text"] for part in parts if isinstance(part.get("text"), str))
    return ""


def _add_to_calls(calls: list[dict[str, Any]], event: dict[str, Any]) -> None:
    """A call starts with the chunk that names it, and its arguments follow in pieces."""
    parts = look_up(event, "content.parts")
    listed = look_up(event, "delta.tool_calls") or event.get("tool_call_chunks") or event.get("tool_calls")
    pieces = [*(listed if isinstance(listed, list) else ()), *(look_up(event, path) for path in _CALL_PATHS)]
    for part in parts if isinstance(parts, list) else ():
        pieces += [look_up(part, "functionCall"), look_up(part, "function_call")]
    pieces += [{"arguments": look_up(event, path)} for path in _ARGUMENT_PATHS]
    for piece in (each for each in pieces if isinstance(each, dict)):
        named = piece["function"] if isinstance(piece.get("function"), dict) else piece
        more = named.get("arguments") or named.get("args") or ""
        if named.get("name"):
            calls.append({"id": piece.get("id") or piece.get("toolUseId"), "name": named["name"], "arguments": [more]})
        elif calls and more:
            calls[-1]["arguments"].append(more)
