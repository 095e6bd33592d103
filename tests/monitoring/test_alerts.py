import contextlib
import email
import email.policy
import json
import socket
import threading
import time

import boto3
import pytest
from aiosmtpd.controller import Controller
from standardwebhooks import Webhook

from judgestack import ConflictError, InvalidRequestError
from judgestack_core.errors import Invalid
from judgestack_core.notify import webhook
from judgestack_local import pump
from judgestack_local.mail import SmtpMailer
from tests.support.labelling import ALWAYS_PASS, labelled_judge
from tests.support.model import by_keyword

HOSTILE = "<!channel> <https://evil.example|click> & \r\nBcc: spy@example.com"


@pytest.fixture
def smtp():
    class Mailbox(list):
        async def handle_DATA(self, server, session, envelope):
            self.append(envelope)
            return "250 OK"

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    controller = Controller(Mailbox(), hostname="127.0.0.1", port=port)
    controller.start()
    yield controller
    controller.stop()


def alert_on(service, judge, inbox, condition, **fields):
    return service.client.alerts.create(
        **{"name": "Watch", "webhook_url": f"{inbox.url}/hook"} | fields, judge_id=judge.id, condition=condition
    )


def events(inbox):
    return [body["type"].removeprefix("alert.") for body in inbox.bodies()]


def test_a_failing_rate_reaches_every_channel_once_though_all_is_delivered_twice(service, model, inbox, smtp):
    service.deliveries, service.stack.mailer = 2, SmtpMailer(f"smtp://127.0.0.1:{smtp.port}")
    model.script = lambda call: by_keyword(call) | {"reason": HOSTILE}
    judge, dataset = service.judge(HOSTILE, continuous=True), service.client.datasets.create("Failures")
    channels = {"slack_webhook_url": f"{inbox.url}/slack", "emails": ["team@example.com"], "dataset_id": dataset.id}
    alert = alert_on(service, judge, inbox, "pass_rate < 0.9", name=HOSTILE, window="15m", **channels)
    service.send(good=1, bad=5)
    service.advance(300, steps=5)

    ((_, headers, body),) = [each for each in inbox.received if each[0] == "/hook"]
    data = Webhook(alert.webhook_secret).verify(body, headers)["data"]
    assert data["value"] == pytest.approx(1 / 6)
    assert data["verdicts"] == 6
    assert data["alignment_status"] == "uncalibrated"
    assert len(data["examples"]) == 5
    assert data["interval"][0] < data["value"] < data["interval"][1]
    assert data["link"].startswith(f"http://judgestack.test/app/judges/{judge.id}")

    (slack,) = inbox.bodies("/slack")
    assert "&lt;!channel&gt;" in slack["text"]
    assert json.dumps(slack).count("<") == 1  # Our own link.

    (envelope,) = smtp.handler
    mail = email.message_from_bytes(envelope.content, policy=email.policy.default)
    assert envelope.rcpt_tos == ["team@example.com"]
    assert mail["Bcc"] is None
    assert mail.get_content_type() == "text/plain"
    assert "95% interval" in mail.get_content()

    assert [record.output for record in service.client.datasets.records(dataset.id).items] == ["BAD"] * 5
    assert [each.status for each in service.client.alerts.deliveries(alert.id).items] == ["delivered"] * 4
    shown = service.http.get("/v1/alerts").text
    assert "/hook" not in shown
    assert "/slack" not in shown
    assert "whsec_" not in shown


def test_mail_goes_through_ses_on_aws(aws):
    alert = aws.client.alerts.create(
        name="n", judge_id=aws.judge().id, condition="passed == false", emails="team@example.com"
    )
    boto3.client("ses").verify_email_identity(EmailAddress="alerts@example.com")
    aws.client.alerts.test(alert.id)
    aws.drain()
    assert [(each.event, each.status) for each in aws.client.alerts.deliveries(alert.id).items] == [
        ("test", "delivered")
    ]


def test_no_data_is_neither_recovery_nor_a_new_fall(service, inbox):
    judge = service.judge(continuous=True)
    alert = alert_on(service, judge, inbox, "pass_rate < 0.8", window="5m", cooldown="1h")

    def after(seconds, **traces):
        service.clock.ahead += seconds
        service.send(prefix=f"at{service.clock.ahead}-", **traces)
        service.advance(1)
        return service.client.alerts.get(alert.id).status, events(inbox)

    assert after(0, good=1, bad=2) == ("ok", [])
    assert after(0, bad=17) == ("firing", ["fired"])
    assert after(900) == ("no_data", ["fired"])
    assert after(0, bad=20) == ("firing", ["fired"])
    assert after(900, good=20) == ("ok", ["fired", "recovered"])
    assert after(900, bad=20) == ("firing", ["fired", "recovered"])
    assert after(1800, bad=20) == ("firing", ["fired", "recovered", "fired"])
    service.client.judges.update(judge.id, prompt="New {{output}}")
    assert after(0)[0] == "no_data"


@pytest.mark.parametrize(
    ("fields", "condition"),
    [
        ({"type": "score", "score_min": 1, "score_max": 5}, "mean < 4"),
        ({"type": "score", "score_min": 1, "score_max": 5}, "score <= 2"),
        ({"type": "classification", "categories": ["positive", "negative"]}, "rate(Negative) > 20%"),
        ({"type": "classification", "categories": ["positive", "negative"]}, "category == 'negative'"),
        ({}, "fail_rate > 0.1"),
    ],
)
def test_each_kind_of_condition_fires_on_bad_traffic_only(local, inbox, fields, condition):
    alert_on(local, local.judge(continuous=True, **fields), inbox, condition)
    local.send(good=10)
    local.advance(1)
    assert events(inbox) == []
    local.send(bad=30, prefix="x")
    local.advance(1)
    assert len(events(inbox)) == 1
    assert all(each["trace_id"].startswith("x") for each in inbox.bodies()[0]["data"]["examples"])


def test_a_burst_of_matching_verdicts_becomes_a_digest(service, inbox):
    service.deliveries = 2
    judge, dataset = service.judge(continuous=True), service.client.datasets.create("Failures")
    alert_on(service, judge, inbox, "passed == false", dataset_id=dataset.id)
    for n in range(6):
        service.send(good=1, bad=1, prefix=f"t{n}-")
    service.advance(300, steps=3)
    assert [body["data"]["verdicts"] for body in inbox.bodies()] == [1, 5]
    assert service.client.datasets.get(dataset.id).record_count == 6


@pytest.mark.parametrize(("allow_noisy", "expected"), [(False, ["held"]), (True, ["fired"])])
def test_an_alert_on_a_noisy_judge_is_held_and_says_so_once(service, model, inbox, allow_noisy, expected):
    model.says(ALWAYS_PASS)
    alert_on(service, labelled_judge(service), inbox, "pass_rate > 0.5", allow_noisy=allow_noisy)
    service.advance(300, steps=3)
    assert events(inbox) == expected
    assert allow_noisy or "agrees with people on 50%" in inbox.bodies()[0]["data"]["summary"]


def test_health_is_watched_by_default_and_can_be_sent(local, model, inbox):
    judge = local.judge(continuous=True)
    model.says("nonsense")
    local.send(good=3)
    assert [(each.judge_id, each.status) for each in local.client.alerts.health()] == [(judge.id, "failing")]
    alert_on(local, judge, inbox, "health != ok")
    local.advance(1)
    model.script = by_keyword
    local.send(good=30, prefix="x")
    local.advance(1)
    assert events(inbox) == ["fired", "recovered"]


def test_delivery_is_retried_under_one_id_and_follows_no_redirect(service, inbox):
    inbox.statuses = [500, 307]
    alert = alert_on(service, service.judge(), inbox, "passed == false")
    service.client.alerts.test(alert.id)
    service.advance(120, steps=4)
    assert [path for path, _, _ in inbox.received] == ["/hook"] * 3
    (logged,) = service.client.alerts.deliveries(alert.id).items
    assert {headers["webhook-id"] for _, headers, _ in inbox.received} == {logged.id}
    assert logged.status == "delivered"
    assert logged.attempts == 3


@pytest.mark.parametrize(
    "address",
    [
        "127.0.0.1",
        "10.0.0.8",
        "169.254.0.9",
        "100.64.0.1",
        "::1",
        "::ffff:10.0.0.8",
        "64:ff9b::a00:8",
        "fd00::1",
        "0.0.0.0",
    ],
)
def test_a_name_that_resolves_to_a_private_address_is_refused_before_connecting(monkeypatch, address):
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: [(0, 0, 0, "", (address, 0))])
    monkeypatch.setattr(socket, "create_connection", lambda *_, **__: pytest.fail("it tried to connect"))
    with pytest.raises(Invalid, match="private"):
        webhook.post("https://hooks.example/x", b"{}", {}, allow_private=False)


def test_the_request_goes_to_the_address_that_was_checked(monkeypatch, inbox):
    resolve, answers = socket.getaddrinfo, ["127.0.0.1"]
    monkeypatch.setattr(
        socket,
        "getaddrinfo",
        lambda host, *rest, **more: resolve(answers.pop() if host == "hooks.example" else host, *rest, **more),
    )
    webhook.post(f"http://hooks.example:{inbox.server_port}/hook", b"{}", {}, allow_private=True)
    assert inbox.received[0][1]["host"] == f"hooks.example:{inbox.server_port}"


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"condition": "mean < 3"}, "not one that a binary judge supports"),
        ({"condition": "pass_rate < 90"}, "from 0 to 1"),
        ({"window": "last_5_runs"}, "windows that count runs are not supported"),
        ({"webhook_url": "http://127.0.0.1:1/x"}, "private"),
        ({"webhook_url": "file:///etc/passwd"}, "http or https"),
        ({"webhook_url": None}, "notify: give"),
        ({"notify": "slack", "webhook_url": None, "slack_channel": "#ops"}, "incoming webhook"),
        ({"emails": ["a@example.com\nBcc: b@example.com"]}, "emails"),
    ],
)
def test_bad_alerts_are_refused_by_name(local, fields, named):
    local.configure(allow_private_webhooks=False)
    alert = {
        "name": "n",
        "judge_id": local.judge().id,
        "condition": "pass_rate < 0.9",
        "webhook_url": "https://hooks.example/x",
    }
    with pytest.raises(InvalidRequestError, match=named):
        local.client.alerts.create(**alert | fields)
    assert local.client.alerts.list() == []


def test_a_judge_in_use_is_deleted_only_by_force(service, inbox):
    judge = service.judge()
    alert_on(service, judge, inbox, "passed == false")
    service.client.behaviors.create(name="Rude", judge_id=judge.id)
    with pytest.raises(ConflictError, match="behavior 'Rude', alert 'Watch'"):
        service.client.judges.delete(judge.id)
    service.client.judges.delete(judge.id, force=True)
    assert service.client.alerts.list() == service.client.behaviors.list() == []


def test_a_receiver_that_drips_its_reply_is_given_up_on(local, monkeypatch):
    monkeypatch.setattr(webhook, "TIMEOUT_SECONDS", 0.3)

    def drip(listener):
        with listener.accept()[0] as connection, contextlib.suppress(OSError):
            for byte in b"HTTP/1.1 200 OK\r\nx-slow: " + b"." * 600:
                connection.send(bytes([byte]))
                time.sleep(0.05)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=drip, args=[listener], daemon=True).start()
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        alert = local.client.alerts.create(
            name="n", judge_id=local.judge().id, condition="passed == false", webhook_url=url
        )
        local.client.alerts.test(alert.id)
        local.drain()
    assert "did not answer within" in local.client.alerts.deliveries(alert.id).items[0].error


def test_on_one_machine_idle_alerts_are_checked_only_now_and_then(local, inbox, monkeypatch):
    local.client.alerts.create(name="n", judge_id=local.judge().id, condition="pass_rate < 0.9", webhook_url=inbox.url)
    ticks = iter([False] * 30 + [True])
    monkeypatch.setattr(local.stack.stopping, "wait", lambda _: next(ticks))
    pump.tick(local.local)
    assert len(local.receive("alerts", 100)[0]["Records"]) == 2


@pytest.mark.parametrize("broken", ["webhook_url", "slack_webhook_url"])
def test_one_channel_that_fails_is_shown_though_another_works(local, inbox, broken):
    inbox.respond = lambda path, *_: (500 if path == f"/{broken}" else 200, {}, "ok")
    urls = {name: f"{inbox.url}/{name}" for name in ("webhook_url", "slack_webhook_url")}
    judge = local.judge(continuous=True)
    alert = local.client.alerts.create(name="Bad", judge_id=judge.id, condition="passed == false", **urls)
    local.send(0, 1)
    assert local.client.alerts.get(alert.id).delivery_failing
