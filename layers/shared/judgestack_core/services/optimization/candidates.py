"""What comparing and improving share: labelled examples, a candidate's answers to them, and promotion."""

from collections.abc import Sequence
from itertools import accumulate
from statistics import fmean
from typing import Any, Literal

from judgestack_core.api.judge_input import apply_changes
from judgestack_core.api.tuning import CandidateResult, Comparison, Flip
from judgestack_core.domain.alignment import agreement, labels, status
from judgestack_core.domain.alignment.agreement import Pair
from judgestack_core.domain.base import Record
from judgestack_core.domain.job import Job
from judgestack_core.domain.judges.judge import Judge, Revision
from judgestack_core.domain.judges.scale import Value
from judgestack_core.domain.stats import intervals
from judgestack_core.errors import Conflict, Invalid
from judgestack_core.services import jobs
from judgestack_core.services.context import Context
from judgestack_core.services.evaluation import experiments
from judgestack_core.services.jobs import Next
from judgestack_core.services.judges import manage
from judgestack_core.services.judges.lookup import require_judge

EXAMPLE_BYTES = 150_000
MAX_FLIPS = 100
MAX_WITHOUT_VERDICT = 0.05
SIGNIFICANT = 0.05


class Example(Record):
    trace_id: str
    label: Value
    weight: float


class Entry(Record):
    """One candidate's progress through a list of examples."""

    changes: dict[str, Any] = {}
    verdicts: list[Value | None] = []
    costs: list[float | None] = []

    def as_judge(self, base: Judge) -> Judge:
        return base.model_copy(update={"spec": apply_changes(base.spec, self.changes)})


def examples_of(context: Context, judge: Judge, limit: int) -> list[Example]:
    """A random sample of the judge's labelled traces."""
    found = (
        (case, labels.consensus(case.usable(judge.spec)))
        for case in context.store.alignments.cases(judge.id, 2 * limit)
    )
    usable = [(case, label) for case, label in found if label is not None][:limit]
    sizes = accumulate(len(case.trace_id.encode()) for case, _ in usable)
    usable = [each for each, size in zip(usable, sizes, strict=True) if size < EXAMPLE_BYTES]
    weights = labels.weights(judge.spec, [case for case, _ in usable])
    return [
        Example(trace_id=case.trace_id, label=label, weight=weight)
        for (case, label), weight in zip(usable, weights, strict=True)
    ]


def advance(
    context: Context, job: Job, base: Judge, entry: Entry, examples: Sequence[Example], deadline: float
) -> Next | None:
    """Gets the entry's verdicts on the next examples. Returns what to wait for, if the step must be repeated."""
    trace_ids = [example.trace_id for example in examples[len(entry.verdicts) :][: experiments.STEP]]
    results = experiments.run(context, job, entry.as_judge(base), trace_ids, deadline)
    if results.retry:
        return results.retry
    for row in map(results.settled.get, trace_ids):
        entry.verdicts.append(row.answer.value if row and row.answer else None)
        if row and row.receipt and len(entry.costs) < experiments.STEP:
            entry.costs.append(row.receipt.cost_usd)
    job.done += len(trace_ids)
    return None


def result_of(
    context: Context, base: Judge, current: Entry, entry: Entry, examples: Sequence[Example]
) -> CandidateResult:
    spec = entry.as_judge(base).spec
    verdict_type = spec.verdict_type
    rows = zip(examples, current.verdicts, entry.verdicts, strict=True)
    both = [(example, before, after) for example, before, after in rows if before is not None and after is not None]
    pairs = [Pair(example.label, after, example.weight) for example, _, after in both]
    share = agreement.agreement(verdict_type, pairs) if pairs else None
    was_right = [verdict_type.agree(example.label, before) for example, before, _ in both]
    is_right = [verdict_type.agree(example.label, after) for example, _, after in both]
    fixed = sum(now and not then for then, now in zip(was_right, is_right, strict=True))
    broken = sum(then and not now for then, now in zip(was_right, is_right, strict=True))
    p_value, kappa = intervals.paired_p_value(fixed, broken), agreement.kappa(verdict_type, pairs) if pairs else None
    answerable = sum(verdict is not None for verdict in current.verdicts)
    is_clear, is_silent = p_value < SIGNIFICANT, len(pairs) < (1 - MAX_WITHOUT_VERDICT) * answerable
    is_worse = is_silent or (is_clear and broken > fixed)
    costs = [cost for cost in entry.costs if cost is not None]
    return CandidateResult(
        changes=entry.changes,
        model=context.stack.catalog.resolve(spec.model).reference,
        labels=len(pairs),
        no_verdict=entry.verdicts.count(None),
        agreement=share and share.value,
        interval=share and (share.low, share.high),
        kappa=kappa,
        current_agreement=fmean(was_right, [pair.weight for pair in pairs]) if pairs else None,
        fixed=fixed,
        broken=broken,
        p_value=p_value,
        cost_per_1000_usd=round(1000 * fmean(costs), 6) if costs and len(costs) == len(entry.costs) else None,
        good_enough=share is not None
        and status.decide(verdict_type, pairs, agreement.kappa_interval(verdict_type, pairs))[0] == "trusted"
        and not is_worse,
        outcome=_outcome(is_clear, is_worse),
        flipped=[
            Flip(trace_id=example.trace_id, label=example.label, before=before, after=after)
            for (example, before, after), then, now in zip(both, was_right, is_right, strict=True)
            if then != now or not verdict_type.agree(before, after)
        ][:MAX_FLIPS],
    )


def promote(context: Context, job_id: str, candidate: int) -> Revision:
    """Makes a candidate the judge's new version. Its verdicts on the labelled traces are already known."""
    job = jobs.require(context, job_id)
    if job.kind not in ("compare", "improve") or job.status != "succeeded" or job.result is None:
        raise Conflict("only a comparison or an improvement that has succeeded can be promoted", "not_promotable")
    result = Comparison.model_validate(job.result)
    if candidate >= len(result.candidates):
        raise Invalid(
            f"candidate: the job has {len(result.candidates)} to choose from, counted from 0", "no_such_candidate"
        )
    judge, changes = require_judge(context, job.judge_id or ""), result.candidates[candidate].changes
    if judge.spec.basis != result.basis and apply_changes(judge.spec, changes).basis != judge.spec.basis:
        raise Conflict(
            f"the judge has been edited since version {result.version} was compared; compare again", "judge_changed"
        )
    promoted = manage.update(context, judge.id, changes)
    note = {"promoted_version": promoted.after.version, "promoted_at": context.now}
    context.store.jobs.change(job_id, lambda old: old and old.model_copy(update={"result": (old.result or {}) | note}))
    return promoted


def _outcome(is_clear: bool, is_worse: bool) -> Literal["better", "worse", "too close to tell"]:
    if is_worse:
        return "worse"
    return "better" if is_clear else "too close to tell"
