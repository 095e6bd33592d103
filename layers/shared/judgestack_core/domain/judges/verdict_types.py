"""The three types of verdict. Each knows how it is asked for, read, counted and put into words."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Literal, NamedTuple

from judgestack_core.domain.judges.scale import BINARY, CLASSIFICATION, Scale, Value

YesOrNo = Literal["yes", "no"]

YES_OR_NO_WORDS = {"yes": True, "true": True, "no": False, "false": False}
PASS_OR_FAIL_WORDS = {"pass": True, "passed": True, "fail": False, "failed": False}
SHORTHANDS = {"1": True, "1.0": True, "y": True, "0": False, "0.0": False, "n": False}
_NUMBER = r"[+-]?(?:\d{1,20}(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d{1,2})?"
_SCORE = re.compile(rf"({_NUMBER})(?:\s*(?:/|out of)\s*({_NUMBER}))?", re.ASCII)
_TITLES = {"pass_rate": "Pass rate", "fail_rate": "Not passed", "mean": "Mean score", "coverage": "Coverage"}
USUAL_LEVELS = 5


def fold(name: str) -> str:
    """The form in which the names of categories and outcomes are compared."""
    return name.strip().casefold()


class BadAnswer(ValueError):
    """A reply or a label that holds no value of the judge's type. The message says what was wrong."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


class Metric(NamedTuple):
    """A figure over many verdicts: the share of them that have one value, or else their mean score."""

    name: Literal["pass_rate", "fail_rate", "rate", "mean", "coverage"]
    scale: Scale
    counted: Value | None = None

    @property
    def title(self) -> str:
        return _TITLES.get(self.name) or f"Share of {self.counted}"

    def value_at(self, share: float) -> float:
        """A mean from 0 to 1, on the figure's own scale. Scores are counted in billionths, so more digits are noise."""
        if self.counted is not None:
            return share
        return round(self.scale.low + share * (self.scale.high - self.scale.low), 7)


COVERAGE = Metric("coverage", BINARY, True)
"""The share of the traces that a judge was meant for which have a verdict."""


class VerdictType(ABC):
    field: ClassVar[str]
    """What a verdict of this type is called in the API and in conditions."""
    answer_field: ClassVar[str]
    """The field that holds the answer itself, whether or not it passes."""
    is_numeric: ClassVar[bool] = False
    failure_condition: ClassVar[str | None] = None
    """The condition that a bad verdict meets, where the type says which are bad."""
    scale: Scale
    values: Sequence[Value] = ()
    """Every value that it can have, unless it is a number."""
    tolerance: float | None = None
    """How far apart two values may be and still agree, if they are numbers."""
    headline: Metric | None = None
    """The one figure that sums up many verdicts, if there is one."""
    breakdown: Mapping[str, Metric] = {}
    """Where there is no such figure, the share of each value."""

    @abstractmethod
    def answer_format(self) -> str:
        """Tells a model what to put in `answer`."""

    @abstractmethod
    def answer_schema(self) -> dict[str, Any]:
        """A JSON schema that allows nothing else in `answer`."""

    @abstractmethod
    def read_answer(self, raw: Any) -> Value:
        """The value that a model's answer plainly means. Nothing is guessed or clamped."""

    @abstractmethod
    def example_conditions(self) -> str:
        """Conditions to suggest to someone who wrote one that does not fit."""

    @property
    def example_condition(self) -> str:
        return self.example_conditions().partition(",")[0]

    def guide(self) -> list[str]:
        """Lines that tell a model what each value means."""
        return []

    def levels(self, most: int) -> Sequence[Value]:
        """The values to choose from, for whoever cannot write a number. A score gives no more than `most`."""
        return self.values

    def meaning_of(self, value: Value) -> str:
        """A description of the value for a model, if its name does not say all."""
        return ""

    def caption_of(self, value: Value) -> str:
        """The value as a person is offered it."""
        return self.describe(value)

    def filter_choices(self) -> list[tuple[str, str]]:
        """Each value that `field` can be filtered by, with its caption."""
        return [(str(value), str(value)) for value in self.values]

    def under(self, latest: VerdictType) -> VerdictType:
        """This type of an earlier version, as the latest version's words and choices make it read."""
        return self

    def read_label(self, raw: Any) -> Value:
        """The value that a person's answer plainly means."""
        return self.read_answer(raw)

    def read_field(self, field: str, raw: Any) -> Value | None:
        """The value of a verdict whose `field` holds `raw`. None if such a verdict has no such field."""
        return self.read_label(raw) if field == self.field else None

    def metric(self, name: str, argument: str | None) -> Metric | None:
        """The figure that a condition names, such as `pass_rate` or `rate(negative)`. None if there is none."""
        if name == COVERAGE.name and not argument:
            return COVERAGE
        if name == "rate" and argument and self.values:
            return Metric("rate", self.scale, self.read_label(argument))
        return self.headline if self.headline and name == self.headline.name and not argument else None

    def summary_metric(self, counts: Mapping[str, int]) -> Metric:
        """The headline, or else the share of the commonest value, given how many verdicts have each."""
        return self.headline or Metric("rate", self.scale, max(counts, key=counts.__getitem__, default=""))

    def current(self, value: Value) -> Value:
        """What a value that was stored some time ago is called today."""
        return value

    def agree(self, one: Value, other: Value) -> bool:
        return one == other

    def passed(self, value: Value) -> bool | None:
        """Whether the value is the good one. None where the type does not say."""
        return None

    def describe(self, value: Value) -> str:
        return str(value)

    def group_of(self, value: Value) -> str:
        """The name of the row that the value is counted in, in a table for people."""
        return self.describe(value)

    def fields_of(self, value: Value) -> dict[str, Any]:
        """The value as the API gives it."""
        return {self.field: self.current(value)}


class Binary(VerdictType):
    """Yes or no. The answer is what is stored, and `pass_on` only decides how it is shown and counted."""

    field, answer_field = "passed", "answer"
    failure_condition = "passed == false"
    scale = BINARY
    values = (True, False)

    def __init__(self, pass_on: YesOrNo = "yes", outcomes: tuple[str, str] | None = None) -> None:
        """`outcomes` are the names of yes and of no."""
        self._pass_on, self._good, self._names = pass_on, pass_on == "yes", outcomes
        self._outcomes = dict(zip(self.values, outcomes, strict=True)) if outcomes else {}
        self._words = YES_OR_NO_WORDS | {fold(name): value for value, name in self._outcomes.items()}
        self.headline = Metric("pass_rate", BINARY, self._good)

    def answer_format(self) -> str:
        if not self._outcomes:
            return '<"yes" or "no">'
        yes, no = (json.dumps(name, ensure_ascii=False) for name in self._outcomes.values())
        return f"<{yes} for yes, {no} for no>"

    def answer_schema(self) -> dict[str, Any]:
        return {"type": "string", "enum": list(map(self.describe, self.values))}

    def caption_of(self, value: Value) -> str:
        passes = "passed" if self.passed(value) else "not passed"
        return f"{yes_or_no(value).capitalize()}, {self._outcomes.get(bool(value), passes)}"

    def filter_choices(self) -> list[tuple[str, str]]:
        return [("true", "Passed"), ("false", "Not passed")]

    def under(self, latest: VerdictType) -> VerdictType:
        return Binary(latest._pass_on, self._names) if isinstance(latest, Binary) else self

    def read_answer(self, raw: Any) -> bool:
        # "pass" and "fail" are refused. A model means good or bad by them, and it is never told which answer is good.
        value = self._words.get(fold(raw)) if isinstance(raw, str) else raw
        if not isinstance(value, bool):
            wanted = " or ".join(map(self.describe, self.values))
            raise BadAnswer("invalid_verdict", f"the answer must be {wanted}, not {_shown(raw)}")
        return value

    def read_label(self, raw: Any) -> bool:
        word = fold(str(raw))
        if word in self._words:
            return self._words[word]
        if word in PASS_OR_FAIL_WORDS:
            return PASS_OR_FAIL_WORDS[word] == self._good
        return self.read_answer(SHORTHANDS.get(word, raw))

    def read_field(self, field: str, raw: Any) -> Value | None:
        if field != "passed":
            return self.read_label(raw) if field in ("answer", "outcome") else None
        passed = (YES_OR_NO_WORDS | PASS_OR_FAIL_WORDS | SHORTHANDS).get(fold(str(raw)))
        if passed is None:
            raise BadAnswer("invalid_verdict", f"passed must be true or false, not {_shown(raw)}")
        return passed == self._good

    def example_conditions(self) -> str:
        return "passed == false, answer == yes, pass_rate < 0.9, rate(yes) > 0.1"

    def metric(self, name: str, argument: str | None) -> Metric | None:
        if name == "fail_rate" and not argument:
            return Metric("fail_rate", BINARY, not self._good)
        return super().metric(name, argument)

    def passed(self, value: Value) -> bool:
        return value == self._good

    def describe(self, value: Value) -> str:
        return self._outcomes.get(bool(value)) or yes_or_no(value)

    def fields_of(self, value: Value) -> dict[str, Any]:
        return {"passed": self.passed(value), "answer": yes_or_no(value), "outcome": self._outcomes.get(bool(value))}


class Classification(VerdictType):
    field = answer_field = "category"
    scale = CLASSIFICATION

    def __init__(self, descriptions: Mapping[str, str], former_names: Mapping[str, str] | None = None) -> None:
        """`descriptions` has each category's, by its name. `former_names` leads from old names to those."""
        self._descriptions, self._former_names = descriptions, former_names
        self._names = {fold(old): name for old, name in (former_names or {}).items() if name in descriptions}
        self._names |= {fold(name): name for name in descriptions}
        self.values = list(descriptions)
        self.breakdown = {name: Metric("rate", CLASSIFICATION, name) for name in descriptions}

    def answer_format(self) -> str:
        return "<one category's name>"

    def answer_schema(self) -> dict[str, Any]:
        return {"type": "string", "enum": self.values}

    def guide(self) -> list[str]:
        return ["Categories:", *(f"- {name}: {text}".removesuffix(": ") for name, text in self._descriptions.items())]

    def meaning_of(self, value: Value) -> str:
        return self._descriptions[str(value)]

    def under(self, latest: VerdictType) -> VerdictType:
        if not isinstance(latest, Classification):
            return self
        renamed = {str(latest.current(name)): text for name, text in self._descriptions.items()}
        return Classification(renamed, latest._former_names)

    def read_answer(self, raw: Any) -> str:
        if not isinstance(raw, str | int) or fold(str(raw)) not in self._names:
            raise BadAnswer("unknown_category", f"the category must be one of {self.values}, not {_shown(raw)}")
        return self._names[fold(str(raw))]

    def current(self, value: Value) -> Value:
        return self._names.get(fold(value), value) if isinstance(value, str) else value

    def example_conditions(self) -> str:
        return f"category == {self.values[0]}, rate({self.values[0]}) > 0.2"


class Score(VerdictType):
    field = answer_field = "score"
    is_numeric = True
    tolerance: float

    def __init__(self, low: float, high: float, tolerance: float | None = None) -> None:
        self.scale = Scale("score", low, high)
        self.tolerance = (high - low) / 8 if tolerance is None else tolerance
        self.headline = Metric("mean", self.scale)
        self._range = f"a number from {low:g} to {high:g}"

    def answer_format(self) -> str:
        return f"<{self._range}>"

    def answer_schema(self) -> dict[str, Any]:
        # No bounds: llama.cpp keeps to them by cutting digits off, which would make up a score.
        return {"type": "number"}

    def levels(self, most: int) -> Sequence[Value]:
        """Its whole numbers if there are three or more, and otherwise five even steps."""
        low, high = float(self.scale.low), float(self.scale.high)
        is_whole = low.is_integer() and high.is_integer() and 2 <= high - low < most
        steps = int(high - low) if is_whole else USUAL_LEVELS - 1
        return [low + (high - low) * step / steps for step in range(steps + 1)]

    def meaning_of(self, value: Value) -> str:
        return f"A score of {value:g}, on a scale from {self.scale.low:g} to {self.scale.high:g}"

    def read_answer(self, raw: Any) -> float:
        written = _SCORE.fullmatch(raw.strip()) if isinstance(raw, str) else None
        score = float(written[1]) if written and (written[2] is None or float(written[2]) == self.scale.high) else raw
        wanted = f"the score must be {self._range}, not {_shown(raw)}"
        if isinstance(score, bool) or not isinstance(score, int | float):
            raise BadAnswer("invalid_verdict", wanted)
        if not self.scale.low <= score <= self.scale.high:
            raise BadAnswer("score_out_of_range", wanted)
        return float(score)

    def example_conditions(self) -> str:
        middle = (self.scale.low + self.scale.high) / 2
        return f"score < {middle:g}, mean < {middle:g}"

    def agree(self, one: Value, other: Value) -> bool:
        return abs(float(one) - float(other)) <= self.tolerance + 1e-9

    def describe(self, value: Value) -> str:
        return f"{value:g}"

    def group_of(self, value: Value) -> str:
        return self.scale.class_of(value)


def plain_type(scale: Scale, pass_on: YesOrNo = "yes") -> VerdictType:
    """The type of a verdict on this scale, for when no judge is left to say more."""
    return {BINARY: Binary(pass_on), CLASSIFICATION: Classification({})}.get(scale) or Score(scale.low, scale.high)


def yes_or_no(value: Value) -> YesOrNo:
    return "yes" if value else "no"


def _shown(raw: Any) -> str:
    return repr(raw)[:80]
