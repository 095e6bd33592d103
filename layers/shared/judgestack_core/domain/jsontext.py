"""JSON in and out, safe for any text that a user can send."""

import json
import math
import re
from itertools import accumulate
from typing import Any

import pydantic_core

from judgestack_core.domain import limits
from judgestack_core.errors import Malformed, TooLarge

_ALL_BUT_MARKS = bytes(set(range(256)) - set(b'",[{'))
_WRITER = json.JSONEncoder(ensure_ascii=False)
_TOO_DEEP = f"JSON is nested more than {limits.JSON_DEPTH} levels deep, which is the limit"


def load(data: bytes | str) -> Any:
    if len(data) > 2 * limits.JSON_VALUES:
        _check_count(data.encode(errors="replace") if isinstance(data, str) else data)
    try:
        value = pydantic_core.from_json(data, allow_inf_nan=False)
    except ValueError, TypeError:
        return _load_loosely(data)
    brackets = data.count("[") + data.count("{") if isinstance(data, str) else data.count(b"[") + data.count(b"{")
    if brackets >= limits.JSON_DEPTH:
        _check_depth(value)
    return value


def _check_count(data: bytes) -> None:
    """Refuses JSON before it is built, since `{},` takes three bytes as text and seventy in memory."""
    if data.count(b",") + data.count(b"[") + data.count(b"{") <= limits.JSON_VALUES:
        return
    # Some of those marks may be text inside strings.
    unescaped = data.replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = unescaped.translate(None, _ALL_BUT_MARKS).replace(b'""', b"")
    outside = (len(found[1]) for found in re.finditer(rb'([^"]*)(?:"[^"]*"?)?', marks))
    if any(total > limits.JSON_VALUES for total in accumulate(outside)):
        raise TooLarge(f"JSON has more than {limits.JSON_VALUES:,} values, which is the limit", "too_many_values")


def _load_loosely(data: bytes | str) -> Any:
    """Takes what real producers emit and strict parsers refuse: NaN, a BOM, and half an emoji from a cut string."""
    try:
        value = json.loads(data)
    except RecursionError:
        raise TooLarge(_TOO_DEEP, "too_deep") from None
    except ValueError as error:
        raise Malformed(f"not valid JSON: {error}", "malformed_json") from None
    _check_depth(value)
    return storable(value)


def _check_depth(value: Any) -> None:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(limits.JSON_DEPTH):
        level = [
            child
            for parent in level
            for child in (parent.values() if type(parent) is dict else parent)
            if type(child) is dict or type(child) is list
        ]
        if not level:
            return
    raise TooLarge(_TOO_DEEP, "too_deep")


def storable(value: Any) -> Any:
    """Replaces lone surrogates with U+FFFD, and numbers that JSON lacks with their names."""
    if isinstance(value, str):
        return value if value.isascii() else value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    if isinstance(value, float) and not math.isfinite(value):
        return json.dumps(value)
    if isinstance(value, list):
        return [storable(item) for item in value]
    if isinstance(value, dict):
        return {storable(key): storable(item) for key, item in value.items()}
    return value


def dump(value: Any) -> bytes:
    return pydantic_core.to_json(value, inf_nan_mode="strings")


def as_text(value: Any) -> str:
    """A string as it is, and anything else as JSON with its characters unescaped."""
    return value if isinstance(value, str) else _WRITER.encode(value)


def unwrap(value: Any) -> Any:
    """The structure inside a string that holds JSON, however often it was encoded; any other value as it is."""
    while isinstance(value, str) and value.lstrip().startswith(("{", "[", '"{', '"[')):
        try:
            value = load(value)
        except Malformed, TooLarge:
            break
    return value


def unquote(value: Any) -> Any:
    """Like `unwrap`, for a source that writes plain text as JSON too, in quotation marks."""
    value = unwrap(value)
    if value == "null":
        return None
    if isinstance(value, str) and len(value) > 1 and value[0] == value[-1] == '"':
        listed = unwrap(f"[{value}]")
        return listed[0] if isinstance(listed, list) and len(listed) == 1 else value
    return value


def is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def quoted_size(data: bytes) -> int:
    """The size of JSON once it is itself put in a JSON string, as Lambda does with a reply's body."""
    return len(data) + data.count(b'"') + data.count(b"\\")
