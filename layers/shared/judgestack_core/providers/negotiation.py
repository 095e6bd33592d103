"""Finds a request that a model accepts, by changing only what Judgestack itself chose."""

import re
from collections.abc import Collection
from typing import Any, NamedTuple

from judgestack_core.domain.evaluation.verdict import Failure
from judgestack_core.providers.config import Profile

_NEXT_MODE = {"schema": "tool", "tool": "prompt"}
_OTHER_LIMIT_FIELD = {"max_tokens": "max_completion_tokens", "max_completion_tokens": "max_tokens"}
_ABOUT_OUTPUT = r"response_format|schema|structured|output_?config|text_?format|tool|function"


class Concession(NamedTuple):
    field: str
    value: Any
    note: str


def concede(
    profile: Profile, rejection: Failure, pinned: Collection[str], made: Collection[str], *, guess: bool
) -> Concession | Failure:
    """The next thing to try after a rejection, or the failure to report. `made` lists the fields changed so far."""
    concession = _blamed(profile, rejection.message, made)
    if concession and concession.field in pinned:
        return setting_rejected(concession.field, getattr(profile, concession.field), rejection.message)
    if concession is None and guess and "output_mode" not in pinned:
        concession = _simpler_output(profile)  # Many servers do not say what they disliked.
    return concession or rejection


def setting_rejected(field: str, value: object, cause: str) -> Failure:
    message = f"the model does not accept the setting {field}={value}; remove or change it ({cause})"
    return Failure(code="setting_rejected", message=message)


def _blamed(profile: Profile, message: str, made: Collection[str]) -> Concession | None:
    def names(pattern: str) -> bool:
        return bool(re.search(pattern, message, re.IGNORECASE))

    if profile.temperature is not None and names("temperature"):
        return Concession("temperature", None, "temperature left out")
    if profile.reasoning_effort and names("effort|thinking"):
        return Concession("reasoning_effort", None, "reasoning_effort left out")
    if profile.cache_marks and names("cach"):
        return Concession("cache_marks", False, "cache marks left out")
    for name in profile.extra_body:
        if names(rf"\b{re.escape(name)}\b"):
            others = {key: value for key, value in profile.extra_body.items() if key != name}
            return Concession("extra_body", others, f"{name} left out")
    if names(profile.token_limit_field) and "token_limit_field" not in made:
        other = _OTHER_LIMIT_FIELD[profile.token_limit_field]
        return Concession("token_limit_field", other, f"{other} used")
    if profile.output_mode == "tool" and profile.forced_tool and names("tool.?choice|forced tool"):
        return Concession("forced_tool", False, "tool call not forced")
    return _simpler_output(profile) if names(_ABOUT_OUTPUT) else None


def _simpler_output(profile: Profile) -> Concession | None:
    mode = _NEXT_MODE.get(profile.output_mode)
    return Concession("output_mode", mode, f"output_mode {mode} used") if mode else None
