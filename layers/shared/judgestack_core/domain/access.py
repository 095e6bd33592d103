"""Who may do what: the organization, its workspaces and their API keys."""

import hashlib
from typing import Literal

from judgestack_core.domain.base import Record

Scope = Literal["admin", "write", "ingest", "read"]
_GRANTS: dict[Scope, set[Scope]] = {
    "admin": {"admin", "write", "ingest", "read"},
    "write": {"write", "ingest", "read"},
    "ingest": {"ingest"},
    "read": {"read"},
}

DEFAULT_WORKSPACE = "ws_0000000000000000"


class Organization(Record):
    """One for each deployment."""

    id: str
    created_at: float
    call_mark: str
    """Written into our own model calls, so that they are known if they come back as traces. Random, so that an end
    user cannot type it to avoid being judged."""
    signing_secret: str
    first_format: int = 1
    """The stored format of the release that made it."""


class Workspace(Record):
    id: str
    name: str
    description: str = ""
    favorite: bool = False
    created_at: float


class ApiKey(Record):
    id: str
    name: str
    scopes: list[Scope]
    workspace_id: str | None = None
    """None for the first admin key, which spans workspaces."""
    hash: str
    hint: str = ""
    actor: str | None = None
    """What its labels and edits are recorded under, if another key had its name first."""
    created_at: float = 0
    revoked_at: float | None = None

    def allows(self, scope: Scope) -> bool:
        return any(scope in _GRANTS[held] for held in self.scopes)


def hash_key(secret: str) -> str:
    # Keys are long and random, so a slow hash would add nothing.
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
