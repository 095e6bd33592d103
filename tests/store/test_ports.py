"""One contract for each port, held to both of its adapters."""

import json
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from judgestack_core import FORMAT
from judgestack_core.ports.queues import Message
from judgestack_core.ports.table import ABSENT, EVERYTHING, Add, Delete, KeyRange, Put, WriteConflict, starting_with
from judgestack_core.store.documents import until_written
from judgestack_local.functions import SOURCES

A, B = ("p", "a"), ("p", "b")


@pytest.fixture
def table(service):
    return service.table


def test_items_come_back_as_written_and_missing_ones_are_left_out(table):
    table.transact([Put(A, b"\x00\xff", ABSENT)])
    found = table.get_many([A, B, A])
    assert list(found) == [A]
    assert found[A].body == b"\x00\xff"
    assert found[A].revision == 1
    assert found[A].format == FORMAT


@pytest.mark.parametrize("stale", [Put(A, b"new", ABSENT), Put(A, b"new", 7), Delete(A, 7), Put(("p", "none"), b"", 1)])
def test_a_failed_condition_undoes_the_whole_transaction(table, stale):
    table.transact([Put(A, b"old", ABSENT)])
    with pytest.raises(WriteConflict):
        table.transact([Put(B, b"other"), Add(("p", "n"), {"count": 1}), stale])
    assert [(item.key, item.body) for item in table.query("p")] == [(A, b"old")]


def test_independent_writes_succeed_or_fail_one_by_one(table):
    table.transact([Put(A, b"old", ABSENT)])
    assert table.write_each([Put(A, b"new", ABSENT), Put(B, b"new", ABSENT), Delete(("p", "none"))]) == [
        False,
        True,
        True,
    ]


def test_counters_add_up_and_respect_their_limit(table):
    table.transact([Add(A, {"spent": 6, "class:naïve #1": -2}, at_most=("spent", 10))])
    for write in (Add(A, {"spent": 5}, at_most=("spent", 10)), Add(B, {"spent": 11}, at_most=("spent", 10))):
        with pytest.raises(WriteConflict):
            table.transact([write])
    table.transact([Add(A, {"spent": 4}, at_most=("spent", 10))])
    assert table.get_many([A])[A].counters == {"spent": 10, "class:naïve #1": -2}


def test_queries_keep_order_bounds_and_limits_across_pages(table):
    table.write_each([Put(("big", f"k{n:03}"), b"." * 30_000) for n in range(120)] + [Put(("big", "other"))])
    assert (
        len(table.query("big", starting_with("k")))
        == len(table.get_many(("big", f"k{n:03}") for n in range(130)))
        == 120
    )
    assert [item.key[1] for item in table.query("big", KeyRange("k003", "k005"))] == ["k003", "k004", "k005"]
    assert [item.key[1] for item in table.query("big", limit=2, descending=True)] == ["other", "k119"]
    assert table.query("big", KeyRange("z", "a")) == []


def test_the_index_holds_only_items_that_ask_for_it(table):
    table.write_each([Put(A, index=("i", "1")), Put(B, index=("i", "2")), Put(("p", "c"), index=("j", "3"))])
    table.write_each([Put(B)])
    assert table.query_index(["i", "j", "k"], EVERYTHING, 5, descending=True) == [[("1", A)], [("3", ("p", "c"))], []]


def test_racing_writers_lose_nothing(table):
    def append(_):
        item = table.get_many([A]).get(A)
        table.transact(
            [Put(A, (item.body if item else b"") + b".", item.revision if item else ABSENT), Add(B, {"n": 1})]
        )

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: until_written(lambda: append(n)), range(24)))
    assert len(table.get_many([A])[A].body) == 24
    assert table.get_many([B])[B].counters == {"n": 24}


@pytest.mark.parametrize(
    "writes",
    [[Put(A, b"." * 410_000)], [Put(("p", str(n))) for n in range(101)], [Put(A), Delete(A)]],
    ids=["size", "count", "twice"],
)
def test_both_refuse_what_dynamodb_refuses(table, writes):
    with pytest.raises(Exception, match="DynamoDB"):
        table.transact(writes)


def test_a_message_that_keeps_failing_is_a_dead_letter_until_it_is_replayed(service):
    service.queues.send("scoring", [Message("not JSON", "group")])
    service.advance(3600, steps=12)
    assert not service.deliver("scoring")
    assert service.client.traces.replay().dead_letters == {"traces": 0, "scoring": 1, "alerts": 0}
    assert service.receive("scoring", 5)[0]["Records"][0]["body"] == "not JSON"


def test_blobs_are_deleted_by_folder(service):
    blobs = service.blobs
    for key in ("a/1", "a/2", "ab/1"):
        blobs.put(key, key.encode())
    blobs.delete_folder("a")
    blobs.delete_folder("none")
    assert [blobs.get(key) for key in ("a/1", "a/2", "ab/1")] == [None, None, b"ab/1"]


def test_a_backlog_in_one_group_does_not_delay_another(local):
    local.queues.send("scoring", [Message("{}", "busy")] * 50 + [Message("{}", "quiet")])
    assert {local.local.queues.receive("scoring", 5, 10, 0)[0].group for _ in range(2)} == {"busy", "quiet"}


def take_all(local):
    """The batches that the scoring queue hands out while none is finished."""
    return list(iter(lambda: local.local.queues.receive("scoring", 5, SOURCES["scoring"].places, 0), []))


@pytest.mark.parametrize("size", [0, 2_100_000])
def test_many_slow_groups_leave_a_place_for_the_next(local, size):
    for group in range(10):
        local.queues.send("scoring", [Message(json.dumps({"size": size}), f"slow {group}")] * 200)
        assert take_all(local)
    local.queues.send("scoring", [Message("{}", "quick")])
    assert "quick" in {batch[0].group for batch in take_all(local)}


def test_only_so_many_bytes_of_traces_are_with_the_workers(local):
    judges = [local.judge(continuous=True, model=f"openai/model-{n}") for n in range(4)]
    local.client.traces.send([{"input": "word " * 20_000, "output": "a"}] * 20)
    local.deliver("traces")
    for batch in take_all(local):
        assert json.loads(batch[0].body)["size"] > 1_900_000
        local.queues.send("scoring", [Message(batch[0].body, batch[0].group)] * 50)
    batches = take_all(local)
    assert {batch[0].group for batch in batches} == {judge.id for judge in judges}
    assert sum(json.loads(message.body)["size"] for batch in batches for message in batch) < 70_000_000


def test_many_plain_writes_all_land(table):
    keys = [("p", str(n)) for n in range(100)]
    assert all(table.write_each([Put(key, b"body") for key in keys]))
    assert all(table.write_each([Delete(key) for key in keys[40:]]))
    assert {key: item.body for key, item in table.get_many(keys).items()} == dict.fromkeys(keys[:40], b"body")


def test_a_scrub_that_a_reader_holds_up_is_finished_later(local):
    with local.table._database.connection() as connection:
        connection.execute("PRAGMA busy_timeout = 0")
    log = local.folder / "judgestack.db-wal"
    with closing(sqlite3.connect(local.folder / "judgestack.db")) as backup:
        backup.executescript("BEGIN; SELECT * FROM items;")
        local.client.judges.delete(local.judge().id)
        assert log.stat().st_size > 0
    local.table.finish_scrub()
    assert log.stat().st_size == 0
