import gc
import logging
import os
import socket
from functools import partial
from urllib.parse import urlsplit

import pytest
from hypothesis import settings

import judgestack.client
from judgestack_core import telemetry
from judgestack_core.providers.transports import ManyCalls
from tests.support.cli import run_line
from tests.support.model import Inbox, ScriptedModel
from tests.support.process import Served, leaks
from tests.support.service import on_moto, on_sqlite
from tests.support.template import ADMIN_KEY

for name in [name for name in os.environ if name.startswith(("JUDGESTACK_", "AWS_", "OPENAI_", "ANTHROPIC_", "OTEL_"))]:
    del os.environ[name]
os.environ |= {
    "AWS_ACCESS_KEY_ID": "testing",
    "AWS_SECRET_ACCESS_KEY": "testing",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
}
QUICK_ON_BOTH_BACK_ENDS = ("store", "judges", "traces", "scoring")
"""moto is slow, so the other folders' cases run on it in `make slow-test`."""
LOOPBACK = ("127.0.0.1", "::1", "localhost")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        is_on_moto = hasattr(item, "callspec") and item.callspec.params.get("service") == "aws"
        if "visitor" in item.fixturenames or (is_on_moto and item.path.parent.name not in QUICK_ON_BOTH_BACK_ENDS):
            item.add_marker("slow")


def pytest_collection_finish():
    """The libraries that the tests import make so many objects that scanning them slows every test."""
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.fixture(autouse=True)
def only_loopback(monkeypatch):
    connect, post = socket.socket.connect, ManyCalls.post

    def guarded(self, address):
        assert not isinstance(address, tuple) or address[0] in LOOPBACK, f"a test reached for {address}"
        return connect(self, address)

    async def guarded_post(self, url, *rest):
        assert urlsplit(url).hostname in LOOPBACK, f"a test reached for {url}"
        return await post(self, url, *rest)

    monkeypatch.setattr(socket.socket, "connect", guarded)
    monkeypatch.setattr(ManyCalls, "post", guarded_post)  # Its sockets are not Python's.


@pytest.fixture(autouse=True)
def logged():
    """Every test also checks that the service logged no key, prompt or trace text."""
    lines, logger = [], telemetry.logger()
    handler = logging.Handler()
    handler.emit = lambda record: lines.append(logger.registered_formatter.format(record))
    logger.addHandler(handler)
    yield lines
    logger.removeHandler(handler)
    assert leaks(lines) == []


@pytest.fixture
def model():
    scripted = ScriptedModel()
    yield scripted
    scripted.close()


@pytest.fixture
def inbox():
    receiver = Inbox()
    yield receiver
    receiver.close()


@pytest.fixture
def local(tmp_path, model):
    with on_sqlite(tmp_path / "data", model.environment | {"AWS_REGION": "us-east-1"}) as service:
        yield service


@pytest.fixture
def aws(model, monkeypatch):
    with on_moto(model.environment | {"AWS_REGION": "us-east-1"}, monkeypatch) as service:
        yield service


@pytest.fixture(params=["local", "aws"])
def service(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def served(tmp_path, model):
    with Served(
        tmp_path / "data", model.environment | {"POWERTOOLS_LOG_LEVEL": "DEBUG"}, "--allow-private-webhooks"
    ) as server:
        yield server


@pytest.fixture
def cli(local, monkeypatch, capsys, tmp_path):
    """Runs a command line against the handlers in this process."""
    monkeypatch.setenv("JUDGESTACK_API_KEY", ADMIN_KEY)
    monkeypatch.setattr(
        judgestack.client, "Judgestack", partial(judgestack.client.Judgestack, transport=local.transport)
    )
    return partial(run_line, monkeypatch, capsys, tmp_path)
