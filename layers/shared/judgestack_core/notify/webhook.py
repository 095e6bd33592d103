"""Posts to an address that a user gave, without letting it lead into the operator's own network."""

import asyncio
import base64
import hmac
import ipaddress
import socket
from functools import cache
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from judgestack_core.errors import Invalid, Unavailable

if TYPE_CHECKING:
    import ssl

    import httpx

TIMEOUT_SECONDS = 10
_NAT64 = ipaddress.ip_network("64:ff9b::/96")
_PRIVATE = (
    "leads to a private, loopback or link-local address, which only the operator can allow (--allow-private-webhooks)"
)


def signature_headers(secret: str, message_id: str, now: float, body: bytes) -> dict[str, str]:
    """As Standard Webhooks specifies."""
    timestamp = str(int(now))
    key = base64.b64decode(secret.removeprefix("whsec_"))
    signature = base64.b64encode(hmac.digest(key, f"{message_id}.{timestamp}.".encode() + body, "sha256")).decode()
    return {"webhook-id": message_id, "webhook-timestamp": timestamp, "webhook-signature": f"v1,{signature}"}


def is_public(address: str) -> bool:
    ip = ipaddress.ip_address(address)
    if isinstance(ip, ipaddress.IPv6Address):
        # An IPv6 address can carry an IPv4 one, which is then where the request goes.
        ip = ip.ipv4_mapped or ip.sixtofour or (ipaddress.IPv4Address(ip.packed[-4:]) if ip in _NAT64 else ip)
    return ip.is_global and not ip.is_multicast and not ip.is_reserved


def check_url(field: str, url: str, *, allow_private: bool) -> None:
    """Refuses on saving what is plainly wrong. A name is checked only at connect time, since it can change."""
    try:
        parts = urlsplit(url)
        host, _ = parts.hostname, parts.port
    except ValueError:
        host = None
    if not host or parts.scheme not in ("http", "https") or not url.isprintable() or " " in url:
        raise Invalid(f"{field}: must be an http or https URL")
    try:
        is_private = host == "localhost" or not is_public(host)
    except ValueError:
        is_private = False
    if is_private and not allow_private:
        raise Invalid(f"{field}: {_PRIVATE}", "private_destination")


def post(url: str, body: bytes, headers: dict[str, str], *, allow_private: bool) -> None:
    """Raises `Unavailable` if another try may work, and `Invalid` if it cannot."""
    import httpx

    try:
        target = httpx.URL(url)
        host = target.raw_host.decode()
        addresses = list(
            dict.fromkeys(str(found[4][0]) for found in socket.getaddrinfo(host, None, type=socket.SOCK_STREAM))
        )
    except httpx.InvalidURL, UnicodeError:
        raise Invalid("the URL cannot be used") from None
    except OSError:
        raise Unavailable("the host's name could not be resolved") from None
    if not allow_private and not all(map(is_public, addresses)):
        raise Invalid(f"the URL {_PRIVATE}", "private_destination")
    headers = {
        "host": target.netloc.decode(),
        "content-type": "application/json",
        "user-agent": "judgestack",
        **headers,
    }
    _check_status(asyncio.run(_status_from(target, addresses[:2], body, headers)))


async def _status_from(target: httpx.URL, addresses: list[str], body: bytes, headers: dict[str, str]) -> int:
    """Asynchronous for the sake of one deadline on it all. httpx's own timeouts start again with every byte."""
    import httpx

    problem, extensions = "no address", {"sni_hostname": target.raw_host.decode()}
    timeout = httpx.Timeout(None, connect=TIMEOUT_SECONDS / 2)
    async with httpx.AsyncClient(verify=_tls(), timeout=timeout, trust_env=False) as client:
        # Connecting to the address that was checked leaves no second lookup to answer differently.
        for address in addresses:
            url = target.copy_with(host=address)
            try:
                async with (
                    asyncio.timeout(TIMEOUT_SECONDS),
                    client.stream("POST", url, content=body, headers=headers, extensions=extensions) as response,
                ):
                    return response.status_code
            except (httpx.ConnectError, httpx.ConnectTimeout) as error:
                problem = type(error).__name__
            except TimeoutError:
                raise Unavailable(f"the receiver did not answer within {TIMEOUT_SECONDS} s") from None
            except httpx.HTTPError as error:
                raise Unavailable(f"the request failed ({type(error).__name__})") from None
    raise Unavailable(f"the request failed ({problem})")


def _check_status(status: int) -> None:
    if status == 410:
        raise Invalid("the receiver answered 410 Gone")
    if not 200 <= status < 300:
        raise Unavailable(f"the receiver answered {status}" + ("; redirects are not followed" if status < 400 else ""))


@cache
def _tls() -> ssl.SSLContext:
    import httpx

    return httpx.create_ssl_context()
