"""The one classification of providers' errors: retry after a delay, park until the operator acts, or fail.

An error may quote the request, and so a customer's words. It is therefore known by its status and its codes. Where a
provider has no code for a cause, its own sentence counts, unless those words were in the request.
"""

import re
import time
from collections.abc import Mapping
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Any

from judgestack_core.domain.evaluation.verdict import Failure
from judgestack_core.domain.jsontext import as_text, unwrap

MAX_RETRY_AFTER = 3600
MAX_MESSAGE = 500
MAX_NESTING = 8
REJECTED = "request_rejected"

_CODE_FIELDS = ("code", "type", "status", "reason", "error_code", "error_type")
_NESTED_FIELDS = ("error", "details", "innererror", "metadata", "raw", "detail")
_BILLING_CODES = {"insufficient_quota", "credit_balance_exhausted", "blocked_api_access", "organization_restricted"}
_BILLING_CODES |= {"billing_error", "billing_hard_limit_reached", "billing_not_active", "billing_disabled"}
_KEY_CODES = {"invalid_api_key", "api_key_invalid", "api_key_expired", "authentication_error"}
_MODEL_CODES = {"model_not_found", "model_decommissioned", "deploymentnotfound"}
_LENGTH_CODES = {"context_length_exceeded", "string_above_max_length", "exceed_context_size_error", "request_too_large"}
_LENGTH_CODES |= {"max_tokens_exceeded"}
_FILTER_CODES = {"content_filter", "content_policy_violation", "invalid_prompt", "responsibleaipolicyviolation"}
_BAD_OUTPUT_CODES = {"json_validate_failed", "tool_use_failed"}
_PASSING_STATUSES = (408, 409, 424, 498, 499)
"""Bedrock reports a model's own error as 424, and Groq a lack of capacity as 498."""


def _sentences(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


_NO_MONEY = _sentences(
    r"\Ayour credit balance is too low",
    r"\Ayou have reached your (specified|workspace)[a-z ]{0,20} usage limits",
    r"\Amodel access is denied due to invalid_payment_instrument",
)
_BAD_KEY = _sentences(r"\Aapi key (not valid|expired)", r"\Aplease pass a valid api key", r"\Aincorrect api key")
_NO_MODEL = _sentences(
    r"\Athe provided model identifier is invalid",
    r"\Ainvocation of model id \S+ with on-demand throughput",
    r"\A\S+ is not a valid model id",
)
_TOO_LONG = _sentences(
    r"context.(length|window|size|limit)",
    r"(prompt|input) is too long",
    r"too many (input )?tokens(?!,| per)",
    r"input token count",
    r"maximum model length",
)
_OVER_THE_WHOLE_LIMIT = _sentences(r"\Arequest too large")
_ABOUT_FORMAT = _sentences("response_format", "json_schema")

_ACCESS_PROBLEMS = {
    _sentences(r"\A\S+ is not available for this account", r"\Aaccess to \w+ models is not allowed"): (
        "AWS does not offer this model to this account. Amazon's own Nova needs no approval: "
        "use bedrock/us.amazon.nova-lite-v1:0, with eu. or apac. for us. in those Regions"
    ),
    _sentences(r"\Aoperation not allowed"): "AWS has not opened Bedrock to this account; ask AWS Support",
    _sentences(r"\Amodel use case details"): "Anthropic's one-time form in the Bedrock console has not been sent",
    _sentences(r"\Amodel access is denied due to .{0,200}marketplace"): (
        "the first call to a model subscribes to it in AWS Marketplace, and this role or its organization forbids that"
    ),
    _sentences(r"\A.{0,60}anthropic-workspace-id"): (
        "this key needs a workspace; give the endpoint the header anthropic-workspace-id"
    ),
}


@dataclass
class _Error:
    """What an error's body says, in any provider's shape."""

    status: int
    is_in_a_success: bool
    message: str
    codes: set[str]
    is_about_input: bool
    retry_after: float | None
    request_text: str

    def says(self, sentence: re.Pattern[str]) -> bool:
        found = sentence.search(self.message)
        return found is not None and found[0].lower() not in self.request_text.lower()

    def failure(self, code: str, cause: str = "", **more: Any) -> Failure:
        status = "200, but with an error or an unreadable body" if self.is_in_a_success else self.status
        said = f"the provider answered {status}: {self.message}"
        return Failure(code=code, message=f"{cause}; {said}" if cause else said, **more)


def classify(status: int, headers: Mapping[str, str], body: str, request_text: str = "") -> Failure:
    error = _read(status, headers, body, request_text)
    failure = _about_the_input(error) or _about_the_account(error)
    if failure:
        return failure
    if error.status == 429:
        return error.failure("rate_limited", remedy="retry", retry_after=error.retry_after)
    # Some servers answer a field that they do not know with a 500.
    if error.status in _PASSING_STATUSES or (error.status >= 500 and not error.says(_ABOUT_FORMAT)):
        return error.failure("provider_unavailable", remedy="retry", retry_after=error.retry_after)
    return error.failure(REJECTED)


def _about_the_input(error: _Error) -> Failure | None:
    if error.says(_OVER_THE_WHOLE_LIMIT):
        return error.failure("input_too_large", "the prompt is larger than the account's whole rate limit")
    may_be_length = error.status in (400, 422, 500)
    if error.status == 413 or error.codes & _LENGTH_CODES or (may_be_length and error.says(_TOO_LONG)):
        return error.failure("input_too_large", "the prompt does not fit the model's context")
    if error.is_about_input or error.codes & _FILTER_CODES:
        return error.failure("model_refused", "a content filter stopped the request")
    if error.codes & _BAD_OUTPUT_CODES:
        return error.failure("unreadable_reply", "the provider says that the reply is not in the form asked for")
    return None


def _about_the_account(error: _Error) -> Failure | None:
    has_spent_limit = any("spend_limit" in code or "usage_limit" in code for code in error.codes)
    if error.status == 402 or has_spent_limit or error.codes & _BILLING_CODES or error.says(_NO_MONEY):
        return error.failure("provider_billing", "the account has a billing problem", remedy="park")
    for sentence, cause in _ACCESS_PROBLEMS.items():
        if error.says(sentence):
            return error.failure("provider_credentials", cause, remedy="park")
    if error.status == 401 or error.codes & _KEY_CODES or error.says(_BAD_KEY):
        # Providers quote part of the key in this message, so it is left out.
        message = f"the provider refused the credentials ({error.status}); the operator must check the API key"
        return Failure(code="provider_credentials", message=message, remedy="park")
    if error.status == 403 and error.message.lstrip().startswith("<"):
        cause = "a web page came in place of the API's answer, so a firewall may have stopped the request"
        return error.failure("provider_unavailable", cause, remedy="retry")
    if error.status == 403 or "failed_precondition" in error.codes:
        return error.failure("provider_credentials", "the credentials lack permission", remedy="park")
    if error.status == 404 or 300 <= error.status < 400 or error.codes & _MODEL_CODES or error.says(_NO_MODEL):
        return error.failure("model_not_found", "check the model's name and address", remedy="park")
    return None


def _read(status: int, headers: Mapping[str, str], body: str, request_text: str) -> _Error:
    parts = _parts_of(body)

    def found(*names: str) -> list[Any]:
        return [part[name] for part in parts for name in names if part.get(name)]

    is_in_a_success = status < 300
    if is_in_a_success:  # A gateway puts an upstream error in a 200, with the true status as its code.
        status = next((code for code in found("code") if isinstance(code, int) and 400 <= code < 600), 502)
    # The innermost message is the model's own, where a gateway has wrapped it.
    messages = [
        each
        for each in found("message", "Message", "error", "detail", "msg")
        if isinstance(each, str) and not each.startswith("{")
    ]
    message = (messages[-1] if messages else body)[:MAX_MESSAGE]
    message += "".join(f" ({as_text(name)[:80]})" for name in found("param")[:1])
    delays = (_seconds(str(delay).removesuffix("s")) for delay in found("retryDelay"))  # Gemini's
    return _Error(
        status,
        is_in_a_success,
        message,
        {code.lower() for code in found(*_CODE_FIELDS) if isinstance(code, str)},
        is_about_input=bool(found("flagged_input", "patterns")),  # OpenRouter's moderation and its guardrails
        retry_after=retry_after(headers) or next(delays, None),
        request_text=request_text,
    )


def _parts_of(body: str) -> list[dict[str, Any]]:
    """The objects that make up an error, outermost first. Gemini wraps its error in a list."""
    parts: list[dict[str, Any]] = []
    level = [unwrap(body)]
    for _ in range(MAX_NESTING):
        listed = (each for value in level for each in (value if isinstance(value, list) else [value]))
        objects = [each for each in listed if isinstance(each, dict)]
        parts += objects
        level = [unwrap(each.get(name)) for each in objects for name in _NESTED_FIELDS]
    return parts


def _seconds(written: str, unit: int = 1) -> float | None:
    is_number = re.fullmatch(r"[0-9]{1,12}(\.[0-9]+)?", written.strip())
    return min(float(written) / unit, MAX_RETRY_AFTER) if is_number else None


def retry_after(headers: Mapping[str, str]) -> float | None:
    written = headers.get("retry-after", "")
    if seconds := _seconds(headers.get("retry-after-ms", ""), 1000) or _seconds(written):
        return seconds
    try:
        return min(max(parsedate_to_datetime(written).timestamp() - time.time(), 0), MAX_RETRY_AFTER)
    except ValueError:
        return None
