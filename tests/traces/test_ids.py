"""API Gateway decodes a path and cuts it at a question mark. The local gateway does the same."""

from urllib.parse import quote

import pytest

from judgestack import NotFoundError
from judgestack_core.domain.access import DEFAULT_WORKSPACE
from judgestack_core.domain.traces.trace import Arrival, Piece
from judgestack_core.services.context import Context
from judgestack_core.services.traces import ingest

ODD_IDS = ["a b", "a%20b", "a%2520b", "a+b", "a/b", "a/b/", "a//b", "a#b", "a", "-", "é", "50%", "a/../a"]


def send(service, ids):
    return service.client.traces.send({"id": each, "input": "q", "output": "a"} for each in ids)


def test_the_client_reaches_each_trace_and_deletes_only_that_one(service):
    ids = send(service, [*ODD_IDS, ".", "..", " a "]).ids
    judge = service.judge()
    service.client.labels.add(judge.id, [{"trace_id": each, "value": True} for each in ids[:2]])
    service.client.labels.delete(judge.id, "a%20b")
    assert [each.trace_id for each in service.client.labels.list(judge.id).items] == ["a b"]
    for trace_id in reversed(ids):
        assert service.client.traces.get(trace_id).id == trace_id
        assert service.client.traces.delete(trace_id).deleted == 1


def test_an_escaped_path_reaches_each_trace(local):
    for trace_id in send(local, ODD_IDS).ids:
        assert local.http.get(f"/v1/traces/{quote(trace_id, safe='')}").json()["id"] == trace_id


def test_an_id_that_a_path_would_cut_is_refused(local):
    taken = send(local, ["chat", "chat?turn=2"])
    assert taken.ids == ["chat"]
    assert "'?'" in taken.rejected[0].error
    with pytest.raises(NotFoundError):
        local.client.traces.delete("chat?turn=2")
    assert local.client.traces.get("chat")


def test_such_an_id_that_is_already_stored_is_still_reached(local):
    send(local, ["chat"])
    ingest.take(Context(local.stack, DEFAULT_WORKSPACE), [Arrival("chat?turn=2", "json", Piece(fields={"input": "q"}))])
    assert local.client.traces.delete("chat?turn=2").deleted == 1
    assert [each.id for each in local.client.traces.list().items] == ["chat"]


def test_a_session_is_reached_whatever_its_id_holds(local):
    local.client.traces.send([{"id": each, "input": "q", "session_id": f"s{each}"} for each in ("1", "1%3F")])
    local.client.traces.send([{"id": "2", "input": "q", "session_id": "s1?x"}])
    local.drain()
    assert local.client.traces.get("session:s1?x").trace_ids == ["2"]


def test_no_other_id_can_spill_into_the_path(local):
    judge = local.judge()
    assert local.client.judges.get(f"{judge.id}?x") is None
    assert local.client.judges.get(f"{judge.id}/stats") is None
