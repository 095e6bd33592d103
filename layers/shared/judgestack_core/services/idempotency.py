"""Makes a retried request safe: the first attempt's result gets its id in advance, so a retry can find it."""

import time
from collections.abc import Callable
from typing import NamedTuple, TypeVar

from judgestack_core.domain.base import Record
from judgestack_core.domain.identifiers import digest
from judgestack_core.domain.times import DAY
from judgestack_core.errors import Conflict, JudgestackError, Unavailable
from judgestack_core.ports import ABSENT
from judgestack_core.services.context import REQUEST_SECONDS, Context

POLL_SECONDS = 0.05

T = TypeVar("T")


class Retry(NamedTuple):
    """A request that came with an `Idempotency-Key`."""

    key: str
    request_digest: str


class Claim(Record):
    request_digest: str
    result_id: str
    claimed_at: float


def once(
    context: Context, retry: Retry | None, result_id: str, find: Callable[[str], T | None], make: Callable[[str], T]
) -> T:
    if retry is None:
        return make(result_id)
    claims = context.store.collection(Claim, f"retry#{digest(retry.key)}")
    revision, give_up = ABSENT, time.monotonic() + REQUEST_SECONDS
    while time.monotonic() < give_up:
        put = claims.put(
            "claim", Claim(request_digest=retry.request_digest, result_id=result_id, claimed_at=context.now), revision
        )
        put.expires_at = int(context.now) + DAY
        if all(context.stack.table.write_each([put])):
            try:
                return make(result_id)
            except JudgestackError as error:
                # After a storage error the result may exist. After any other, a retry starts afresh.
                if not isinstance(error, Unavailable):
                    claims.delete("claim")
                raise
        held = claims.read("claim")
        if held is None or held.value.claimed_at < context.now - DAY:
            revision = held.revision if held else ABSENT
            continue
        if held.value.request_digest != retry.request_digest:
            raise Conflict(
                "this Idempotency-Key was used for a different request; use a new one", "idempotency_key_reused"
            )
        if (found := find(held.value.result_id)) is not None:
            return found
        if held.value.claimed_at < max(context.now - REQUEST_SECONDS - 5, context.stack.sole_process_since):
            revision = held.revision
        else:
            time.sleep(POLL_SECONDS)
    raise Unavailable("the first request with this Idempotency-Key is still running", "in_progress", retry_after=2)
