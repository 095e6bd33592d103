"""The steps of a workspace's export and import, for `moving.js`, which writes and reads the file."""

from judgestack_core.api.access import NewWorkspace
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
from judgestack_core.domain.base import validate
from judgestack_core.http.api import Routes
from judgestack_core.http.request import Request
from judgestack_core.services.accounts import keys, workspaces
from judgestack_core.services.context import Context
from judgestack_core.services.workers import moving

from .pages import filled

routes = Routes("/app")


@routes.add("POST", "/export", "admin")
def start_export(context: Context) -> ExportHeader:
    return moving.start_export(context)


@routes.add("GET", "/export/parts", "admin")
def export_part(context: Context, request: Request) -> ExportPart:
    return moving.export_part(context, filled(ExportPartQuery, request.query).cursor)


@routes.add("GET", "/export/ending", "admin")
def end_export(context: Context, request: Request) -> ExportEnding:
    return moving.end_export(context, filled(ExportEndingQuery, request.query).id)


@routes.add("POST", "/import", "admin")
def start_import(context: Context, request: Request, body: NewImport) -> ImportProgress:
    if name := request.query.get("into", "").strip():
        target = workspaces.find_or_create(request.stack, request.key, validate(NewWorkspace, {"name": name}))
        context = keys.authorize(request.stack, request.key, "admin", target.id)
    return moving.start_import(context, body)


@routes.add("POST", "/import/parts", "admin")
def import_part(context: Context, request: Request, body: ExportPart) -> ImportProgress:
    """The body is a line of the file as it stands, since JavaScript would round its largest numbers."""
    return moving.import_part(context, filled(ImportPart, request.query, records=body.records))
