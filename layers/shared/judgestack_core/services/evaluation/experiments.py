"""A judge's verdicts on chosen traces, outside its live statistics. A verdict that exists is never paid for again."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from judgestack_core.domain.evaluation.evaluation import REDACTED, TRACE_DELETED, Evaluation
from judgestack_core.domain.job import Job
from judgestack_core.domain.judges.judge import Judge
from judgestack_core.domain.traces.trace import Trace
from judgestack_core.services import jobs
from judgestack_core.services.context import Context
from judgestack_core.services.evaluation import job_calls, runner, subjects
from judgestack_core.services.jobs import Next
from judgestack_core.services.judges.lookup import model_of, require_model
from judgestack_core.services.results import recount

STEP = 200


@dataclass
class Results:
    settled: dict[str, Evaluation] = field(default_factory=dict)
    """Verdicts, and failures that another try would not mend."""
    skipped: dict[str, str] = field(default_factory=dict)
    retry: Next | None = None
    """Set if some traces are in neither, and the step must be repeated."""


def known(context: Context, judge: Judge, trace_ids: Sequence[str]) -> dict[str, Evaluation]:
    """What the judge has said, or is about to say, as it is asked today. A live verdict comes first."""
    evaluations, model = context.store.evaluations, model_of(context, judge.spec)
    asker = model.asker if model else None
    summary = context.store.alignments.summary(judge.id)

    def holds(row: Evaluation) -> bool:
        is_fresh = row.asker == asker and row.changed_at >= (summary.stale_before if summary else 0)
        if judge.spec.source == "external":
            return row.scale == judge.spec.scale
        return row.basis == judge.spec.basis and (row.state == "pending" or (row.id is not None and is_fresh))

    live = {trace_id: row for trace_id, row in evaluations.live(judge.id, trace_ids).items() if holds(row)}
    others = [trace_id for trace_id in trace_ids if trace_id not in live or not live[trace_id].answer]
    tried = evaluations.experiments(judge.id, judge.spec.basis, others)
    return live | {trace_id: row for trace_id, row in tried.items() if holds(row)}


def run(
    context: Context, job: Job, judge: Judge, trace_ids: Sequence[str], deadline: float, *, budgeted: bool = False
) -> Results:
    require_model(context, judge.spec)  # A job fails for want of a model, where live scoring would wait.
    results = Results(skipped=dict.fromkeys(trace_ids, TRACE_DELETED.code))
    existing = {
        trace_id: row
        for trace_id, row in known(context, judge, trace_ids).items()
        if row.failure is None or row.failure.is_about_input or row.changed_at >= job.created_at
    }
    for part in context.store.traces.load_in_parts(trace_ids):
        assignments = []
        for trace_id, subject in subjects.of_traces(context, judge.spec, part).items():
            del results.skipped[trace_id]
            assignment, row = runner.assign(judge, subject, "experiment", context.now), existing.get(trace_id)
            if row and (row.settles(assignment.evaluation) or judge.spec.source == "external"):
                results.settled[trace_id] = row
            else:
                assignments.append(assignment)
        for finished in job_calls.run(context, job, assignments, deadline, budgeted=budgeted):
            _record(context, job, finished, part, results)
    return results


def _record(
    context: Context, job: Job, finished: Sequence[Evaluation], traces: Mapping[str, Trace], results: Results
) -> None:
    for row in finished:
        if row.skip:
            results.skipped[row.trace_id or ""] = row.skip.code
        elif row.failure and row.may_succeed_later:
            results.retry = jobs.after_failure(row.failure)
        else:
            results.settled[row.trace_id or ""] = row
    context.store.evaluations.spend(finished[0].judge_id, [(row.receipt, None) for row in finished if row.receipt])
    # A prompt that a model wrote from traces may quote one, and so may the reasons given under that prompt.
    is_generated = job.kind in ("draft", "improve")
    keep(context, (row.without_words("") if is_generated else row for row in finished if row.id), traces)


def keep(context: Context, finished: Iterable[Evaluation], traces: Mapping[str, Trace]) -> None:
    """Stores verdicts and lasting failures."""
    store, rows = context.store, {row.trace_id or "": row for row in finished}
    store.evaluations.save_experiments({trace_id: row for trace_id, row in rows.items() if not row.may_succeed_later})
    take_back_deleted(context, [traces[trace_id] for trace_id in rows])


def take_back_deleted(context: Context, traces: Sequence[Trace]) -> None:
    """Call after storing what a model said of these traces, since one may have been deleted while the model read it."""
    store, trace_ids = context.store, {trace.head.id for trace in traces}
    for trace_id in trace_ids - store.traces.still_stored(trace_ids):
        store.purge([trace_id])
        recount.sweep(context)
        store.scrub()
    for trace in traces:
        members = {member.head.id for member in trace.members}
        if members - store.traces.still_stored(members):
            store.evaluations.redact(trace.head.id, REDACTED)
            store.scrub()
