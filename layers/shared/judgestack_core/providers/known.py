"""What is known about providers and their models without being told."""

import re
from collections.abc import Callable
from typing import Any

from judgestack_core.domain.evaluation.verdict import Usage
from judgestack_core.providers.config import Prices

EMBEDDED_MODEL = "local/HuggingFaceTB/SmolLM3-3B"


def _prices(fresh: float, output: float, cached: float, **more: Any) -> dict[str, Any]:
    return {"input": fresh, "output": output, "cached_input": cached, "cache_write": fresh * 1.25, **more}


_THINKING = {"takes_temperature": False, "reasoning_effort": "low", "max_output_tokens": 4096}
_OPENAI = {"company": "OpenAI", "token_limit_field": "max_completion_tokens"}
_GPT = _OPENAI | {"cache_marks": True}
_CLAUDE = {"company": "Anthropic", "takes_temperature": False, "cache_marks": True, "min_cache_tokens": 512}
_LONG_GPT = {"long_prompt_tokens": 272_000, "long_input_factor": 2, "long_output_factor": 1.5}
_HAIKU_PRICES = _prices(0.1, 0.5, 0.01, long_prompt_tokens=100_000, long_input_factor=5, long_output_factor=5)

# The price library takes 0.4 s to import, so the models that tiers usually name are priced here.
MODELS: dict[str, dict[str, Any]] = {
    "openai/gpt-6-luna": _GPT
    | {"flex": True, "reasoning_effort": "none", "prices": _prices(0.1, 0.5, 0.01, **_LONG_GPT)},
    "openai/gpt-6.1-terra": _GPT | _THINKING | {"flex": True, "prices": _prices(1, 5, 0.05, **_LONG_GPT)},
    "openai/gpt-6.2-sol": _GPT | _THINKING | {"prices": _prices(2, 10, 0.1, **_LONG_GPT)},
    "anthropic/claude-haiku-5-5": _CLAUDE | {"reasoning_effort": "none", "prices": _HAIKU_PRICES},
    "anthropic/claude-sonnet-5-6": _CLAUDE | _THINKING | {"forced_tool": False, "prices": _prices(2, 10, 0.1)},
    "anthropic/claude-opus-5-6": _CLAUDE | _THINKING | {"forced_tool": False, "prices": _prices(4, 20, 0.2)},
}
_DECIDING = {"takes_temperature": False, "max_output_tokens": 1}
_LUNA_DECISIONS = {"company": "OpenAI", "cache_marks": True, "prices": _prices(0.1, 0, 0.01, **_LONG_GPT)}
_JEV = {"company": "TypeSafe", "prices": {"input": 0.042, "output": 0}}
_EMBEDDED = {
    "temperature": 0,
    "max_output_tokens": 256,
    "context_tokens": 8192,
    "max_concurrency": 2,
    "timeout_seconds": 120,
    "own_schema": True,
    "worked_examples": True,
    "prices": {"input": 0, "output": 0},
}
_BEDROCK_TIERS = {"fast": "claude-haiku-5-5", "medium": "claude-sonnet-5-6", "max": "claude-opus-5-6"}
_GEOGRAPHIES = {
    "us-gov": ("us-gov-",),
    "us": ("us-",),
    "eu": ("eu-",),
    "ca": ("ca-",),
    "jp": ("ap-northeast-1", "ap-northeast-3"),
    "au": ("ap-southeast-2", "ap-southeast-4"),
}
_BEDROCK_NAME = re.compile(r"(?:(?P<geography>us|us-gov|eu|apac|ca|jp|au|global)\.)?(?P<maker>\w+)\.(?P<model>.+)")
_REGIONAL_PREMIUM = 1.1
OLLAMA_DEFAULT_CONTEXT = 4096


def bedrock_tiers(region: str) -> dict[str, str]:
    """Inference profiles that keep text in the Region's own geography. None is guessed for other Regions."""
    geography = next((name for name, prefixes in _GEOGRAPHIES.items() if region.startswith(prefixes)), None)
    return {tier: f"bedrock/{geography}.anthropic.{model}" for tier, model in _BEDROCK_TIERS.items() if geography}


def defaults(provider: str, name: str, api: str, base_url: str) -> dict[str, Any]:
    if provider == "local":
        return _EMBEDDED | {"company": name.partition("/")[0] if not name.endswith(".gguf") else None}
    if api == "decisions":
        return _DECIDING | (_LUNA_DECISIONS if name == "gpt-6-luna" else {})
    if api == "typesafe":
        return _DECIDING | (_JEV if name.startswith("jev") else {})
    if api == "bedrock":
        return _bedrock_defaults(name)
    if api == "anthropic":
        return MODELS.get(f"anthropic/{name}", _CLAUDE)
    if ":11434" in base_url:
        return {"cuts_long_prompts": True, "context_tokens": OLLAMA_DEFAULT_CONTEXT}
    found = MODELS.get(f"openai/{name}", _OPENAI if _is_openai_model(name) else {})
    found = found | {"cache_marks": True} if re.match(r"gpt-(5\.[6-9]|[6-9])", name) else found
    # Left unsaid, OpenAI may keep the judged text in the project's logs. Other servers may refuse the field.
    return found | {"extra_body": {"store": False}} if base_url.startswith("https://api.openai.com/") else found


def _is_openai_model(name: str) -> bool:
    return bool(re.match(r"(gpt-\d|chatgpt|o\d)", name))


def vendor_of(name: str) -> str | None:
    if _is_openai_model(name):
        return "openai"
    return "anthropic" if name.startswith("claude-") else None


def _bedrock_defaults(name: str) -> dict[str, Any]:
    parts = _BEDROCK_NAME.fullmatch(name)
    if not parts:
        return {}
    found: dict[str, Any] = {"company": parts["maker"].capitalize()} | MODELS.get(
        f"{parts['maker']}/{parts['model']}", {}
    )
    if "prices" in found and parts["geography"] != "global":
        raised = {
            field: found["prices"][field] * _REGIONAL_PREMIUM
            for field in ("input", "output", "cached_input", "cache_write")
        }
        found["prices"] = found["prices"] | raised
    if parts["model"].startswith("nova"):
        return found | {"output_mode": "tool", "cache_marks": True, "flex": parts["model"].startswith("nova-2-lite")}
    return found | {"cache_marks": True} if parts["maker"] == "anthropic" else found


def pricing(api: str, name: str, prices: Prices | None) -> Callable[[Usage], float] | None:
    """Works out a call's cost, from the model's own prices or else the price library's. None if neither knows."""
    if prices:
        return prices.cost
    if api in ("decisions", "typesafe"):
        return None
    if api != "openai":
        provider = "aws" if api == "bedrock" else api
    elif _is_openai_model(name):
        provider = "openai"
    elif name.startswith("gemini"):
        provider = "google"
    else:
        return None
    import genai_prices

    def cost(usage: Usage) -> float:
        counts = genai_prices.Usage(
            input_tokens=max(usage.input_tokens, usage.cached_tokens + usage.cache_write_tokens),
            cache_read_tokens=usage.cached_tokens,
            cache_write_tokens=usage.cache_write_tokens,
            output_tokens=usage.output_tokens,
        )
        return float(genai_prices.calc_price(counts, name, provider_id=provider).total_price)

    try:
        return cost if cost(Usage(input_tokens=1000)) else None
    except LookupError:
        return None
