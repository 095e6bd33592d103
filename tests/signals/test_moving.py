"""A workspace's export and import."""

import gzip
import json
import os

import pytest

from judgestack import ConflictError, InvalidRequestError, moving
from judgestack_core.domain.access import DEFAULT_WORKSPACE
from judgestack_core.domain.times import DAY
from judgestack_core.store.moving import export, restore
from tests.support.model import Refused
from tests.support.service import on_sqlite
from tests.support.slicing import declare

LARGE = os.urandom(90_000).hex()


def fill(service, inbox):
    client = service.client
    declare(service, "plan")
    judge = service.judge(continuous=True)
    client.judges.update(judge.id, description="A second version")
    gone = service.judge("Gone")
    client.judges.evaluate(gone.id, {"user_message": "Typed", "agent_response": "fine"})
    client.judges.delete(gone.id)
    thumbs = client.judges.create("Thumbs", source="external", type="binary")
    client.alerts.create(name="Bad", judge_id=judge.id, condition="passed == false", webhook_url=f"{inbox.url}/s3cret")
    client.keys.create("app")
    service.send(3, 2, metadata={"plan": "pro"}, user_id="ann", session_id="chat")
    service.stack.store.workspace(DEFAULT_WORKSPACE).slices.compact(judge.id)
    service.send(1, 1, "erased", user_id="bob")
    client.traces.erase_user("bob")
    client.traces.send([{"id": "large", "input": "Hi", "output": "fine", "notes": LARGE, "metadata": {"plan": "free"}}])
    client.verdicts.add(thumbs.id, [{"trace_id": each, "value": True} for each in ("t0", "not yet")])
    client.judges.evaluate(judge.id, trace={"input": "Hi", "output": "fine", "user_id": "cy"})
    client.labels.add(
        judge.id, [{"trace_id": each.trace_id, "value": True} for each in client.labels.draw(judge.id, 2)]
    )
    client.datasets.add_records(client.datasets.create("Set").id, [{"trace_id": "t1"}])
    service.advance(3600)
    return judge


def everything(client):
    found = [client.traces.get(each.id) for each in client.traces.list().items] + [client.verdicts.feed().items]
    for judge in client.judges.list():
        stats = client.judges.stats(judge.id, "all", group_by="plan")
        found += [stats.model_dump(exclude={"since", "until", "health", "series"}), client.judges.versions(judge.id)]
        found += [judge.model_dump(exclude={"organization_id", "project_id"}), client.judges.alignment(judge.id)]
        found += [client.verdicts.list(judge.id), client.labels.list(judge.id)]
    return found + [client.datasets.records(each.id) for each in client.datasets.list()]


def new_workspace(service, name="copy"):
    service.client.workspaces.create(name)
    return service.client_as(service.http.headers["authorization"].split()[1], workspace=name)


@pytest.fixture
def small_pages(monkeypatch):
    for name, size in {"PAGE_RECORDS": 9, "CHUNK_BYTES": 40_000, "PAGE_BYTES": 50_000, "READ_AT_ONCE": 3}.items():
        monkeypatch.setattr(export, name, size)
    monkeypatch.setattr(export, "FACTS_AT_ONCE", 2)


def test_a_workspace_goes_to_aws_and_back_whole(tmp_path, model, inbox, request):
    with on_sqlite(tmp_path / "laptop", model.environment) as laptop:
        fill(laptop, inbox)
        before, calls, messages = everything(laptop.client), len(model.calls), len(inbox.received)
        assert moving.export_workspace(laptop.client, tmp_path / "out").recount == {}
    aws = request.getfixturevalue("aws")
    aws.clock.ahead = 3600
    assert moving.import_workspace(aws.client, tmp_path / "out").paused_alerts == ["Bad"]
    aws.advance(60)
    assert everything(aws.client) == before
    moving.export_workspace(aws.client, tmp_path / "back")
    with on_sqlite(tmp_path / "again", model.environment) as again:
        again.clock.ahead = 3600
        moving.import_workspace(again.client, tmp_path / "back")
        again.advance(60)
        assert everything(again.client) == before
        assert len(model.calls) == calls
        assert len(inbox.received) == messages
        assert again.client.keys.list() == []
        assert again.client.traces.send([{"id": "erased0", "input": "Hi"}]).rejected
        assert again.client.traces.erase_user("ann").deleted == 5
        left = len(again.client.verdicts.feed().items)
        again.client.traces.erase_user("cy")
        assert len(again.client.verdicts.feed().items) == left - 1


def test_every_stored_item_is_exported_but_for_secrets(local, inbox, small_pages, tmp_path):
    fill(local, inbox)
    moving.export_workspace(local.client, tmp_path / "out")
    copy = new_workspace(local)
    moving.import_workspace(copy, tmp_path / "out")
    with local.table._database.connection() as connection:
        rows = connection.execute("SELECT pk, sk, body FROM items WHERE pk LIKE 'ws\\_%' ESCAPE '\\'").fetchall()
    old, new = (
        {(pk.partition("#")[2], sk) for pk, sk, _ in rows if (DEFAULT_WORKSPACE in pk) == each}
        for each in (True, False)
    )
    assert {pk.partition("#")[0] for pk, _ in old - new} == {"keys", "retry", "alert-states", "alike", "facts"}
    assert [DEFAULT_WORKSPACE in pk for pk, _, body in rows if b"s3cret" in body] == [True]
    assert everything(copy) == everything(local.client)
    with pytest.raises(InvalidRequestError, match="webhook_url"):
        copy.alerts.update(copy.alerts.list()[0].id, paused=False)


def test_both_steps_resume_and_work_that_came_meanwhile_is_counted(local, inbox, model, small_pages, tmp_path):
    judge = fill(local, inbox)
    steps = iter(range(1000))

    def break_off(*_):
        if next(steps) % 5 == 4:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        moving.export_workspace(local.client, tmp_path / "out", break_off)
    local.send(20, 0, "meanwhile")
    script, model.script = model.script, lambda call: Refused(503)
    local.send(1, 0, "waiting")
    assert list(moving.export_workspace(local.client, tmp_path / "out").recount) == [judge.id]
    model.script, copy = script, new_workspace(local)
    with pytest.raises(KeyboardInterrupt):
        moving.import_workspace(copy, tmp_path / "out", break_off)
    moving.import_workspace(copy, tmp_path / "out")
    local.advance(600, 3)
    stats, traces = copy.judges.stats(judge.id, "all", group_by="plan"), copy.traces.list().items
    assert stats.seen == stats.scored == sum(each.scored for each in stats.groups) == len(traces)


def test_a_damaged_or_newer_file_is_refused_before_anything_is_written(cli, local, tmp_path):
    local.judge(continuous=True)
    local.send(3)
    cli("workspaces export -o out")
    packed = (tmp_path / "out").read_bytes()
    text = gzip.decompress(packed)
    cases = [
        ("damaged", packed[:-30]),
        ("damaged", gzip.compress(text.replace(b"tally#", b"Tally#"))),
        ("damaged", gzip.compress(b"".join(text.splitlines(keepends=True)[:-1]))),
        ("newer", gzip.compress(text.replace(b'"format":2', b'"format":3'))),
        ("not a workspace's export", b"id,input\n"),
    ]
    for cause, data in cases:
        assert cause in cli("workspaces import bad --into copy", 2, bad=data)
    assert len(local.client.workspaces.list()) == 1
    with pytest.raises(ConflictError, match="new one"):
        moving.import_workspace(local.client, tmp_path / "out")
    cli("workspaces import out --into copy")


def test_an_import_cannot_write_keys_or_leave_its_workspace(local):
    local.http.post("/v1/import", json={"id": "a", "format": 2, "parts": 1, "exported_at": 1})
    for record in ({"key": ["keys", "k"]}, {"blob": "traces/../x", "chunk": 0, "chunks": 1, "body": ""}):
        reply = local.http.post("/v1/import/parts", json={"import_id": "a", "number": 0, "records": [record]})
        assert reply.json()["code"] == "invalid_export"


def test_labels_that_are_listed_and_imported_give_the_same_alignment(cli, local, tmp_path):
    first, second = (local.judge(name, continuous=True) for name in ("First", "Second"))
    local.send(90, 10)
    drawn = [each.trace_id for each in local.client.labels.draw(first.id, 36)]
    labels = [
        {"trace_id": each, "value": n % 4 > 0} for n, each in enumerate(dict.fromkeys([*drawn, "t0", "t1", "t2"]))
    ]
    local.client.labels.add(first.id, labels)
    cli("labels import Second file", file=json.dumps(cli("labels list First --json")))
    local.drain()
    one, other = (local.client.judges.alignment(each.id) for each in (first, second))
    assert one.kappa == other.kappa
    assert one.alignment == other.alignment
    assert one.corrected.pass_rate == other.corrected.pass_rate


def test_an_erasure_during_an_export_and_a_trace_during_an_import(local, small_pages, tmp_path):
    judge = local.judge(continuous=True)
    local.send(8, user_id="ann")
    copy = new_workspace(local)

    def erase(done, _):
        if done >= 4:
            local.client.traces.erase_user("ann")

    assert moving.export_workspace(local.client, tmp_path / "out", erase).has_deleted_text

    def send(done, _):
        if done == 1:
            copy.traces.send([{"id": "early", "input": "Hi", "output": "fine"}])
            local.drain()

    moving.import_workspace(copy, tmp_path / "out", send)
    local.advance(10)
    assert [each.trace_id for each in copy.verdicts.list(judge.id).items] == ["early"]


def by_day_and_plan(client, judge):
    stats = client.judges.stats(judge.id, "all", group_by="plan")
    return [(each.start, each.seen) for each in stats.series], {each.value: each.seen for each in stats.groups}


def test_an_export_of_a_busy_workspace_keeps_the_counts_of_deleted_traces(service, small_pages, tmp_path):
    declare(service, "plan")
    judge, slices = service.judge(continuous=True), service.stack.store.workspace(DEFAULT_WORKSPACE).slices
    for days, user in ((9, "gone"), (5, "ann")):
        service.send(3, 1, user, user_id=user, timestamp=service.clock() - days * DAY, metadata={"plan": "pro"})
    service.client.traces.erase_user("gone")
    steps = iter(range(1000))

    def keep_busy(*_):
        if next(steps) == 0:
            service.send(2, 0, "meanwhile", metadata={"plan": "free"})
        slices.compact(judge.id)

    moving.export_workspace(service.client, tmp_path / "out", keep_busy)
    copy = new_workspace(service)
    moving.import_workspace(copy, tmp_path / "out")
    days, plans = by_day_and_plan(copy, judge)
    assert days[:2] == by_day_and_plan(service.client, judge)[0][:2]
    assert plans["pro"] == 8
    assert sum(plans.values()) == sum(seen for _, seen in days) == len(copy.traces.list().items) + 4


def test_a_dimension_that_is_declared_during_an_export_is_counted_in_the_copy(local, small_pages, tmp_path):
    judge = local.judge(continuous=True)
    local.send(6, metadata={"plan": "pro", "release": "1"})
    steps = iter(range(1000))
    moving.export_workspace(local.client, tmp_path / "out", lambda *_: next(steps) or declare(local, "plan"))
    copy = new_workspace(local)
    moving.import_workspace(copy, tmp_path / "out")
    local.drain()
    assert by_day_and_plan(copy, judge)[1] == {"pro": 6}
    assert [each.dimensions["plan"] for each in copy.verdicts.list(judge.id).items] == ["pro"] * 6


def test_a_part_whose_reply_was_lost_is_counted_once(local, tmp_path, monkeypatch):
    declare(local, "plan")
    judge = local.judge(continuous=True)
    local.send(3, metadata={"plan": "pro"})
    moving.export_workspace(local.client, tmp_path / "out")
    copy = new_workspace(local)
    copy.workspaces.start_import(moving.check_export(tmp_path / "out"))
    with monkeypatch.context() as patch:
        patch.setattr(restore.Restore, "save_state", lambda *_: None)
        moving.import_workspace(copy, tmp_path / "out")
    moving.import_workspace(copy, tmp_path / "out")
    assert by_day_and_plan(copy, judge)[1] == {"pro": 3}


def test_an_old_try_is_not_resumed_and_an_unpacked_file_is_read(local, small_pages, tmp_path):
    judge = local.judge(continuous=True)
    local.send(9)

    def break_off(*_):
        raise KeyboardInterrupt

    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            moving.export_workspace(local.client, tmp_path / "out", break_off)
    local.advance(2 * DAY)
    local.blobs.delete_folder(f"uploads/{DEFAULT_WORKSPACE}")
    moving.export_workspace(local.client, tmp_path / "out")
    (tmp_path / "unpacked").write_bytes(gzip.decompress((tmp_path / "out").read_bytes()))
    copy = new_workspace(local)
    moving.import_workspace(copy, tmp_path / "unpacked")
    assert copy.judges.stats(judge.id).scored == 9


def test_an_unfinished_import_lets_nothing_be_deleted_until_it_is_given_up(cli, local, small_pages, tmp_path):
    judge = local.judge(continuous=True)
    local.send(12, user_id="ann", timestamp=1_700_000_000)
    moving.export_workspace(local.client, tmp_path / "out")
    copy = new_workspace(local)

    def break_off(*_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        moving.import_workspace(copy, tmp_path / "out", break_off)
    for act in (
        lambda: copy.traces.erase_user("ann"),
        lambda: copy.dimensions.set(["a"]),
        copy.workspaces.start_export,
    ):
        with pytest.raises(ConflictError, match="has not finished"):
            act()
    local.advance(DAY + 60)
    assert copy.traces.erase_user("ann").deleted > 0
    with pytest.raises(ConflictError, match="new one"):
        moving.import_workspace(copy, tmp_path / "out")
    assert copy.judges.get(judge.id) is None
    cli("workspaces import out --into again")
    assert "nothing was changed" in cli("workspaces import out --into again")
