"""One HTTP exchange with a provider: its address, its credentials, and the translation of whatever goes wrong."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future
from typing import TYPE_CHECKING, NamedTuple

import httpx

from judgestack_core.domain import jsontext
from judgestack_core.domain.evaluation.verdict import Failure
from judgestack_core.errors import JudgestackError
from judgestack_core.providers import anthropic, bedrock, decisions, openai
from judgestack_core.providers.catalog import Model
from judgestack_core.providers.config import Profile
from judgestack_core.providers.failures import classify
from judgestack_core.providers.transports import MAX_REPLY_BYTES, Answered, FewCalls, ManyCalls
from judgestack_core.providers.wire import Breakdown, Chat, ErrorInReply, Reply

if TYPE_CHECKING:
    from botocore.credentials import Credentials

MAX_ERROR_BYTES = 100_000
DIALECTS = {"openai": openai.DIALECT, "anthropic": anthropic.DIALECT, "bedrock": bedrock.DIALECT}
DIALECTS |= {"decisions": decisions.OPENAI, "typesafe": decisions.TYPESAFE}
_VENDORS = ("https://api.typesafe.ai", "https://api.openai.com", "https://api.anthropic.com")


class Address(NamedTuple):
    base_url: str
    key: str | None


class Connections:
    """Used on the proxy's loop only."""

    def __init__(
        self,
        provider_key: Callable[[str], str | None],
        start_embedded: Callable[[str], Future[Address]] | None,
        *,
        fan_out: bool,
    ) -> None:
        self._provider_key, self._start_embedded, self._fan_out = provider_key, start_embedded, fan_out
        self._transports: dict[str, FewCalls | ManyCalls] = {}
        self._aws_credentials: Credentials | None = None

    async def locate(self, model: Model) -> Address | Failure:
        endpoint = model.endpoint
        if model.is_embedded:
            return await self._locate_embedded(model)
        if endpoint.api == "bedrock" and not endpoint.region:
            return _misconfigured("Bedrock needs a Region; set AWS_REGION")
        base_url = endpoint.base_url or f"https://bedrock-runtime.{endpoint.region}.amazonaws.com"
        key = self._provider_key(endpoint.api_key_name) if endpoint.api_key_name else None
        if not key and base_url.startswith(_VENDORS):
            return _misconfigured(
                f"there is no API key for {model.provider}; the operator must set {endpoint.api_key_name}"
            )
        return Address(base_url.rstrip("/"), key and key.strip())

    async def _locate_embedded(self, model: Model) -> Address | Failure:
        if self._start_embedded is None:
            return Failure(code="model_not_found", message="local models run only in `judgestack serve`", remedy="park")
        try:
            return await asyncio.shield(asyncio.wrap_future(self._start_embedded(model.name)))
        except JudgestackError as error:
            return Failure(code="model_not_found", message=error.message, remedy="park")

    async def exchange(
        self, model: Model, address: Address, profile: Profile, chat: Chat
    ) -> Reply | Breakdown | Failure:
        dialect = DIALECTS[model.endpoint.api]
        base, mark, query = address.base_url.partition("?")
        url = base.rstrip("/") + dialect.path(model.name) + mark + query
        content = jsontext.dump(dialect.body(model.name, profile, chat) | profile.extra_body)
        headers = {"content-type": "application/json", "user-agent": "judgestack", **dialect.headers}
        headers |= {name.lower(): value for name, value in model.endpoint.headers.items()}
        if address.key:
            header = (model.endpoint.api_key_header or dialect.key_header).lower()
            headers[header] = f"Bearer {address.key}" if header == "authorization" else address.key
        elif model.endpoint.api == "bedrock" and not self._sign(url, headers, content, model.endpoint.region):
            return _misconfigured("there are no AWS credentials for Bedrock")
        answered = await self._transport(address.base_url).post(url, headers, content)
        if not isinstance(answered, Answered):
            return answered
        status, reply_headers, data = answered

        def failure_in(body: str) -> Failure:
            return classify(status, reply_headers, _without_secrets(body, address), chat.text)

        if not 200 <= status < 300:
            return failure_in(data[:MAX_ERROR_BYTES].decode(errors="replace"))
        if len(data) > MAX_REPLY_BYTES:
            return Reply("", "oversized", None, None)
        try:
            return dialect.reply(jsontext.load(data))
        except ErrorInReply as broken:
            failure = failure_in(jsontext.as_text(broken.error)[:MAX_ERROR_BYTES])
            return Breakdown(failure, broken.usage) if broken.usage and broken.usage.output_tokens else failure
        except JudgestackError, LookupError, TypeError, AttributeError:
            # Gateways put an upstream error in a 200, and proxies answer with a page of their own.
            failure = failure_in(data[:MAX_ERROR_BYTES].decode(errors="replace"))
            if b'"error"' in data:
                return failure
            # With usage it was paid for, so it is a bad reply and no outage. Without, it still may have been.
            return Reply("", "malformed", None, None) if b'"usage"' in data else Breakdown(failure)

    def _transport(self, base_url: str) -> FewCalls | ManyCalls:
        if base_url not in self._transports:
            self._transports[base_url] = ManyCalls(base_url) if self._fan_out else FewCalls(base_url)
        return self._transports[base_url]

    def _sign(self, url: str, headers: dict[str, str], content: bytes, region: str | None) -> bool:
        from botocore.auth import SigV4Auth
        from botocore.awsrequest import AWSRequest
        from botocore.session import get_session

        self._aws_credentials = self._aws_credentials or get_session().get_credentials()
        if self._aws_credentials is None:
            return False
        request = AWSRequest("POST", url, headers=headers, data=content)
        SigV4Auth(self._aws_credentials.get_frozen_credentials(), "bedrock", region or "").add_auth(request)
        headers.update(request.headers.items())
        return True

    async def close(self) -> None:
        for transport in self._transports.values():
            await transport.close()


def _misconfigured(message: str) -> Failure:
    return Failure(code="provider_credentials", message=message, remedy="park")


def _without_secrets(text: str, address: Address) -> str:
    for secret in (address.key, httpx.URL(address.base_url).host):
        if secret and len(secret) > 7:
            text = text.replace(secret, "[hidden]")
    return text
