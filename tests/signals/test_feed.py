"""The feed of verdicts, and their push as OTLP events."""

import json

import pytest
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest

from judgestack import InvalidRequestError
from tests.support import spans


def read_all(client, cursor=None):
    found = []
    while (page := client.verdicts.feed(cursor=cursor, limit=3)).items:
        found, cursor = [*found, *page.items], page.next_cursor
    return found, page.next_cursor


def test_a_reader_gets_each_verdict_once_even_one_stored_late(service):
    judge = service.judge(continuous=True)
    service.send(4, 3, metadata={"release": "1"})
    first, cursor = read_all(service.client)
    assert sorted(each.id for each in first) == sorted(each.id for each in service.verdicts(judge))
    assert {each.dimensions["release"] for each in first} == {"1"}
    service.clock.ahead -= 3600
    late = service.client.judges.evaluate(judge.id, {"user_message": "Hi", "agent_response": "fine"})
    assert [each.id for each in read_all(service.client, cursor)[0]] == [late.id]
    service.client.traces.delete("t0")
    assert len(read_all(service.client)[0]) == 7
    with pytest.raises(InvalidRequestError, match="cursor"):
        service.client.verdicts.feed(cursor="99.0")


def test_the_command_keeps_its_place(cli, local):
    local.judge(continuous=True)
    for prefix in "ab":
        local.send(2, prefix=prefix)
        lines = cli("verdicts feed --cursor-file place").splitlines()
        assert {json.loads(line)["trace_id"] for line in lines} == {f"{prefix}0", f"{prefix}1"}


def test_the_push_outlasts_an_outage_and_ties_each_verdict_to_its_span(local, inbox):
    local.configure(otlp_endpoint=inbox.url)
    local.judge(continuous=True)
    inbox.statuses = [503] * 50
    spans.send(local, spans.chat([spans.USER], [spans.REPLY]))
    local.advance(600, 3)
    inbox.statuses, inbox.received = [], []
    local.advance(3600, 4)
    ((_, _, body),) = inbox.received
    (record,) = ExportLogsServiceRequest.FromString(body).resource_logs[0].scope_logs[0].log_records
    attributes = {each.key: each.value for each in record.attributes}
    assert record.event_name == "gen_ai.evaluation.result"
    assert record.trace_id.hex() == spans.TRACE_ID
    assert int(record.span_id.hex(), 16) == 1
    assert attributes["gen_ai.evaluation.name"].string_value == "Good"
