"""OpenAI's Chat Completions, which Azure, Gemini, vLLM, Ollama and llama.cpp also speak."""

from typing import Any

from judgestack_core.domain.evaluation.decisions import MAX_LETTERS
from judgestack_core.domain.evaluation.verdict import Usage
from judgestack_core.domain.jsontext import as_text
from judgestack_core.providers.config import Profile
from judgestack_core.providers.wire import TOOL_DESCRIPTION, TOOL_NAME, Chat, Dialect, ErrorInReply, Reply, count

_STOPS: dict[str, Any] = {"length": "length", "content_filter": "refusal", "model_length": "length"}
_STOPS |= {"error": "malformed", "abort": "malformed"}


def _body(name: str, profile: Profile, chat: Chat) -> dict[str, Any]:
    messages = [{"role": "system", "content": chat.system}, *chat.messages(_parts)]
    body: dict[str, Any] = {"model": name, "messages": messages, profile.token_limit_field: profile.max_output_tokens}
    body |= cache_options(profile, chat) | ({"service_tier": "flex"} if chat.is_flex else {})
    if chat.wants_logprobs:
        body |= {"logprobs": True, "top_logprobs": MAX_LETTERS}
    elif profile.output_mode == "schema":
        schema = {"name": "answer", "schema": chat.schema, "strict": True}
        body["response_format"] = {"type": "json_schema", "json_schema": schema}
    elif profile.output_mode == "tool":
        function = {"name": TOOL_NAME, "description": TOOL_DESCRIPTION, "parameters": chat.schema}
        body["tools"] = [{"type": "function", "function": function}]
        if profile.forced_tool:
            body["tool_choice"] = {"type": "function", "function": {"name": TOOL_NAME}}
    if profile.temperature is not None:
        body["temperature"] = profile.temperature
    if profile.reasoning_effort:
        body["reasoning_effort"] = profile.reasoning_effort
    return body


def _parts(text: str, is_marked: bool) -> list[dict[str, Any]]:
    return [{"type": "text", "text": text} | ({"prompt_cache_breakpoint": {"mode": "explicit"}} if is_marked else {})]


def cache_options(profile: Profile, chat: Chat) -> dict[str, Any]:
    """Left to itself, OpenAI caches every long prompt whole, at a quarter more, though nothing will read it."""
    texts = (chat.system, chat.turns[0][1], *(each.instructions for each in chat.questions))
    is_long = bool(chat.prefix) or sum(len(text.encode()) for text in texts) > profile.min_cache_tokens * 2
    return {"prompt_cache_options": {"mode": "explicit"}} if profile.cache_marks and is_long else {}


def _reply(body: dict[str, Any]) -> Reply:
    choice = body["choices"][0]
    if choice.get("error"):
        raise ErrorInReply(choice["error"], _usage(body.get("usage")))
    message = choice.get("message") or {}
    content = message.get("content") or ""
    texts = [content] if isinstance(content, str) else [part["text"] for part in content if part.get("type") == "text"]
    texts += [as_text(call["function"]["arguments"]) for call in message.get("tool_calls") or ()]
    stop: Any = "refusal" if message.get("refusal") else _STOPS.get(choice.get("finish_reason"), "done")
    first_tokens = ((choice.get("logprobs") or {}).get("content") or [{}])[0].get("top_logprobs") or ()
    return Reply(
        message.get("refusal") or "\n".join(filter(None, texts)),
        stop,
        _usage(body.get("usage")),
        body.get("model"),
        body.get("service_tier") == "flex",
        [(each["token"], each["logprob"]) for each in first_tokens if isinstance(each["logprob"], int | float)],
    )


def _usage(usage: dict[str, Any] | None) -> Usage | None:
    prompt = count(usage, "prompt_tokens")
    if not usage or not prompt:  # No request has no tokens, so this server does not count them.
        return None
    return Usage(
        input_tokens=prompt,
        # Gemini bills thinking as output, and reports it only in the total.
        output_tokens=max(count(usage, "completion_tokens"), count(usage, "total_tokens") - prompt),
        cached_tokens=count(usage.get("prompt_tokens_details"), "cached_tokens"),
        cache_write_tokens=count(usage.get("prompt_tokens_details"), "cache_write_tokens"),
        reasoning_tokens=count(usage.get("completion_tokens_details"), "reasoning_tokens"),
    )


DIALECT = Dialect(lambda _: "/chat/completions", _body, _reply, headers={}, key_header="authorization")
