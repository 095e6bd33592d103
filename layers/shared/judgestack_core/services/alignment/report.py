"""Keeps a judge's alignment up to date with its labels and its edits."""

from itertools import batched

from judgestack_core.api.labels import Alignment
from judgestack_core.domain.alignment import labels, status
from judgestack_core.domain.alignment.report import AlignmentReport, measure
from judgestack_core.domain.alignment.summary import AlignmentSummary
from judgestack_core.domain.base import Record
from judgestack_core.domain.evaluation.evaluation import Evaluation
from judgestack_core.domain.job import Job
from judgestack_core.domain.queue_messages import CheckAlignment
from judgestack_core.domain.times import DAY
from judgestack_core.services import jobs
from judgestack_core.services.context import Context
from judgestack_core.services.evaluation import experiments
from judgestack_core.services.evaluation.budget import OVER_BUDGET
from judgestack_core.services.jobs import FINISHED, GO_ON, Next
from judgestack_core.services.judges.lookup import alignment_basis, model_of, require_judge
from judgestack_core.services.results import stats
from judgestack_core.services.results.totals import Counting

MAX_CASES_IN_A_REQUEST = 2_000
JUDGES_AT_A_TIME = 100
BUDGET_WAIT_SECONDS = 900
LIVE_SPAN = 30 * DAY
NOISY_BASES_KEPT = 200
_REJUDGING = "the judge, its model or the way it is asked has changed, and its labelled traces are being judged again"
_STILL_NOISY = "it was noisy, and too few labelled traces have been judged again to say otherwise"


class Plan(Record):
    after: str | None = None


def for_judge(context: Context, judge_id: str) -> Alignment:
    """The stored report, so that the time taken does not grow with the labels."""
    spec = require_judge(context, judge_id).spec
    stored, report = context.store.alignments.summary(judge_id), context.store.alignments.report(judge_id)
    if stored is None or report is None:
        return Alignment(judge_id=judge_id, **AlignmentReport().model_dump())
    basis = alignment_basis(context, spec, stored)
    summary = stored.for_judge(spec, basis)
    corrected = stats.corrected(spec.verdict_type, summary.correction) if summary.correction else None
    if stored.basis != basis:
        left_out = {labels.AWAITING: report.labels + sum(report.left_out.values())}
        return Alignment(
            judge_id=judge_id,
            status=summary.status,
            reason=_REJUDGING,
            left_out=left_out,
            corrected=corrected,
            updating=True,
        )
    return Alignment(
        judge_id=judge_id,
        **report.model_dump(),
        corrected=corrected,
        updating=report.awaits_verdicts or jobs.is_aligning(context, judge_id),
    )


def refresh_soon(context: Context, judge_id: str) -> None:
    """Measures again: at once where the labels are few enough for a request, and otherwise in a job."""
    report = _refresh(context, judge_id, MAX_CASES_IN_A_REQUEST)
    if report is None or report.awaits_verdicts:
        jobs.start_alignment(context, judge_id)


def check_all(context: Context, _: CheckAlignment) -> None:
    """Measures again each judge whose model or frame has changed, which happens with no edit to the judge."""
    for ids in batched(context.store.judges.ids(), JUDGES_AT_A_TIME):
        summaries = context.store.alignments.summaries(ids)
        for judge in context.store.judges.get_many(summaries):
            summary = summaries[judge.id]
            is_void = summary.basis != alignment_basis(context, judge.spec, summary)
            if is_void and model_of(context, judge.spec):
                jobs.start_alignment(context, judge.id)


def _refresh(context: Context, judge_id: str, max_cases: int | None = None) -> AlignmentReport | None:
    alignments = context.store.alignments

    def measure_now(previous: AlignmentSummary | None) -> tuple[AlignmentSummary, AlignmentReport] | None:
        judge, cases = context.store.judges.get(judge_id), alignments.cases(judge_id, max_cases and max_cases + 1)
        if judge is None or (max_cases and len(cases) > max_cases):
            return None
        basis = alignment_basis(context, judge.spec, previous)
        live = Counting(context, judge).last(LIVE_SPAN).whole.by("class")
        report = measure(judge.spec, basis, cases, live)
        labelled = sum(bool(case.labels) for case in cases)
        is_unproven = report.awaits_verdicts or report.labels < status.MIN_LABELS <= labelled
        was_noisy = previous is not None and previous.for_judge(judge.spec, basis).status == "noisy"
        if was_noisy and report.status != "noisy" and is_unproven:
            report.status, report.reason = "noisy", _STILL_NOISY
        elif report.awaits_verdicts and report.status == "uncalibrated":
            report.reason = (
                f"{report.left_out[labels.AWAITING]:,} labelled traces are being judged; so far, {report.reason}"
            )
        elif OVER_BUDGET.code in report.left_out and report.status == "uncalibrated":
            waiting = report.left_out[OVER_BUDGET.code]
            report.reason = f"{waiting:,} labelled traces wait for the judge's daily budget; so far, {report.reason}"
        noisy_on = [each for each in (previous.noisy_on if previous else ()) if each != judge.spec.basis]
        if report.status == "noisy":
            noisy_on.append(judge.spec.basis)
        correction = labels.correct(judge.spec, alignments.frames(judge_id), cases)
        summary = AlignmentSummary(
            basis=basis,
            alignment=report.alignment,
            status=report.status,
            correction=correction,
            answered_by=sorted({case.answered_by for case in cases if case.answered_by and case.basis == basis})[:50],
            stale_before=previous.stale_before if previous else 0,
            noisy_on=noisy_on[-NOISY_BASES_KEPT:],
        )
        return summary, report

    return alignments.measure_again(judge_id, measure_now)


def step(context: Context, job: Job, deadline: float) -> Next:
    """Finds or makes the verdicts that the next labelled traces lack."""
    plan, judge = Plan.model_validate(job.plan), require_judge(context, job.judge_id or "")
    alignments = context.store.alignments
    basis = alignment_basis(context, judge.spec, alignments.summary(judge.id))
    cases = alignments.cases(judge.id, MAX_CASES_IN_A_REQUEST, plan.after)
    lacking = [
        case.trace_id for case in cases if case.usable(judge.spec) and (case.basis != basis or case.verdict is None)
    ]
    wanted = lacking[: experiments.STEP]
    # A trace still queued for live scoring is left to that, which starts this job again when it is done.
    existing = {
        trace_id: row for trace_id, row in experiments.known(context, judge, wanted).items() if row.state != "failed"
    }
    results = experiments.run(
        context, job, judge, [each for each in wanted if each not in existing], deadline, budgeted=True
    )
    found: dict[str, Evaluation | str] = {**results.skipped, **results.settled, **existing}
    alignments.change_cases(judge.id, found, lambda trace_id, case: case and case.with_result(basis, found[trace_id]))
    job.done += len(found)
    if results.retry:
        return results.retry
    if len(lacking) > experiments.STEP or len(cases) == MAX_CASES_IN_A_REQUEST:
        last = wanted[-1] if len(lacking) > experiments.STEP else cases[-1].trace_id
        job.plan = Plan(after=alignments.cursor_after(last)).model_dump()
        return GO_ON
    report = _refresh(context, judge.id)
    job.plan = Plan().model_dump()
    return Next(wait=BUDGET_WAIT_SECONDS) if report and OVER_BUDGET.code in report.left_out else FINISHED
