"""Questions for models that answer with probabilities and no text, and the verdicts that those make."""

import json
import math
from string import ascii_uppercase
from typing import NamedTuple

from judgestack_core.domain.evaluation.prompts import INSTRUCTIONS, ResponseFormat
from judgestack_core.domain.evaluation.verdict import Answer
from judgestack_core.domain.judges.judge import JudgeSpec
from judgestack_core.domain.judges.scale import JudgeType
from judgestack_core.domain.judges.verdict_types import BadAnswer, VerdictType

MAX_LEVELS = 10
MAX_LETTERS = 20
"""As many as `top_logprobs` gives."""
MIN_MASS = 0.9


class Question(NamedTuple):
    type: JudgeType
    instructions: str
    options: dict[str, str]
    """Each answer's name and description, in the order of its probabilities. Yes comes before no."""


def question_for(spec: JudgeSpec, instructions: str) -> Question:
    verdict_type = spec.verdict_type
    options = {verdict_type.describe(each): verdict_type.meaning_of(each) for each in verdict_type.levels(MAX_LEVELS)}
    return Question(spec.type, instructions, options)


def read_decision(verdict_type: VerdictType, reply: str) -> Answer:
    """`reply` is JSON: a probability for each option, or null for a refusal."""
    given, options = json.loads(reply), verdict_type.levels(MAX_LEVELS)
    if given is None:
        raise BadAnswer("model_refused", "the model refused to answer")
    is_whole = len(given) == len(options) and all(type(each) in (int, float) and 0 <= each <= 1 for each in given)
    # Hosted models round each to two decimals.
    if not is_whole or abs(sum(given) - 1) > 0.02 + 0.005 * len(given):
        raise BadAnswer("invalid_verdict", "the reply does not give each answer a probability, with a sum of 1")
    top = max(given)
    likeliest = options[given.index(top)]
    said = f"a probability of {top:.4g}"
    value = likeliest
    if verdict_type.is_numeric:
        mean = sum(share * float(option) for share, option in zip(given, options, strict=True)) / sum(given)
        value, said = round(mean, 7), f"{said}, and the score is the mean of all its levels by their probabilities"
    elif given.count(top) > 1:
        raise BadAnswer("ambiguous_verdict", f"the model gives two answers the same probability, {top:.4g}")
    reason = f"This is a probability, with no reasoning: the model gives {verdict_type.describe(likeliest)} {said}."
    return Answer(value=value, reason=reason, probability=top)


def letter_format(spec: JudgeSpec) -> ResponseFormat:
    """Has a chat model answer with one letter, whose log probabilities then stand for the answers'."""
    options = question_for(spec, "").options.items()
    listed = (
        f"{letter}. {name}: {text}".removesuffix(": ")
        for letter, (name, text) in zip(ascii_uppercase, options, strict=False)
    )
    return ResponseFormat(INSTRUCTIONS, {}, "\n".join([*listed, "Reply with the letter of your answer only."]))


def read_letters(verdict_type: VerdictType, reply: str) -> Answer:
    """`reply` is JSON: the likeliest first tokens, each with its log probability."""
    masses = dict.fromkeys(ascii_uppercase[: len(verdict_type.values)], 0.0)
    for token, log_probability in json.loads(reply):
        if (letter := str(token).strip().upper()) in masses:
            masses[letter] += math.exp(min(log_probability, 0))
    total = sum(masses.values())
    if total < MIN_MASS:
        raise BadAnswer("unreadable_reply", "the model's likeliest replies are not the answers' letters")
    return read_decision(verdict_type, json.dumps([round(mass / total, 6) for mass in masses.values()]))
