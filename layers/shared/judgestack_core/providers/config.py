"""What the operator can say about endpoints and models. docs/models.md explains each field."""

from typing import Annotated, Any, Literal

from pydantic import Field

from judgestack_core.domain.base import Input
from judgestack_core.domain.evaluation.verdict import Usage

OutputMode = Literal["schema", "tool", "prompt"]
HeaderName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]+$")]
HeaderValue = Annotated[str, Field(pattern=r"^[ -~]*$")]


class Prices(Input):
    """US dollars for a million tokens."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)
    cached_input: float | None = Field(None, ge=0)
    cache_write: float | None = Field(None, ge=0)
    long_prompt_tokens: int | None = None
    long_input_factor: float = 1
    long_output_factor: float = 1

    def cost(self, usage: Usage) -> float:
        fresh = max(usage.input_tokens - usage.cached_tokens - usage.cache_write_tokens, 0)
        asked = (
            fresh * self.input
            + usage.cached_tokens * (self.input if self.cached_input is None else self.cached_input)
            + usage.cache_write_tokens * (self.input if self.cache_write is None else self.cache_write)
        )
        answered = usage.output_tokens * self.output
        if self.long_prompt_tokens is not None and usage.input_tokens > self.long_prompt_tokens:
            asked, answered = asked * self.long_input_factor, answered * self.long_output_factor
        return (asked + answered) / 1_000_000


class Profile(Input):
    """What a model accepts."""

    name: str | None = Field(None, description="The name sent to the endpoint, if it is not the reference's.")
    company: str | None = None
    output_mode: OutputMode = "schema"
    forced_tool: bool = True
    token_limit_field: Literal["max_tokens", "max_completion_tokens"] = "max_tokens"
    max_output_tokens: int = Field(1024, ge=1)
    takes_temperature: bool = True
    temperature: float | None = None
    reasoning_effort: str | None = None
    extra_body: dict[str, Any] = {}
    context_tokens: int | None = Field(None, ge=1)
    cuts_long_prompts: bool = False
    prices: Prices | None = None
    timeout_seconds: float = Field(60, gt=0, le=120)
    max_concurrency: int | None = Field(None, ge=1)
    own_schema: bool = False
    worked_examples: bool = False
    cache_marks: bool = False
    min_cache_tokens: int = Field(1024, ge=1)
    flex: bool = False
    logprobs: bool = False


class Endpoint(Input):
    api: Literal["openai", "anthropic", "bedrock", "decisions", "typesafe"] = "openai"
    base_url: str = Field("", pattern=r"^(https?://\S+)?$")
    api_key_name: str | None = Field(None, description="An environment variable locally; a key of the secret on AWS.")
    api_key_header: str | None = None
    headers: dict[HeaderName, HeaderValue] = Field({}, description="Sent with every call. Not a place for keys.")
    region: str | None = None
    defaults: Profile = Field(default_factory=Profile)


class ModelsConfig(Input):
    tiers: dict[Literal["fast", "medium", "max"], str] = {}
    endpoints: dict[str, Endpoint] = {}
    models: dict[str, Profile] = {}
