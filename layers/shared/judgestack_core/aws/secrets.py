"""The secrets port on Secrets Manager."""

import time
from collections.abc import Mapping

from judgestack_core.aws.clients import Clients, translated
from judgestack_core.domain.jsontext import unwrap

CACHE_SECONDS = 300


class ManagedSecrets:
    def __init__(self, clients: Clients, environment: Mapping[str, str]) -> None:
        self._clients, self._environment = clients, environment
        self._cache: dict[str, tuple[float, str]] = {}

    def admin_key(self) -> str:
        return self._read("JUDGESTACK_ADMIN_KEY_SECRET")

    def provider_key(self, name: str) -> str | None:
        keys = unwrap(self._read("JUDGESTACK_PROVIDER_KEYS_SECRET"))
        return str(keys[name]) if isinstance(keys, dict) and name in keys else None

    def _read(self, variable: str) -> str:
        expires, value = self._cache.get(variable, (0.0, ""))
        if expires < time.monotonic():
            with translated("Secrets Manager"):
                value = self._clients["secretsmanager"].get_secret_value(SecretId=self._environment[variable])[
                    "SecretString"
                ]
            self._cache[variable] = (time.monotonic() + CACHE_SECONDS, value)
        return value
