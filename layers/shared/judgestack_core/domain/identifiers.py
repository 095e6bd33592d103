"""Ids and digests."""

import base64
import hashlib
import os
import random
import time

_CHANCE = random.Random()


def new_id(prefix: str) -> str:
    """A unique id. Ids with one prefix sort in the order that they were made."""
    return f"{prefix}_{time.time_ns() // 1000:014x}{unique_suffix()}"


def unique_suffix() -> str:
    """It is no secret, and `os.urandom` would give up the interpreter's lock for each verdict."""
    return _CHANCE.randbytes(5).hex()


def digest(*parts: str | bytes, length: int = 24) -> str:
    hasher = hashlib.sha256()
    for part in parts:
        data = part.encode() if isinstance(part, str) else part
        hasher.update(b"%d:" % len(data))
        hasher.update(data)
    return hasher.hexdigest()[:length]


def unit_hash(*parts: str) -> float:
    """A repeatable number in [0, 1), spread evenly."""
    return int(digest(*parts, length=13), 16) / (1 << 52)


def new_webhook_secret() -> str:
    return "whsec_" + base64.b64encode(os.urandom(32)).decode()
