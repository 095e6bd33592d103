"""Storage for what is too large for the table."""

from pathlib import Path
from typing import Protocol


class Blobs(Protocol):
    def put(self, key: str, data: bytes) -> None: ...

    def get(self, key: str) -> bytes | None: ...

    def as_file(self, key: str) -> Path:
        """Where a blob that never changes can be read on this machine, for the next few minutes."""

    def delete_folder(self, folder: str) -> None:
        """Deletes every blob whose key starts with `folder` and a slash."""

    def download_url(self, key: str) -> str:
        """A short-lived address that needs no API key."""

    def upload_url(self, key: str, size: int) -> str:
        """A short-lived address that takes one PUT of exactly `size` bytes."""
