"""Tells the model calls that talk to the user from those on the side: guardrails, titles and the insides of tools."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from judgestack_core.domain.jsontext import unwrap
from judgestack_core.domain.traces.message import Message, final_answer
from judgestack_core.domain.traces.span import Span, Step

_RULINGS = ("safe", "unsafe", "pass", "fail", "allow", "allowed", "block", "blocked", "flagged")
_YES_OR_NO = ("yes", "no", "true", "false")
_CHAT = r"(conversation|chat|thread|dialog(ue)?|exchange|session)\b"
_CHAT_CHORE = re.compile(
    rf"\b(title|name|tags?) (for|of|to) (this|the|a)( \w+)? {_CHAT}"
    rf"|\b(write|generate|create|make|produce|extend) (an?|the)( \w+)? summary of (this|the)( \w+)? {_CHAT}"
    rf"|\b(title|name|summari[sz]e|categori[sz]e|tag) (this|the)( \w+)? {_CHAT}|\b{_CHAT} title\b",
    re.IGNORECASE,
)
_TITLE = re.compile(
    r"\b(write|generate|create|give|make|suggest|produce|return|provide)\b[^.\n]{0,40}"
    r"\b(titles?|follow-?up questions)\b"
    r"|\btitle (generat|this|for)|^title\b",
    re.IGNORECASE,
)
_SUMMARY = re.compile(r"\bsummar(y|i[sz]e)\b", re.IGNORECASE)
_SENTENCE_END = re.compile(r"[.!\n]")


class Exchange(NamedTuple):
    """One model call."""

    asked: list[Message]
    answered: list[Message]
    name: str = ""
    error: str | None = None
    is_forced: bool = False
    """Whether the model was made to answer through a tool."""
    model: str | None = None


def inner_spans(spans: Sequence[Span], steps: Mapping[str, Step]) -> set[str]:
    """The spans below a tool, a retrieval or a check, unless every model call is there."""
    children = defaultdict(list)
    for span in spans:
        children[span.parent_id].append(span.id)
    inside: set[str] = set()
    waiting = [span_id for span_id, step in steps.items() if step.kind in ("tool", "retrieval") or step.is_check]
    while waiting:
        below = [child for child in children[waiting.pop()] if child not in inside]
        inside.update(below)
        waiting += below
    has_outer_model = any(step.kind == "llm" and span_id not in inside for span_id, step in steps.items())
    return inside if has_outer_model else set()


def without_side_calls(exchanges: list[Exchange], response: str | None) -> list[Exchange]:
    """Drops the side calls that no span marks as such. `response` is the application's own, if the trace has it."""
    answers = [final_answer(each.answered) for each in exchanges]
    last = len(exchanges) - 1
    source = max((position for position, answer in enumerate(answers) if response and answer == response), default=None)
    chores = _chores(exchanges) if last else set()

    def is_side_call(position: int) -> bool:
        asked, answered, *_ = exchanges[position]
        if position == source or any(turn.calls for turn in answered):
            return False
        if position in chores:
            return True
        if any(turn.calls or turn.answers for turn in asked):
            return False
        if source is not None and position > source:
            return True
        stands_alone = all(turn.role != "assistant" for turn in asked)
        return stands_alone and _is_ruling(answers[position] or "", is_last=position == last)

    return [each for position, each in enumerate(exchanges) if not is_side_call(position)] or exchanges


def _chores(exchanges: list[Exchange]) -> set[int]:
    """The calls that ask for a title, a summary of the chat or the like, in words that no call before them had."""
    found, seen = set[int](), set[str]()
    answers: list[str] = []
    for position, each in enumerate(exchanges):
        new = [turn for turn in each.asked if turn.role in ("system", "user") and turn.content not in seen]
        texts = [turn.content for turn in new if turn.content]
        name = each.name.replace("_", " ")
        words = " ".join([name, *(f"{text[:300]} {text[-300:]}" for text in texts)])
        if _has_chore_word(words):
            request = " ".join([name, *map(_request_in, new)])
            is_on_answer = bool(answers) and any(answers[-1] in str(turn.content) for turn in each.asked)
            if _CHAT_CHORE.search(words) or (answers and _is_chore_on(request, is_on_answer, exchanges[0])):
                found.add(position)
                continue
        seen.update(texts)
        answers += filter(None, [final_answer(each.answered)])
    return found


def _has_chore_word(text: str) -> bool:
    """Spares most calls the patterns, which take far longer."""
    lowered = text.lower()
    return any(word in lowered for word in ("title", "name", "tag", "summar", "categori", "follow"))


def _request_in(turn: Message) -> str:
    """A system prompt that is for a chore says so first. Later on, such words are part of how to answer the user."""
    text = turn.content or ""
    return _SENTENCE_END.split(text[:300].strip())[0] if turn.role == "system" else f"{text[:300]} {text[-300:]}"


def _is_chore_on(words: str, is_on_answer: bool, first: Exchange) -> bool:
    """A title or a summary is the point of a run that began by speaking of one."""
    asked = _TITLE.search(words) or (is_on_answer and _SUMMARY.search(words))
    began_with = " ".join(str(turn.content)[:2000] for turn in first.asked if turn.role == "user")
    return bool(asked) and not (_TITLE.search(began_with) or _SUMMARY.search(began_with))


def _is_ruling(answer: str, *, is_last: bool) -> bool:
    """A word such as "safe", or a flag with at most a reason and a score. A last "yes" may well be the real answer."""
    structure = unwrap(answer)
    if isinstance(structure, dict):
        return len(structure) <= 3 and any(isinstance(value, bool) for value in structure.values())
    word = answer.strip().partition("\n")[0].rstrip(".").lower()
    return word in _RULINGS or (word in _YES_OR_NO and not is_last)
