"""Turns a model reference into everything needed to call it."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from judgestack_core.domain.base import validate
from judgestack_core.domain.evaluation.prompts import FRAME
from judgestack_core.domain.evaluation.verdict import Usage
from judgestack_core.domain.identifiers import digest
from judgestack_core.domain.judges.judge import TIERS, canonical_model
from judgestack_core.errors import Invalid
from judgestack_core.providers import known
from judgestack_core.providers.config import Endpoint, ModelsConfig, Profile

MAX_REMEMBERED_MODELS = 1000
_MODEL_NAME = re.compile(r"\w[\w.:/@+\-]*", re.ASCII)


@dataclass
class Model:
    reference: str
    provider: str
    name: str
    endpoint: Endpoint
    profile: Profile
    """Replaced by whatever the model turns out to accept."""
    pinned: frozenset[str]
    """The fields that the operator set, which are never changed behind their back."""
    is_known: bool
    adjustments: tuple[str, ...] = ()

    @property
    def is_embedded(self) -> bool:
        return self.provider == "local"

    @property
    def is_decision_model(self) -> bool:
        return self.endpoint.api in ("decisions", "typesafe")

    @cached_property
    def asker(self) -> str:
        """A digest of who is asked, and how. Verdicts that differ in it say nothing of each other's worth."""
        return digest(self.reference, self.name, self.endpoint.base_url, str(FRAME), length=8)

    @cached_property
    def cost(self) -> Callable[[Usage], float] | None:
        return known.pricing(self.endpoint.api, self.name, self.profile.prices)


class Catalog:
    def __init__(self, config: ModelsConfig, default_tiers: Mapping[str, str], environment: Mapping[str, str]) -> None:
        self._config = config
        self.tiers: dict[str, str] = {**default_tiers, **{str(tier): name for tier, name in config.tiers.items()}}
        built_in = _built_in_endpoints(environment)
        self.endpoints = {
            name: validate(Endpoint, built_in.get(name, {}) | _given(config.endpoints.get(name)))
            for name in [*built_in, *config.endpoints]
        }
        self._resolved: dict[str, Model] = {}
        for name, endpoint in self.endpoints.items():
            if not endpoint.base_url and endpoint.api != "bedrock" and name != "local":
                raise Invalid(f"endpoints.{name}.base_url: an endpoint needs its address")
        for reference in self.configured:
            self.resolve(reference)

    @property
    def configured(self) -> list[str]:
        """The models that the operator's tiers and settings name."""
        return list(dict.fromkeys([*self.tiers.values(), *self._config.models]))

    def resolve(self, reference: str) -> Model:
        reference = canonical_model(reference)
        reference = self.tiers.get(reference, reference)
        if reference not in self._resolved:
            if len(self._resolved) >= MAX_REMEMBERED_MODELS:
                self._resolved.clear()
            self._resolved[reference] = self._build(reference)
        return self._resolved[reference]

    def _build(self, reference: str) -> Model:
        provider, _, name = reference.partition("/")
        if reference in TIERS:
            raise Invalid(
                f"model: the tier '{reference}' has no model, since Claude has no Bedrock profile that keeps text in "
                f"this Region's geography; the operator must set the stack's {reference.capitalize()}Model",
                "unknown_model",
            )
        # Callers may not make the server download a repository or open a file of their choosing.
        if provider == "local" and reference not in self.configured:
            raise Invalid(f"model: {reference!r} is not one of the operator's local models", "unknown_model")
        if provider not in self.endpoints or not (_MODEL_NAME.fullmatch(name) or provider == "local"):
            raise Invalid(
                f"model: {reference[:100]!r} is unknown; use a tier ({', '.join(TIERS)}) or provider/name, "
                f"where the provider is one of {', '.join(self.endpoints)}",
                "unknown_model",
            )
        endpoint = self.endpoints[provider]
        given = _given(endpoint.defaults) | _given(self._config.models.get(reference))
        name = given.get("name") or name
        defaults = known.defaults(provider, name, endpoint.api, endpoint.base_url)
        return Model(
            reference,
            provider,
            name,
            endpoint,
            validate(Profile, defaults | given),
            frozenset(given),
            "prices" in defaults,
        )


def _given(settings: Endpoint | Profile | None) -> dict[str, Any]:
    return settings.model_dump(exclude_unset=True) if settings else {}


def _built_in_endpoints(environment: Mapping[str, str]) -> dict[str, dict[str, Any]]:
    return {
        "openai": {
            "base_url": environment.get("OPENAI_BASE_URL") or "https://api.openai.com/v1",
            "api_key_name": "OPENAI_API_KEY",
        },
        "anthropic": {
            "api": "anthropic",
            "base_url": environment.get("ANTHROPIC_BASE_URL") or "https://api.anthropic.com",
            "api_key_name": "ANTHROPIC_API_KEY",
        },
        "bedrock": {
            "api": "bedrock",
            "base_url": environment.get("AWS_ENDPOINT_URL_BEDROCK_RUNTIME")
            or environment.get("AWS_ENDPOINT_URL")
            or "",
            "region": environment.get("AWS_REGION") or environment.get("AWS_DEFAULT_REGION"),
        },
        "openai-decisions": {
            "api": "decisions",
            "base_url": environment.get("OPENAI_BASE_URL") or "https://api.openai.com/v1",
            "api_key_name": "OPENAI_API_KEY",
        },
        "typesafe": {
            "api": "typesafe",
            "base_url": environment.get("TYPESAFE_BASE_URL") or "https://api.typesafe.ai",
            "api_key_name": "TYPESAFE_API_KEY",
        },
        "local": {},
    }
