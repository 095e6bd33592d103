"""Keeps a judge's alignment up to date with its labels and its edits."""

from collections import Counter
from collections.abc import Sequence

from judgestack_core.api.labels import Alignment, Disagreement
from judgestack_core.domain.alignment import agreement, labels
from judgestack_core.domain.alignment.agreement import Pair
from judgestack_core.domain.alignment.labels import Case, Frames
from judgestack_core.domain.alignment.summary import AlignmentSummary
from judgestack_core.domain.base import Record
from judgestack_core.domain.evaluation.evaluation import Evaluation
from judgestack_core.domain.job import Job
from judgestack_core.domain.judges.judge import Judge, JudgeSpec
from judgestack_core.domain.judges.scale import Value
from judgestack_core.ports import ABSENT
from judgestack_core.services import jobs, judges, stats, trials
from judgestack_core.services.budget import NOT_YET, OVER_BUDGET
from judgestack_core.services.context import Context
from judgestack_core.services.jobs import FINISHED, GO_ON, Next
from judgestack_core.store.documents import until_written
from judgestack_core.store.traces import trace_key

MAX_CASES_IN_A_REQUEST = 2_000
MAX_DISAGREEMENTS = 100
BUDGET_WAIT_SECONDS = 900
AWAITING = "awaiting_verdict"
REPORT = "alignment"


class Plan(Record):
    after: str | None = None


def start(context: Context, judge_id: str) -> None:
    jobs.start(context, "calibration", Plan(), judge_id, name=judge_id)


def report(context: Context, judge_id: str) -> Alignment:
    """One read, however many labels there are."""
    judge = judges.require(context, judge_id)
    standing = context.store.of_judge(AlignmentSummary, judge_id).get(AlignmentSummary.NAME)
    stored = context.store.of_judge(Alignment, judge_id).get(REPORT)
    if standing is None or stored is None:
        return Alignment(judge_id=judge_id, status="uncalibrated", reason=_NO_LABELS)
    if standing.basis != judge.spec.basis:
        return Alignment(
            judge_id=judge_id, status=standing.for_judge(judge.spec).status, reason=_REJUDGING, updating=True
        )
    job = jobs.collection(context).get(f"calibration_{judge_id}")
    correction = standing.for_judge(judge.spec).correction
    stored.corrected = stats.corrected(judge.spec.verdict_type, correction) if correction else None
    stored.updating |= job is not None and not job.is_over
    return stored


_NO_LABELS = f"it needs {agreement.MIN_OF_EACH_ANSWER} labels each of two different answers"
_REJUDGING = "the judge has changed, and its labelled traces are being judged again"


def refresh_soon(context: Context, judge_id: str) -> None:
    """At once where the labels are few enough for a request; a job does the rest."""
    fresh = refresh(context, judge_id, MAX_CASES_IN_A_REQUEST)
    if fresh is None or AWAITING in fresh.left_out:
        start(context, judge_id)


def refresh(context: Context, judge_id: str, most: int | None = None) -> Alignment | None:
    standings, reports = context.store.of_judge(AlignmentSummary, judge_id), context.store.of_judge(Alignment, judge_id)

    def attempt() -> Alignment | None:
        # Read first, so that a slower refresh from older labels cannot overwrite this one.
        previous = standings.read(AlignmentSummary.NAME)
        stored = context.store.judges.read(judge_id)
        cases = context.store.cases(judge_id).all(most and most + 1)
        if stored is None or (most and len(cases) > most):
            return None
        spec = stored.value.spec
        measured = measure(stored.value, cases)
        unproven = AWAITING in measured.left_out or measured.labels < agreement.MIN_LABELS <= len(cases) - _unlabelled(
            cases
        )
        if previous and previous.value.status == "noisy" and measured.status != "noisy" and unproven:
            measured.status, measured.reason = (
                "noisy",
                "it was noisy, and too few labelled traces have been judged again to say otherwise",
            )
        frames = context.store.of_judge(Frames, judge_id).get(Frames.NAME) or Frames()
        correction = labels.correct(spec, frames.frames, cases)
        standing = AlignmentSummary(
            basis=spec.basis, alignment=measured.alignment, status=measured.status, correction=correction
        )
        revision = previous.revision if previous else ABSENT
        context.stack.table.transact(
            [standings.put(AlignmentSummary.NAME, standing, revision), reports.put(REPORT, measured)]
        )
        return measured

    return until_written(attempt)


def _unlabelled(cases: Sequence[Case]) -> int:
    return sum(not case.labels for case in cases)


def measure(judge: Judge, cases: Sequence[Case]) -> Alignment:
    spec, verdict_type = judge.spec, judge.spec.verdict_type
    used, pairs, left_out = _pair_up(spec, cases)
    people = [values for case in cases if len(case.labels) > 1 and len(values := case.usable(spec)) > 1]
    found = Alignment(
        judge_id=judge.id,
        status="uncalibrated",
        reason=_NO_LABELS,
        labels=len(pairs),
        drawn_labels=sum(case.is_reviewed for case in used),
        left_out=left_out,
        tolerance=verdict_type.tolerance,
        people_agreement=agreement.between_people(verdict_type, people),
        labelled_by_several=len(people),
        updating=AWAITING in left_out,
    )
    if not pairs:
        return found
    share = agreement.agreement(verdict_type, pairs)
    found.alignment, found.interval = share.value, (share.low, share.high)
    found.kappa, found.kappa_interval = (
        agreement.kappa(verdict_type, pairs),
        agreement.kappa_interval(verdict_type, pairs),
    )
    found.status, found.reason = agreement.status(
        verdict_type, pairs, share.value, found.kappa, found.kappa_interval[1]
    )
    found.confusion, found.recall = agreement.confusion(verdict_type, pairs), agreement.recall(verdict_type, pairs)
    if verdict_type.tolerance is not None:
        found.pearson, found.spearman, found.rmse = agreement.score_fit(pairs)
    wrong = [
        (case, pair) for case, pair in zip(used, pairs, strict=True) if not verdict_type.agree(pair.label, pair.verdict)
    ]
    wrong.sort(key=lambda each: -max(label.at for label in each[0].labels.values()))
    found.disagreements = [
        Disagreement(trace_id=case.trace_id, label=pair.label, verdict=pair.verdict)
        for case, pair in wrong[:MAX_DISAGREEMENTS]
    ]
    return found


def _pair_up(spec: JudgeSpec, cases: Sequence[Case]) -> tuple[list[Case], list[Pair], dict[str, int]]:
    used: list[tuple[Case, Value, Value]] = []
    left_out: Counter[str] = Counter()
    for case in filter(lambda case: case.labels, cases):
        values = case.usable(spec)
        label = labels.consensus(values)
        if label is None:
            left_out["people_tied" if values else "label_no_longer_fits"] += 1
        elif case.basis != spec.basis or case.verdict is None:
            left_out[(case.problem if case.basis == spec.basis else None) or AWAITING] += 1
        else:
            used.append((case, label, case.verdict))
    kept = [case for case, _, _ in used]
    pairs = [
        Pair(label, verdict, weight) for (_, label, verdict), weight in zip(used, labels.weights(kept), strict=True)
    ]
    return kept, pairs, dict(left_out)


def with_result(case: Case, basis: str, result: Evaluation | str) -> Case:
    """`result` is the judge's evaluation of the trace, or why there is none."""
    problem: str | None
    if isinstance(result, str):
        verdict, problem = None, result
    elif result.state == "failed" and result.failure:
        verdict, problem = None, f"failed:{result.failure.code}"
    else:
        verdict, problem = (result.answer.value, None) if result.answer else (None, AWAITING)
    return case.model_copy(update={"basis": basis, "verdict": verdict, "problem": problem})


def step(context: Context, job: Job, deadline: float) -> Next:
    """Finds or makes the verdicts that the next labelled traces lack."""
    plan, judge = Plan.model_validate(job.plan), judges.require(context, job.judge_id or "")
    collection, basis = context.store.cases(judge.id), judge.spec.basis
    cases = collection.all(MAX_CASES_IN_A_REQUEST, after=plan.after)
    lacking = [
        case.trace_id for case in cases if case.usable(judge.spec) and (case.basis != basis or case.verdict is None)
    ]
    wanted = lacking[: trials.STEP]
    # A trace still queued for live scoring is left to that, which starts this job again when it is done.
    existing = {
        trace_id: row for trace_id, row in trials.known(context, judge, wanted).items() if row.state != "failed"
    }
    results = trials.run(
        context, job, judge, [each for each in wanted if each not in existing], deadline, budgeted=True
    )
    found: dict[str, Evaluation | str] = {**results.skipped, **results.settled, **existing}
    by_key = {trace_key(trace_id): result for trace_id, result in found.items()}
    collection.change_many(by_key, lambda key, case: case and with_result(case, basis, by_key[key]))
    job.done += len(found)
    if results.retry:
        return results.retry
    if len(lacking) > trials.STEP or len(cases) == MAX_CASES_IN_A_REQUEST:
        job.plan = Plan(after=trace_key(wanted[-1] if len(lacking) > trials.STEP else cases[-1].trace_id)).model_dump()
        return GO_ON
    fresh = refresh(context, judge.id)
    job.plan = Plan().model_dump()
    is_short_of_budget = fresh and not fresh.left_out.keys().isdisjoint((OVER_BUDGET.code, NOT_YET.code))
    return Next(wait=BUDGET_WAIT_SECONDS) if is_short_of_budget else FINISHED
