"""Reads the text of retrieved documents, from what any retriever returns."""

from typing import Any

from judgestack_core.domain.jsontext import as_text, is_blank, unwrap
from judgestack_core.domain.traces import gaps
from judgestack_core.domain.traces.message import first_of

_LIST_KEYS = ("documents", "docs", "nodes", "results", "retrievalResults", "matches", "chunks", "output", "outputs")
_TEXT_KEYS = ("page_content", "pageContent", "content", "text", "document.content", "document", "chunk", "snippet")
_WRAPPER_KEYS = ("kwargs", "node", "payload")
_NOT_TEXT = frozenset({"id", "score", "distance", "metadata", "source", "source_id"})


def read(value: Any) -> list[str]:
    value = unwrap(value)
    if isinstance(value, list):
        return [text for item in value for text in read(item)]
    if not isinstance(value, dict):
        return [] if is_blank(value) else [as_text(value)]
    inner = first_of(value, *_TEXT_KEYS)
    if isinstance(inner, str):
        return [inner] if inner.strip() else []
    inner = first_of(value, *_LIST_KEYS, *_WRAPPER_KEYS, *_TEXT_KEYS)
    if inner is not None:
        return read(inner)
    if not value:
        return []
    is_reference = value.keys() <= _NOT_TEXT and not value.get("metadata")
    return [gaps.NOT_RECORDED if is_reference else as_text(value)]
