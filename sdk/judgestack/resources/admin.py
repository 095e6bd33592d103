"""Models, keys and workspaces."""

import builtins
from collections.abc import Sequence

from judgestack.calls import Awaiting, Blocking, Call, Resource, Steps, Timeout, fetch, operation, path, send
from judgestack_core.api.access import KeyView, WorkspaceView
from judgestack_core.api.models import ModelCheck, ModelList, ModelView
from judgestack_core.api.moving import ExportEnding, ExportHeader, ExportPart, ImportProgress, NewImport
from judgestack_core.api.stats import Spend


class Models[Mode: (Blocking, Awaiting)](Resource[Mode]):
    @operation
    def get(
        self, *, type: str | None = None, name: str | None = None, timeout: Timeout = None
    ) -> Steps[list[ModelView]]:
        """The tiers and models whose ids contain `name`. All are `public`; none is `custom`."""
        listed = yield from fetch(ModelList, Call("GET", "/v1/models", query={"name": name}, timeout=timeout))
        return [] if type == "custom" else listed.models

    @operation
    def check(self, model: str | None = None) -> Steps[list[ModelCheck]]:
        return fetch(list[ModelCheck], Call("POST", "/v1/models/check", {"model": model}))


class Keys[Mode: (Blocking, Awaiting)](Resource[Mode]):
    @operation
    def create(self, name: str, scopes: Sequence[str] = ("read",), *, workspace: str | None = None) -> Steps[KeyView]:
        """The result has `key`, which is not shown again."""
        return fetch(
            KeyView,
            Call("POST", "/v1/keys", {"name": name, "scopes": scopes, "workspace": workspace}, repeatable=False),
        )

    @operation
    def list(self) -> Steps[builtins.list[KeyView]]:
        return fetch(list[KeyView], Call("GET", "/v1/keys"))

    @operation
    def revoke(self, id: str) -> Steps[None]:
        return send(Call("DELETE", path("/v1/keys/{}", id)))


class Workspaces[Mode: (Blocking, Awaiting)](Resource[Mode]):
    @operation
    def create(self, name: str, description: str = "") -> Steps[WorkspaceView]:
        return fetch(
            WorkspaceView, Call("POST", "/v1/workspaces", {"name": name, "description": description}, repeatable=False)
        )

    @operation
    def list(self) -> Steps[builtins.list[WorkspaceView]]:
        return fetch(list[WorkspaceView], Call("GET", "/v1/workspaces"))

    @operation
    def delete(self, id: str) -> Steps[None]:
        return send(Call("DELETE", path("/v1/workspaces/{}", id), repeatable=False))

    @operation
    def spend(self, range: str = "30d", *, judge_id: str | None = None) -> Steps[Spend]:
        """What the client's workspace has spent on models, by day and by judge."""
        return fetch(Spend, Call("GET", "/v1/spend", query={"range": range, "judge_id": judge_id}))

    @operation
    def start_export(self) -> Steps[ExportHeader]:
        """This and the next four are the steps of `judgestack.moving`, which reads and writes the file."""
        return fetch(ExportHeader, Call("POST", "/v1/export"))

    @operation
    def export_part(self, cursor: str | None = None) -> Steps[ExportPart]:
        return fetch(ExportPart, Call("GET", "/v1/export/parts", query={"cursor": cursor}))

    @operation
    def end_export(self, id: str) -> Steps[ExportEnding]:
        return fetch(ExportEnding, Call("GET", "/v1/export/ending", query={"id": id}))

    @operation
    def start_import(self, new: NewImport) -> Steps[ImportProgress]:
        return fetch(ImportProgress, Call("POST", "/v1/import", new.model_dump(mode="json")))

    @operation
    def import_part(self, import_id: str, number: int, records: Sequence[object]) -> Steps[ImportProgress]:
        body = {"import_id": import_id, "number": number, "records": records}
        return fetch(ImportProgress, Call("POST", "/v1/import/parts", body))
