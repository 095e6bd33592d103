"""Turns a trace's fields or spans into the conversation that took place, and the built-in variables."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from judgestack_core.domain import messages
from judgestack_core.domain.conventions.reader import CONTENT_PREFIXES, METADATA_PREFIXES, read_step
from judgestack_core.domain.jsontext import as_text, is_blank, unwrap
from judgestack_core.domain.messages import Call, Message
from judgestack_core.domain.span import Span, Step
from judgestack_core.domain.times import iso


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
    inner = _inside_tools(spans, steps)
    exchanges = [
        (_asked(step), messages.read(step.output, "assistant") or _verbatim(step.output))
        for span_id, step in steps.items()
        if step.kind == "model" and span_id not in inner
    ]
    outer = _outer_step(fields, spans, steps)
    asked, answered = _asked(outer), messages.read(outer.output, "assistant")
    if not any(question or answer for question, answer in exchanges):
        # With no model call to go by, structured content is still better judged than ignored.
        asked, answered = asked or _verbatim(outer.input, "user"), answered or _verbatim(outer.output)
        exchanges = [(asked, answered)]
    turns = _merge([*question, *answer] for question, answer in exchanges)
    _add_tool_steps(turns, [step for step in steps.values() if step.kind == "tool"])
    last_asked, last_answered = exchanges[-1]
    user_message = _last_said(asked, "user") or _last_said(last_asked, "user") or _last_said(turns, "user")
    # A request that ends with the assistant's turn is a whole conversation only if there was no model call.
    response = _final_answer(answered) or _final_answer(last_answered) or (None if steps else _final_answer(asked))
    if response and response != _last_said(turns, "assistant"):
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
    turns: list[Message] = []
    for each in transcripts:
        starts = [position for position, turn in enumerate(each.turns) if turn.role == "user"]
        own = starts[-1] if starts else 0
        turns = _merge([turns, each.turns[:own]]) + each.turns[own:]
    last = transcripts[-1]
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


def _asked(step: Step) -> list[Message]:
    system = [Message("system", turn.content) for turn in messages.read(step.system, "system")]
    return system + messages.read(step.input, "user")


def _verbatim(value: Any, role: str = "assistant") -> list[Message]:
    structure = unwrap(value)
    is_empty_message = any(
        isinstance(item, dict) and not item.keys().isdisjoint({"role", "choices", "messages", "message", "args"})
        for item in (structure if isinstance(structure, list) else [structure])
    )
    return [] if is_blank(value) or structure in ([], {}) or is_empty_message else [Message(role, as_text(value))]


def _outer_step(fields: Mapping[str, Any], spans: Sequence[Span], steps: Mapping[str, Step]) -> Step:
    """What the application as a whole was asked and answered, if the trace says so."""
    ids = {span.id for span in spans}
    roots = (steps.get(span.id) for span in spans if span.parent_id not in ids)
    root = next((step for step in roots if step and step.kind == "other"), Step("other"))
    given = dict(fields)
    asked = messages.first_of(given, "input", "messages", "conversation", "user_message")
    answered = messages.first_of(given, "output", "agent_response")
    return Step(
        "other",
        root.input if asked is None else asked,
        root.output if answered is None else answered,
        given.get("system_prompt") or root.system,
    )


def _inside_tools(spans: Sequence[Span], steps: Mapping[str, Step]) -> set[str]:
    """The spans below a tool. A model that a tool calls is not talking to the user."""
    children = defaultdict(list)
    for span in spans:
        children[span.parent_id].append(span.id)
    inside: set[str] = set()
    waiting = [span_id for span_id, step in steps.items() if step.kind == "tool"]
    while waiting:
        below = [child for child in children[waiting.pop()] if child not in inside]
        inside.update(below)
        waiting += below
    has_outer_model = any(step.kind == "model" and span_id not in inside for span_id, step in steps.items())
    return inside if has_outer_model else set()


def _merge(histories: Iterable[list[Message]]) -> list[Message]:
    """Joins message lists that repeat each other, as each call of an agent repeats the calls before it."""
    merged: list[Message] = []
    kept: Counter[object] = Counter()
    for history in histories:
        seen: Counter[object] = Counter()
        for turn in history:
            calls = tuple(call.id or (call.name, as_text(call.arguments)) for call in turn.calls)
            signature = calls or (turn.role, turn.answers and turn.answers.id, as_text(turn.content))
            seen[signature] += 1
            if seen[signature] > kept[signature]:
                kept[signature] += 1
                merged.append(turn)
    return merged


def _add_tool_steps(turns: list[Message], tools: list[Step]) -> None:
    """Adds the calls and results that only the tools' own spans record, ahead of the final answer."""
    requested: dict[str | None, deque[Call]] = defaultdict(deque)
    for call in (call for turn in turns for call in turn.calls):
        requested[call.name].append(call)
    answered = {turn.answers.id or turn.answers.name for turn in turns if turn.answers}
    added: list[Message] = []
    for step in tools:
        candidates = requested[step.tool_name]
        known = next((call for call in candidates if call.id == step.call_id), candidates[0] if candidates else None)
        call = known or Call(step.call_id, step.tool_name, unwrap(step.input))
        if known:
            candidates.remove(known)
        else:
            added.append(Message("assistant", calls=[call]))
        if step.output is not None and not (known and answered & {call.id or call.name, call.name}):
            added.append(Message("tool", unwrap(step.output), answers=call))
    position = len(turns) - bool(_final_answer(turns))
    turns[position:position] = added


def _last_said(turns: Sequence[Message], role: str) -> str | None:
    return next((turn.content for turn in reversed(turns) if turn.role == role and turn.content), None)


def _final_answer(turns: Sequence[Message]) -> str | None:
    """Text that comes with a tool call is a remark on the way, not an answer."""
    return turns[-1].content if turns and turns[-1].role == "assistant" and not turns[-1].calls else None
