"""A provider's prompt cache, by the vendors' published rules, at four characters to a token.

An entry ends at a mark and covers all before it: the model, tools, schema, system text and blocks. It must have a least
length, and can be read only once the call that writes it has been answered. Unless told not to, OpenAI adds a mark of
its own at the end.
"""

import hashlib
import json

MIN_TOKENS = {"openai": 1024, "anthropic": 512, "bedrock": 512}
WRITE, READ, OUTPUT = 1.25, 0.1, 5
"""Prices beside that of an input token, as for gpt-6-luna and Claude Haiku 5.5."""
MARKS = ("prompt_cache_breakpoint", "cache_control")
_FRAME = ("model", "tools", "toolConfig", "response_format", "output_config", "outputConfig", "system")


def blocks_of(body):
    """Each text, and whether it is marked."""
    found = [[json.dumps([body[name] for name in _FRAME if name in body]).replace("\\", ""), False]]
    for content in (message["content"] for message in body["messages"]):
        for block in [{"text": content}] if isinstance(content, str) else content:
            if "cachePoint" in block:
                found[-1][1] = True
            else:
                found.append([block["text"], any(name in block for name in MARKS)])
    return found


class Cache:
    def __init__(self):
        self._entries, self.unread, self.units = set(), set(), 0

    def begin(self, api, body):
        """The call's tokens in all, read and written, and a function to call when it is answered."""
        blocks, hasher, size, marks = blocks_of(body), hashlib.sha1(), 0, []
        if api == "openai" and body.get("prompt_cache_options", {}).get("mode") != "explicit":
            blocks[-1][1] = True
        assert sum(is_marked for _, is_marked in blocks) <= 4
        for text, is_marked in blocks:
            hasher.update(text.encode() + b"\0")
            size += len(text)
            marks += [(hasher.digest(), size // 4)] if is_marked and size // 4 >= MIN_TOKENS[api] else []
        read = max((tokens for key, tokens in marks if key in self._entries), default=0)
        written = marks[-1][1] - read if marks else 0
        self.unread -= {key for key, _ in marks if key in self._entries}
        self.unread |= {key for key, _ in marks if key not in self._entries}
        self.units += size // 4 - read - written + READ * read + WRITE * written
        return (size // 4, read, written), lambda: self._entries.update(key for key, _ in marks)


def usage_for(api, tokens, output):
    whole, read, written = tokens
    fresh = whole - read - written
    if api == "anthropic":
        cached = {"cache_read_input_tokens": read, "cache_creation_input_tokens": written}
        return {"input_tokens": fresh, "output_tokens": output} | cached
    if api == "bedrock":
        cached = {"cacheReadInputTokens": read, "cacheWriteInputTokens": written}
        return {"inputTokens": fresh, "outputTokens": output} | cached
    details = {"cached_tokens": read, "cache_write_tokens": written}
    counts = {"prompt_tokens": whole, "completion_tokens": output, "total_tokens": whole + output}
    return counts | {"prompt_tokens_details": details}
