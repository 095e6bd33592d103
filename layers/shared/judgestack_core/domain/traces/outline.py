"""The shape of a run: which spans wrap it all, which are its model calls, and what it retrieved."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property

from judgestack_core.domain.traces import documents, gaps, messages
from judgestack_core.domain.traces.conventions.cuts import with_cuts_marked
from judgestack_core.domain.traces.conventions.reader import read_step
from judgestack_core.domain.traces.conventions.side_calls import Exchange, inner_spans
from judgestack_core.domain.traces.conventions.tool_choice import forces_its_only_tool
from judgestack_core.domain.traces.identity import model_in
from judgestack_core.domain.traces.message import Message, first_of
from judgestack_core.domain.traces.span import Kind, Span, Step

_HTTP_STATUS = ("http.response.status_code", "http.status_code")


class Outline:
    def __init__(self, spans: Sequence[Span]) -> None:
        """`spans` are in the order of their starts."""
        self.spans = with_cuts_marked(spans)
        self.steps = {span.id: step for span in self.spans if (step := read_step(span))}
        ids = {span.id for span in spans}
        self._children: dict[str | None, list[Span]] = defaultdict(list)
        for span in self.spans:
            self._children[span.parent_id if span.parent_id in ids else None].append(span)
        for span_id, step in self.steps.items():
            if step.may_be_wrapper and span_id in self._children:
                step.kind = "other"

    @property
    def has_root(self) -> bool:
        return any(span.is_root for span in self.spans)

    @property
    def has_model_calls(self) -> bool:
        return any(step.kind == "llm" for step in self.steps.values())

    @property
    def tops(self) -> list[Span]:
        """The spans whose parent, if they have one, has not come."""
        return self._children[None]

    @cached_property
    def by_id(self) -> dict[str, Span]:
        return {span.id: span for span in self.spans}

    def with_descendants(self, top: Span) -> list[Span]:
        """In the order of their starts, with `top` made the root."""
        found = [top.model_copy(update={"parent_id": None})]
        for span in found:
            found += [child for child in self._children.get(span.id, ()) if child.id != top.id]
        return sorted(found, key=lambda span: (span.start, span.end or 0))

    def repeats_its_parent(self, span: Span) -> bool:
        """A framework may record one retrieval twice, one inside the other, and the inner one less readably."""
        parent = self.by_id.get(span.parent_id or "")
        if parent is None or not self.kind_of(span) == self.kind_of(parent) == "retrieval":
            return False
        step, inner = (
            self.steps[parent.id],
            [each for each in self._children[parent.id] if self.kind_of(each) == "retrieval"],
        )
        return len(inner) == 1 and bool(documents.read(step.documents or step.output))

    def kind_of(self, span: Span) -> Kind:
        return self.steps[span.id].kind if span.id in self.steps else "other"

    @cached_property
    def outermost_first(self) -> list[Span]:
        ordered = list(self.tops)
        for span in ordered:
            ordered += self._children.get(span.id, ())
        return ordered

    @cached_property
    def wrappers(self) -> list[Span]:
        """The spans that hold all of the run, outermost first. A root such as an HTTP request's says nothing itself."""
        holders: set[str | None] = set()
        for span in reversed(self.outermost_first):
            step = self.steps.get(span.id)
            if span.id in holders or (step and (step.input or step.output or step.kind in ("llm", "tool"))):
                holders |= {span.id, span.parent_id}
        chain: list[Span] = []
        level = self.tops
        while len(inner := [span for span in level if span.id in holders]) == 1:
            chain += inner
            level = self._children.get(inner[0].id, [])
        roots = [span for span in self.tops if span.is_root]
        return chain or (roots if len(roots) == 1 else [])

    @property
    def error(self) -> str | None:
        """The error that the run as a whole ended in. Of several, the outermost that says what happened."""
        errors = [span.error for span in self.wrappers if span.error]
        statuses = (str(first_of(span.attributes, *_HTTP_STATUS)) for span in self.wrappers if span.is_root)
        errors += [f"HTTP {status}" for status in statuses if status.startswith("5")]
        return next((error for error in errors if error != "error"), errors[0] if errors else None)

    def outer_step(self) -> Step:
        """What the run as a whole was asked and answered, if a span says so. No answer gets out past an error."""
        if not self.wrappers and not self.has_model_calls:
            listed = [step for span in self.tops if (step := self.steps.get(span.id)) and _may_be_outer(step)]
            return Step("other", listed[0].input, listed[-1].output) if listed else Step("other")
        outer, has_failed = Step("other"), False
        for span in self.wrappers:
            step = self.steps.get(span.id)
            if step and _may_be_outer(step):
                outer.input, outer.system = outer.input or step.input, outer.system or step.system
                outer.output = outer.output or (None if has_failed else step.output)
                if not self.has_model_calls and (step.input or step.output):
                    break
            has_failed |= span.error is not None
        return outer

    def is_work(self, span: Span) -> bool:
        """Whether the span is a model call, a tool or a retrieval."""
        return span.id in self.steps and self.steps[span.id].kind in ("llm", "tool", "retrieval")

    def tools(self) -> list[Step]:
        return [step for step in self.steps.values() if step.kind == "tool"]

    def last_error(self) -> str | None:
        """The error of the last model call, tool or retrieval, if it failed."""
        work = [span for span in self.spans if self.is_work(span)]
        return work[-1].error if work else None

    def documents(self) -> list[str] | None:
        """None if nothing was looked for. A retriever inside another repeats it, often less readably."""
        found: dict[str, list[str]] = {}
        covered: set[str | None] = set()
        for span in self.outermost_first:
            step = self.steps.get(span.id)
            if span.parent_id in covered:
                covered.add(span.id)
            elif step and (step.kind == "retrieval" or step.documents):
                found[span.id] = documents.read(step.documents or step.output)
                covered |= {span.id} if found[span.id] else set()
        texts = (text for span in self.spans for text in found.get(span.id, ()))
        return list(dict.fromkeys(texts)) if found else None

    def model_calls(self) -> list[Exchange]:
        """Each once, though a framework and the provider's SDK may both record it, one inside the other."""
        inner = inner_spans(self.spans, self.steps)
        texts: dict[str, str] = {}
        exchanges = {
            span.id: _exchange(span, step, texts)
            for span in self.spans
            if (step := self.steps.get(span.id)) and step.kind == "llm" and span.id not in inner
        }
        # Anthropic's SDK adds a span of its own, without content, below the instrumentation's.
        last_id = next(reversed(exchanges), "")
        exchanges = {span_id: each for span_id, each in exchanges.items() if each.asked or each.answered or each.error}
        is_answer_lost = bool(exchanges) and self._follows(last_id, exchanges)
        for span_id in list(self._repeats(exchanges)):
            del exchanges[span_id]
        lost = [Exchange([], [Message("assistant", gaps.NOT_RECORDED)])] if is_answer_lost else []
        return [*exchanges.values(), *lost]

    def _follows(self, span_id: str, others: Collection[str]) -> bool:
        """Whether the span began once the others had ended, and so is no second record of one of them."""
        start = next(span.start for span in self.spans if span.id == span_id)
        return span_id not in others and all(span.end and span.end <= start for span in self.spans if span.id in others)

    def _repeats(self, exchanges: dict[str, Exchange]) -> Iterator[str]:
        """A call that holds several is their wrapper. Of two records of one call, the less complete is the repeat."""
        below: dict[str | None, list[str]] = defaultdict(list)
        for span in reversed(self.outermost_first):
            kept = below.pop(span.id, [])
            if span.id in exchanges:
                is_better = len(kept) == 1 and _detail(exchanges[span.id]) > _detail(exchanges[kept[0]])
                if is_better or not kept:
                    yield from kept
                    kept = [span.id]
                else:
                    yield span.id
            below[span.parent_id] += kept[:2]


def _may_be_outer(step: Step) -> bool:
    return step.kind in ("agent", "other") and not step.is_check


def _detail(exchange: Exchange) -> tuple[bool, int]:
    return bool(exchange.answered), len({turn.role for turn in exchange.asked})


def _exchange(span: Span, step: Step, texts: dict[str, str]) -> Exchange:
    """`texts` lets each call's history share the strings of the calls before."""
    asked = asked_of(step)
    for turn in asked:
        if isinstance(turn.content, str):
            turn.content = texts.setdefault(turn.content, turn.content)
    answered = messages.read(step.output, "assistant") or messages.verbatim(step.output, "assistant")
    is_forced = bool(answered and answered[-1].calls) and forces_its_only_tool(step.input, span.attributes)
    model = model_in(step.input if isinstance(step.input, dict) else None, span.attributes)
    return Exchange(asked, answered, span.name, step.error or messages.error_in(step.output), is_forced, model)


def asked_of(step: Step) -> list[Message]:
    asked = messages.read(step.input, "user")
    system = messages.as_instructions(messages.read(step.system, "system"))
    said = {turn.content for turn in asked if turn.role == "system"} if system else ()
    return [turn for turn in system if turn.content not in said] + asked
