"""Tries what only a real deployment can show: gzip and paths through API Gateway, the queues, S3, each model."""

import gzip
import json
import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from urllib.parse import quote

import httpx

from judgestack.client import Judgestack
from judgestack.errors import JudgestackError

WAIT_SECONDS = 180
CALLERS = 3
_PROTOBUF = "application/x-protobuf"
_ASKED, _ANSWERED = "When does the shop open?", "It opens at 9 in the morning."
_PROMPT = "The user said: {{user_message}}\nThe agent replied: {{agent_response}}\n"


def run(admin: Judgestack, *, full_size: bool) -> Iterator[tuple[str, str | None]]:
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
            for kind in (_PROTOBUF, "application/octet-stream")
        },
        "gzipped application/json is judged, or refused with its cause": partial(_send_gzipped_text, client, key, sent),
        "ids with escapes and slashes reach their own traces": partial(_send_odd_ids, client, key, sent),
        "the API answers several callers at once": partial(_call_at_once, client),
        "a large trace goes through blob storage": partial(_send_large, client, sent),
    }
    if full_size:
        checks["5,000 traces with user ids are taken in one request"] = partial(_send_most, client, judge.id)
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
    if media_type != _PROTOBUF:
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


def _send_gzipped_text(client: Judgestack, key: str, sent: list[str]) -> None:
    try:
        _send_otlp(client, key, "application/json", sent)
    except httpx.HTTPStatusError as error:
        if "application/octet-stream" not in error.response.text:
            raise


def _send_odd_ids(client: Judgestack, key: str, sent: list[str]) -> None:
    """Both as this client names them, in the query, and in the path as others will."""
    ids = ["smoke a", "smoke%20a", "smoke/a#b"]
    sent += client.traces.send({"id": each, "note": "no judge reads this"} for each in ids).ids
    for trace_id in ids:
        url = f"{client.base_url}/v1/traces/{quote(trace_id, safe='')}"
        in_path = httpx.get(url, headers={"authorization": f"Bearer {key}"}, timeout=30).raise_for_status().json()
        in_query = client.traces.get(trace_id)
        if in_query is None or {in_query.id, in_path["id"]} != {trace_id}:
            raise JudgestackError(f"asking for {trace_id!r} did not give that trace")


def _call_at_once(client: Judgestack) -> None:
    """Fails where the account's quota of Lambdas is used up."""
    with ThreadPoolExecutor(CALLERS) as pool:
        list(pool.map(lambda _: client.judges.list(), range(CALLERS)))


def _send_most(client: Judgestack, judge_id: str) -> None:
    client.judges.update(judge_id, evaluation_settings={"mode": "on_demand"})
    try:
        client.traces.send({"id": f"smoke-{n}", "input": _ASKED, "user_id": "smoke"} for n in range(5_000))
    finally:
        if job_id := client.traces.erase_user("smoke").job_id:
            client.jobs.wait(job_id)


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
