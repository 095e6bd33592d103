"""One HTTP request, read from API Gateway's event."""

import base64
import math
import re
import time
import zlib
from functools import cached_property
from typing import Any
from urllib.parse import parse_qsl

from judgestack_core.domain import jsontext, limits
from judgestack_core.domain.access import ApiKey
from judgestack_core.domain.identifiers import digest, new_id
from judgestack_core.errors import Malformed, TooLarge, UnsupportedMedia
from judgestack_core.services.accounts import keys
from judgestack_core.services.context import Stack
from judgestack_core.services.idempotency import Retry

GZIP_MAGIC = b"\x1f\x8b"
_GZIP_READ_AS_TEXT = tuple(f"\x1f{second}\x08".encode() for second in "\ufffd\x8b?")


class Request:
    def __init__(self, event: dict[str, Any], stack: Stack) -> None:
        self.event, self.stack = event, stack
        self.method: str = event["requestContext"]["http"]["method"]
        self.path: str = event["rawPath"]
        """API Gateway has decoded it, whatever its name says, and has cut it at any question mark."""
        self.headers: dict[str, str] = {name.lower(): value for name, value in (event.get("headers") or {}).items()}
        self.query: dict[str, str] = dict(event.get("queryStringParameters") or {})
        self.parameters: dict[str, str] = {}
        """The values in the route's path."""
        self.intake = limits.ON_AWS
        """Only ingest takes more, and only on one machine."""

    @cached_property
    def key(self) -> ApiKey:
        scheme, _, token = self.headers.get("authorization", "").partition(" ")
        bearer = token.strip() if scheme.lower() == "bearer" else None
        return keys.authenticate(self.stack, bearer or self.headers.get("x-api-key"))

    @property
    def workspace(self) -> str | None:
        return self.headers.get("x-judgestack-workspace") or self.headers.get("x-polarity-workspace")

    @cached_property
    def deadline(self) -> float:
        """A little before the caller stops waiting, if it has said when, on the monotonic clock."""
        seconds = self.headers.get("x-judgestack-timeout")
        if seconds is None:
            return math.inf
        if not re.fullmatch(r"[0-9]{1,9}(\.[0-9]{1,9})?", seconds):
            raise Malformed("X-Judgestack-Timeout must be a number of seconds")
        return time.monotonic() + float(seconds) - min(float(seconds) / 5, 1)

    def absolute(self, url: str) -> str:
        """Completes a path with the name by which this server was reached."""
        scheme = "http" if self.headers.get("x-forwarded-proto") == "http" else "https"
        return f"{scheme}://{self.headers.get('host', 'localhost')}{url}" if url.startswith("/") else url

    @property
    def media_type(self) -> str:
        return self.headers.get("content-type", "").partition(";")[0].strip().lower()

    @cached_property
    def body(self) -> bytes:
        sent = self.event.get("body") or ""
        data = base64.b64decode(sent) if self.event.get("isBase64Encoded") else sent.encode(errors="replace")
        if len(data) > self.intake.request:
            limit = self.intake.request // limits.MIB
            message = f"the request body is larger than the limit of {limit} MB; send less at a time, or gzip it"
            raise TooLarge(message, "request_too_large")
        encoding = self.headers.get("content-encoding", "identity").lower()
        if encoding not in ("identity", "gzip", "deflate"):
            raise UnsupportedMedia(f"Content-Encoding {encoding[:40]!r} is not supported; use gzip")
        if data.startswith(_GZIP_READ_AS_TEXT):
            raise UnsupportedMedia(
                "API Gateway took this gzipped body for text, and has spoiled it; "
                "send it with Content-Type: application/octet-stream, as protobuf, or without gzip",
                "gzip_as_text",
            )
        # Going by the bytes, not the header, works whether or not a gateway has already inflated them.
        return _inflate(data, self.intake.inflated) if data.startswith(GZIP_MAGIC) or encoding == "deflate" else data

    @cached_property
    def json(self) -> Any:
        return jsontext.load(self.body) if self.body.strip() else {}

    @cached_property
    def form(self) -> dict[str, str]:
        """Browsers send every line break as CRLF."""
        pairs = parse_qsl(self.body.decode(errors="replace"), keep_blank_values=True)
        return {name: value.replace("\r\n", "\n") for name, value in pairs}

    @property
    def cookies(self) -> dict[str, str]:
        return dict(cookie.partition("=")[::2] for cookie in self.event.get("cookies") or ())

    @property
    def retry(self) -> Retry | None:
        key = self.headers.get("idempotency-key")
        return Retry(jsontext.storable(key), digest(self.method, self.path, self.body)) if key else None

    @property
    def seed(self) -> str:
        """Unique to this request, and the same for its retries."""
        retry = self.retry
        return digest(*retry) if retry else new_id("")[1:]


def _inflate(data: bytes, limit: int) -> bytes:
    inflated = bytearray()
    for _ in range(1000):  # A gzip stream may be several, one after another.
        inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)
        try:
            inflated += inflater.decompress(data, limit + 1 - len(inflated))
        except zlib.error:
            break
        if len(inflated) > limit:
            raise TooLarge(
                f"the request body inflates to more than the limit of {limit // limits.MIB} MB", "request_too_large"
            )
        if not inflater.eof:
            break
        if not (data := inflater.unused_data):
            return bytes(inflated)
    raise Malformed("the body is not valid gzip, or is cut off", "malformed_gzip")
