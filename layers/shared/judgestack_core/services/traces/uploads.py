"""Takes a file of traces too large for a request: it goes to blob storage by a signed link, and is read there."""

import io
import time
from collections.abc import Iterator
from itertools import count, islice
from typing import Any

from judgestack_core.domain import jsontext, limits
from judgestack_core.domain.base import Record
from judgestack_core.domain.identifiers import new_id
from judgestack_core.domain.job import Job
from judgestack_core.domain.traces.json_format import read_trace
from judgestack_core.domain.traces.upload import UploadsOfName
from judgestack_core.errors import Conflict, Invalid, Malformed, NotFound, TooLarge
from judgestack_core.files.traces import read_traces
from judgestack_core.services import jobs
from judgestack_core.services.context import Context
from judgestack_core.services.jobs import FINISHED, GO_ON, Next
from judgestack_core.services.traces import ingest

STORE_FOR_SECONDS = 12
"""Counted from the start of the request. A job stores whatever is left."""
BATCH = 1_000
MAX_PENDING = 20


class Plan(Record):
    upload_id: str
    filename: str
    sent_at: float
    stored: int = 0


def begin(context: Context, filename: str, size: int) -> str:
    """Returns the link to PUT the file to."""
    if size > limits.UPLOAD_BYTES:
        raise TooLarge("size: the file is larger than the limit of 50 MiB", "upload_too_large")
    upload_id = new_id("upl")
    context.store.uploads.change(filename, lambda old: UploadsOfName(pending=[*old.pending, upload_id][-MAX_PENDING:]))
    return context.store.uploads.link_to_put(upload_id, size)


def finish(context: Context, filename: str) -> list[str]:
    """Returns the ids of the file's traces. Asked again, it gives the same ids."""
    began, uploads = time.monotonic(), context.store.uploads
    known = uploads.of_name(filename)
    files = {each: data for each in known.pending if (data := uploads.file(each)) is not None}
    if not files:
        if known.finished and (ids := uploads.trace_ids(known.finished)):
            return ids
        raise NotFound(f"no file called {filename[:100]!r} has been uploaded", "upload_not_found")
    upload_id, data = next(iter(files.items()))
    try:
        if any(other != data for other in files.values()):
            raise Conflict(
                "different files were uploaded under this name at once; give each its own name", "upload_ambiguous"
            )
        ids = _ids_for(context, data)
    except Conflict, Invalid, TooLarge, Malformed:
        _forget(context, filename, list(files), None)
        for each in files:
            uploads.delete_file(each)
        raise
    uploads.save_trace_ids(upload_id, ids)
    plan = Plan(upload_id=upload_id, filename=filename, sent_at=context.now)
    if not _store(context, plan, data, ids, began + STORE_FOR_SECONDS):
        jobs.start(context, "import", plan, total=len(ids))
    _forget(context, filename, list(files), upload_id)
    for each in files:
        if each != upload_id or plan.stored == len(ids):
            uploads.delete_file(each)
    return ids


def step(context: Context, job: Job, _deadline: float) -> Next:
    plan, uploads = Plan.model_validate(job.plan), context.store.uploads
    if plan.stored == job.total:
        uploads.delete_file(plan.upload_id)
        return FINISHED
    data, ids = uploads.file(plan.upload_id), uploads.trace_ids(plan.upload_id)
    if data is None or ids is None:
        raise NotFound("the uploaded file is no longer there; upload it again")
    _store(context, plan, data, ids, time.monotonic() + STORE_FOR_SECONDS)
    job.plan, job.done = plan.model_dump(), plan.stored
    return GO_ON


def _forget(context: Context, filename: str, taken: list[str], finished: str | None) -> None:
    context.store.uploads.change(
        filename,
        lambda old: UploadsOfName(pending=[each for each in old.pending if each not in taken], finished=finished),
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
