"""The blob port on S3."""

from botocore.exceptions import ClientError

from judgestack_core.aws.clients import Clients, error_code, translated

LINK_SECONDS = 900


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
