import asyncio
import pickle
import subprocess
import sys
import threading

import httpx
import pytest

import judgestack
from judgestack import (
    AsyncJudgestack,
    AuthenticationError,
    ConnectionFailedError,
    EvaluationError,
    Judgestack,
    JudgestackError,
    UnavailableError,
)
from tests.support.model import Refused
from tests.support.process import eventually
from tests.support.template import ADMIN_KEY


def test_the_vendors_examples_run_with_our_client(local):
    client = local.client
    model = client.models.get(type="public", name="gpt-4o")[0]
    judge = client.judges.create(name="Code Quality", evaluation_goal="Evaluate the quality of code", model_id=model.id)
    assert judge.name == "Code Quality"
    assert judge.version == 1
    assert judge.model_name == "gpt-4o"
    assert (
        client.judges.update(judge.id, evaluation_goal="Evaluate security").versions[1].evaluation_goal
        == "Evaluate security"
    )
    assert client.judges.evaluate(judge.id, inputs={"trace_json": "{}"}).score == 1
    response = client.judges.get_many()
    assert [each.run_count for each in response.judges] == [1]
    assert response.count == 1
    assert response.total_count == 1
    assert client.judges.get_many(page=2, page_size=50).judges == []
    assert client.judges.delete(judge.id)
    assert client.judges.get(judge.id, timeout=5) is None


def test_the_async_client_does_the_same(served):
    async def main():
        async with AsyncJudgestack(ADMIN_KEY, served.url) as client:
            judge = await client.judges.create(name="n", type="binary", prompt="{{x}}")
            verdicts = await asyncio.gather(*(client.judges.evaluate(judge.id, {"x": x}) for x in ("fine", "BAD")))
            listed = [each async for each in client.all_pages(client.verdicts.list, judge.id, limit=1)]
            await client.jobs.wait((await client.judges.backfill(judge.id)).id)
            return [each.passed for each in verdicts], len(listed), await client.judges.get("none")

    assert asyncio.run(main()) == ([True, False], 2, None)


def test_a_lost_reply_is_retried_without_doing_the_work_twice(local, monkeypatch):
    monkeypatch.setattr("time.sleep", lambda _: None)
    faults = [httpx.ReadTimeout("lost"), None]

    def lossy(request):
        response = local.transport.handle_request(request)
        if not faults:
            return response
        if fault := faults.pop(0):
            raise fault
        return httpx.Response(503, json={"message": "Service Unavailable"})

    client = Judgestack(ADMIN_KEY, "http://judgestack.test", transport=httpx.MockTransport(lossy))
    assert [client.judges.create("n", "p").id] == [each.id for each in client.judges.list()]
    faults.append(None)
    with pytest.raises(UnavailableError):
        client.keys.create("would be made twice")


def test_errors_are_typed(local):
    with pytest.raises(AuthenticationError) as raised:
        local.client_as("wrong").judges.get("any")
    assert pickle.loads(pickle.dumps(raised.value)).status_code == 401
    with pytest.raises(ConnectionFailedError, match="is the server running"):
        Judgestack("k", "http://127.0.0.1:1", max_retries=0).judges.list()
    assert all(hasattr(judgestack, name) for name in judgestack.__all__)


def test_the_client_and_the_command_line_load_nothing_of_the_server():
    program = (
        "import sys, judgestack.cli.main; assert 'pydantic' not in sys.modules; import judgestack.gate, "
        "judgestack.manifest"
    )
    program += "; assert not {'boto3', 'aws_lambda_powertools', 'jinja2', 'jsonpath'} & set(sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


def test_a_timeout_bounds_the_whole_call_on_both_sides(served, model):
    judge, released = served.client.judges.create("n", type="binary", prompt="{{x}}"), threading.Event()
    model.says(Refused(503))
    with pytest.raises(EvaluationError, match="503"):
        served.client.judges.evaluate(judge.id, {"x": "a"}, timeout=1)
    assert len(model.calls) <= 3
    model.script = lambda _: released.wait(30)
    with pytest.raises(JudgestackError) as raised:
        served.client.judges.evaluate(judge.id, {"x": "a"}, timeout=1)
    assert raised.value.code in ("provider_timeout", "timeout")
    eventually(lambda: len(served.client.verdicts.list(judge.id, status="failed").items) == 2, seconds=20)
    released.set()
