"""The organization, its workspaces and their keys."""

import secrets
import time
from functools import cached_property

from judgestack_core import FORMAT
from judgestack_core.domain.access import DEFAULT_WORKSPACE, ApiKey, Organization, Workspace
from judgestack_core.domain.identifiers import digest, new_id
from judgestack_core.ports.table import ABSENT, Delete, Key, Put, Table, Write, WriteConflict
from judgestack_core.store.documents import Collection, until_written


class Accounts:
    def __init__(self, table: Table) -> None:
        self._table = table
        self._workspaces = Collection(table, Workspace, "workspaces")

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
                first_format=FORMAT,
            )
            default = Workspace(id=DEFAULT_WORKSPACE, name="default", created_at=now)
            self._table.transact(
                [organizations.put("only", made, ABSENT), self._workspaces.put(default.id, default, ABSENT)]
            )
            return made

        return until_written(find_or_found)

    def workspace(self, workspace_id: str) -> Workspace | None:
        return self._workspaces.get(workspace_id)

    def workspaces(self) -> list[Workspace]:
        return self._workspaces.all()

    def save_workspace(self, workspace: Workspace, old_name: str | None) -> bool:
        """False if another workspace has its name. `old_name` is None for a new workspace."""
        writes: list[Write] = [self._workspaces.put(workspace.id, workspace)]
        if old_name is None or _name_key(old_name) != _name_key(workspace.name):
            writes.append(Put(_name_key(workspace.name), expect=ABSENT))
            writes += [Delete(_name_key(old_name))] if old_name else []
        try:
            self._table.transact(writes)
        except WriteConflict:
            return False
        return True

    def delete_workspace(self, workspace: Workspace) -> None:
        removals = [Delete(self._workspaces.key(workspace.id)), Delete(_name_key(workspace.name))]
        until_written(lambda: self._table.transact(removals))

    def key_by_hash(self, key_hash: str) -> ApiKey | None:
        return self._lookup(key_hash).get("key")

    def key(self, workspace_id: str, key_id: str) -> ApiKey | None:
        return self._keys(workspace_id).get(key_id)

    def keys(self, workspace_id: str) -> list[ApiKey]:
        return self._keys(workspace_id).all()

    def save_key(self, workspace_id: str, key: ApiKey) -> None:
        writes = [self._lookup(key.hash).put("key", key), self._keys(workspace_id).put(key.id, key)]
        until_written(lambda: self._table.transact(writes))

    def end_sign_in(self, signature: str, expires_at: int) -> None:
        self._table.write_each([Put(_sign_in_key(signature), expires_at=expires_at)])

    def has_sign_in_ended(self, signature: str) -> bool:
        return bool(self._table.get_many([_sign_in_key(signature)]))

    def _lookup(self, key_hash: str) -> Collection[ApiKey]:
        return Collection(self._table, ApiKey, f"key#{key_hash}")

    def _keys(self, workspace_id: str) -> Collection[ApiKey]:
        return Collection(self._table, ApiKey, f"{workspace_id}#keys")


def _sign_in_key(signature: str) -> Key:
    return (f"signed-out#{digest(signature)}", "mark")


def _name_key(name: str) -> Key:
    return ("workspace-names", digest(name.casefold()))
