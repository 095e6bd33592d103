"""Moves a workspace out and in whole. The client carries the parts, so no request holds more than one."""

import time
from itertools import batched

from pydantic import TypeAdapter, ValidationError

from judgestack_core import FORMAT
from judgestack_core.api.moving import ExportEnding, ExportHeader, ExportPart, ImportPart, ImportProgress, NewImport
from judgestack_core.domain import jsontext
from judgestack_core.domain.archive import ArchiveRecord, ImportState, ItemRecord
from judgestack_core.domain.evaluation import matching
from judgestack_core.domain.identifiers import new_id
from judgestack_core.domain.job import ErasurePlan
from judgestack_core.domain.queue_messages import Arrived, CheckAlignment, RunJob, Score, Work
from judgestack_core.errors import Conflict, Invalid, Unavailable, Unreadable
from judgestack_core.services import jobs
from judgestack_core.services.accounts.workspaces import refuse_during_import
from judgestack_core.services.context import Context
from judgestack_core.services.deletion import relinking
from judgestack_core.services.results import migration
from judgestack_core.services.traces.ingest import IDS_PER_MESSAGE, ready_at
from judgestack_core.services.traces.lookup import has_traces
from judgestack_core.store.moving.export import Export
from judgestack_core.store.moving.restore import Restore, Waiting

PAGE_SECONDS = 10


def start_export(context: Context) -> ExportHeader:
    """The migrations from format 1 come first, since a copy cannot tell which items they have yet to reach."""
    refuse_during_import(context)
    if not (migration.has_filled_feed(context) and relinking.advance(context, time.monotonic() + PAGE_SECONDS, "")):
        raise Unavailable("the workspace is being brought up to date after an upgrade", "migrating", retry_after=2)
    header = ExportHeader(
        id=new_id("export"),
        format=FORMAT,
        organization_id=context.organization_id,
        workspace_id=context.workspace_id,
        exported_at=context.now,
        traces=sum(context.store.traces.count(None, None, sessions=each) for each in (False, True)),
        deletions=context.store.traces.deletions(),
    )
    Export(context.store).note_start(header.id)
    return header


def end_export(context: Context, export_id: str) -> ExportEnding:
    recount, has_deleted_text = Export(context.store).changes_since(export_id)
    return ExportEnding(judges=context.store.judges.count(), recount=recount, has_deleted_text=has_deleted_text)


def export_part(context: Context, cursor: str | None) -> ExportPart:
    records, next_cursor = Export(context.store).page(cursor, time.monotonic() + PAGE_SECONDS)
    return ExportPart(
        records=[each.model_dump(mode="json", exclude_defaults=True) for each in records],
        traces=sum(isinstance(each, ItemRecord) and each.is_trace for each in records),
        next_cursor=next_cursor,
    )


def start_import(context: Context, new: NewImport) -> ImportProgress:
    if new.format > FORMAT:
        message = f"the export has format {new.format}, and this release reads up to {FORMAT}; upgrade Judgestack"
        raise Invalid(message, "newer_format")
    store, state = context.store, Restore(context.store).state()
    if state and state.id == new.id and (state.is_done or state.is_open(context.now)):
        return _progress(context, state)
    held = store.judges.count() or store.judges.deleted_ids() or store.datasets.all(1)
    if state or held or has_traces(context):
        raise Conflict(
            "this workspace already has, or has had, data of its own; import into a new one", "workspace_not_empty"
        )
    state = ImportState(
        **new.model_dump(exclude={"format", "exported_at"}), exported_at=new.exported_at, updated_at=context.now
    )
    Restore(store).save_state(state)
    return _progress(context, state)


def import_part(context: Context, part: ImportPart) -> ImportProgress:
    """A part that has been taken already is passed over. After the last, the work that was waiting goes on."""
    restore = Restore(context.store)
    state = restore.state()
    if state is None or state.id != part.import_id or part.number > state.next_part:
        raise Conflict("start the import first, and send its parts in order from next_part", "import_out_of_order")
    if not (state.is_done or state.is_open(context.now)):
        raise Conflict("the import stood still for over a day; import into a new workspace", "workspace_not_empty")
    if part.number == state.next_part and not state.is_done:
        try:
            restore.write(state, TypeAdapter(list[ArchiveRecord]).validate_json(jsontext.dump(part.records)))
        except ValidationError, Unreadable:
            raise Invalid("records: these records did not come from an export", "invalid_export") from None
        state.next_part, state.updated_at = state.next_part + 1, context.now
        if state.is_done:
            for waiting in restore.take_waiting():
                if waiting.removed:
                    jobs.start(context, "erasure", ErasurePlan(chosen_ids=waiting.removed))
                context.outbox.send(_work_for(context, waiting, state))
            context.outbox.send([CheckAlignment(workspace_id=context.workspace_id)])
        restore.save_state(state)
    return _progress(context, state)


def unfinished_import(context: Context) -> ImportProgress | None:
    state = Restore(context.store).state()
    return _progress(context, state) if state and state.is_open(context.now) else None


def _work_for(context: Context, waiting: Waiting, state: ImportState) -> list[Work]:
    """Of the recent traces, those go through fan-out that had not been offered to every judge."""
    store, workspace_id = context.store, context.workspace_id
    heads = store.traces.heads(waiting.recent_traces).values()
    unseen = {head.id for head in heads if ready_at(head, context.stack.settings) > state.exported_at}
    for judge in (each for each in store.judges.continuous() if each.spec.source != "external"):
        offered = {head.id for head in heads if matching.is_offered(judge, head)}
        unseen |= offered - store.evaluations.read(judge.id, offered).keys()
    return [
        *(Arrived(workspace_id=workspace_id, trace_ids=list(ids)) for ids in batched(sorted(unseen), IDS_PER_MESSAGE)),
        *Score.for_rows(workspace_id, waiting.pending),
        *(RunJob(workspace_id=workspace_id, job_id=job_id) for job_id in waiting.job_ids),
    ]


def _progress(context: Context, state: ImportState) -> ImportProgress:
    paused = [each.name for each in context.store.alerts.all() if each.paused] if state.is_done else []
    return ImportProgress(
        id=state.id,
        workspace_id=context.workspace_id,
        parts=state.parts,
        next_part=state.next_part,
        paused_alerts=paused,
    )
