"""What callers hand to the model proxy, and what they get back."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Generic, TypeVar

from judgestack_core.domain.evaluation.prompts import ResponseFormat
from judgestack_core.domain.evaluation.verdict import Failure, Receipt, Usage
from judgestack_core.providers.catalog import Model

BYTES_PER_TOKEN_AT_LEAST = 3
SHORTER_BY = 0.6
LARGER_ALLOWANCE = 4
MAX_PAID_CALLS = 5
MIN_ALLOWANCE = 256
MAX_QUOTED_REPLY = 1_000
FRAMING_TOKENS = 1_000
"""More than any provider adds for roles, tools and the schema's own instructions."""
CANCELLED = Failure(code="cancelled", message="the call was stopped", remedy="retry", retry_after=0)

T = TypeVar("T")


@dataclass
class ModelRequest(Generic[T]):
    model: Model
    response_format: ResponseFormat
    text: str
    read: Callable[[str], T]
    """Parses a reply, or raises `BadAnswer`."""
    lane: str
    temperature: float | None = None
    output_tokens: int | None = None
    """The allowance for a reply, if it is not the model's own."""
    may_correct: bool = True
    """Whether a bad reply gets a second call."""
    paid_calls: int = 0
    """How many earlier calls for the same work may have been charged."""
    is_queued: bool = False
    """Whether it can wait out an outage. Otherwise someone is waiting, and the model is tried however it fares."""

    @cached_property
    def size(self) -> int:
        parts = (self.response_format.instructions, self.text, self.response_format.closing)
        return sum(len(part.encode()) for part in parts)

    @property
    def shorter_size(self) -> int:
        """How many bytes of text to try next, now that the model has refused this request as too long."""
        text, tokens = len(self.text.encode()), self.model.profile.context_tokens
        room = (tokens - self.allowance) * BYTES_PER_TOKEN_AT_LEAST - (self.size - text) if tokens else text
        return room if 0 < room < text else int(text * SHORTER_BY)

    @property
    def key(self) -> int:
        return hash(self.text)

    @property
    def allowance(self) -> int:
        return self.output_tokens or self.model.profile.max_output_tokens

    @cached_property
    def worst_cost(self) -> float:
        """The most that it can cost: a token for every byte, and the whole allowance used up by each call."""
        tokens = self.size + len(str(self.response_format.schema).encode()) + FRAMING_TOKENS
        calls = [(tokens, self.allowance)]
        if self.may_correct:
            quoted = min(4 * MAX_QUOTED_REPLY, self.allowance)
            calls.append((tokens + quoted + FRAMING_TOKENS, self.allowance * LARGER_ALLOWANCE))
        return sum(self._cost(Usage(input_tokens=n, cache_write_tokens=n, output_tokens=out)) for n, out in calls)

    @property
    def likely_usage(self) -> Usage:
        return Usage(input_tokens=self.size // 4 + 30, output_tokens=100)

    @property
    def likely_cost(self) -> float:
        return self._cost(self.likely_usage)

    def within(self, usd: float) -> "ModelRequest[T] | None":
        """This request, or failing that a single call with less room to reply, if it cannot cost more than `usd`."""
        request = self
        while request.worst_cost > usd:
            if request.may_correct:
                request = replace(request, may_correct=False)
            elif request.allowance > MIN_ALLOWANCE:
                request = replace(request, output_tokens=max(request.allowance // 2, MIN_ALLOWANCE))
            else:
                return None
        return request

    def _cost(self, usage: Usage) -> float:
        return self.model.cost(usage) if self.model.cost else float("inf")


@dataclass(slots=True)
class Outcome(Generic[T]):
    result: T | None
    failure: Failure | None
    receipt: Receipt
    metered_usd: float = 0
    """The cost of the calls whose usage the provider reported."""
    unmetered_calls: int = 0
    """The calls that were abandoned, or that reported no usage. They may have been charged all the same."""
    paid_calls: int = 0
    """The request's own count, with these calls added."""

    @classmethod
    def without_a_call(cls, failure: Failure) -> "Outcome[T]":
        return cls(None, failure, Receipt(model="", usage=Usage(), calls=0, latency_ms=0, cost_usd=0))
