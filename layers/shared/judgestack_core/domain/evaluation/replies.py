"""Reads a verdict from a model's reply. Whatever is not plainly one verdict is an error."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from judgestack_core.domain.evaluation.verdict import Answer
from judgestack_core.domain.jsontext import storable
from judgestack_core.domain.judges.letters import letters_of
from judgestack_core.domain.judges.verdict_types import BadAnswer, VerdictType

MAX_REPLY_CHARACTERS = 200_000
MAX_REASON_CHARACTERS = 8_000
MAX_BROKEN_OBJECTS = 20
MAX_VERDICTS = 20

_THINKING = "think|thinking|thought|reasoning"
_LANDMARK = re.compile(rf'(?P<object>\{{\s*")|<(?P<open>{_THINKING})>|(?P<close></(?:{_THINKING})>)', re.IGNORECASE)
_STRING = r'"(?:[^"\\]|\\.)*+"'
_STRING_OR_BRACE = re.compile(_STRING + r'|[{}"]', re.DOTALL)
_STRING_OR_TRAILING_COMMA = re.compile(rf"({_STRING})|,(?=\s*[}}\]])", re.DOTALL)
_ANSWER_KEY = re.compile(r"""["']answer["']\s*:""", re.IGNORECASE)


class _Members(list[tuple[str, Any]]):
    """A JSON object that keeps repeated keys, since two values for one key make it ambiguous."""

    def named(self, name: str) -> list[Any]:
        return [value for key, value in self if key.strip().casefold() == name]


_DECODER = json.JSONDecoder(strict=False, object_pairs_hook=_Members)


def read_answer(verdict_type: VerdictType, reply: str, judged: bytes, field: str = "answer") -> Answer:
    """`judged` has the letters of the judged text. The answer is understood under `field`, and under `answer`."""
    objects, prose = _split(reply)
    for _, members in objects:
        members[:] = [("answer" if key == field else key, value) for key, value in members]
    verdicts = [(source, members) for source, members in objects if members.named("answer")]
    if _ANSWER_KEY.search(prose):
        code = "ambiguous_verdict" if verdicts else "unreadable_reply"
        raise BadAnswer(code, "the reply gives 'answer' outside a valid JSON object")
    if not verdicts:
        raise _missing("answer", objects)
    if len(verdicts) > MAX_VERDICTS:
        raise BadAnswer("ambiguous_verdict", f"the reply gives more than {MAX_VERDICTS} verdicts")
    may_hold_one = b"answer" in judged or (field != "answer" and letters_of(field) in judged)
    own = _not_copied(verdicts, judged) if may_hold_one else [members for _, members in verdicts]
    if not own:
        raise BadAnswer("copied_verdict", "the only verdict in the reply is copied from the text under judgement")
    values = {verdict_type.read_answer(raw) for members in own for raw in members.named("answer")}
    if len(values) > 1:
        raise BadAnswer("ambiguous_verdict", "the reply gives more than one value for 'answer'")
    return Answer(value=values.pop(), reason=_text(own, "reason")[:MAX_REASON_CHARACTERS])


def read_object(reply: str, field: str, *, is_text: bool = True) -> dict[str, Any]:
    """The reply's last JSON object that has `field`, for requests that are not verdicts."""
    objects, _ = _split(reply)
    found = [(source, members) for source, members in objects if members.named(field)]
    if not found:
        raise _missing(field, objects)
    source, members = found[-1]
    return dict(storable(json.loads(source, strict=False))) | ({field: _text([members], field)} if is_text else {})


def _text(objects: list[_Members], field: str) -> str:
    texts = [text.strip() for members in objects for text in members.named(field) if isinstance(text, str)]
    if not any(texts):
        raise BadAnswer("missing_field", f"the reply has no text in '{field}'")
    return str(storable(next(filter(None, reversed(texts)))))


def _missing(field: str, objects: list[tuple[str, _Members]]) -> BadAnswer:
    if objects:
        return BadAnswer("missing_field", f"the reply's JSON has no '{field}'")
    return BadAnswer("unreadable_reply", "the reply holds no JSON object")


def _not_copied(verdicts: list[tuple[str, _Members]], judged: bytes) -> list[_Members]:
    """Leaves out each verdict that the judged text holds, in any quoting, spacing or order of its fields."""

    def is_copied(source: str, members: _Members) -> bool:
        # The question comes from our own instructions, so a planted verdict need not have it.
        essentials = [(key, value) for key, value in members if key != "question"]
        orders = (members[::-1], essentials, essentials[::-1])
        return any(letters_of(text) in judged for text in (source, *map(json.dumps, orders)))

    return [members for source, members in verdicts if not is_copied(source, members)]


def _split(reply: str) -> tuple[list[tuple[str, _Members]], str]:
    """The reply's top-level JSON objects with their source, and the prose around them, without any thinking."""
    if not reply.strip():
        raise BadAnswer("empty_reply", "the reply is empty")
    if len(reply) > MAX_REPLY_CHARACTERS:
        raise BadAnswer("unreadable_reply", f"the reply is longer than {MAX_REPLY_CHARACTERS:,} characters")
    objects: list[tuple[str, _Members]] = []
    prose: list[str] = []
    position = broken = 0
    while landmark := _LANDMARK.search(reply, position):
        prose.append(reply[position : landmark.start()])
        position = landmark.end()
        if landmark["open"]:
            position = _end_of_thinking(reply, landmark)
        elif landmark["close"]:  # Some chat templates open the block themselves.
            objects, prose = [], []
        elif decoded := _decode(reply, landmark.start()):
            source, members, position = decoded
            objects.append((source, members))
        else:
            prose.append(landmark[0])
            broken += 1
            if broken > MAX_BROKEN_OBJECTS:
                raise BadAnswer("unreadable_reply", "the reply is not valid JSON")
    return objects, "".join([*prose, reply[position:]])


def _end_of_thinking(reply: str, opening: re.Match[str]) -> int:
    closing = re.compile(f"</{opening['open']}>", re.IGNORECASE).search(reply, opening.end())
    if not closing:
        raise BadAnswer("output_truncated", "the reply ends inside the model's thinking")
    return closing.end()


def _decode(reply: str, start: int) -> tuple[str, _Members, int] | None:
    if start == 0:  # Most replies are one sound object, which needs no mending.
        with suppress(ValueError, RecursionError):
            members, length = _DECODER.raw_decode(reply)
            return reply[:length], members, length
    end = next(_object_ends(reply, start), None)
    if end is None:
        raise BadAnswer("unreadable_reply", "the reply's JSON is never closed")
    source = _STRING_OR_TRAILING_COMMA.sub(lambda match: match[1] or "", reply[start:end])
    try:
        return source, _DECODER.decode(source), end
    except ValueError, RecursionError:
        return None


def _object_ends(reply: str, start: int) -> Iterator[int]:
    depth = 0
    for token in _STRING_OR_BRACE.finditer(reply, start):
        if token[0] == '"':
            return
        depth += (token[0] == "{") - (token[0] == "}")
        if depth == 0:
            yield token.end()
