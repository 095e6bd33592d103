"""The one classification of providers' errors: retry after a delay, park until the operator acts, or fail."""

import re
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from typing import Any

from judgestack_core.domain.evaluation.verdict import Failure
from judgestack_core.domain.jsontext import as_text, unwrap

MAX_RETRY_AFTER = 3600
REJECTED = "request_rejected"

_BILLING = re.compile(
    r"insufficient_quota|credit.balance|spend.limit|usage.limit|billing_(error|hard_limit|not_active)|payment.instrument",
    re.IGNORECASE,
)
_BAD_KEY = re.compile(r"api.key.(not.valid|invalid|expired)|invalid.api.key|valid api key", re.IGNORECASE)
_TOO_LONG = re.compile(
    r"context.(length|window|size|limit)|(prompt|input) is too long|too many (input )?tokens|input token count"
    r"|maximum model length|string_above_max_length",
    re.IGNORECASE,
)
_FILTERED = re.compile(r"content_filter|content_policy|invalid_prompt", re.IGNORECASE)
_NO_MODEL = re.compile(r"model_not_found|model identifier is invalid|on-demand throughput", re.IGNORECASE)
_NO_ACCESS = re.compile(r"not allowed for this account|use case details|operation not allowed", re.IGNORECASE)
_ABOUT_FORMAT = re.compile(r"response_format|json_schema", re.IGNORECASE)


def classify(status: int, headers: Mapping[str, str], body: str) -> Failure:
    said = f"the provider answered {status}: {_message_in(body)}"
    if status == 402 or _BILLING.search(body):
        return Failure(code="provider_billing", message=f"the account has a billing problem; {said}", remedy="park")
    if status == 401 or (status in (400, 403) and _BAD_KEY.search(body)):
        # Providers quote part of the key in this message, so it is left out.
        message = f"the provider refused the credentials ({status}); the operator must check the API key"
        return Failure(code="provider_credentials", message=message, remedy="park")
    if status == 403 or _NO_ACCESS.search(body):
        return Failure(code="provider_credentials", message=f"the credentials lack permission; {said}", remedy="park")
    if status == 429:
        return Failure(code="rate_limited", message=said, remedy="retry", retry_after=retry_after(headers))
    if status == 413 or _TOO_LONG.search(body):
        return Failure(code="input_too_large", message=f"the prompt does not fit the model's context; {said}")
    if status == 404 or 300 <= status < 400 or _NO_MODEL.search(body):
        return Failure(code="model_not_found", message=f"check the model's name and address; {said}", remedy="park")
    if _FILTERED.search(body):
        return Failure(code="model_refused", message=f"a content filter stopped the request; {said}")
    # Some servers answer a field that they do not know with a 500.
    if status in (408, 409, 424) or (status >= 500 and not _ABOUT_FORMAT.search(body)):
        return Failure(code="provider_unavailable", message=said, remedy="retry", retry_after=retry_after(headers))
    return Failure(code=REJECTED, message=said)


def _message_in(body: str) -> str:
    found: Any = unwrap(body)
    found = found[0] if isinstance(found, list) and found else found  # Gemini wraps its error in a list.
    parameter = None
    while isinstance(found, dict) and (inner := found.get("error") or found.get("message") or found.get("Message")):
        found, parameter = inner, found.get("param") or parameter
    return as_text(found)[:500] + (f" ({parameter})" if parameter else "")


def retry_after(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 1000), ("retry-after", 1)):
        value = headers.get(name, "").strip()
        if re.fullmatch(r"[0-9]{1,12}(\.[0-9]+)?", value):
            return min(float(value) / unit, MAX_RETRY_AFTER)
    try:
        return min(max(parsedate_to_datetime(value).timestamp() - time.time(), 0), MAX_RETRY_AFTER)
    except ValueError:
        return None
