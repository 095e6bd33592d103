"""What a judge says about one input, and the record of getting there."""

from typing import Literal

from judgestack_core.domain.base import Record
from judgestack_core.domain.judges.scale import Value


class Answer(Record):
    value: Value
    reason: str
    probability: float | None = None


class Failure(Record):
    code: str
    message: str
    remedy: Literal["retry", "park", "fail"] = "fail"
    """Retry after a delay, park until the operator acts, or fail for good."""
    retry_after: float | None = None
    raw_reply: str | None = None

    @property
    def is_about_input(self) -> bool:
        """False for what the provider was to blame for, even once it has been given up on."""
        return self.remedy == "fail" and self.code not in (
            "provider_timeout",
            "connection_lost",
            "provider_unavailable",
        )


class Usage(Record):
    """`input_tokens` includes the cached ones, and `output_tokens` the reasoning."""

    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    reasoning_tokens: int = 0

    def uncached(self) -> Usage:
        return Usage(input_tokens=self.input_tokens, output_tokens=self.output_tokens)

    def __add__(self, other: Usage) -> Usage:
        return Usage(
            input_tokens=self.input_tokens + other.input_tokens,
            output_tokens=self.output_tokens + other.output_tokens,
            cached_tokens=self.cached_tokens + other.cached_tokens,
            cache_write_tokens=self.cache_write_tokens + other.cache_write_tokens,
            reasoning_tokens=self.reasoning_tokens + other.reasoning_tokens,
        )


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
    cache_saved_usd: float | None = None
    """What caching and reuse took off the cost. It is negative for a call that paid to write a cache entry."""
    screen_saved_usd: float | None = None
    """Likewise for a screen, which is negative where the judge's own model was asked too."""

    @property
    def was_free(self) -> bool:
        """False if its cost is unknown."""
        return self.cost_usd == 0

    def after(self, earlier: Receipt | None) -> Receipt:
        """This receipt, with what an earlier request for the same verdict took."""
        if earlier is None:
            return self
        total = self.model_copy()
        total.model = self.model or earlier.model
        total.usage += earlier.usage
        total.calls += earlier.calls
        total.latency_ms += earlier.latency_ms
        total.cost_usd = None if self.cost_usd is None or earlier.cost_usd is None else self.cost_usd + earlier.cost_usd
        for saving in ("cache_saved_usd", "screen_saved_usd"):
            setattr(total, saving, (getattr(self, saving) or 0) + (getattr(earlier, saving) or 0) or None)
        return total

    def for_reuse(self) -> Receipt:
        """The receipt of a verdict that is copied from this one's."""
        free = {"usage": Usage(), "calls": 0, "latency_ms": 0, "cost_usd": 0, "screen_saved_usd": None}
        return self.model_copy(update=free | {"cache_saved_usd": self.cost_usd or None})


LOST_CALLS = Receipt.model_construct(model="", usage=Usage.model_construct(), calls=0, latency_ms=0, cost_usd=None)
"""Stands for the calls that a process may have had in flight when it died."""
