"""Spans, and what a convention reads from one."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import Field

from judgestack_core.domain import limits
from judgestack_core.domain.base import Record
from judgestack_core.domain.traces import gaps

Kind = Literal["llm", "tool", "retrieval", "agent", "other"]
_KINDS: dict[str, Kind] = {"tool": "tool", "agent": "agent", "retrieval": "retrieval", "retriever": "retrieval"}
_KINDS |= dict.fromkeys(("llm", "model", "generation", "chat_model"), "llm")


class Event(Record):
    """A span event, or a log record that belongs to a span."""

    span_id: str = ""
    name: str
    time: float = 0
    body: Any = None
    attributes: dict[str, Any] = Field(default_factory=dict)


class Span(Record):
    id: str
    parent_id: str | None = None
    name: str
    start: float = 0
    end: float | None = None
    error: str | None = None
    attributes: dict[str, Any] = Field(default_factory=dict)
    events: list[Event] | None = None
    remote_parent: bool | None = None
    dropped: int | None = None
    """How many attributes and events the exporter left out."""

    @property
    def is_root(self) -> bool:
        """A span whose parent is in another service is the root of what this one sends."""
        return not self.parent_id or bool(self.remote_parent)


@dataclass(slots=True)
class Step:
    """A span as a model call, a tool call, a retrieval or other work, with its content in any message format."""

    kind: Kind
    input: Any = None
    output: Any = None
    system: Any = None
    documents: Any = None
    """What was retrieved, where the span gives that apart from its output."""
    error: str | None = None
    tool_name: str | None = None
    call_id: str | None = None
    may_be_wrapper: bool = False
    """It is a tool only if no other step runs inside it."""
    is_check: bool = False
    """It is a guardrail or an evaluator, so the models it calls are not talking to the user."""


def kind_named(word: Any) -> Kind:
    """The kind that a tracing library's own word for a span means."""
    return _KINDS.get(str(word).strip('"').lower(), "other")


def nested(attributes: Mapping[str, Any], prefix: str) -> list[Any]:
    """Rebuilds the list that was flattened into keys such as `<prefix>.0.message.role`."""
    tree: dict[str, Any] = {}
    start = prefix + "."
    for key, value in attributes.items():
        if key.startswith(start):
            *parents, leaf = key[len(start) :].split(".", limits.JSON_DEPTH)
            branch = tree
            for parent in parents:
                if not isinstance(branch.get(parent), dict):
                    branch[parent] = {}
                branch = branch[parent]
            branch.setdefault(leaf, value)
    return list(_with_lists({key: value for key, value in tree.items() if _is_position(key)})) if tree else []


def listed(span: Span, items: list[Any]) -> Any:
    """A list that was spread over many attributes or events. If the exporter dropped some, it cannot be trusted."""
    return gaps.CUT if items and span.dropped else items


def _is_position(key: str) -> bool:
    return key.isdecimal() and len(key) < 10


def _with_lists(tree: Any) -> Any:
    if not isinstance(tree, dict):
        return tree
    if all(map(_is_position, tree)):
        return [_with_lists(tree[key]) for key in sorted(tree, key=int)]
    return {key: _with_lists(value) for key, value in tree.items()}
