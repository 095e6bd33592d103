"""An on-demand evaluation that the caller polls for, and so is not bound by a request's 30 s."""

from judgestack_core.domain.base import Record
from judgestack_core.domain.job import Job
from judgestack_core.errors import EvaluationFailed
from judgestack_core.services import jobs
from judgestack_core.services.context import Context
from judgestack_core.services.evaluation import job_calls, on_demand
from judgestack_core.services.evaluation.runner import Subject
from judgestack_core.services.jobs import FINISHED, Next
from judgestack_core.services.judges.lookup import require_judge
from judgestack_core.services.traces.lookup import require_trace

GIVE_UP_AFTER = 240
"""Under the 300 s for which Stratix's client waits."""


class Plan(Record):
    trace_id: str
    version: int
    verdict_id: str


def start(context: Context, judge_id: str, trace_id: str) -> Job:
    judge = require_judge(context, judge_id)
    on_demand.assign(context, judge, Subject(require_trace(context, trace_id), {}))
    plan = Plan(trace_id=trace_id, version=judge.version, verdict_id=context.store.evaluations.new_id(trace_id))
    return jobs.start(context, "evaluation", plan, judge_id, total=1)


def step(context: Context, job: Job, deadline: float) -> Next:
    plan = Plan.model_validate(job.plan)
    evaluation = context.store.evaluations.by_id(plan.verdict_id)
    if evaluation is None:
        judge, trace = require_judge(context, job.judge_id or "", plan.version), require_trace(context, plan.trace_id)
        assignment = on_demand.assign(context, judge, Subject(trace, {}))
        ((evaluation,),) = job_calls.run(context, job, [assignment], deadline, budgeted=False)
        if evaluation.failure and evaluation.failure.remedy == "retry" and context.now < job.created_at + GIVE_UP_AFTER:
            return jobs.after_failure(evaluation.failure)
        evaluation.id = plan.verdict_id
        on_demand.record(context, evaluation, trace)
    if evaluation.answer is None:
        # The failure's message may quote the model, and a job is not deleted with its trace.
        raise EvaluationFailed(f"no verdict ({evaluation.failure and evaluation.failure.code}); see {plan.verdict_id}")
    job.done, job.result = 1, {"verdict_id": plan.verdict_id, "value": evaluation.answer.value}
    return FINISHED
