"""Traces."""

from collections.abc import Iterable, Mapping
from typing import Any, TypedDict, Unpack

from judgestack.calls import Awaiting, Blocking, Call, Resource, Steps, fetch, find, operation, send
from judgestack.resources.judges import When, Where
from judgestack_core.api.common import Paged, id_in_url
from judgestack_core.api.traces import Erased, Ingested, Refused, Replayed, TraceSummary, TraceView


class TraceFilters(TypedDict, total=False):
    limit: int
    cursor: str | None
    since: When
    until: When
    user_id: str | None
    session_id: str | None
    source: str | None
    search: str | None
    behavior_id: str | None
    option: str | None
    where: Where


class Traces[Mode: (Blocking, Awaiting)](Resource[Mode]):
    @operation
    def send(self, traces: Iterable[Mapping[str, Any]]) -> Steps[Ingested]:
        """One request: up to 5,000 traces and 4 MB. Look at `rejected`, since one bad trace does not raise."""
        return fetch(Ingested, Call("POST", "/v1/traces", {"traces": [*traces]}))

    @operation
    def send_otlp(self, export: bytes) -> Steps[None]:
        """Sends an OTLP export of spans, as protobuf, which may be gzipped."""
        return send(Call("POST", "/v1/traces", export, media_type="application/x-protobuf"))

    @operation
    def list(self, **filters: Unpack[TraceFilters]) -> Steps[Paged[TraceSummary]]:
        return fetch(Paged[TraceSummary], Call("GET", "/v1/traces", query=filters))

    @operation
    def get(self, id: str) -> Steps[TraceView | None]:
        trace = yield from find(TraceView, Call("GET", f"/v1/traces/{id_in_url(id)}"))
        return (yield from fetch(TraceView, Call("GET", trace.download_url))) if trace and trace.download_url else trace

    @operation
    def delete(self, id: str) -> Steps[Erased]:
        return fetch(Erased, Call("DELETE", f"/v1/traces/{id_in_url(id)}", repeatable=False))

    @operation
    def erase_user(self, user_id: str) -> Steps[Erased]:
        return fetch(Erased, Call("DELETE", "/v1/traces", query={"user_id": user_id}))

    @operation
    def refused(self) -> Steps[Refused]:
        """How many requests and traces ingest refused in the last day, and why."""
        return fetch(Refused, Call("GET", "/v1/refusals"))

    @operation
    def replay(self) -> Steps[Replayed]:
        """Scores failed traces again and, with the first admin key, returns dead letters to their queues."""
        return fetch(Replayed, Call("POST", "/v1/replay"))
