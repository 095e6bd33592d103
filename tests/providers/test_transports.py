"""Both ways of posting to a provider behave alike, against real sockets on loopback."""

import asyncio
import gzip
import ssl
import subprocess
from contextlib import asynccontextmanager

import pytest

from judgestack_core.providers.transports import MAX_REPLY_BYTES, FewCalls, ManyCalls

pytestmark = pytest.mark.parametrize("transport", [FewCalls, ManyCalls])


def reply(body, *headers, status=b"200 OK"):
    return b"\r\n".join([b"HTTP/1.1 " + status, b"content-length: %d" % len(body), *headers, b"", body])


@asynccontextmanager
async def serving(answer, tls=None):
    """Yields the address, the heads of the requests, and an event that is set once a client has hung up."""
    heads, hung_up = [], asyncio.Event()

    async def handle(reader, writer):
        heads.append(await reader.readuntil(b"\r\n\r\n"))
        writer.write(answer)
        await asyncio.gather(reader.read(), return_exceptions=True)
        hung_up.set()
        writer.close()

    server = await asyncio.start_server(handle, "127.0.0.1", 0, ssl=tls)
    yield f"http{'s' if tls else ''}://localhost:{server.sockets[0].getsockname()[1]}", heads, hung_up
    server.close()


def exchange(transport, answer, path="/", tls=None):
    async def run():
        async with serving(answer, tls) as (url, heads, _):
            client = transport(url)
            answered = await client.post(url + path, {"x-api-key": "dummy"}, b"{}")
            await client.close()
            return answered, heads

    return asyncio.run(run())


def test_an_escaped_path_is_sent_as_it_was_signed(transport):
    path = "/model/arn%3Aaws%3Abedrock%2Fclaude/converse?version=1"
    answered, (head,) = exchange(transport, reply(b"{}", b"Retry-After: 3"), path)
    assert head.startswith(f"POST {path} ".encode())
    assert answered.status == 200
    assert answered.headers.get("retry-after") == "3"
    assert answered.data == b"{}"


def test_a_redirect_does_not_take_the_key_elsewhere(transport):
    answered, heads = exchange(transport, reply(b"", b"location: /other", status=b"307 Temporary Redirect"))
    assert answered.status == 307
    assert len(heads) == 1


def test_reading_stops_soon_after_the_limit(transport):
    answered, _ = exchange(transport, reply(b"x" * 3 * MAX_REPLY_BYTES))
    assert MAX_REPLY_BYTES < len(answered.data) < 2 * MAX_REPLY_BYTES


def test_a_compressed_reply_is_inflated(transport):
    answered, _ = exchange(transport, reply(gzip.compress(b"{}"), b"content-encoding: gzip"))
    assert answered.data == b"{}"


def test_a_call_that_is_given_up_closes_its_connection(transport):
    async def run():
        async with serving(b"") as (url, _, hung_up):
            client = transport(url)
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(client.post(url, {}, b"{}"), 0.3)
            return await asyncio.wait_for(hung_up.wait(), 10)

    assert asyncio.run(run())


def test_a_certificate_is_trusted_only_if_the_operator_names_it(transport, tmp_path, monkeypatch):
    key, certificate = tmp_path / "key", tmp_path / "certificate"
    options = "-x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost"
    options += " -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE"
    command = ["openssl", "req", *options.split(), "-keyout", key, "-out", certificate]
    subprocess.run(command, check=True, capture_output=True)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(certificate, key)
    assert exchange(transport, reply(b"{}"), tls=tls)[0].code == "provider_unreachable"
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    assert exchange(transport, reply(b"{}"), tls=tls)[0].data == b"{}"


def test_a_call_goes_through_the_proxy_that_the_environment_names(transport, monkeypatch):
    monkeypatch.setattr("tests.conftest.LOOPBACK", ("127.0.0.1", "localhost", "::1", "127.0.0.2"))

    async def run():
        async with serving(reply(b"{}")) as (url, heads, _):
            monkeypatch.setenv("http_proxy", url)
            monkeypatch.setenv("no_proxy", "none")
            await transport("http://127.0.0.2:1").post("http://127.0.0.2:1/v1", {}, b"{}")
            return heads[0]

    assert asyncio.run(run()).startswith(b"POST http://127.0.0.2:1/v1 ")


def test_a_model_on_this_machine_is_called_without_the_proxy(transport, monkeypatch):
    monkeypatch.setenv("http_proxy", "http://127.0.0.1:1")
    monkeypatch.setenv("no_proxy", "none")
    assert exchange(transport, reply(b"{}"))[0].data == b"{}"


def test_a_reply_that_is_no_http_may_have_been_charged(transport):
    assert exchange(transport, b"nonsense\r\n\r\n")[0].failure.code == "connection_lost"
