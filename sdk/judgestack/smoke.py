"""Tries what only a real deployment can show: gzip through API Gateway, the queues, S3, and each model."""

import gzip
import json
import os
import time
from collections.abc import Callable, Iterator
from functools import partial

import httpx

from judgestack.client import Judgestack
from judgestack.errors import JudgestackError

WAIT_SECONDS = 180
_ASKED, _ANSWERED = "When does the shop open?", "It opens at 9 in the morning."
_PROMPT = "The user said: {{user_message}}\nThe agent replied: {{agent_response}}\n"


def run(admin: Judgestack) -> Iterator[tuple[str, str | None]]:
    """Yields each check's name, with its problem if it has one. What it made is deleted afterwards."""
    for check in admin.models.check():
        yield f"{check.model} gives a verdict ({check.output_mode})", check.problem
    workspace = admin.workspaces.create(f"smoke-{os.urandom(4).hex()}")
    key = admin.keys.create("smoke", ["admin"], workspace=workspace.id).key or ""
    client = Judgestack(key, admin.base_url)
    judge = client.judges.create(
        "smoke", type="binary", prompt=_PROMPT + "Did it give a time?", evaluation_settings={"mode": "continuous"}
    )
    sent: list[str] = []
    checks: dict[str, Callable[[], object]] = {
        "a classification judge answers": partial(_classify, client),
        **{
            f"gzipped OTLP as {kind} is judged": partial(_send_otlp, client, key, kind, sent)
            for kind in ("application/x-protobuf", "application/json")
        },
        "a large trace goes through blob storage": partial(_send_large, client, sent),
    }
    try:
        for name, attempt in checks.items():
            try:
                attempt()
            except (JudgestackError, httpx.HTTPError) as error:
                yield name, str(error)
            else:
                yield name, None
    finally:
        for trace_id in sent:
            client.traces.delete(trace_id)
        for each in {judge.id, *(each.id for each in client.judges.list())}:
            client.judges.delete(each)
        admin.workspaces.delete(workspace.id)


def _classify(client: Judgestack) -> None:
    judge = client.judges.create(
        "topic", prompt=_PROMPT + "What is the tone?", categories=["positive", "neutral", "negative"]
    )
    client.judges.evaluate(judge.id, {"user_message": _ASKED, "agent_response": _ANSWERED})


def _send_otlp(client: Judgestack, key: str, media_type: str, sent: list[str]) -> None:
    trace_id, span_id = os.urandom(16), os.urandom(8)
    attributes = {"gen_ai.operation.name": "chat", "gen_ai.input.messages": _ASKED, "gen_ai.output.messages": _ANSWERED}
    if media_type.endswith("json"):
        listed = [{"key": name, "value": {"stringValue": value}} for name, value in attributes.items()]
        span = {"traceId": trace_id.hex(), "spanId": span_id.hex(), "name": "chat", "attributes": listed}
        body = json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}).encode()
    else:
        pairs = b"".join(
            _field(9, _field(1, name.encode()) + _field(2, _field(1, value.encode())))
            for name, value in attributes.items()
        )
        body = _field(1, _field(2, _field(2, _field(1, trace_id) + _field(2, span_id) + _field(5, b"chat") + pairs)))
    headers = {"authorization": f"Bearer {key}", "content-type": media_type, "content-encoding": "gzip"}
    httpx.post(
        f"{client.base_url}/v1/traces", content=gzip.compress(body), headers=headers, timeout=30
    ).raise_for_status()
    sent.append(trace_id.hex())
    _wait_for_verdict(client, trace_id.hex())


def _field(number: int, data: bytes) -> bytes:
    """A short length-delimited protobuf field. The client does not depend on protobuf for this one message."""
    size = len(data)
    return bytes([number << 3 | 2, *([size] if size < 128 else [size & 127 | 128, size >> 7])]) + data


def _send_large(client: Judgestack, sent: list[str]) -> None:
    sent += client.traces.send(
        [{"id": "smoke/large trace", "input": _ASKED, "output": _ANSWERED, "padding": os.urandom(300_000).hex()}]
    ).ids
    _wait_for_verdict(client, sent[-1])


def _wait_for_verdict(client: Judgestack, trace_id: str) -> None:
    deadline, reason = time.monotonic() + WAIT_SECONDS, "the trace was not stored"
    while time.monotonic() < deadline and (trace := client.traces.get(trace_id)):
        if trace.verdicts:
            return
        waiting = next(each for each in trace.other_judges if each.judge_name == "smoke")
        reason = waiting.reason
        if waiting.code != "queued":
            break
        time.sleep(1)
    raise JudgestackError(f"no verdict: {reason}")
