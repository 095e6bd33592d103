"""Turns a trace's fields or spans into the conversation that took place, and the built-in variables."""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from judgestack_core.domain.jsontext import as_text, is_blank, unwrap
from judgestack_core.domain.traces import columns, documents, messages
from judgestack_core.domain.traces.conventions import history
from judgestack_core.domain.traces.conventions.side_calls import Exchange, without_side_calls
from judgestack_core.domain.traces.conventions.tool_choice import forces_its_only_tool
from judgestack_core.domain.traces.gaps import CUT, best_of, gap_of
from judgestack_core.domain.traces.identity import model_in
from judgestack_core.domain.traces.message import Call, Message, final_answer, first_of, is_answer, last_said
from judgestack_core.domain.traces.outline import Outline, asked_of
from judgestack_core.domain.traces.span import Step

_ANSWER_TOOLS = ("final_result", "final_answer", "finalanswer", "json_tool_call", "set_model_response")
_RETRIEVAL_TOOLS = ("file_search",)
_PLAIN_FIELDS = frozenset({"id", "input", "output", "metadata", "name", "timestamp", "user_id", "session_id"})
_PROSE_START = re.compile(r"[^\W\d_][\w',!?]*+(?: (?!=)|\Z)")


@dataclass
class Transcript:
    turns: list[Message] = field(default_factory=list)
    user_message: str | None = None
    agent_response: str | None = None
    input: Any = None
    output: Any = None
    documents: list[str] | None = None
    error: str | None = None
    earlier_calls: Counter[object] = field(default_factory=Counter)
    """The calls that were made before `user_message`, by their signatures."""
    fault: Exception | None = None
    """What a reader raised. The rest is then empty."""
    model: str | None = None
    """The model of the last call that was not on the side."""

    @property
    def has_content(self) -> bool:
        return any(_says_something(turn) for turn in self.turns)

    @property
    def system_prompt(self) -> str | None:
        texts = dict.fromkeys(turn.content for turn in self.turns if turn.role == "system" and turn.content)
        return next(filter(gap_of, texts), None) or "\n\n".join(texts) or None

    @cached_property
    def conversation(self) -> list[dict[str, Any]] | None:
        return [_as_json(turn) for turn in self.turns] if self.has_content else None

    @cached_property
    def tool_calls(self) -> list[dict[str, Any]] | None:
        """Each call with its outcome, matched by id or, where the format has no ids, by name and order."""
        if not self.has_content:
            return None
        results: dict[str | None, deque[Message]] = defaultdict(deque)
        for turn in self.turns:
            if turn.answers:
                results[turn.answers.id or turn.answers.name].append(turn)
        listed, earlier = [], self.earlier_calls.copy()
        for call in (call for turn in self.turns for call in turn.calls):
            waiting = results[call.id or call.name] or results[call.name]
            outcome = _outcome(call, waiting.popleft() if waiting else None)
            signature = history.signature_of(call)
            earlier[signature] -= 1
            if earlier[signature] < 0:
                listed.append(_call_as_json(call) | outcome)
        return listed


def _says_something(turn: Message) -> bool:
    """With content switched off, instrumentations still record the names of tools, and their errors."""
    is_error = turn.answers is not None and turn.answers.error is not None
    return any(call.arguments for call in turn.calls) or not (is_blank(turn.content) or is_error)


def _outcome(call: Call, result: Message | None) -> dict[str, Any]:
    if error := call.error or (result and result.answers and result.answers.error):
        return {"result": None, "error": error}
    return {"result": result.content if result else None}


def _call_as_json(call: Call) -> dict[str, Any]:
    return {"id": call.id, "name": call.name, "arguments": call.arguments}


def _as_json(turn: Message) -> dict[str, Any]:
    written = {"role": turn.role, "content": turn.content}
    if turn.calls:
        written["tool_calls"] = [_call_as_json(call) for call in turn.calls]
    if turn.answers and turn.answers.id:
        written["tool_call_id"] = turn.answers.id
    if turn.answers and turn.answers.error:
        written["is_error"] = True
    return written


def of_trace(fields: Mapping[str, Any], outline: Outline) -> Transcript:
    return (not outline.spans and _of_plain_pair(fields)) or _of_any_trace(fields, outline)


def _of_plain_pair(fields: Mapping[str, Any]) -> Transcript | None:
    """A shortcut for the commonest trace: a question and an answer, as text that needs no reading."""
    question, answer = fields.get("input"), fields.get("output")
    if not (fields.keys() <= _PLAIN_FIELDS and _is_prose(question) and _is_prose(answer)):
        return None
    return Transcript([Message("user", question), Message("assistant", answer)], question, answer, question, answer)


def _is_prose(value: Any) -> bool:
    """Structure starts with a bracket, a quote or a name such as `AIMessage(`. Markup has tags or ends in a bracket."""
    return isinstance(value, str) and bool(_PROSE_START.match(value)) and "<" not in value and not value.endswith("]")


def _of_any_trace(fields: Mapping[str, Any], outline: Outline) -> Transcript:
    outer = _outer_step(fields, outline)
    asked, answered = asked_of(outer), messages.read(outer.output, "assistant")
    error = as_text(fields["error"]) if fields.get("error") else outline.error or messages.error_in(outer.output)
    exchanges = without_side_calls(outline.model_calls(), final_answer(answered))
    if not exchanges:
        # With no model call to go by, structured content is still better judged than ignored.
        asked = asked or messages.verbatim(outer.input, "user")
        answered = answered or messages.verbatim(outer.output, "assistant")
        is_forced = any(turn.calls for turn in (answered or asked)[-1:]) and forces_its_only_tool(outer.input, fields)
        exchanges = [Exchange(asked, _after(asked, answered), is_forced=is_forced, model=model_in(outer.input, {}))]
    history.align_ids([turn for each in exchanges for turn in (*each.asked, *each.answered)])
    turns = history.merge([[*each.asked, *each.answered] for each in exchanges])
    history.add_tool_steps(turns, outline.tools())
    last = exchanges[-1]
    # With no root to say how the run ended, a step that failed last is how it ended.
    error = error or (None if outline.has_root or answered else outline.last_error())
    response = _response(outer, answered, [] if error else last.answered)
    response = response or (None if error else _forced_answer(last, turns))
    if response and response.strip() != (last_said(turns, "assistant") or "").strip():
        turns.append(Message("assistant", response))
    if not response and not answered and not outline.has_model_calls:
        is_chat_log = not error and "output" not in fields and first_of(fields, *columns.CHAT) is not None
        asked = _up_to_last_answer(asked) if is_chat_log else asked
        response = final_answer(asked) or _answer_by_tool([call for turn in asked[-2:] for call in turn.calls])
    question = best_of(last_said(asked, "user"), last_said(last.asked, "user") or last_said(turns, "user"))
    told = Transcript(
        turns,
        question,
        response,
        input=_as_given(outer.input, question),
        output=_as_given(outer.output, response),
        error=error or (None if response else last.error or outline.last_error()),
        earlier_calls=_calls_before(question, asked, exchanges),
        model=next((each.model for each in reversed(exchanges) if each.model), None),
    )
    listed = first_of(fields, *columns.DOCUMENTS)
    told.documents = _documents(outline, told) if listed is None else documents.read(listed)
    return told


def _outer_step(fields: Mapping[str, Any], outline: Outline) -> Step:
    """What the application as a whole was asked and answered, if the trace says so."""
    root = outline.outer_step()
    asked, answered = columns.asked_in(fields), columns.answered_in(fields)
    return Step(
        "other",
        root.input if asked is None else asked,
        root.output if answered is None else answered,
        first_of(fields, *columns.SYSTEM) or root.system,
    )


def _after(asked: list[Message], answered: list[Message]) -> list[Message]:
    """A graph's final state starts with the messages that it was given."""
    given, whole = ([turn for turn in side if turn.role != "system"] for side in (asked, answered))
    return whole[len(given) :] if given and whole[: len(given)] == given else answered


def _up_to_last_answer(log: list[Message]) -> list[Message]:
    """A chat often ends on the user's goodbye."""
    answers = [position for position, turn in enumerate(log) if is_answer(turn)]
    exchange = log[: answers[-1] + 1] if answers and log[-1].role == "user" else log
    return exchange if last_said(exchange, "user") else log


def _response(outer: Step, answered: list[Message], by_model: list[Message]) -> str | None:
    """The run's own answer comes first, and then the last model call's."""
    output = unwrap(outer.output)
    if isinstance(output, dict) and output.get("structured_response"):
        return as_text(output["structured_response"])
    calls = [call for turn in (*answered[-2:], *by_model) for call in turn.calls]
    # Frameworks get a structured answer by offering a tool, and return its arguments as the run's output.
    if output and any(call.arguments == output for call in calls):
        return as_text(output)
    if said := best_of(final_answer(answered), final_answer(by_model)):
        return str(said)
    return _answer_by_tool(calls)


def _answer_by_tool(calls: list[Call]) -> str | None:
    for call in reversed(calls):
        if str(call.name).lower().startswith(_ANSWER_TOOLS) and call.arguments:
            is_wrapper = isinstance(call.arguments, dict) and len(call.arguments) == 1
            text = first_of(call.arguments, *columns.ANSWER, "result", "text") if is_wrapper else None
            return text if isinstance(text, str) else as_text(call.arguments)
    return None


def _forced_answer(last: Exchange, turns: list[Message]) -> str | None:
    """The arguments of a forced call that nothing was done with."""
    calls = turns[-1].calls if turns and last.is_forced else []
    if len(calls) != 1 or not calls[0].arguments:
        return None
    return as_text(calls[0].arguments) if isinstance(calls[0].arguments, dict | list) else CUT


def _as_given(given: Any, said: str | None) -> Any:
    """The run's own input or output, or else what was said."""
    return said if given is None or (gap_of(given) and said) else unwrap(given)


def _calls_before(question: str | None, asked: list[Message], exchanges: Sequence[Exchange]) -> Counter[object]:
    """The calls that a request holds as history. The first request's last question may be in a template's words."""
    earlier: Counter[object] = Counter()
    for number, request in enumerate([asked, *(each.asked for each in exchanges)]):
        users = [position for position, turn in enumerate(request) if turn.role == "user"]
        exact = [position for position in users if request[position].content == question]
        if starts := exact or (users if number < 2 else []):
            earlier |= Counter(history.signature_of(call) for turn in request[: starts[-1]] for call in turn.calls)
    return earlier


def _documents(outline: Outline, told: Transcript) -> list[str] | None:
    """What retrievers found, and what the search that a provider runs did."""
    found = outline.documents()
    if any(call.name in _RETRIEVAL_TOOLS for turn in told.turns for call in turn.calls):
        results = [call["result"] for call in told.tool_calls or () if call["name"] in _RETRIEVAL_TOOLS]
        return [*(found or ()), *documents.read(results)]
    return found


class SessionTranscript:
    """Joins a session's traces one by one. Each may repeat the conversation so far, or hold only its own turn."""

    def __init__(self) -> None:
        self._merged = history.Merged()
        self._documents: dict[str, None] | None = None
        self._last = Transcript()
        self._fault: Exception | None = None

    @property
    def turns(self) -> list[Message]:
        return self._merged.turns

    def add(self, each: Transcript) -> None:
        merged, turns = self._merged, self._merged.turns
        self._fault = self._fault or each.fault
        if each.turns or not turns:
            self._last = each
        if each.documents is not None:
            self._documents = self._documents or {}
            self._documents.update(dict.fromkeys(each.documents))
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

    def whole(self) -> Transcript:
        last, found = self._last, None if self._documents is None else list(self._documents)
        return Transcript(
            self._merged.turns,
            last.user_message,
            last.agent_response,
            last.input,
            last.output,
            found,
            last.error,
            fault=self._fault,
        )
