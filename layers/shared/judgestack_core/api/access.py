"""Workspaces and API keys."""

from pydantic import Field

from judgestack_core.api.fields import Name, Note
from judgestack_core.domain.access import Scope
from judgestack_core.domain.base import Input, Record
from judgestack_core.domain.times import Moment


class NewWorkspace(Input):
    name: Name
    description: Note = ""


class WorkspaceChanges(Input):
    name: Name | None = None
    description: Note | None = None


class WorkspaceView(Record):
    id: str
    name: str
    description: str
    favorite: bool
    is_default: bool
    created_at: Moment


class NewKey(Input):
    name: Name
    scopes: list[Scope] = Field(["read"], min_length=1, max_length=4)
    workspace: str | None = Field(None, description="An id or a name. By default, the request's own workspace.")


class KeyView(Record):
    id: str
    name: str
    scopes: list[Scope]
    workspace_id: str
    hint: str
    created_at: Moment
    revoked_at: Moment | None
    key: str | None = Field(None, description="Given once, when the key is made.")
