"""A judge's verdicts on chosen traces, outside its live statistics. A verdict that exists is never paid for again."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from judgestack_core.domain.evaluation import matching
from judgestack_core.domain.evaluation.evaluation import REDACTED, Evaluation, Skip
from judgestack_core.domain.evaluation.verdict import Receipt
from judgestack_core.domain.job import Job
from judgestack_core.domain.judges.judge import Judge
from judgestack_core.domain.judges.template import Rendered
from judgestack_core.domain.traces.trace import Trace
from judgestack_core.services import budget, jobs, judging, traces
from judgestack_core.services.context import Context
from judgestack_core.services.jobs import Next

STEP = 200
TRACE_GONE = "trace_deleted"


@dataclass
class Results:
    settled: dict[str, Evaluation] = field(default_factory=dict)
    """Verdicts, and failures that another try would not mend."""
    skipped: dict[str, str] = field(default_factory=dict)
    retry: Next | None = None
    """Set if some traces are in neither, and the step must be repeated."""


def known(context: Context, judge: Judge, trace_ids: Sequence[str]) -> dict[str, Evaluation]:
    """What the judge has said, or is about to say, on its current basis. A live verdict comes first."""
    evaluations = context.store.evaluations
    rows = (row.value for row in evaluations.read(judge.id, trace_ids).values())
    live = {row.trace_id or "": row for row in rows if row.basis == judge.spec.basis and row.state != "skipped"}
    others = [trace_id for trace_id in trace_ids if trace_id not in live or not live[trace_id].answer]
    return live | evaluations.trials(judge.id, judge.spec.basis, others)


def run(
    context: Context, job: Job, judge: Judge, trace_ids: Sequence[str], deadline: float, *, budgeted: bool = False
) -> Results:
    results = Results(skipped=dict.fromkeys(trace_ids, TRACE_GONE))
    existing = known(context, judge, trace_ids)
    for part in context.store.traces.load_in_parts(trace_ids):
        prompts: dict[str, Rendered] = {}
        for trace_id, trace in part.items():
            del results.skipped[trace_id]
            prompt, row = matching.prepare(judge.spec, trace), existing.get(trace_id)
            if isinstance(prompt, Skip):
                results.skipped[trace_id] = prompt.code
            elif row and row.id and row.content == matching.content_digest(judge.spec, prompt):
                results.settled[trace_id] = row
            else:
                prompts[trace_id] = prompt
        _ask(context, job, judge, part, prompts, deadline, results, budgeted=budgeted)
    return results


def _ask(
    context: Context,
    job: Job,
    judge: Judge,
    part: dict[str, Trace],
    prompts: dict[str, Rendered],
    deadline: float,
    results: Results,
    *,
    budgeted: bool,
) -> None:
    questions = dict(zip(prompts, judging.questions(context, judge.spec, list(prompts.values()), job.id), strict=True))
    for group in budget.ask(
        context, judge if budgeted else None, questions, deadline, lambda: jobs.is_wanted(context, job)
    ):
        settled: dict[str, Evaluation] = {}
        receipts: list[Receipt] = []
        for trace_id, outcome in group.items():
            if isinstance(outcome, Skip):
                results.skipped[trace_id] = outcome.code
                continue
            receipts.append(outcome.receipt)
            job.spend(outcome.receipt.cost_usd)
            if outcome.failure and outcome.failure.remedy != "fail":
                results.retry = jobs.after_failure(outcome.failure)
                continue
            content = matching.content_digest(judge.spec, prompts[trace_id])
            begun = judging.begin(judge, "experiment", part[trace_id], context.now, content)
            settled[trace_id] = judging.finish(begun, prompts[trace_id], outcome, context.now)
        context.store.evaluations.spend(judge.id, [(receipt, None) for receipt in receipts])
        # A prompt that a model wrote from traces may quote one, and so may the reasons given under that prompt.
        is_written = job.kind in ("draft", "improve")
        keep(
            context,
            {trace_id: row.without_words("") for trace_id, row in settled.items()} if is_written else settled,
            part,
        )
        results.settled |= settled


def keep(context: Context, settled: dict[str, Evaluation], seen: Mapping[str, Trace]) -> None:
    """A failure that may pass is not kept."""
    lasting = {trace_id: row for trace_id, row in settled.items() if not row.failure or row.failure.remedy == "fail"}
    context.store.evaluations.save_trials(lasting)
    for trace_id in settled.keys() - traces.still_stored(context, settled):
        context.store.traces.purge(trace_id)  # It was deleted while the model read it.
        context.stack.table.scrub()
    for trace_id in settled:
        members = {member.head.id for member in seen[trace_id].members}
        if members - traces.still_stored(context, members):
            context.store.evaluations.redact(trace_id, REDACTED)
            context.stack.table.scrub()
