"""Datasets."""

import builtins
from collections.abc import Iterable, Mapping, Sequence
from typing import Any
from urllib.parse import unquote

from judgestack.calls import Awaiting, Blocking, Call, Resource, Steps, fetch, find, operation, parse, path, send
from judgestack_core.api.common import Paged, id_in_url
from judgestack_core.api.datasets import Dataset, DatasetRecord, RecordsAdded


class Datasets[Mode: (Blocking, Awaiting)](Resource[Mode]):
    @operation
    def create(self, name: str, description: str = "") -> Steps[Dataset]:
        return fetch(Dataset, Call("POST", "/v1/datasets", {"name": name, "description": description}))

    @operation
    def list(self) -> Steps[builtins.list[Dataset]]:
        return fetch(list[Dataset], Call("GET", "/v1/datasets"))

    @operation
    def get(self, id: str) -> Steps[Dataset | None]:
        return find(Dataset, Call("GET", path("/v1/datasets/{}", id)))

    @operation
    def delete(self, id: str) -> Steps[None]:
        return send(Call("DELETE", path("/v1/datasets/{}", id), repeatable=False))

    @operation
    def add_records(self, id: str, records: Iterable[Mapping[str, Any]]) -> Steps[RecordsAdded]:
        return fetch(RecordsAdded, Call("POST", path("/v1/datasets/{}/records", id), {"records": [*records]}))

    @operation
    def records(
        self, id: str, *, tags: Sequence[str] = (), limit: int = 500, cursor: str | None = None
    ) -> Steps[Paged[DatasetRecord]]:
        query = {"tags": ",".join(tags) or None, "limit": limit, "cursor": cursor}
        response = yield Call("GET", path("/v1/datasets/{}/records", id), query=query)
        return Paged(
            items=parse(list[DatasetRecord], response),
            next_cursor=unquote(response.headers.get("x-next-cursor", "")) or None,
        )

    @operation
    def delete_record(self, id: str, record_id: str) -> Steps[None]:
        return send(Call("DELETE", path("/v1/datasets/{}/records/", id) + id_in_url(record_id), repeatable=False))
