"""The operator's keys."""

from typing import Protocol


class Secrets(Protocol):
    def admin_key(self) -> str: ...

    def provider_key(self, name: str) -> str | None: ...
