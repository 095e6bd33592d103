"""The blob port on files, with signed links that the gateway serves in place of S3's."""

import hmac
import os
import secrets
import shutil
import time
from pathlib import Path
from urllib.parse import urlencode

from judgestack_core.errors import Forbidden, Unavailable

PATH = "/blobs/"
LINK_SECONDS = 900
UPLOADS_KEPT_SECONDS = 86_400


class FileBlobs:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._secret = secrets.token_bytes(32)

    def put(self, key: str, data: bytes) -> None:
        path = self._folder / key
        partial = path.with_name(f".{secrets.token_hex(8)}")
        try:
            path.parent.mkdir(0o700, parents=True, exist_ok=True)
            with partial.open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        except OSError as error:
            partial.unlink(missing_ok=True)
            raise Unavailable(
                f"the data folder cannot be written ({error.strerror})", "storage_unavailable", retry_after=5
            ) from error

    def get(self, key: str) -> bytes | None:
        try:
            return (self._folder / key).read_bytes()
        except FileNotFoundError:
            return None

    def as_file(self, key: str) -> Path:
        return self._folder / key

    def delete_folder(self, folder: str) -> None:
        if (self._folder / folder).exists():
            shutil.rmtree(self._folder / folder)

    def drop_abandoned_uploads(self) -> None:
        for folder in self._folder.glob("uploads/*/*"):
            if folder.stat().st_mtime < time.time() - UPLOADS_KEPT_SECONDS:
                shutil.rmtree(folder)

    def download_url(self, key: str) -> str:
        return self._link("GET", key, 0)

    def upload_url(self, key: str, size: int) -> str:
        return self._link("PUT", key, size)

    def _link(self, method: str, key: str, size: int) -> str:
        """Relative, since only a request knows the name by which the server was reached."""
        expires = int(time.time()) + LINK_SECONDS
        query = {"size": size, "expires": expires, "signature": self._sign(method, key, size, expires)}
        return f"{PATH}{key}?{urlencode(query)}"

    def check_link(self, method: str, key: str, query: dict[str, str]) -> int:
        """Returns the size that the link allows."""
        size, expires = query.get("size", ""), query.get("expires", "")
        is_signed = hmac.compare_digest(
            self._sign(method, key, size, expires).encode(), query.get("signature", "").encode()
        )
        if not is_signed or int(expires) < time.time():
            raise Forbidden("the link is not valid, or has expired", "bad_link")
        return int(size)

    def _sign(self, *parts: object) -> str:
        return hmac.new(self._secret, "\n".join(map(str, parts)).encode(), "sha256").hexdigest()
