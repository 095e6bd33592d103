"""Workspaces. A workspace is what Stratix calls a project."""

from judgestack_core.api.access import NewWorkspace, WorkspaceChanges, WorkspaceView
from judgestack_core.domain.access import DEFAULT_WORKSPACE, ApiKey, Workspace
from judgestack_core.domain.identifiers import new_id
from judgestack_core.domain.paging import Window
from judgestack_core.errors import Conflict, Forbidden, Malformed, NotFound
from judgestack_core.services.context import Context, Stack


def visible_to(stack: Stack, key: ApiKey) -> list[Workspace]:
    _ = stack.organization  # The default workspace is made with it.
    if key.workspace_id:
        return list(filter(None, [stack.store.accounts.workspace(key.workspace_id)]))
    return stack.store.accounts.workspaces()


def find(stack: Stack, key: ApiKey, id_or_name: str) -> Workspace:
    if key.workspace_id is None and (found := stack.store.accounts.workspace(id_or_name)):
        return found
    for workspace in visible_to(stack, key):
        if id_or_name.casefold() in (workspace.id, workspace.name.casefold()):
            return workspace
    if key.workspace_id:
        raise Forbidden("this key belongs to another workspace", "wrong_workspace")
    raise NotFound(f"there is no workspace {id_or_name[:80]!r}", "workspace_not_found")


def view(workspace: Workspace) -> WorkspaceView:
    return WorkspaceView(
        id=workspace.id,
        name=workspace.name,
        description=workspace.description,
        favorite=workspace.favorite,
        is_default=workspace.id == DEFAULT_WORKSPACE,
        created_at=workspace.created_at,
    )


def require_first_admin(key: ApiKey) -> None:
    if key.workspace_id:
        raise Forbidden("this needs the first admin key, which spans workspaces", "insufficient_scope")


def create(stack: Stack, key: ApiKey, new: NewWorkspace) -> WorkspaceView:
    require_first_admin(key)
    workspace = Workspace(id=new_id("ws"), name=new.name, description=new.description, created_at=stack.clock())
    _save(stack, workspace, None)
    return view(workspace)


def find_or_create(stack: Stack, key: ApiKey, wanted: NewWorkspace) -> WorkspaceView:
    try:
        return view(find(stack, key, wanted.name))
    except NotFound:
        return create(stack, key, wanted)


def update(
    stack: Stack, key: ApiKey, id_or_name: str, changes: WorkspaceChanges, *, favorite: bool | None = None
) -> WorkspaceView:
    old = find(stack, key, id_or_name)
    new = old.model_copy(
        update=changes.model_dump(exclude_none=True) | ({} if favorite is None else {"favorite": favorite})
    )
    if new.name != old.name and old.id == DEFAULT_WORKSPACE:
        raise Malformed("name: the default workspace cannot be renamed", "default_workspace")
    _save(stack, new, old.name)
    return view(new)


def delete(stack: Stack, key: ApiKey, id_or_name: str) -> None:
    require_first_admin(key)
    workspace = find(stack, key, id_or_name)
    if workspace.id == DEFAULT_WORKSPACE:
        raise Malformed("the default workspace cannot be deleted", "default_workspace")
    store = Context(stack, workspace.id).store
    if store.judges.count() or store.traces.page_of_heads(Window(1)).items or store.datasets.all(1):
        raise Conflict("the workspace still has judges, traces or datasets; delete them first", "workspace_not_empty")
    for each in stack.store.accounts.keys(workspace.id):
        stack.store.accounts.save_key(
            workspace.id, each.model_copy(update={"revoked_at": each.revoked_at or stack.clock()})
        )
    stack.store.accounts.delete_workspace(workspace)


def refuse_during_import(context: Context) -> None:
    """For a change that the rest of an import would undo, and for an export."""
    if context.store.is_importing(context.now):
        message = "an import into this workspace has not finished; import the same file again to finish it first"
        raise Conflict(message, "import_unfinished")


def _save(stack: Stack, workspace: Workspace, old_name: str | None) -> None:
    """Refuses a name that is in use, since a header may name a workspace."""
    is_reserved = workspace.name.casefold() == "default" or workspace.name.startswith("ws_")
    if (is_reserved and workspace.name != old_name) or not stack.store.accounts.save_workspace(workspace, old_name):
        raise Conflict(f"name: there is already a workspace called {workspace.name!r}", "name_taken")
