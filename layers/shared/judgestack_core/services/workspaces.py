"""Workspaces. A workspace is what Stratix calls a project."""

from judgestack_core.api.access import NewWorkspace, WorkspaceChanges, WorkspaceView
from judgestack_core.domain.access import DEFAULT_WORKSPACE, ApiKey, Workspace
from judgestack_core.domain.base import Record
from judgestack_core.domain.identifiers import digest, new_id
from judgestack_core.errors import Conflict, Forbidden, Malformed, NotFound
from judgestack_core.ports import ABSENT, Delete, Put, WriteConflict
from judgestack_core.services.context import Context, Stack
from judgestack_core.store.documents import until_written
from judgestack_core.store.timeline import Window


def visible_to(stack: Stack, key: ApiKey) -> list[Workspace]:
    _ = stack.accounts.organization  # The default workspace is made with it.
    if key.workspace_id:
        return [found.value for found in stack.accounts.workspaces.read_many([key.workspace_id]).values()]
    return stack.accounts.workspaces.all()


def find(stack: Stack, key: ApiKey, id_or_name: str) -> Workspace:
    if key.workspace_id is None and (found := stack.accounts.workspaces.get(id_or_name)):
        return found
    for workspace in visible_to(stack, key):
        if id_or_name.casefold() in (workspace.id, workspace.name.casefold()):
            return workspace
    if key.workspace_id:
        raise Forbidden("this key belongs to another workspace", "wrong_workspace")
    raise NotFound(f"there is no workspace {id_or_name[:80]!r}", "workspace_not_found")


def view(workspace: Workspace) -> WorkspaceView:
    return WorkspaceView(**dict(workspace), is_default=workspace.id == DEFAULT_WORKSPACE)


def require_first_admin(key: ApiKey) -> None:
    if key.workspace_id:
        raise Forbidden("this needs the first admin key, which spans workspaces", "insufficient_scope")


def create(stack: Stack, key: ApiKey, new: NewWorkspace) -> WorkspaceView:
    require_first_admin(key)
    workspace = Workspace(id=new_id("ws"), name=new.name, description=new.description, created_at=stack.clock())
    _save_under_new_name(stack, workspace)
    return view(workspace)


def update(
    stack: Stack, key: ApiKey, id_or_name: str, changes: WorkspaceChanges, *, favorite: bool | None = None
) -> WorkspaceView:
    old = find(stack, key, id_or_name)
    new = old.model_copy(
        update=changes.model_dump(exclude_none=True) | ({} if favorite is None else {"favorite": favorite})
    )
    if new.name != old.name and old.id == DEFAULT_WORKSPACE:
        raise Malformed("name: the default workspace cannot be renamed", "default_workspace")
    if _name_key(new.name) == _name_key(old.name):
        stack.accounts.workspaces.save(new.id, new)
    else:
        _save_under_new_name(stack, new, Delete(_name_key(old.name)))
    return view(new)


def delete(stack: Stack, key: ApiKey, id_or_name: str) -> None:
    require_first_admin(key)
    workspace = find(stack, key, id_or_name)
    if workspace.id == DEFAULT_WORKSPACE:
        raise Malformed("the default workspace cannot be deleted", "default_workspace")
    store = Context(stack, workspace.id).store
    if (
        store.judges.count()
        or store.traces.page_of_heads(Window(1)).items
        or store.collection(Record, "datasets").all(1)
    ):
        raise Conflict("the workspace still has judges, traces or datasets; delete them first", "workspace_not_empty")
    for each in stack.accounts.keys_of(workspace.id).all():
        stack.accounts.save_key(workspace.id, each.model_copy(update={"revoked_at": each.revoked_at or stack.clock()}))
    removals = [Delete(stack.accounts.workspaces.key(workspace.id)), Delete(_name_key(workspace.name))]
    until_written(lambda: stack.table.transact(removals))


def _name_key(name: str) -> tuple[str, str]:
    return ("workspace-names", digest(name.casefold()))


def _save_under_new_name(stack: Stack, workspace: Workspace, *also: Delete) -> None:
    """A header may name a workspace, so two may not share a name."""
    taken = Conflict(f"name: there is already a workspace called {workspace.name!r}", "name_taken")
    if workspace.name.casefold() == "default" or workspace.name.startswith("ws_"):
        raise taken
    claim = Put(_name_key(workspace.name), expect=ABSENT)
    try:
        stack.table.transact([claim, stack.accounts.workspaces.put(workspace.id, workspace), *also])
    except WriteConflict:
        raise taken from None
