"""A trace's spans as a tree that a page can hold, each with its verdicts."""

from collections import defaultdict
from typing import Any, NamedTuple

from judgestack_core.api.traces import TraceView
from judgestack_core.api.verdicts import Verdict

MAX_SPANS = 500
MAX_DEPTH = 12
PAGE_CHARACTERS = 400_000


class Node(NamedTuple):
    span: dict[str, Any]
    verdicts: list[Verdict]
    children: list[Node]


class Tree(NamedTuple):
    roots: list[Node]
    left_out: int
    characters: int
    """How much of each of a span's fields is shown."""


def of_trace(trace: TraceView) -> Tree:
    """Of too many spans, those with verdicts are kept first. A span whose parent is not above it becomes a root."""
    verdicts: dict[str | None, list[Verdict]] = defaultdict(list)
    for verdict in trace.verdicts:
        verdicts[verdict.span_id].append(verdict)
    kept = {span["id"] for span in sorted(trace.spans, key=lambda span: span["id"] not in verdicts)[:MAX_SPANS]}
    nodes = {span["id"]: Node(span, verdicts[span["id"]], []) for span in trace.spans if span["id"] in kept}
    roots: list[Node] = []
    for node in nodes.values():
        above = _ancestors(node, nodes)
        (above[-MAX_DEPTH:][0].children if above else roots).append(node)
    return Tree(roots, len(trace.spans) - len(nodes), PAGE_CHARACTERS // max(len(nodes), 1))


def _ancestors(node: Node, nodes: dict[str, Node]) -> list[Node]:
    """The nearest first. None at all, if they form a ring."""
    found: dict[str, Node] = {}
    while (parent_id := node.span["parent_id"]) in nodes:
        if parent_id in found:
            return []
        node = found[parent_id] = nodes[parent_id]
    return list(found.values())
