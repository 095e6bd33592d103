"""External judges."""

import json

import pytest

from judgestack import InvalidRequestError, PermissionDeniedError
from tests.support import spans
from tests.support.remains import holds
from tests.support.slicing import declare


def thumbs(service):
    return service.client.judges.create("Thumbs", source="external", type="binary")


def give(client, judge, **values):
    return client.verdicts.add(judge.id, [{"trace_id": name, "value": value} for name, value in values.items()])


def test_feedback_may_come_early_or_twice_and_a_changed_mind_replaces_it(service):
    declare(service, "plan")
    judge, client = thumbs(service), service.client
    give(client, judge, t0=True, t1=True)
    service.send(3, metadata={"plan": "pro"})
    give(client, judge, t0=True, t1=False, t2="yes")
    service.drain()
    stats = client.judges.stats(judge.id, group_by="plan")
    assert stats.seen == 3
    assert stats.scored == 3
    assert stats.pass_rate == 2 / 3
    assert stats.cost_usd == 0
    assert [(each.value, each.scored) for each in stats.groups] == [("pro", 3)]
    assert client.labels.list(judge.id).items == []
    assert len(client.verdicts.feed().items) == 4


def test_a_bad_value_is_rejected_alone_and_an_ingest_key_reads_nothing(local):
    stars = local.client.judges.create("Stars", source="external", type="score", score_min=1, score_max=5)
    sender = local.client_as(local.client.keys.create("app", ["ingest"]).key)
    taken = give(sender, stars, a=4, b=6, c="many", d=True)
    assert taken.accepted == 1
    assert [each.id for each in taken.rejected] == ["b", "c", "d"]
    assert "1 to 5" in taken.rejected[0].error
    with pytest.raises(PermissionDeniedError):
        sender.verdicts.list(stars.id)
    with pytest.raises(InvalidRequestError, match="external"):
        give(sender, local.judge(), a=True)


def test_erasure_reaches_feedback_and_keeps_it_out(local):
    judge = thumbs(local)
    local.client.verdicts.add(judge.id, [{"trace_id": "t0", "value": False, "reason": "my name is Rumpel"}])
    local.send(1, user_id="u")
    local.client.traces.erase_user("u")
    local.drain()
    assert not holds(local, "Rumpel")
    assert [each.code for each in give(local.client, judge, t0=True).rejected] == ["trace_deleted"]


def test_a_judge_relates_to_feedback(cli, local):
    judge, other = local.judge(continuous=True), thumbs(local)
    local.send(6, 4)
    cli("verdicts import Thumbs file", file="Trace ID;Value\nt0;TRUE\nt1;yes\nt2;no\nt7;0\n")
    cli("verdicts add Thumbs t8 false")
    rows = cli("judges relation Good Thumbs --json")["rows"]
    assert [(each["passed"], each["verdicts"], each["pass_rate"]) for each in rows] == [(False, 2, 0), (True, 3, 2 / 3)]
    assert local.client.judges.relation(other.id, judge.id).rows[0].pass_rate == 1 / 3


def test_an_evaluation_event_goes_to_the_judge_of_its_name(local):
    judge = local.client.judges.create("Relevance", source="external", type="score")
    values = {"name": {"stringValue": "relevance"}, "score.value": {"doubleValue": 0.25}}
    attributes = [{"key": f"gen_ai.evaluation.{key}", "value": value} for key, value in values.items()]
    event = {"name": "gen_ai.evaluation.result", "timeUnixNano": 17 * 10**17, "attributes": attributes}
    spans.export(local, [spans.span(1, spans.chat([spans.USER], [spans.REPLY]), 0) | {"events": [event]}])
    local.drain()
    assert [(each.trace_id, each.score) for each in local.verdicts(judge)] == [(spans.TRACE_ID, 0.25)]


def test_langfuse_scores_come_in_with_their_traces(cli, local):
    def export(trace_id, stars, tone):
        scores = [
            {"name": "stars", "dataType": "NUMERIC", "value": stars, "comment": "so they said"},
            {"name": "tone", "dataType": "CATEGORICAL", "value": 0, "stringValue": tone},
            {"name": "solved", "dataType": "BOOLEAN", "value": 1, "stringValue": "True"},
        ]
        return json.dumps({"id": trace_id, "projectId": "p", "input": "Hi", "output": "Hello", "scores": scores})

    local.judge("Solved")
    assert cli("traces import file --json", file=f"{export('a', 2, 'warm')}\n{export('b', 5, 'warm')}")["scores"] == 6
    cli("traces import file", file=f"{export('b', 5, 'warm')}\n{export('c', 2, 'cold')}")
    local.drain()
    stats = {each.name: local.client.judges.stats(each.id) for each in local.client.judges.list()}
    assert stats["stars"].mean == 3
    assert stats["tone"].categories == {"warm": 2, "cold": 1}
    assert stats["solved (imported)"].pass_rate == 1
    assert stats["Solved"].scored == 0


def test_feedback_on_an_erased_users_session_or_late_trace_keeps_no_words(local):
    talks = local.client.judges.create(
        "Talk", source="external", type="binary", evaluation_settings={"scope": "session"}
    )
    said = {"value": False, "reason": "Rumpel"}
    local.send(1, user_id="u", session_id="s")
    local.client.verdicts.add(talks.id, [said | {"trace_id": "session:s"}])
    local.client.verdicts.add(thumbs(local).id, [said | {"trace_id": "late"}])
    local.client.traces.erase_user("u")
    assert local.client.verdicts.add(talks.id, [said | {"trace_id": "session:s"}]).rejected
    assert local.client.traces.send([{"id": "late", "input": "Hi", "user_id": "u", "timestamp": 1e9}]).rejected
    local.drain()
    assert not holds(local, "Rumpel")


def test_a_sliced_alert_sees_feedback_that_came_before_its_trace(local, inbox):
    declare(local, "plan")
    judge = thumbs(local)
    local.send(1, prefix="first", metadata={"plan": "pro"})
    give(local.client, judge, first0=True)
    alert = {"condition": "passed == false", "where": {"plan": "pro"}, "webhook_url": inbox.url}
    local.client.alerts.create(name="Down", judge_id=judge.id, **alert)
    give(local.client, judge, t0=False)
    local.drain()
    local.send(1, metadata={"plan": "pro"})
    assert len(inbox.received) == 1
