"""What a judge says about one input, and the record of getting there."""

import math
import re
from typing import Any, Literal

from judgestack_core.domain.base import Record
from judgestack_core.domain.judges.judge import JudgeSpec, fold

Value = bool | float | str
VALUE_FIELDS = {"binary": "passed", "classification": "category", "score": "score"}
SCORE_BANDS = 5

_YES_OR_NO = {"true": True, "yes": True, "pass": True, "passed": True}
_YES_OR_NO |= {"false": False, "no": False, "fail": False, "failed": False}
_NUMBER = r"[+-]?(?:\d{1,20}(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d{1,2})?"
_SCORE = re.compile(rf"({_NUMBER})(?:\s*(?:/|out of)\s*({_NUMBER}))?", re.ASCII)


class BadAnswer(ValueError):
    """A reply or a label that holds no value of the judge's type. The message says what was wrong."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


class Answer(Record):
    value: Value
    reason: str


class Failure(Record):
    code: str
    message: str
    remedy: Literal["retry", "park", "fail"] = "fail"
    """Retry after a delay, park until the operator acts, or fail for good."""
    retry_after: float | None = None
    raw_reply: str | None = None


class Usage(Record):
    """`input_tokens` includes the cached ones, and `output_tokens` the reasoning."""

    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    reasoning_tokens: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(**{name: count + getattr(other, name) for name, count in self.__dict__.items()})


class Receipt(Record):
    """What asking a model took, over all of its calls."""

    model: str
    answered_by: str | None = None
    """The name that the provider gave, which may be a dated snapshot of the model."""
    usage: Usage
    calls: int
    latency_ms: int
    cost_usd: float | None = None
    adjustments: list[str] | None = None
    """The defaults that were changed because the model refused them."""

    @property
    def cost_micros(self) -> int:
        return round((self.cost_usd or 0) * 1_000_000)


def read_value(spec: JudgeSpec, raw: Any) -> Value:
    """The value of the judge's type that `raw` plainly means. Nothing is guessed or clamped."""
    shown = repr(raw)[:80]
    if spec.type == "binary":
        passed = _YES_OR_NO.get(fold(raw)) if isinstance(raw, str) else raw
        if not isinstance(passed, bool):
            raise BadAnswer("invalid_verdict", f"passed must be true or false, not {shown}")
        return passed
    if spec.type == "classification":
        names = {fold(category.name): category.name for category in spec.categories}
        if not isinstance(raw, str | int) or fold(str(raw)) not in names:
            raise BadAnswer("unknown_category", f"category must be one of {list(names.values())}, not {shown}")
        return names[fold(str(raw))]
    written = _SCORE.fullmatch(raw.strip()) if isinstance(raw, str) else None
    if written and (written[2] is None or float(written[2]) == spec.score_max):
        raw = float(written[1])
    wanted = f"score must be a number from {spec.score_min:g} to {spec.score_max:g}, not {shown}"
    if isinstance(raw, bool) or not isinstance(raw, int | float):
        raise BadAnswer("invalid_verdict", wanted)
    if not spec.score_min <= raw <= spec.score_max:
        raise BadAnswer("score_out_of_range", wanted)
    return float(raw)


def read_label(spec: JudgeSpec, raw: Any) -> Value:
    """People also write yes and no as 1 and 0, or y and n."""
    if spec.type == "binary" and not isinstance(raw, bool):
        raw = {"1": True, "y": True, "0": False, "n": False}.get(fold(str(raw)).removesuffix(".0"), raw)
    return read_value(spec, raw)


def share_of_range(score: float, scale: str) -> float:
    low, high = map(float, scale.split(":"))
    return (score - low) / (high - low)


def class_of(value: Value, scale: str) -> str:
    """The class that a value is counted in: `true` or `false`, its category, or its fifth of the score range."""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, str):
        return value
    low, high = map(float, scale.split(":"))
    band = min(math.floor(share_of_range(value, scale) * SCORE_BANDS + 1e-9), SCORE_BANDS - 1)
    width = (high - low) / SCORE_BANDS
    return f"{low + band * width:g} to {low + (band + 1) * width:g}"
