"""Loads a store that a released version wrote into either back end."""

import json
import shutil
import sqlite3
import time
from contextlib import closing, contextmanager

import boto3

from judgestack_core.ports.queues import Message
from judgestack_local.queues import MAX_RECEIVES
from tests.support.service import on_moto, on_sqlite
from tests.support.template import ROOT

STORES = ROOT / "tests/stores"


def replies_of(name):
    return json.loads((STORES / name / "replies.json").read_text())


def copy_to_folder(name, folder):
    folder.mkdir()
    for dump in (STORES / name).glob("*.sql"):
        with closing(sqlite3.connect(folder / f"{dump.stem}.db")) as connection:
            connection.executescript(dump.read_text())
    shutil.copytree(STORES / name / "blobs", folder / "blobs")


@contextmanager
def opened(name, backend, folder, environment, monkeypatch):
    """The service on the store, with its clock at the moment when the store was written, if that is known."""
    copy_to_folder(name, folder)
    with on_sqlite(folder, environment) if backend == "sqlite" else on_moto(environment, monkeypatch) as service:
        if backend == "moto":
            _copy_to_aws(folder, service)
        if (STORES / name / "written_at").exists():
            service.clock.ahead = float((STORES / name / "written_at").read_text()) - time.time()
            service.stack.sole_server_since = min(service.stack.sole_server_since, service.clock())
        yield service


def _copy_to_aws(folder, service):
    dynamodb, s3 = boto3.client("dynamodb"), boto3.client("s3")
    for row in _rows(folder / "judgestack.db", "items"):
        dynamodb.put_item(TableName="Table", Item=_dynamodb_item(row))
    for path in (folder / "blobs").rglob("*"):
        if path.is_file():
            s3.put_object(Bucket="bucket", Key=path.relative_to(folder / "blobs").as_posix(), Body=path.read_bytes())
    for row in _rows(folder / "queues.db", "messages") if (folder / "queues.db").exists() else ():
        if row["receives"] < MAX_RECEIVES:
            service.queues.send(row["queue"], [Message(row["body"], row["grp"])])
        else:
            url = service.environment[f"JUDGESTACK_{row['queue'].upper()}_DEAD_LETTER_URL"]
            boto3.client("sqs").send_message(QueueUrl=url, MessageBody=row["body"])


def _rows(database, table):
    with closing(sqlite3.connect(database)) as connection:
        connection.row_factory = sqlite3.Row
        return connection.execute(f"SELECT * FROM {table}").fetchall()


def _dynamodb_item(row):
    """Spelled out here, and not by today's adapter, so that a change to the adapter's attributes is noticed."""
    item = {"pk": {"S": row["pk"]}, "sk": {"S": row["sk"]}, "f": {"N": str(row["format"])}}
    if row["counters"]:
        return item | {f"c:{name}": {"N": str(count)} for name, count in json.loads(row["counters"]).items()}
    item |= {"r": {"N": str(row["revision"])}, "b": {"B": row["body"]}}
    if row["ipk"]:
        item |= {"ipk": {"S": row["ipk"]}, "isk": {"S": row["isk"]}}
    if row["expires_at"]:
        item["expires_at"] = {"N": str(row["expires_at"])}
    return item
