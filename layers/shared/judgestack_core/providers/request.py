"""What callers hand to the model proxy, and what they get back."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

from judgestack_core.domain.evaluation.prompts import ResponseFormat
from judgestack_core.domain.evaluation.verdict import Failure, Receipt, Usage
from judgestack_core.providers.catalog import Model

LARGER_ALLOWANCE = 4
MAX_QUOTED_REPLY = 1_000
FRAMING_TOKENS = 1_000
"""More than any provider adds for roles, tools and the schema's own instructions."""

T = TypeVar("T")


@dataclass(slots=True)
class ModelRequest(Generic[T]):
    model: Model
    response_format: ResponseFormat
    text: str
    read: Callable[[str], T]
    """Parses a reply, or raises `BadAnswer`."""
    lane: str
    temperature: float | None = None
    min_output_tokens: int = 0

    @property
    def size(self) -> int:
        return sum(
            len(part.encode()) for part in (self.response_format.instructions, self.text, self.response_format.closing)
        )

    def worst_cost(self) -> float | None:
        """Two paid calls, a token for every byte, and the whole allowance used up both times."""
        allowance = max(self.model.profile.max_output_tokens, self.min_output_tokens)
        tokens = self.size + len(str(self.response_format.schema).encode()) + FRAMING_TOKENS
        second = tokens + min(4 * MAX_QUOTED_REPLY, allowance) + FRAMING_TOKENS
        calls = [(tokens, allowance), (second, allowance * LARGER_ALLOWANCE)]
        cost = self.model.cost
        if cost is None:
            return None
        return sum(cost(Usage(input_tokens=n, cache_write_tokens=n, output_tokens=out)) for n, out in calls)

    def likely_usage(self) -> Usage:
        return Usage(input_tokens=self.size // 4 + 30, output_tokens=100)


@dataclass(slots=True)
class Outcome(Generic[T]):
    result: T | None
    failure: Failure | None
    receipt: Receipt
    cost_is_known: bool = True
    """False after a call that was abandoned, or that reported no usage: it may have been charged in full."""

    @classmethod
    def without_a_call(cls, failure: Failure) -> "Outcome[T]":
        return cls(None, failure, Receipt(model="", usage=Usage(), calls=0, latency_ms=0, cost_usd=0))
