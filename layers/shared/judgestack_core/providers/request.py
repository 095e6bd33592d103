"""What callers hand to the model proxy, and what they get back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from judgestack_core.domain.evaluation.decisions import Question
from judgestack_core.domain.evaluation.prompts import ResponseFormat
from judgestack_core.domain.evaluation.verdict import Failure, Receipt, Usage
from judgestack_core.domain.judges.layout import Part
from judgestack_core.providers.catalog import Model
from judgestack_core.providers.wire import Turn

BYTES_PER_TOKEN_AT_LEAST = 3
FLEX_PRICE = 0.5
SHORTER_BY = 0.6
LARGER_ALLOWANCE = 4
MAX_PAID_CALLS = 5
MIN_ALLOWANCE = 256
MAX_QUOTED_REPLY = 1_000
FRAMING_TOKENS, TOOL_FRAMING_TOKENS = 400, 1_000
"""More than any provider adds for roles and the schema's own instructions, without a tool and with one."""
CANCELLED = Failure(code="cancelled", message="the call was stopped", remedy="retry", retry_after=0)


class Prefix(NamedTuple):
    """A start of a request that is long enough to be cached."""

    key: int
    parts: int
    size: int
    is_stable: bool


@dataclass
class ModelRequest[T]:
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
    correction: Sequence[Turn] = ()
    """In that second call: the bad reply, and what was wrong with it."""
    first_failure: Failure | None = None
    """In that second call: the failure that stands if it cannot be made."""
    min_allowance: int = MIN_ALLOWANCE
    is_reserved: bool = False
    """Whether a budget holds room for it. That is for one paid call, so any second one is left to the caller."""
    is_cramped: bool = False
    """Whether the budget has lowered its allowance."""
    paid_calls: int = 0
    """How many earlier calls for the same work may have been charged."""
    is_queued: bool = False
    """Whether it can wait out an outage. Otherwise someone is waiting, and the model is tried however it fares."""
    leading: Sequence[Part] = ()
    """What comes before `text`, and may be cached."""
    shared: frozenset[int] = frozenset()
    """The keys of its prefixes that requests made with it have too."""
    questions: Sequence[Question] = ()
    """For a decision model, about `text`."""
    goes_alone: bool = False
    """Whether its question may not be put in one request with others."""
    wants_logprobs: bool = False
    is_flex: bool = False
    is_optional: bool = False
    """Whether another model stands ready, so that this one is neither waited for nor tried again."""
    identity: str | None = None
    """Requests in flight that have the same one share a call."""

    @cached_property
    def text_size(self) -> int:
        return sum(map(_bytes_in, (self.text, *(part.text for part in self.leading))))

    @cached_property
    def size(self) -> int:
        frame = (self.response_format.instructions, self.response_format.closing, *map(repr, self.questions))
        return self.text_size + sum(map(_bytes_in, (*frame, *(text for _, text in self.correction))))

    @cached_property
    def prefixes(self) -> list[Prefix]:
        """Shortest first."""
        found, is_stable = [], True
        key, size = hash((self.model.reference, self.wants_logprobs)), len(self.response_format.instructions)
        for count, part in enumerate(self.leading, 1):
            key, size, is_stable = hash((key, part.text)), size + _bytes_in(part.text), is_stable and part.is_stable
            if size >= self.model.profile.min_cache_tokens * BYTES_PER_TOKEN_AT_LEAST:
                found.append(Prefix(key, count, size, is_stable))
        return found

    @property
    def shorter_size(self) -> int:
        """How many bytes of text to try next, now that the model has refused this request as too long."""
        text, tokens = self.text_size, self.model.profile.context_tokens
        room = (tokens - self.allowance) * BYTES_PER_TOKEN_AT_LEAST - (self.size - text) if tokens else text
        return room if 0 < room < text else int(text * SHORTER_BY)

    @property
    def key(self) -> int:
        return hash((self.text, *self.leading))

    @property
    def allowance(self) -> int:
        return self.output_tokens or self.model.profile.max_output_tokens

    @cached_property
    def worst_cost(self) -> float:
        """The most that one call can cost: a token for every byte, and the whole allowance used up."""
        framing = TOOL_FRAMING_TOKENS if self.model.profile.output_mode == "tool" else FRAMING_TOKENS
        tokens = self.size + len(str(self.response_format.schema).encode()) + framing
        return self._cost(Usage(input_tokens=tokens, cache_write_tokens=tokens, output_tokens=self.allowance))

    @property
    def likely_usage(self) -> Usage:
        return Usage(input_tokens=self.size // 4 + 30, output_tokens=min(100, self.allowance))

    @property
    def likely_cost(self) -> float:
        return self._cost(self.likely_usage)

    def within(self, usd: float) -> ModelRequest[T] | None:
        """This request, with less room to reply if need be, if one call for it cannot cost more than `usd`."""
        request = self
        while request.worst_cost > usd:
            if request.allowance <= self.min_allowance:
                return None
            request = replace(request, output_tokens=max(request.allowance // 2, self.min_allowance), is_cramped=True)
        return request

    def corrected(self, failure: Failure) -> ModelRequest[T]:
        """The request that shows the model its bad reply, and asks once more."""
        said = (failure.raw_reply or "")[:MAX_QUOTED_REPLY].strip() or "(nothing)"
        asked = f"That cannot be used: {failure.message}. Reply with your own answer, as one short JSON object."
        correction: list[Turn] = [("assistant", said), ("user", asked)]
        second = replace(self, correction=correction, first_failure=failure, may_correct=False)
        if failure.code == "output_truncated":
            second.output_tokens, second.min_allowance = self.allowance * LARGER_ALLOWANCE, self.allowance * 2
        return second

    def _cost(self, usage: Usage) -> float:
        return self.model.cost(usage) if self.model.cost else float("inf")


def with_lost_call(paid_calls: int | None, *, has_failed: bool) -> int:
    """The count after a crash. The call may not have begun, so crashes alone never use up the last one."""
    return min((paid_calls or 0) + 1, MAX_PAID_CALLS if has_failed else MAX_PAID_CALLS - 1)


def _bytes_in(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode())


@dataclass(slots=True)
class Outcome[T]:
    result: T | None
    failure: Failure | None
    receipt: Receipt
    metered_usd: float = 0
    """The cost of the calls whose usage the provider reported."""
    unmetered_calls: int = 0
    """The calls that were abandoned, or that reported no usage. They may have been charged all the same."""
    paid_calls: int = 0
    """The request's own count, with these calls added."""
    was_merged: bool = False
    """Whether the call had others' questions too, which may be to blame for a failure."""
    second_try: ModelRequest[T] | None = None
    """The request that would correct a bad reply, where that is left to the caller."""

    def for_twin(self) -> Outcome[T]:
        """For an identical request, which made no call of its own."""
        return replace(self, receipt=self.receipt.for_reuse(), metered_usd=0, unmetered_calls=0, paid_calls=0)

    @classmethod
    def without_a_call(cls, failure: Failure) -> Outcome[T]:
        return cls(None, failure, Receipt(model="", usage=Usage(), calls=0, latency_ms=0, cost_usd=0))
