"""Keeps evaluations' dimensions, and the names of their values, in step with the traces and the declared keys."""

from collections.abc import Collection, Iterable, Mapping, Sequence

from judgestack_core.api.slices import Recount
from judgestack_core.domain.base import Record
from judgestack_core.domain.evaluation.evaluation import Evaluation
from judgestack_core.domain.job import Job
from judgestack_core.domain.paging import Window
from judgestack_core.domain.traces.dimensions import values_of
from judgestack_core.domain.traces.trace import trace_in
from judgestack_core.services import jobs
from judgestack_core.services.context import Context
from judgestack_core.services.jobs import FINISHED, GO_ON, Next

STEP = 500
MIGRATION_ID = "migration_format-2"


class Plan(Record):
    sessions: bool = False
    """The traces come first, and then the sessions."""
    cursor: str | None = None


def start(context: Context, keys: Sequence[str]) -> None:
    """Declares the keys, and starts the one recount over. The job goes first, so that no crash can leave it out."""
    job = _start(context)
    context.store.dimensions.declare(keys, job.id)
    _start(context)  # What it did before the keys changed is done again.


def _start(context: Context) -> Job:
    total = sum(context.store.traces.count(None, None, sessions=each) for each in (False, True))
    return jobs.start(context, "recount", Plan(), total=total, name="dimensions")


def progress(context: Context) -> Recount | None:
    """None if every stored verdict has its dimensions."""
    job = context.store.jobs.get("recount_dimensions") or context.store.jobs.get(MIGRATION_ID)
    if job is None or job.status == "succeeded":
        return None
    return Recount(job_id=job.id, status=job.status, done=job.done, total=job.total)


def step(context: Context, job: Job, _deadline: float) -> Next:
    if (migration := context.store.jobs.get(MIGRATION_ID)) and migration.plan.get("judge_ids"):
        return Next(wait=2)  # It knows the older verdicts by their format, which a recount would change.
    plan = Plan.model_validate(job.plan)
    page = context.store.traces.page_of_heads(Window(STEP, plan.cursor), sessions=plan.sessions)
    refresh(context, [head.id for head in page.items])
    job.done += len(page.items)
    if page.next_cursor or not plan.sessions:
        job.plan = Plan(sessions=plan.sessions or not page.next_cursor, cursor=page.next_cursor).model_dump()
        return GO_ON
    job.total = job.done
    sweep(context)
    return FINISHED


def refresh(context: Context, trace_ids: Collection[str]) -> None:
    """Reads these traces' dimensions afresh."""
    store = context.store
    keys = store.dimensions.all_keys()
    for part in store.traces.load_in_parts(trace_ids):
        values = {trace_id: values_of(trace, keys) for trace_id, trace in part.items()}
        counted = store.evaluations.set_dimensions(values)
        store.dimensions.name(values[trace_id] or {} for trace_id in counted)


def follow_up(context: Context, rows: Iterable[Evaluation], keys: Sequence[str]) -> None:
    """Call after storing rows whose dimensions were read under `keys`. A recount may have passed them by meanwhile."""
    stored: Mapping[str, Evaluation] = {trace_in(row.trace_id or ""): row for row in rows}
    context.store.dimensions.name(row.dimensions or {} for row in stored.values())
    if stored and context.store.dimensions.all_keys() != keys:
        refresh(context, stored)


def sweep(context: Context) -> None:
    """Forgets the name of each value that no stored trace has any more. Its counts stay, under `(other)`."""
    store = context.store
    marks = store.dimensions.sweep_marks()
    if not marks:
        return
    for key in store.dimensions.declaration().former_keys:
        store.dimensions.forget(key, store.dimensions.names(key))
    names = {key: store.dimensions.names(key) for key in store.dimensions.all_keys()}
    unused = _unused(context, names)
    for judge_id in store.judges.ids() if unused else ():
        if not store.slices.is_empty(judge_id):
            store.slices.forget(judge_id, unused)
    for key, codes in unused.items():
        store.dimensions.forget(key, codes)
    # A trace that came meanwhile found its value named, and so did not name it.
    still_unused = _unused(context, unused)
    store.dimensions.name(
        {key: names[key][code]} for key, codes in unused.items() for code in codes - still_unused.get(key, set())
    )
    store.dimensions.clear_sweep_marks(marks)
    store.scrub()


def _unused(context: Context, codes: Mapping[str, Collection[int]]) -> dict[str, set[int]]:
    unused = {key: set(each) for key, each in codes.items() if each}
    for judge_id in context.store.judges.ids():
        if unused and not context.store.slices.is_empty(judge_id):
            with context.store.slices.open(judge_id, unused) as cube:
                unused = {key: left for key, each in unused.items() if (left := each - cube.stored_codes(key))}
    return unused
