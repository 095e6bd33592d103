"""What a released version stored opens whole, on both back ends, and the work that it left is finished."""

import re
import sqlite3
from collections import Counter
from contextlib import closing

import pytest

from judgestack import moving
from judgestack_core import FORMAT
from judgestack_core.domain.traces import trace
from judgestack_core.errors import Unavailable
from judgestack_core.notify import webhook
from tests.support import spans, stores
from tests.support.model import by_keyword
from tests.support.service import PROMPT, on_sqlite
from tests.support.slicing import declare, groups

BACKENDS = ["sqlite", "moto"]


CHANGED = re.compile(r"health$|[/.]alignment(_status)?$|labels\.items\.\d+\.verdict$|/spans\..*(kind|trace_json)$")
"""Health depends on the time of asking. Alignment is measured anew, and a model's span is now of the kind `llm`."""


def differences(found, wanted, place=""):
    """Later releases may add fields."""
    if CHANGED.search(place):
        return
    if isinstance(wanted, dict) and isinstance(found, dict):
        for name in wanted:
            yield from differences(found.get(name, "(missing)"), wanted[name], f"{place}.{name}")
    elif isinstance(wanted, list) and isinstance(found, list) and len(found) == len(wanted):
        for position, pair in enumerate(zip(found, wanted, strict=True)):
            yield from differences(*pair, f"{place}.{position}")
    elif found != (pytest.approx(wanted, abs=1e-8) if isinstance(wanted, float) else wanted):
        yield place, found, wanted


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("name", ["format-1", "format-1-complete"])
def test_a_released_store_gives_the_replies_that_it_gave(name, backend, tmp_path, model, monkeypatch):
    wanted = stores.replies_of(name)
    with stores.opened(name, backend, tmp_path / "data", model.environment, monkeypatch) as service:
        found = {path: service.http.get(path.replace("stats?", "stats?all_versions=true&")).json() for path in wanted}
        assert list(differences(found, wanted)) == []
        for path in (path for path in wanted if path.endswith("/alignment") and wanted[path]["labels"]):
            assert sum(found[path]["left_out"].values()) == wanted[path]["labels"] + sum(
                wanted[path]["left_out"].values()
            )


def writing(call):
    if "You improve the prompt" in call.system:
        return {"lesson": "It is too strict.", "prompt": f"Take more care. {PROMPT}"}
    return by_keyword(call)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.slow
def test_the_work_that_a_released_store_left_is_finished(backend, tmp_path, model, monkeypatch):
    posted, model.script = [], writing
    monkeypatch.setattr(webhook, "post", lambda url, *_, **__: posted.append(url.rpartition("/")[2]))
    with stores.opened("format-1-complete", backend, tmp_path / "data", model.environment, monkeypatch) as service:
        client = service.client
        judge = client.judges.list()[0]
        alerts = client.alerts.list()
        before = service.stats(judge)
        service.advance(2 * 3600, steps=4)

        after = service.stats(judge)
        verdicts = {each.trace_id: each.passed for each in service.verdicts(judge, origin="live", superseded=False)}
        waiting = {"parked": True, "unended": True, "queued": False, "arrived": True, "produced": True}
        imported = {f"Rating.jsonl{n}": True for n in range(3)}
        assert verdicts.items() >= (waiting | imported).items()
        assert before.pending == 2
        assert after.pending == 0
        assert after.scored == len(verdicts) + 3  # Three traces were deleted after they were judged.
        assert Counter(each.status for each in client.jobs.list()) == {"succeeded": 17}
        alignment = client.judges.alignment(judge.id)
        assert alignment.labels == 33
        assert not alignment.updating
        assert client.traces.get("of Rating") is None
        deliveries = [each.status for alert in alerts for each in client.alerts.deliveries(alert.id).items]
        assert "pending" not in deliveries
        assert {"up", "down"} <= set(posted)
        assert client.datasets.list()[0].record_count == 15

        late = {"input": "q", "output": "a", "user_id": "gone", "timestamp": "2020-01-01"}
        refused = client.traces.send([{"id": "t1", "input": "q"}, {"id": "old", "input": "q"}, late]).rejected
        assert [each.code for each in refused] == ["trace_deleted", "trace_deleted", "user_erased"]
        assert client.traces.replay().dead_letters["traces"] == 1
        organization = service.http.get("/api/v1/organizations").json()["data"]
        uploads = f"/api/v1/organizations/{organization['id']}/projects/{organization['projects'][0]['id']}/traces"
        assert len(service.http.post(uploads, json={"filename": "unfinished.jsonl"}).json()["data"]["trace_ids"]) == 3


def test_a_newer_format_is_refused_clearly(tmp_path, model):
    stores.copy_to_folder("format-1", tmp_path / "data")
    with closing(sqlite3.connect(tmp_path / "data/judgestack.db")) as connection, connection:
        connection.execute("UPDATE items SET format = ?", (FORMAT + 1,))
    refusal = pytest.raises(Unavailable, match=rf"holds format {FORMAT + 1}.*upgrade")
    with refusal, on_sqlite(tmp_path / "data", model.environment):
        pass


@pytest.mark.parametrize("backend", BACKENDS)
def test_erasure_finds_the_traces_whose_user_a_release_missed(backend, tmp_path, model, monkeypatch):
    with stores.opened("format-1", backend, tmp_path / "data", model.environment, monkeypatch) as service:
        with monkeypatch.context() as released:
            released.setattr(trace, "own_metadata", lambda _: {})
            spans.send(service, spans.chat("their words", "a") | {"metadata": {"user_id": "u2"}})
        assert service.client.traces.list(user_id="u2").items == []
        assert service.client.traces.erase_user("u2").deleted == 1
        assert service.client.traces.get(spans.TRACE_ID) is None


def test_released_verdicts_join_the_feed_and_the_slices_and_can_be_moved(tmp_path, model, monkeypatch):
    with stores.opened("format-1", "sqlite", tmp_path / "data", model.environment, monkeypatch) as service:
        service.advance(1)
        judge = service.client.judges.list()[0]
        declare(service, "user_id")
        service.advance(10)
        counts = groups(service, judge, "user_id")
        assert counts.keys() - {None}
        fed = [each.id for each in service.client.verdicts.feed(limit=500).items if each.judge_id == judge.id]
        assert sorted(fed) == sorted(each.id for each in service.verdicts(judge))
        moving.export_workspace(service.client, tmp_path / "out")
    with on_sqlite(tmp_path / "copy", model.environment) as copy:
        moving.import_workspace(copy.client, tmp_path / "out")
        assert groups(copy, judge, "user_id") == counts
