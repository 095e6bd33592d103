"""The blob port on S3."""

import time
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

from botocore.exceptions import ClientError

from judgestack_core.aws.clients import Clients, error_code, translated
from judgestack_core.domain.identifiers import digest, new_id
from judgestack_core.errors import Unavailable

LINK_SECONDS = 900
CACHE_BYTES = 200_000_000
"""Well within a function's 512 MB of disk."""
IN_USE_SECONDS = 300


class S3Blobs:
    def __init__(self, clients: Clients, bucket: str) -> None:
        self._clients, self._bucket = clients, bucket

    def put(self, key: str, data: bytes) -> None:
        with translated("S3"):
            self._clients["s3"].put_object(Bucket=self._bucket, Key=key, Body=data)

    def get(self, key: str) -> bytes | None:
        with translated("S3"):
            try:
                return bytes(self._clients["s3"].get_object(Bucket=self._bucket, Key=key)["Body"].read())
            except ClientError as error:
                if error_code(error) == "NoSuchKey":
                    return None
                raise

    def as_file(self, key: str) -> Path:
        path = Path(self._cache.name, digest(key))
        if path.exists():
            path.touch()
            return path
        data = self.get(key)
        if data is None:
            raise Unavailable("a stored file has just been replaced; try again", "storage_unavailable", retry_after=1)
        self._trim_cache()
        partial = path.with_name(new_id("partial"))
        partial.write_bytes(data)
        return partial.replace(path)

    @cached_property
    def _cache(self) -> TemporaryDirectory[str]:
        return TemporaryDirectory(prefix="judgestack-")

    def _trim_cache(self) -> None:
        with suppress(FileNotFoundError):  # Another thread is at it too.
            files = {path: path.stat() for path in Path(self._cache.name).iterdir()}
            if sum(each.st_size for each in files.values()) > CACHE_BYTES:
                for path in (path for path, each in files.items() if each.st_mtime < time.time() - IN_USE_SECONDS):
                    path.unlink()

    def delete_folder(self, folder: str) -> None:
        s3 = self._clients["s3"]
        with translated("S3"):
            for page in s3.get_paginator("list_objects_v2").paginate(Bucket=self._bucket, Prefix=folder + "/"):
                for found in page.get("Contents", ()):
                    s3.delete_object(Bucket=self._bucket, Key=found["Key"])

    def download_url(self, key: str) -> str:
        return str(
            self._clients["s3"].generate_presigned_url("get_object", {"Bucket": self._bucket, "Key": key}, LINK_SECONDS)
        )

    def upload_url(self, key: str, size: int) -> str:
        signed = {"Bucket": self._bucket, "Key": key, "ContentLength": size}
        return str(self._clients["s3"].generate_presigned_url("put_object", signed, LINK_SECONDS))
