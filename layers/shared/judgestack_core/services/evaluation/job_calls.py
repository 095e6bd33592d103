"""The runner as a job uses it: the job pays, shows its progress, and can be cancelled."""

from collections.abc import Iterator, Sequence

from judgestack_core.domain.evaluation.evaluation import Evaluation
from judgestack_core.domain.job import Job
from judgestack_core.providers.request import MAX_PAID_CALLS
from judgestack_core.services import jobs
from judgestack_core.services.context import Context
from judgestack_core.services.evaluation import runner
from judgestack_core.services.evaluation.assignment import Assignment


def run(
    context: Context, job: Job, assignments: Sequence[Assignment], deadline: float, *, budgeted: bool
) -> Iterator[list[Evaluation]]:
    lost = min(job.crashes, MAX_PAID_CALLS - 1) if job.cost_usd is None else 0  # Crashes alone fail no trace.
    for assignment in assignments:
        assignment.evaluation.paid_calls = job.paid_calls.get(assignment.evaluation.content or "", lost or None)
    judges = {assignment.judge.id: assignment.judge for assignment in assignments if budgeted}
    budgets = {judge_id: judge.spec.evaluation_settings.daily_budget_usd for judge_id, judge in judges.items()}
    for finished in runner.run(
        context,
        assignments,
        deadline,
        lane=context.lane(job.id),
        budgets=budgets,
        is_wanted=lambda _: jobs.check_in(context, job),
    ):
        for assignment, row in finished.items():
            job.note_paid_calls(row.content or "", row.paid_calls)
            if receipt := assignment.spent if row.skip else row.receipt:
                job.spend(receipt.cost_usd)
        yield list(finished.values())
