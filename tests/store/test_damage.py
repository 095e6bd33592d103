"""An item that this release cannot read never stops its neighbours."""

import json

import pytest

from judgestack import JudgestackError
from judgestack_core.domain.access import DEFAULT_WORKSPACE
from judgestack_core.ports.table import Put
from judgestack_core.store.documents import unpack
from judgestack_core.store.spending.in_flight import CallInFlight
from judgestack_core.store.traces.layout import trace_key


def overwrite(service, partition, name, change):
    key = (f"{DEFAULT_WORKSPACE}#{partition}", name)
    service.table.write_each([Put(key, change(unpack(service.table.get_many([key])[key])))])


def with_unknown_fields(data):
    judge = json.loads(data)
    for part in (judge, judge["spec"], judge["spec"]["evaluation_settings"], *judge["spec"]["categories"]):
        part["from_a_later_release"] = 1
    return json.dumps(judge).encode()


def test_a_judge_with_unknown_fields_is_listed_and_goes_on_scoring(service):
    judge = service.judge(continuous=True, type="classification", categories=["positive", "negative"])
    overwrite(service, f"judge#{judge.id}", "head", with_unknown_fields)
    service.send(good=1)
    assert [each.id for each in service.client.judges.list()] == [judge.id]
    assert service.stats(judge).scored == 1


@pytest.mark.parametrize("damage", [b'{"id": 1}', b"x not zlib", b""])
def test_a_damaged_judge_stops_only_itself(service, damage, logged):
    broken, sound = service.judge(continuous=True), service.judge(continuous=True)
    overwrite(service, f"judge#{broken.id}", "head", lambda _: damage)
    service.send(good=2)
    assert [each.id for each in service.client.judges.list()] == [sound.id]
    assert service.stats(sound).scored == 2
    with pytest.raises(JudgestackError, match=f"{broken.id} head is damaged"):
        service.client.judges.get(broken.id)
    assert any("unreadable item" in line for line in logged)


def test_a_judge_that_is_damaged_while_its_work_waits_stops_only_itself(service):
    broken, sound = service.judge(continuous=True), service.judge(continuous=True)
    service.client.traces.send([{"id": "t", "input": "q", "output": "a"}])
    service.deliver("traces")
    overwrite(service, f"judge#{broken.id}", "head", lambda _: b"{")
    service.drain()
    assert service.stats(sound).scored == 1


def test_a_damaged_trace_or_row_stops_only_itself(service):
    judge = service.judge(continuous=True)
    service.client.traces.send([{"id": name, "input": "q", "output": "a"} for name in ("trace", "row", "sound")])
    service.deliver("traces")
    overwrite(service, f"trace#{trace_key('trace')}", "head", lambda _: b"{")
    overwrite(service, f"trace#{trace_key('row')}", f"evaluation#{judge.id}", lambda _: b"{")
    service.drain()
    assert [each.trace_id for each in service.verdicts(judge)] == ["sound"]
    assert {each.id for each in service.client.traces.list().items} == {"row", "sound"}


def test_a_damaged_record_does_not_end_a_paged_list_early(local):
    dataset = local.client.datasets.create("d")
    local.client.datasets.add_records(dataset.id, [{"id": name, "input": "q"} for name in "abcde"])
    overwrite(local, f"dataset#{dataset.id}", "b", lambda _: b"{")
    records = local.client.all_pages(local.client.datasets.records, dataset.id, limit=2)
    assert [each.id for each in records] == list("acde")


def test_a_jobs_unknown_cost_stays_unknown(service):
    judge = service.judge(model="openai/unpriced")
    service.send(good=1)
    assert service.finish(service.client.judges.backfill(judge.id)).cost_usd is None


def test_a_lost_call_of_a_damaged_judge_does_not_stop_the_tick(service):
    judge = service.judge(continuous=True)
    service.send(good=1)
    row = service.stack.store.workspace(DEFAULT_WORKSPACE).evaluations.live(judge.id, ["t0"])["t0"]
    service.stack.store.calls_in_flight.begin(CallInFlight.of_row(DEFAULT_WORKSPACE, row))
    overwrite(service, f"judge#{judge.id}", "head", lambda _: b"{")
    service.advance(1)
    assert service.client.workspaces.spend().cost_usd is None
