"""Uploaded files of traces, and the ids that their traces were given."""

from collections.abc import Callable

from judgestack_core.domain import jsontext
from judgestack_core.domain.identifiers import digest
from judgestack_core.domain.traces.upload import UploadsOfName
from judgestack_core.ports.blobs import Blobs
from judgestack_core.ports.table import Table
from judgestack_core.store.documents import Collection


class Uploads:
    def __init__(self, table: Table, blobs: Blobs, workspace_id: str) -> None:
        self._blobs, self._folder = blobs, f"uploads/{workspace_id}"
        self._names = Collection(table, UploadsOfName, f"{workspace_id}#uploads")

    def of_name(self, filename: str) -> UploadsOfName:
        return self._names.get(digest(filename)) or UploadsOfName()

    def change(self, filename: str, decide: Callable[[UploadsOfName], UploadsOfName]) -> None:
        self._names.change(digest(filename), lambda old: decide(old or UploadsOfName()))

    def link_to_put(self, upload_id: str, size: int) -> str:
        return self._blobs.upload_url(f"{self._folder}/{upload_id}/file/data", size)

    def file(self, upload_id: str) -> bytes | None:
        return self._blobs.get(f"{self._folder}/{upload_id}/file/data")

    def delete_file(self, upload_id: str) -> None:
        self._blobs.delete_folder(f"{self._folder}/{upload_id}/file")

    def trace_ids(self, upload_id: str) -> list[str] | None:
        stored = self._blobs.get(f"{self._folder}/{upload_id}/ids")
        return list(jsontext.load(stored)) if stored else None

    def save_trace_ids(self, upload_id: str, trace_ids: list[str]) -> None:
        self._blobs.put(f"{self._folder}/{upload_id}/ids", jsontext.dump(trace_ids))
