import itertools

import pytest

from judgestack import NotFoundError
from judgestack_core.domain.access import DEFAULT_WORKSPACE
from judgestack_core.domain.traces.trace import Arrival, Piece
from judgestack_core.services.context import Context
from judgestack_core.services.deletion import erasure
from judgestack_core.services.traces import ingest
from tests.support.model import DRAFTED, Refused, by_keyword
from tests.support.remains import holds
from tests.support.service import Killed, on_sqlite

SECRET = "my passport number is X7731-private"


def quoting(call):
    quote = SECRET if SECRET in call.prompt else "nothing"
    if "You design a judge" in call.system:
        return {"name": "Draft", "question": f"Is it like {quote}?", **DRAFTED}
    return f"I saw {quote}" if "Broken" in call.prompt else by_keyword(call) | {"reason": f"It says {quote}"}


def test_erasing_a_user_leaves_none_of_their_text_anywhere(service, model, inbox):
    client, model.script = service.client, quoting
    judge, _ = service.judge(continuous=True), service.judge(continuous=True, prompt="Broken {{input}}")
    service.judge(continuous=True, prompt="{{conversation}}", settings={"scope": "session"})
    dataset = client.datasets.create("Kept")
    client.alerts.create(
        name="n", judge_id=judge.id, condition="passed == false", webhook_url=inbox.url, dataset_id=dataset.id
    )
    theirs = [
        {"id": "one", "input": SECRET, "output": "BAD", "user_id": "ada", "session_id": "shared"},
        {
            "id": "two",
            "input": SECRET,
            "output": "large " * 30_000,
            "metadata": {"enduser.id": "ada"},
            "session_id": "own",
        },
    ]
    client.traces.send(
        [*theirs, {"id": "other", "input": "hello there", "output": "hi", "user_id": "ben", "session_id": "shared"}]
    )
    service.advance(901)
    client.traces.send([{"id": "one", "output": f"BAD {SECRET}"}])
    client.judges.evaluate(judge.id, trace_id="one")
    client.labels.add(judge.id, [{"trace_id": "one", "value": True, "note": SECRET}])
    service.finish(client.judges.compare(judge.id, {"prompt": "Other {{input}}"}))
    service.finish(client.judges.draft("anything private"))
    client.traces.send([{"id": "queued", "input": SECRET, "output": "a", "user_id": "ada"}])
    service.deliver("traces")
    service.produce({"traces": [{"id": "late", "input": "in the queue", "user_id": "ada"}]})
    assert holds(service, SECRET)

    assert client.traces.erase_user("ada").deleted == 3
    assert [each.code for each in client.traces.send(theirs).rejected] == ["trace_deleted"] * 2
    service.advance(1000)
    assert not holds(service, SECRET)
    assert [each.id for each in client.traces.list().items] == ["other"]
    assert service.stats(judge).scored == 3
    assert service.stats(judge).skipped == {"trace_deleted": 1}
    assert service.stats(judge).pending == 0
    assert client.judges.alignment(judge.id).labels == 0
    assert client.datasets.get(dataset.id).record_count == 0


def test_a_trace_deleted_while_the_model_reads_it_leaves_nothing(service, model):
    model.script = lambda call: [service.client.traces.delete("t"), quoting(call)][1]
    judge = service.judge(continuous=True)
    service.client.traces.send([{"id": "t", "input": SECRET, "output": "a"}])
    service.drain()
    assert holds(service, SECRET) is False
    assert service.stats(judge).skipped == {"trace_deleted": 1}
    with pytest.raises(NotFoundError):
        service.client.traces.delete("t")


def test_a_version_that_quotes_the_user_is_named(local):
    judge = local.judge()
    local.client.judges.update(judge.id, prompt=f"For example: {SECRET.upper()}. {{{{input}}}}")
    local.client.traces.send([{"input": SECRET, "user_id": "ada"}])
    assert [(each.judge_id, each.version) for each in local.client.traces.erase_user("ada").quoted_by] == [
        (judge.id, 2)
    ]


def test_a_long_erasure_goes_on_as_a_job(local, monkeypatch):
    monkeypatch.setattr(erasure, "SECONDS_AT_A_TIME", 0)
    local.send(good=150, user_id="ada")
    erased = local.client.traces.erase_user("ada")
    local.drain()
    assert local.client.jobs.get(erased.job_id).done == 150
    assert local.client.traces.list().items == []


def test_retention_is_off_by_default_and_keeps_tallies_and_labelled_traces(service):
    judge = service.judge(continuous=True)
    service.send(good=3)
    service.client.labels.add(judge.id, [{"trace_id": "t0", "value": True}])
    service.advance(400 * 86_400)
    assert len(service.client.traces.list().items) == 3
    service.configure(retention_days=30)
    service.send(good=1, prefix="imported", timestamp="2020-01-01")
    service.advance(1)
    assert [each.id for each in service.client.traces.list().items] == ["t0", "imported0"]
    assert service.stats(judge).scored == 4
    assert holds(service, "question t1") is False


def test_a_trace_that_is_dated_in_the_future_expires_by_its_arrival(service):
    service.send(good=1, prefix="old", timestamp="2099-01-01")
    service.advance(31 * 86_400)
    service.configure(retention_days=30)
    service.send(good=1, prefix="new", timestamp="2099-01-01")
    service.advance(1)
    assert [each.id for each in service.client.traces.list().items] == ["new0"]


def test_erasure_reaches_early_pieces_dead_letters_and_unstored_traces(service, model):
    model.script, judge = quoting, service.judge()
    service.client.traces.send([{"id": "early", "input": SECRET, "complete": False}])
    service.produce({"traces": [{"input": SECRET, "user_id": "ada"}, {"timestamp": "bad"}]})
    service.client.judges.evaluate(judge.id, trace={"input": SECRET, "output": "a", "user_id": "ada"})
    service.client.verdicts.delete(service.client.judges.evaluate(judge.id, {"user_message": SECRET}).id)
    service.advance(3600, steps=12)
    service.client.traces.erase_user("ada")
    service.client.traces.send([{"id": "early", "user_id": "ada", "timestamp": "2020-01-01"}])
    service.client.traces.replay()
    service.drain()
    assert not holds(service, SECRET)


def test_a_session_verdict_in_flight_keeps_no_deleted_text(local, model):
    local.client.traces.send(
        [{"id": name, "input": text, "session_id": "s"} for name, text in (("a", SECRET), ("b", "hi"))]
    )
    local.drain()
    model.script = lambda call: [local.client.traces.delete("a"), quoting(call)][1]
    local.client.judges.evaluate(local.judge(prompt="{{conversation}}").id, trace_id="session:s")
    assert not holds(local, SECRET)


@pytest.mark.parametrize("owner", [{"user_id": "bob"}, {"user_id": "bob", "complete": False}, {}])
def test_naming_an_erased_user_deletes_nobody_elses_trace(service, owner):
    judge = service.judge()
    service.client.traces.send([{"id": "bobs", "input": "q", "output": "a", **owner}])
    service.client.traces.erase_user("gone")
    sender = service.client_as(service.client.keys.create("agent", ["ingest"]).key)
    taken = sender.traces.send([{"id": "bobs", "user_id": "gone", "timestamp": 1}])
    service.advance(1000)
    assert taken.rejected[0].code == "user_erased"
    assert service.client.judges.evaluate(judge.id, trace_id="bobs").passed


@pytest.mark.parametrize("is_joined", [True, False])
def test_a_users_nameless_turns_and_their_id_go_with_them(service, is_joined):
    user, turns = "ada@example.com", [{"id": "named", "user_id": "ada@example.com"}, {"id": "nameless"}]
    service.judge(continuous=True, prompt="{{conversation}}", settings={"scope": "session"})
    service.client.traces.send({"input": SECRET, "output": "a", "session_id": "s", **turn} for turn in turns)
    if is_joined:
        service.advance(901)
    service.client.traces.erase_user(user)
    service.advance(1000)
    assert not holds(service, SECRET)
    assert not holds(service, user)
    if service.backend == "sqlite":
        assert not any(user.encode() in path.read_bytes() for path in service.folder.glob("queues.db*"))


def test_another_persons_turns_of_the_session_stay(local):
    speakers = {"a1": {"user_id": "ada"}, "a2": {}, "b1": {"user_id": "ben"}, "b2": {}}
    local.client.traces.send({"id": name, "input": "q", "session_id": "s", **who} for name, who in speakers.items())
    local.drain()
    local.client.traces.erase_user("ada")
    local.advance(1000)
    assert {each.id for each in local.client.traces.list().items} == {"b1", "b2"}


def test_the_search_for_quotations_covers_every_judge_and_version(local):
    early = local.judge(prompt=f"{SECRET} {{{{input}}}}")
    for number in range(205):
        local.client.judges.update(early.id, prompt=f"{number} {{{{input}}}}")
    for _ in range(505):
        local.judge()
    late = local.judge(prompt=f"{SECRET} {{{{input}}}}")
    local.client.traces.send([{"input": SECRET, "user_id": "ada"}])
    quoted_by = local.client.traces.erase_user("ada").quoted_by
    assert {(each.judge_id, each.version) for each in quoted_by} == {(early.id, 1), (late.id, 1)}


@pytest.mark.parametrize("cause", ["erasure", "retention"])
def test_a_removal_that_dies_at_any_write_is_finished_without_being_asked_again(tmp_path, model, monkeypatch, cause):
    model.script = quoting
    for writes_left in itertools.count(1):
        with on_sqlite(tmp_path / str(writes_left), model.environment) as service:
            judge = service.judge(continuous=True)
            service.judge(continuous=True, prompt="{{conversation}}", settings={"scope": "session"})
            service.client.traces.send([{"input": SECRET, "output": "a", "user_id": "ada", "session_id": "s"}])
            service.advance(2 * 86_400)
            service.configure(retention_days=int(cause == "retention"))
            with monkeypatch.context() as patch:
                was_killed = remove_until_killed(service, patch, cause, writes_left)
            service.advance(4000, steps=3)
            # An erasure that dies before it has begun gave no reply, and has removed nothing.
            if holds(service, SECRET):
                assert cause == "erasure"
                assert writes_left == 1
                assert service.client.traces.list().items
            assert service.stats(judge).scored == 1
        if not was_killed:
            break
    assert writes_left > 5


def remove_until_killed(service, patch, cause, writes_left):
    counter = itertools.count(1)

    def dying(write):
        def write_or_die(writes):
            result = write(writes)
            if writes and next(counter) == writes_left:
                raise Killed
            return result

        return write_or_die

    for name in ("transact", "write_each"):
        patch.setattr(service.table, name, dying(getattr(service.table, name)))
    try:
        service.client.traces.erase_user("ada") if cause == "erasure" else service.advance(1)
    except Killed:
        return True
    return False


def test_a_second_deletion_while_the_model_reads_a_session_is_noticed_too(local, model):
    local.judge(continuous=True, prompt="{{conversation}}", settings={"scope": "session"})
    turns = {"a": "first", "b": SECRET, "c": "hi"}
    local.client.traces.send({"id": name, "input": text, "session_id": "s"} for name, text in turns.items())
    doomed = ["b", "a"]
    model.script = lambda call: [doomed and local.client.traces.delete(doomed.pop()), quoting(call)][1]
    local.advance(1500, steps=4)
    assert doomed == []
    assert not holds(local, SECRET)


def test_a_job_keeps_no_error_that_quotes_a_trace(local, model):
    local.client.traces.send([{"id": "t", "input": SECRET, "output": "a"}])
    model.script = lambda call: Refused(403, call.prompt)
    job = local.client.judges.backfill(local.judge().id)
    local.drain()
    assert "provider_credentials" in local.client.jobs.get(job.id).error
    local.client.traces.delete("t")
    assert not holds(local, SECRET)


def test_an_erased_users_early_spans_go_however_late_the_job_runs(local):
    context = Context(local.stack, DEFAULT_WORKSPACE)
    local.client.traces.erase_user("ada")
    ingest.take(context, [Arrival("t", "otlp", Piece(fields={"input": SECRET}, ends=True))])
    ingest.take(context, [Arrival("t", "otlp", Piece(fields={"user_id": "ada"}, timestamp=1))])
    local.clock.ahead += 600
    local.drain()
    assert not holds(local, SECRET)


@pytest.mark.parametrize("claim", [{"session_id": "theirs"}, {"user_id": "gone"}])
def test_adding_an_erased_users_session_or_name_to_a_finished_trace_does_not_delete_it(service, claim):
    traces = service.client.traces
    traces.send([{"input": "q", "user_id": "gone", "session_id": "theirs"}, {"id": "other", "input": "q"}])
    service.drain()
    traces.erase_user("gone")
    traces.send([{"id": "other", **claim}])
    service.advance(1000, steps=2)
    assert [each.id for each in traces.list().items] == ["other"]


def test_a_nameless_turn_stays_its_speakers_after_their_named_turn_is_deleted(service):
    traces, turns = service.client.traces, {"hal": {"user_id": "hal"}, "ivy": {"user_id": "ivy"}, "more of ivy": {}}
    traces.send({"id": name, "input": "q", "session_id": "s", **who} for name, who in turns.items())
    service.drain()
    traces.delete("ivy")
    assert traces.erase_user("hal").deleted == 1
    assert traces.erase_user("ivy").deleted == 1
    assert traces.list().items == []


def test_the_nameless_turns_of_a_session_that_arrives_after_the_erasure_go_too(service):
    service.client.traces.erase_user("ada")
    turn = {"input": SECRET, "session_id": "s", "timestamp": "2020-01-01"}
    service.client.traces.send([turn | {"user_id": "ada"}, turn])
    service.drain()
    assert not holds(service, SECRET)


def test_a_late_turn_of_an_erased_users_session_reaches_no_model(local, model):
    local.client.traces.send([{"input": "q", "output": "a", "user_id": "gone", "session_id": "s"}])
    local.drain()
    local.client.traces.erase_user("gone")
    local.judge(continuous=True)
    local.client.traces.send([{"input": SECRET, "output": "a", "session_id": "s", "timestamp": 1_700_000_000}])
    local.drain()
    assert model.calls == []
    assert not holds(local, SECRET)


def test_users_whose_long_ids_start_alike_are_erased_apart(local):
    ann, bob = ("y" * 256 + name for name in ("ann", "bob"))
    local.send(1, prefix="a", user_id=ann)
    local.send(1, prefix="b", user_id=bob)
    assert local.client.traces.erase_user(ann).deleted == 1
    assert [each.id for each in local.client.traces.list(user_id=bob).items] == ["b0"]


def test_a_session_s_id_leaves_the_queue_s_files(local):
    local.judge(continuous=True, settings={"scope": "session"})
    local.send(1, user_id="ann", session_id="chat-of-ann")
    local.advance(1000)
    local.client.traces.erase_user("ann")
    local.advance(1000)
    local.local.queues.scrub()
    assert not any(b"chat-of-ann" in path.read_bytes() for path in local.folder.glob("queues.db*"))
