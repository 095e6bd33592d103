import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from judgestack import ConflictError
from tests.support.model import by_keyword


def test_two_workspaces_under_load_overlap_and_never_mix(service, model):
    everyone_is_in = threading.Barrier(16, timeout=30)
    model.script = lambda call: [everyone_is_in.wait(), by_keyword(call) | {"reason": call.prompt[:20]}][1]
    keys = {
        name: service.client.keys.create(name, ["write"], workspace=service.client.workspaces.create(name).id).key
        for name in "ab"
    }

    def work(n):
        name = "ab"[n % 2]
        client = service.client_as(keys[name])
        judge = client.judges.create(name, type="binary", prompt="{{x}}")
        assert client.judges.evaluate(judge.id, {"x": f"{name}{n}!"}).reason.startswith(f"{name}{n}!")
        assert {each.name for each in client.judges.list()} == {name}
        assert service.client_as(keys["ba"[n % 2]]).judges.get(judge.id) is None

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(work, range(32)))


def test_workspaces_have_unique_names_and_go_only_when_empty(service):
    team = service.client.workspaces.create("Team")
    with pytest.raises(ConflictError):
        service.client.workspaces.create("team")
    key = service.client.keys.create("k", ["write"], workspace="team").key
    judge = service.client_as(key).judges.create("n", "p")
    with pytest.raises(ConflictError, match="still has judges"):
        service.client.workspaces.delete("Team")
    service.client_as(key).judges.delete(judge.id)
    service.client.workspaces.delete(team.id)
    assert service.http_as(key).get("/v1/judges").status_code == 401
    assert not any(key.encode() in body for body in service.stored_bodies())
