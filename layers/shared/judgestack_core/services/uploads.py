"""Takes a file of traces too large for a request: it goes to blob storage by a signed link, and is read there."""

import io
import time
from collections.abc import Iterator
from itertools import count, islice
from typing import Any

from judgestack_core.domain import jsontext, limits
from judgestack_core.domain.base import Record
from judgestack_core.domain.identifiers import digest, new_id
from judgestack_core.domain.job import Job
from judgestack_core.domain.traces.json_format import read_trace
from judgestack_core.errors import Conflict, Invalid, Malformed, NotFound, TooLarge
from judgestack_core.files.traces import read_traces
from judgestack_core.services import ingest, jobs
from judgestack_core.services.context import Context
from judgestack_core.services.jobs import FINISHED, GO_ON, Next
from judgestack_core.store.documents import Collection

STORE_FOR_SECONDS = 12
"""Counted from the start of the request. A job stores whatever is left."""
BATCH = 1_000
MAX_PENDING = 20


class Uploads(Record):
    """The last step names only the file, so this is what is known under one name."""

    pending: list[str] = []
    finished: str | None = None


class Plan(Record):
    upload_id: str
    filename: str
    sent_at: float
    stored: int = 0


def _uploads(context: Context) -> Collection[Uploads]:
    return context.store.collection(Uploads, "uploads")


def _folder(context: Context, upload_id: str) -> str:
    return f"uploads/{context.workspace_id}/{upload_id}"


def begin(context: Context, filename: str, size: int) -> str:
    """Returns the link to PUT the file to."""
    if size > limits.UPLOAD_BYTES:
        raise TooLarge("size: the file is larger than the limit of 50 MiB", "upload_too_large")
    upload_id = new_id("upl")
    _uploads(context).change(
        digest(filename), lambda old: Uploads(pending=[*(old.pending if old else ()), upload_id][-MAX_PENDING:])
    )
    return context.stack.blobs.upload_url(f"{_folder(context, upload_id)}/file/data", size)


def finish(context: Context, filename: str) -> list[str]:
    """Returns the ids of the file's traces. Asked again, it gives the same ids."""
    began, blobs = time.monotonic(), context.stack.blobs
    known = _uploads(context).get(digest(filename)) or Uploads()
    files = {
        each: data for each in known.pending if (data := blobs.get(f"{_folder(context, each)}/file/data")) is not None
    }
    if not files:
        if known.finished and (stored := blobs.get(f"{_folder(context, known.finished)}/ids")):
            return list(jsontext.load(stored))
        raise NotFound(f"no file called {filename[:100]!r} has been uploaded", "upload_not_found")
    upload_id, data = next(iter(files.items()))
    try:
        if any(other != data for other in files.values()):
            raise Conflict(
                "different files were uploaded under this name at once; give each its own name", "upload_ambiguous"
            )
        ids = _ids_for(context, data)
    except (Conflict, Invalid, TooLarge, Malformed):
        _forget(context, filename, list(files), None)
        for each in files:
            blobs.delete_folder(_folder(context, each))
        raise
    blobs.put(f"{_folder(context, upload_id)}/ids", jsontext.dump(ids))
    plan = Plan(upload_id=upload_id, filename=filename, sent_at=context.now)
    if not _store(context, plan, data, ids, began + STORE_FOR_SECONDS):
        jobs.start(context, "import", plan, total=len(ids))
    _forget(context, filename, list(files), upload_id)
    for each in files:
        if each != upload_id or plan.stored == len(ids):
            blobs.delete_folder(f"{_folder(context, each)}/file")
    return ids


def step(context: Context, job: Job, _deadline: float) -> Next:
    plan, blobs = Plan.model_validate(job.plan), context.stack.blobs
    folder = _folder(context, plan.upload_id)
    data, ids = blobs.get(f"{folder}/file/data"), blobs.get(f"{folder}/ids")
    if data is None or ids is None:
        if plan.stored == job.total:
            return FINISHED
        raise NotFound("the uploaded file is no longer there; upload it again")
    if plan.stored == job.total:
        blobs.delete_folder(f"{folder}/file")
        return FINISHED
    _store(context, plan, data, jsontext.load(ids), time.monotonic() + STORE_FOR_SECONDS)
    job.plan, job.done = plan.model_dump(), plan.stored
    return GO_ON


def _forget(context: Context, filename: str, taken: list[str], finished: str | None) -> None:
    _uploads(context).change(
        digest(filename),
        lambda old: Uploads(
            pending=[each for each in (old.pending if old else ()) if each not in taken], finished=finished
        ),
    )


def _ids_for(context: Context, data: bytes) -> list[str]:
    """Checks the whole file, since the caller could not be told which part of it was left out."""
    ids = []
    for row in read_traces(io.BytesIO(data)):
        try:
            if row.problem:
                raise Invalid(row.problem)
            ids.append(read_trace(row.fields, "").trace_id)
        except Invalid as error:
            raise Invalid(f"{row.place}: {error.message}; nothing was stored", "invalid_file") from None
        if len(ids) > limits.TRACES_PER_FILE:
            raise TooLarge("the file has more than the limit of 100,000 traces", "too_many_traces")
        if len(data) > limits.TRACE_BYTES and len(jsontext.dump(row.fields)) > limits.TRACE_BYTES:
            raise TooLarge(f"{row.place}: the trace is larger than the limit of 16 MB", "trace_too_large")
    if not ids:
        raise Invalid("the file holds no traces", "invalid_file")
    # A deleted trace's id is never used again, and uploading its file anew is no late redelivery.
    current = {each: each for each in ids}
    unchecked = list(current)
    for generation in count(2):
        heads = context.store.traces.heads(current[each] for each in unchecked)
        unchecked = [each for each in unchecked if current[each] in heads and heads[current[each]].removed]
        current |= {each: f"{each[:200]}.{generation}" for each in unchecked}
        if not unchecked:
            break
    return [current[each] for each in ids]


def _store(context: Context, plan: Plan, data: bytes, ids: list[str], until: float) -> bool:
    rows = zip(read_traces(io.BytesIO(data)), ids, strict=True)
    traces: Iterator[dict[str, Any]] = islice(
        (row.fields | {"id": trace_id} for row, trace_id in rows), plan.stored, None
    )
    while batch := list(islice(traces, BATCH)):
        ingest.take_json(context, batch, "", sent_at=plan.sent_at, filename=plan.filename)
        plan.stored += len(batch)
        if time.monotonic() > until:
            break
    return plan.stored == len(ids)
