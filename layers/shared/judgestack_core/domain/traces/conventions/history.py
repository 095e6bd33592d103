"""Joins the overlapping, and not quite agreeing, records of a run into one list of messages."""

import re
from collections import Counter, defaultdict
from collections.abc import Container, Sequence
from dataclasses import replace
from itertools import compress

from judgestack_core.domain.jsontext import as_text
from judgestack_core.domain.traces.calls import tool_arguments, tool_result
from judgestack_core.domain.traces.message import Call, Message, final_answer
from judgestack_core.domain.traces.span import Step


class Merged:
    """A list of messages that grows by lists which repeat it, as each call of an agent repeats the calls before."""

    def __init__(self) -> None:
        self.turns: list[Message] = []
        self._kept: Counter[object] = Counter()

    def merge(self, history: Sequence[Message]) -> None:
        """Adds the messages that are not there yet. One that is said twice in `history` is there twice."""
        seen: Counter[object] = Counter()

        def is_new(signature: object) -> bool:
            seen[signature] += 1
            if seen[signature] <= self._kept[signature]:
                return False
            self._kept[signature] += 1
            return True

        for turn in history:
            new = list(map(is_new, _signatures(turn)))
            if any(new):
                self.turns.append(replace(turn, calls=list(compress(turn.calls, new))) if turn.calls else turn)

    def replace_from(self, position: int, turns: Sequence[Message]) -> None:
        self._kept.subtract(signature for turn in self.turns[position:] for signature in _signatures(turn))
        self._kept.update(signature for turn in turns for signature in _signatures(turn))
        self.turns[position:] = turns


def _signatures(turn: Message) -> list[object]:
    """Calls made together may be repeated one by one, so each is counted alone."""
    if turn.calls:
        return list(map(signature_of, turn.calls))
    return [(turn.role, turn.answers and turn.answers.id, as_text(turn.content))]


def signature_of(call: Call) -> object:
    return call.id or (call.name, as_text(call.arguments))


def merge(histories: Sequence[Sequence[Message]]) -> list[Message]:
    if len(histories) == 1:
        return list(histories[0])
    merged = Merged()
    for history in histories:
        merged.merge(history)
    return merged.turns


def align_ids(turns: Sequence[Message]) -> None:
    """Pairs calls with the results that follow them, by order, where their ids disagree or a result has none.

    A call in the Responses API has two ids, and OpenLLMetry records the one that results do not use."""
    rounds: list[tuple[list[Call], list[Call]]] = []
    for turn in turns:
        if turn.answers and rounds:
            rounds[-1][1].append(turn.answers)
        elif turn.role != "system":
            rounds.append((turn.calls, []))
    renamed: dict[str | None, str] = {}
    for calls, results in rounds:
        shared = {call.id for call in calls} & {result.id for result in results} - {None}
        calls_left, results_left = ([each for each in side if each.id not in shared] for side in (calls, results))
        if len(calls_left) != len(results_left):
            continue
        for call, result in zip(calls_left, results_left, strict=True):
            if call.id and result.id and result.name in (None, call.name):
                renamed[call.id] = result.id
            elif not (result.id or result.name):
                result.id, result.name = call.id, call.name
    for turn in turns:
        for call in turn.calls:
            call.id = renamed.get(call.id, call.id)


def add_tool_steps(turns: list[Message], tools: Sequence[Step]) -> None:
    """Adds the calls and results that only the tools' own spans record, ahead of the final answer."""
    requested: dict[str | None, list[Call]] = defaultdict(list)
    for call in (call for turn in turns for call in turn.calls):
        requested[call.name].append(call)
    answered = {turn.answers.id or turn.answers.name for turn in turns if turn.answers}
    added: list[Message] = []
    # Latest first, because the earliest calls may be history from before this trace.
    for step in reversed(tools):
        ran = Call(step.call_id, _tool_name(step, requested), tool_arguments(step.input))
        known = _take(requested[ran.name], ran)
        call = known or ran
        call.error = step.error or call.error
        outcome = step.error if step.output is None else tool_result(step.output)
        if outcome is not None and not (known and answered & {call.id or call.name, call.name}):
            added.append(Message("tool", outcome, answers=call))
        if not known:
            added.append(Message("assistant", calls=[call]))
    position = len(turns) - bool(final_answer(turns))
    turns[position:position] = reversed(added)


def _tool_name(step: Step, requested: Container[str | None]) -> str | None:
    """A span's name may have words before the tool's, as `running tool: search` does."""
    last_word = re.split(r"[ :.]", step.tool_name or "")[-1]
    return last_word if step.tool_name not in requested and last_word in requested else step.tool_name


def _take(requested: list[Call], ran: Call) -> Call | None:
    """Tools that run at once start in any order, and many of their spans have no call id."""

    def fit(position: int) -> tuple[bool, bool, int]:
        call = requested[position]
        return bool(ran.id) and call.id == ran.id, call.arguments == ran.arguments, position

    # Looking no further back keeps a trace with thousands of calls from taking quadratic time.
    recent = range(len(requested))[-100:]
    return requested.pop(max(recent, key=fit)) if requested else None
