"""The models that judges can use."""

from pydantic import Field

from judgestack_core.domain.base import Input, Record


class ModelView(Record):
    id: str
    name: str
    display_name: str
    provider: str
    company: str | None
    tier: bool
    resolves_to: str
    configured: bool = Field(description="Whether the operator's settings name this model.")
    context_tokens: int | None
    input_usd_per_million: float | None
    output_usd_per_million: float | None


class ModelList(Record):
    tiers: dict[str, str]
    models: list[ModelView]


class ModelQuery(Input):
    name: str | None = Field(None, max_length=200)


class CheckRequest(Input):
    model: str | None = Field(None, max_length=300, description="By default, every configured model.")


class ModelCheck(Record):
    model: str
    ok: bool
    code: str | None = None
    problem: str | None = None
    output_mode: str
    adjustments: list[str]
    latency_ms: int
    priced: bool
