"""Keys and workspaces."""

from judgestack_core.api.access import KeyView, NewKey, NewWorkspace, WorkspaceChanges, WorkspaceView
from judgestack_core.api.moving import (
    ExportEnding,
    ExportEndingQuery,
    ExportHeader,
    ExportPart,
    ExportPartQuery,
    ImportPart,
    ImportProgress,
    NewImport,
)
from judgestack_core.http.api import Routes
from judgestack_core.http.request import Request
from judgestack_core.services.accounts import keys, workspaces
from judgestack_core.services.context import Context
from judgestack_core.services.workers import moving

routes = Routes("/v1")


@routes.add("POST", "/keys", "admin", 201)
def create_key(context: Context, request: Request, body: NewKey) -> KeyView:
    return keys.create_key(context, request.key, body)


@routes.add("GET", "/keys", "admin")
def list_keys(context: Context) -> list[KeyView]:
    return keys.list_keys(context)


@routes.add("DELETE", "/keys/{key_id}", "admin", 204)
def revoke_key(context: Context, key_id: str) -> None:
    keys.revoke_key(context, key_id)


@routes.add("POST", "/workspaces", "admin", 201)
def create_workspace(request: Request, body: NewWorkspace) -> WorkspaceView:
    """Only the first admin key can."""
    return workspaces.create(request.stack, request.key, body)


@routes.add("GET", "/workspaces", "read")
def list_workspaces(request: Request) -> list[WorkspaceView]:
    return list(map(workspaces.view, workspaces.visible_to(request.stack, request.key)))


@routes.add("GET", "/workspaces/{workspace}", "read")
def get_workspace(request: Request, workspace: str) -> WorkspaceView:
    return workspaces.view(workspaces.find(request.stack, request.key, workspace))


@routes.add("PUT PATCH", "/workspaces/{workspace}", "admin")
def update_workspace(request: Request, workspace: str, body: WorkspaceChanges) -> WorkspaceView:
    return workspaces.update(request.stack, request.key, workspace, body)


@routes.add("DELETE", "/workspaces/{workspace}", "admin", 204)
def delete_workspace(request: Request, workspace: str) -> None:
    """It must be empty. Its keys are revoked."""
    workspaces.delete(request.stack, request.key, workspace)


@routes.add("POST", "/export", "admin")
def start_export(context: Context) -> ExportHeader:
    return moving.start_export(context)


@routes.add("GET", "/export/parts", "admin")
def export_part(context: Context, query: ExportPartQuery) -> ExportPart:
    return moving.export_part(context, query.cursor)


@routes.add("GET", "/export/ending", "admin")
def end_export(context: Context, query: ExportEndingQuery) -> ExportEnding:
    """Ask for this after the last part. It says what changed meanwhile, which the import needs to know."""
    return moving.end_export(context, query.id)


@routes.add("POST", "/import", "admin")
def start_import(context: Context, body: NewImport) -> ImportProgress:
    """The workspace must be unused, or hold the start of this same import."""
    return moving.start_import(context, body)


@routes.add("POST", "/import/parts", "admin")
def import_part(context: Context, body: ImportPart) -> ImportProgress:
    return moving.import_part(context, body)


@routes.add("POST", "/workspaces/{workspace}/favorite", "write")
def add_favorite(request: Request, workspace: str) -> WorkspaceView:
    return workspaces.update(request.stack, request.key, workspace, WorkspaceChanges(), favorite=True)


@routes.add("DELETE", "/workspaces/{workspace}/favorite", "write")
def remove_favorite(request: Request, workspace: str) -> WorkspaceView:
    return workspaces.update(request.stack, request.key, workspace, WorkspaceChanges(), favorite=False)
