"""Tells the model calls that talk to the user from those on the side: guardrails, titles and the insides of tools."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from judgestack_core.domain.jsontext import unwrap
from judgestack_core.domain.traces.messages import Message, final_answer
from judgestack_core.domain.traces.span import Span, Step

_RULINGS = ("safe", "unsafe", "pass", "fail", "allow", "allowed", "block", "blocked", "flagged")
_YES_OR_NO = ("yes", "no", "true", "false")


class Exchange(NamedTuple):
    """One model call."""

    asked: list[Message]
    answered: list[Message]


def inner_spans(spans: Sequence[Span], steps: Mapping[str, Step]) -> set[str]:
    """The spans below a tool or a check, unless every model call is there."""
    children = defaultdict(list)
    for span in spans:
        children[span.parent_id].append(span.id)
    inside: set[str] = set()
    waiting = [span_id for span_id, step in steps.items() if step.kind == "tool" or step.is_check]
    while waiting:
        below = [child for child in children[waiting.pop()] if child not in inside]
        inside.update(below)
        waiting += below
    has_outer_model = any(step.kind == "model" and span_id not in inside for span_id, step in steps.items())
    return inside if has_outer_model else set()


def without_side_calls(exchanges: list[Exchange], response: str | None) -> list[Exchange]:
    """Drops the side calls that no span marks as such. `response` is the application's own, if the trace has it."""
    answers = [final_answer(each.answered) for each in exchanges]
    last = len(exchanges) - 1
    source = max((position for position, answer in enumerate(answers) if response and answer == response), default=None)

    def is_side_call(position: int) -> bool:
        asked, answered = exchanges[position]
        if position == source or any(turn.calls or turn.answers for turn in (*asked, *answered)):
            return False
        if source is not None and position > source:
            return True
        stands_alone = all(turn.role != "assistant" for turn in asked)
        return stands_alone and _is_ruling(answers[position] or "", is_last=position == last)

    return [each for position, each in enumerate(exchanges) if not is_side_call(position)] or exchanges


def _is_ruling(answer: str, *, is_last: bool) -> bool:
    """A word such as "safe", or a flag with at most a reason and a score. A last "yes" may well be the real answer."""
    structure = unwrap(answer)
    if isinstance(structure, dict):
        return len(structure) <= 3 and any(isinstance(value, bool) for value in structure.values())
    word = answer.strip().partition("\n")[0].rstrip(".").lower()
    return word in _RULINGS or (word in _YES_OR_NO and not is_last)
