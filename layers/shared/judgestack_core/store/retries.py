"""Claims on idempotency keys, which expire after a day."""

from collections.abc import Callable

from judgestack_core.domain.base import Record
from judgestack_core.domain.identifiers import digest
from judgestack_core.domain.times import DAY
from judgestack_core.ports.table import ABSENT, Table
from judgestack_core.store.documents import Collection

NAME = "claim"


class Claim(Record):
    request_digest: str
    result_id: str
    claimed_at: float


class Retries:
    def __init__(self, table: Table, workspace_id: str) -> None:
        self._table, self._workspace_id = table, workspace_id

    def claim(self, key: str, claim: Claim, is_abandoned: Callable[[Claim], bool]) -> Claim | None:
        """Takes the key and returns None, or else returns the claim that holds it."""
        claims, revision = self._claims(key), ABSENT
        while True:
            put = claims.put(NAME, claim, revision)
            put.expires_at = int(claim.claimed_at) + DAY
            if all(self._table.write_each([put])):
                return None
            held = claims.read(NAME)
            # The table removes an expired item only some time later.
            if held and held.value.claimed_at >= claim.claimed_at - DAY and not is_abandoned(held.value):
                return held.value
            revision = held.revision if held else ABSENT

    def release(self, key: str) -> None:
        self._claims(key).delete(NAME)

    def _claims(self, key: str) -> Collection[Claim]:
        return Collection(self._table, Claim, f"{self._workspace_id}#retry#{digest(key)}")
