"""The scale that a verdict is on, which is all that is needed to count it once its judge has changed or gone."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, Literal

from pydantic_core import CoreSchema, core_schema

JudgeType = Literal["binary", "classification", "score"]
Value = bool | float | str
"""What a judge or a person answered: true for yes and false for no, a category's name, or a score."""

SCORE_BANDS = 5


@dataclass(frozen=True)
class Scale:
    """Verdicts can be added up only if their scales are equal. A scale is stored as its `key`."""

    type: JudgeType
    low: float = 0.0
    high: float = 1.0

    @cached_property
    def key(self) -> str:
        return f"{self.low!r}:{self.high!r}" if self.type == "score" else self.type

    def share_of(self, score: float) -> float:
        """How far up the range a score is, from 0 to 1."""
        return (score - self.low) / (self.high - self.low)

    def class_of(self, value: Value) -> str:
        """The class that a value is counted in: `true` or `false`, its category, or one of five equal score bands."""
        if isinstance(value, bool):
            return "true" if value else "false"
        if isinstance(value, str):
            return value
        band = min(math.floor(self.share_of(value) * SCORE_BANDS + 1e-9), SCORE_BANDS - 1)
        width = (self.high - self.low) / SCORE_BANDS
        return f"{self.low + band * width:g} to {self.low + (band + 1) * width:g}"

    def in_order(self, classes: Iterable[str]) -> list[str]:
        """Score bands from the lowest up, and other classes by their names."""
        return sorted(classes, key=lambda name: float(name.partition(" to ")[0]) if self.type == "score" else name)

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: Any) -> CoreSchema:
        return core_schema.no_info_plain_validator_function(
            lambda given: given if isinstance(given, Scale) else scale_with_key(str(given)),
            serialization=core_schema.plain_serializer_function_ser_schema(lambda scale: scale.key),
        )


BINARY, CLASSIFICATION = Scale("binary"), Scale("classification")


@lru_cache(maxsize=256)
def scale_with_key(key: str) -> Scale:
    for scale in (BINARY, CLASSIFICATION):
        if key == scale.key:
            return scale
    low, _, high = key.partition(":")
    return Scale("score", float(low), float(high))
