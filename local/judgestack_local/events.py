"""The events that API Gateway and SQS would send."""

import base64
import os
from collections.abc import Iterable, Sequence
from typing import Any
from urllib.parse import parse_qsl, unquote

from judgestack_local.queues import Queued


def _joined(pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Payload version 2 joins repeated headers and query parameters with commas."""
    joined: dict[str, str] = {}
    for name, value in pairs:
        joined[name] = f"{joined[name]},{value}" if name in joined else value
    return joined


def decoded(path: str) -> str:
    """What API Gateway makes of a path, though it calls the result raw."""
    return unquote(path).partition("?")[0]


def http_event(method: str, path: str, query: str, headers: Iterable[tuple[str, str]], body: bytes) -> dict[str, Any]:
    path = decoded(path)
    named = _joined((name.lower(), value) for name, value in headers)
    named.setdefault("x-forwarded-proto", "http")
    try:
        text, is_binary = body.decode(), False
    except UnicodeDecodeError:
        text, is_binary = base64.b64encode(body).decode(), True
    return {
        "version": "2.0",
        "routeKey": "$default",
        "rawPath": path,
        "rawQueryString": query,
        "cookies": [each.strip() for each in named.pop("cookie", "").split(";") if each.strip()],
        "headers": named,
        "queryStringParameters": _joined(parse_qsl(query, keep_blank_values=True)),
        "requestContext": {
            "stage": "$default",
            "requestId": os.urandom(8).hex(),
            "http": {"method": method, "path": path},
        },
        "body": text,
        "isBase64Encoded": is_binary,
    }


def body_of(response: dict[str, Any]) -> bytes:
    body = response.get("body") or ""
    return base64.b64decode(body) if response.get("isBase64Encoded") else body.encode()


def sqs_event(batch: Sequence[Queued]) -> dict[str, Any]:
    records = [
        {
            "messageId": message.id,
            "body": message.body,
            "attributes": {
                "SentTimestamp": str(int(message.sent_at * 1000)),
                "ApproximateReceiveCount": str(message.receives + 1),
            },
            "eventSource": "aws:sqs",
        }
        for message in batch
    ]
    return {"Records": records}
