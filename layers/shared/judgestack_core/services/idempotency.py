"""Makes a retried request safe: the first attempt's result gets its id in advance, so a retry can find it."""

import time
from collections.abc import Callable
from typing import NamedTuple

from judgestack_core.errors import Conflict, JudgestackError, Unavailable
from judgestack_core.services.context import REQUEST_SECONDS, Context
from judgestack_core.store.retries import Claim

POLL_SECONDS = 0.05


class Retry(NamedTuple):
    """A request that came with an `Idempotency-Key`."""

    key: str
    request_digest: str


def once[T](
    context: Context, retry: Retry | None, result_id: str, find: Callable[[str], T | None], make: Callable[[str], T]
) -> T:
    if retry is None:
        return make(result_id)
    retries, give_up = context.store.retries, time.monotonic() + REQUEST_SECONDS

    def is_abandoned(held: Claim) -> bool:
        is_over = held.claimed_at < max(context.now - REQUEST_SECONDS - 5, context.stack.sole_server_since)
        return is_over and held.request_digest == retry.request_digest and find(held.result_id) is None

    while time.monotonic() < give_up:
        claim = Claim(request_digest=retry.request_digest, result_id=result_id, claimed_at=context.now)
        held = retries.claim(retry.key, claim, is_abandoned)
        if held is None:
            try:
                return make(result_id)
            except JudgestackError as error:
                # After a storage error the result may exist. After any other, a retry starts afresh.
                if not isinstance(error, Unavailable):
                    retries.release(retry.key)
                raise
        if held.request_digest != retry.request_digest:
            raise Conflict(
                "this Idempotency-Key was used for a different request; use a new one", "idempotency_key_reused"
            )
        if (found := find(held.result_id)) is not None:
            return found
        time.sleep(POLL_SECONDS)
    raise Unavailable("the first request with this Idempotency-Key is still running", "in_progress", retry_after=2)
