"""Reads the Python reprs that instrumentations write when a message is not JSON. Nothing is ever evaluated."""

import ast
import re
from typing import Any

from judgestack_core.domain.jsontext import storable

MAX_LENGTH = 1_000_000

_START = re.compile(
    r"\[?(\w*(Message|Event|Chunk|Completion|Result|Response|Output|Content)\(\w+=|(content|role|parts)=['\"\[<N]"
    r"|\{'(role|content|text|parts|messages|choices|type|output|raw)': )"
)
_ESCAPE = r"""\\[\\'"nrtxuU]"""
_TOKEN = re.compile(
    rf"""(?P<text>'(?:[^'\\\n]|{_ESCAPE})*+'|"(?:[^"\\\n]|{_ESCAPE})*+")"""
    r"|<\w++\.\w++: (?P<member>'\w*+'|\d++)>|(?P<opaque><[^<>]*+>)|(?P<space>(?<![,\s]) (?=\w++=))|(?P<stray>['\"\\])"
)
_BRACKET = re.compile(r"[()\[\]{}]")
_TYPES = {"AIMessage": "ai", "AIMessageChunk": "AIMessageChunk", "HumanMessage": "human"}
_TYPES |= {"SystemMessage": "system", "ToolMessage": "tool"}


def from_repr(text: str) -> Any:
    """The fields of a repr such as `AIMessage(content='Hi')`, as JSON. None if the text is no such repr."""
    return from_literal(text) if _START.match(text) else None


def is_cut_repr(text: str) -> bool:
    """For text that `from_repr` cannot read: whether it is a repr that ends with its outermost bracket still open."""
    if not _START.match(text) or "(" not in text[:50]:
        return False
    depth = 0
    for mark in _BRACKET.findall(_TOKEN.sub(lambda token: "" if token["text"] else token[0], text)):
        depth += 1 if mark in "([{" else -1
        if depth == 0:
            return False
    return True


def from_literal(text: str) -> Any:
    """Any repr of lists, dictionaries and objects, as JSON. None if it cannot be read."""
    if len(text) > MAX_LENGTH:
        return None
    try:
        source = _TOKEN.sub(_as_python, text.replace("}\n {", "}, {"))  # NumPy leaves out the commas.
        is_bare = re.match(r"\w+=", source)  # What `str` makes of a pydantic model: its fields, with no class.
        return storable(_value(ast.parse(f"Fields({source})" if is_bare else source, mode="eval").body))
    except SyntaxError, ValueError, RecursionError, MemoryError:
        return None


def _as_python(token: re.Match[str]) -> str:
    if token["stray"]:
        raise ValueError("the text has a quotation mark that is not closed")
    return token["text"] or token["member"] or ("None" if token["opaque"] else ", ")


def _value(node: ast.expr) -> Any:
    match node:
        case ast.Constant(value=str() | int() | float() as value):
            return value
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float() as value)):
            return -value
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return [_value(item) for item in items]
        case ast.Dict(keys=keys, values=values):
            return {str(_value(key)): _value(value) for key, value in zip(keys, values, strict=True) if key}
        case ast.Call(func=ast.Name(id="array"), args=[items_node]):
            return _value(items_node)
        case ast.Call(func=ast.Name(id=name), keywords=keywords):
            fields = {keyword.arg: _value(keyword.value) for keyword in keywords if keyword.arg}
            return fields | {"type": _TYPES[name]} if name in _TYPES else fields
    return None
