"""The organization, its workspaces and their keys."""

import secrets
import time
from functools import cached_property

from judgestack_core.domain.access import DEFAULT_WORKSPACE, ApiKey, Organization, Workspace
from judgestack_core.domain.identifiers import new_id
from judgestack_core.ports import ABSENT, Table
from judgestack_core.store.documents import Collection, until_written


class Accounts:
    def __init__(self, table: Table) -> None:
        self._table = table
        self.workspaces = Collection(table, Workspace, "workspaces")

    @cached_property
    def organization(self) -> Organization:
        """Made on first use, together with the default workspace."""
        organizations = Collection(self._table, Organization, "organization")

        def find_or_found() -> Organization:
            if found := organizations.get("only"):
                return found
            now = time.time()
            made = Organization(
                id=new_id("org"),
                created_at=now,
                call_mark=f"judgestack-{secrets.token_hex(6)}",
                signing_secret=secrets.token_hex(32),
            )
            default = Workspace(id=DEFAULT_WORKSPACE, name="default", created_at=now)
            self._table.transact(
                [organizations.put("only", made, ABSENT), self.workspaces.put(default.id, default, ABSENT)]
            )
            return made

        return until_written(find_or_found)

    def key_by_hash(self, key_hash: str) -> ApiKey | None:
        return self._lookup(key_hash).get("key")

    def keys_of(self, workspace_id: str) -> Collection[ApiKey]:
        return Collection(self._table, ApiKey, f"{workspace_id}#keys")

    def save_key(self, workspace_id: str, key: ApiKey) -> None:
        writes = [self._lookup(key.hash).put("key", key), self.keys_of(workspace_id).put(key.id, key)]
        until_written(lambda: self._table.transact(writes))

    def _lookup(self, key_hash: str) -> Collection[ApiKey]:
        return Collection(self._table, ApiKey, f"key#{key_hash}")
