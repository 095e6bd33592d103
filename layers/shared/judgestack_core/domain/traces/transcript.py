"""Turns a trace's fields or spans into the conversation that took place, and the built-in variables."""

from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from judgestack_core.domain.jsontext import as_text, is_blank, unwrap
from judgestack_core.domain.times import iso
from judgestack_core.domain.traces import messages
from judgestack_core.domain.traces.conventions import history
from judgestack_core.domain.traces.conventions.reader import CONTENT_PREFIXES, METADATA_PREFIXES, read_step
from judgestack_core.domain.traces.conventions.side_calls import Exchange, inner_spans, without_side_calls
from judgestack_core.domain.traces.messages import Call, Message, final_answer, last_said
from judgestack_core.domain.traces.span import Span, Step


@dataclass
class Transcript:
    turns: list[Message] = field(default_factory=list)
    user_message: str | None = None
    agent_response: str | None = None
    input: Any = None
    output: Any = None

    @property
    def has_content(self) -> bool:
        return any(not is_blank(turn.content) for turn in self.turns)

    @property
    def system_prompt(self) -> str | None:
        return (
            "\n\n".join(dict.fromkeys(turn.content for turn in self.turns if turn.role == "system" and turn.content))
            or None
        )

    @cached_property
    def conversation(self) -> list[dict[str, Any]] | None:
        return [_as_json(turn) for turn in self.turns] if self.has_content else None

    @cached_property
    def tool_calls(self) -> list[dict[str, Any]] | None:
        """Each call with its result, matched by id or, where the format has no ids, by name and order."""
        if not self.has_content:
            return None
        results: dict[str | None, deque[Any]] = defaultdict(deque)
        for turn in self.turns:
            if turn.answers:
                results[turn.answers.id or turn.answers.name].append(turn.content)
        listed = []
        for call in (call for turn in self.turns for call in turn.calls):
            waiting = results[call.id or call.name] or results[call.name]
            listed.append(_call_as_json(call) | {"result": waiting.popleft() if waiting else None})
        return listed


def _call_as_json(call: Call) -> dict[str, Any]:
    return {"id": call.id, "name": call.name, "arguments": call.arguments}


def _as_json(turn: Message) -> dict[str, Any]:
    written = {"role": turn.role, "content": turn.content}
    if turn.calls:
        written["tool_calls"] = [_call_as_json(call) for call in turn.calls]
    if turn.answers and turn.answers.id:
        written["tool_call_id"] = turn.answers.id
    return written


def of_trace(fields: Mapping[str, Any], spans: Sequence[Span]) -> Transcript:
    steps = {span.id: step for span in spans if (step := read_step(span))}
    parents = {span.parent_id for span in spans}
    for span_id in parents.intersection(steps):
        if span_id and steps[span_id].may_be_wrapper:
            steps[span_id].kind = "other"
    outer = _outer_step(fields, spans, steps)
    asked, answered = _asked(outer), messages.read(outer.output, "assistant")
    exchanges = without_side_calls(_model_calls(spans, steps), final_answer(answered))
    if not exchanges:
        # With no model call to go by, structured content is still better judged than ignored.
        asked, answered = asked or _verbatim(outer.input, "user"), answered or _verbatim(outer.output)
        exchanges = [Exchange(asked, _after(asked, answered))]
    history.align_ids([turn for question, answer in exchanges for turn in (*question, *answer)])
    turns = history.merge([*question, *answer] for question, answer in exchanges)
    history.add_tool_steps(turns, [step for step in steps.values() if step.kind == "tool"])
    last = exchanges[-1]
    user_message = last_said(asked, "user") or last_said(last.asked, "user") or last_said(turns, "user")
    response = final_answer(answered) or final_answer(last.answered) or _answer_by_tool(last.answered, outer.output)
    if not response and not last.answered and all(step.kind != "model" for step in steps.values()):
        # A request that ends with the assistant's turn is a whole conversation only if there was no model call.
        response = final_answer(asked)
    if response and response != last_said(turns, "assistant"):
        turns.append(Message("assistant", response))
    return Transcript(
        turns,
        user_message,
        response,
        input=user_message if outer.input is None else unwrap(outer.input),
        output=response if outer.output is None else unwrap(outer.output),
    )


def of_session(transcripts: Sequence[Transcript]) -> Transcript:
    """Each trace may repeat the conversation so far, or hold only its own turn."""
    merged = history.Merged()
    turns = merged.turns
    said = [each for each in transcripts if each.turns] or transcripts
    for each in said:
        starts = [position for position, turn in enumerate(each.turns) if turn.role == "user"]
        own = starts[-1] if starts else sum(turn.role == "system" for turn in each.turns)
        question = last_said(each.turns, "user")
        if question and question == last_said(turns, "user") and not final_answer(turns):
            # The same turn goes on: its tools ran between two traces, or it is being tried again.
            ongoing = next(position for position in reversed(range(len(turns))) if turns[position].role == "user")
            merged.replace_from(ongoing, history.merge([turns[ongoing:], each.turns[own:]]))
        else:
            merged.merge(each.turns[:own])
            merged.replace_from(len(turns), each.turns[own:])
    last = said[-1]
    return Transcript(turns, last.user_message, last.agent_response, last.input, last.output)


def describe(span: Span) -> dict[str, Any]:
    step = read_step(span) or Step("other")
    times = {"start": iso(span.start), "end": span.end and iso(span.end)}
    content = {"kind": step.kind, "input": unwrap(step.input), "output": unwrap(step.output), "error": span.error}
    attributes = {key: value for key, value in span.attributes.items() if not key.startswith(CONTENT_PREFIXES)}
    return {"id": span.id, "parent_id": span.parent_id, "name": span.name, **times, **content, "attributes": attributes}


def metadata_of(root: Span) -> dict[str, Any]:
    """A root span's attributes, with the user's own metadata also under its plain names."""
    metadata = {key: value for key, value in root.attributes.items() if not key.startswith(CONTENT_PREFIXES)}
    for key, value in root.attributes.items():
        for prefix in METADATA_PREFIXES:
            if key == prefix and isinstance(whole := unwrap(value), dict):
                metadata |= whole
            elif key.startswith(prefix + "."):
                metadata[key[len(prefix) + 1 :]] = value
    return metadata


def _model_calls(spans: Sequence[Span], steps: Mapping[str, Step]) -> list[Exchange]:
    inner = inner_spans(spans, steps)
    exchanges = (
        Exchange(_asked(step), messages.read(step.output, "assistant") or _verbatim(step.output))
        for span_id, step in steps.items()
        if step.kind == "model" and span_id not in inner
    )
    # Anthropic's SDK adds a span of its own, without content, below the instrumentation's.
    return [each for each in exchanges if each.asked or each.answered]


def _asked(step: Step) -> list[Message]:
    asked = messages.read(step.input, "user")
    system = messages.as_instructions(messages.read(step.system, "system"))
    return [turn for turn in system if turn not in asked] + asked


def _after(asked: list[Message], answered: list[Message]) -> list[Message]:
    """A graph's final state starts with the messages that it was given."""
    given, whole = ([turn for turn in side if turn.role != "system"] for side in (asked, answered))
    return whole[len(given) :] if given and whole[: len(given)] == given else answered


def _answer_by_tool(answered: list[Message], output: Any) -> str | None:
    """Frameworks get a structured answer by offering a tool, and return its arguments as the run's output."""
    output = unwrap(output)
    if isinstance(output, dict):
        output = output.get("structured_response", output)
    is_answer = output and any(call.arguments == output for turn in answered for call in turn.calls)
    return as_text(output) if is_answer else None


def _verbatim(value: Any, role: str = "assistant") -> list[Message]:
    structure = unwrap(value)
    is_empty_message = any(
        isinstance(item, dict) and not item.keys().isdisjoint({"role", "choices", "messages", "message", "args"})
        for item in (structure if isinstance(structure, list) else [structure])
    )
    return [] if is_blank(value) or structure in ([], {}) or is_empty_message else [Message(role, as_text(value))]


def _outer_step(fields: Mapping[str, Any], spans: Sequence[Span], steps: Mapping[str, Step]) -> Step:
    """What the application as a whole was asked and answered, if the trace says so."""
    root = _root_step(spans, steps)
    given = dict(fields)
    asked = messages.first_of(given, "messages", "input", "conversation", "user_message")
    answered = messages.first_of(given, "output", "agent_response")
    return Step(
        "other",
        root.input if asked is None else asked,
        root.output if answered is None else answered,
        given.get("system_prompt") or root.system,
    )


def _root_step(spans: Sequence[Span], steps: Mapping[str, Step]) -> Step:
    ids = {span.id for span in spans}
    children = defaultdict(list)
    for span in spans:
        children[span.parent_id if span.parent_id in ids else None].append(span.id)
    candidates = list(children[None])
    if len(candidates) == 1 and any(step.kind == "model" for step in steps.values()):
        # A root such as an HTTP request's says nothing itself, and the run is its only child.
        while len(below := children.pop(candidates[-1], [])) == 1:
            candidates += below
    others = [step for span_id in candidates if (step := steps.get(span_id)) and step.kind == "other"]
    return next((step for step in others if step.input or step.output), others[0] if others else Step("other"))
