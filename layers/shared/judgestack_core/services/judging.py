"""The one way from a judge and a prompt to a question for the model, and from its outcome to a record."""

from collections.abc import Sequence
from functools import partial

from judgestack_core.api.common import CostEstimate
from judgestack_core.domain.evaluation.evaluation import Evaluation, Origin
from judgestack_core.domain.evaluation.prompts import verdict_format
from judgestack_core.domain.evaluation.replies import read_answer
from judgestack_core.domain.evaluation.verdict import Answer, Usage
from judgestack_core.domain.judges.judge import Judge, JudgeSpec
from judgestack_core.domain.judges.template import Rendered
from judgestack_core.domain.traces.trace import Trace
from judgestack_core.providers.request import ModelRequest, Outcome
from judgestack_core.services.context import Context
from judgestack_core.store.evaluations import new_verdict_id


def questions(context: Context, spec: JudgeSpec, prompts: Sequence[Rendered], lane: str) -> list[ModelRequest[Answer]]:
    model = context.stack.catalog.resolve(spec.model)
    form = verdict_format(spec, own_schema=model.is_embedded)
    return [
        ModelRequest(
            model,
            form,
            prompt.text,
            partial(read_answer, spec.verdict_type, judged_text=prompt.judged_text),
            lane,
            spec.temperature,
        )
        for prompt in prompts
    ]


def begin(judge: Judge, origin: Origin, trace: Trace | None, now: float, content: str | None = None) -> Evaluation:
    return Evaluation(
        judge_id=judge.id,
        judge_version=judge.version,
        scale=judge.spec.scale,
        basis=judge.spec.basis,
        origin=origin,
        state="pending",
        trace_id=trace.head.id if trace else None,
        trace_time=trace.head.timestamp if trace else None,
        trace_revision=trace.head.revision if trace else None,
        incomplete=(trace is not None and not trace.head.ended and not trace.head.is_session) or None,
        content=content,
        changed_at=now,
    )


def finish(begun: Evaluation, prompt: Rendered, outcome: Outcome[Answer], now: float) -> Evaluation:
    return begun.model_copy(
        update={
            "id": new_verdict_id(begun.trace_id),
            "state": "scored" if outcome.result else "failed",
            "changed_at": now,
            "leased_at": None,
            "answer": outcome.result,
            "failure": outcome.failure,
            "receipt": outcome.receipt,
            "unresolved": prompt.unresolved[:50] or None,
        }
    )


def estimate(context: Context, spec: JudgeSpec, sample: Sequence[Rendered], times: float = 1) -> CostEstimate:
    """What judging `times` as many prompts as the sample would cost, at about four bytes to a token."""
    model = context.stack.catalog.resolve(spec.model)
    usages = [question.likely_usage() for question in questions(context, spec, sample, "")]
    total = sum(usages, Usage())
    return CostEstimate(
        model=model.reference,
        calls=round(len(sample) * times),
        input_tokens=round(total.input_tokens * times),
        output_tokens=round(total.output_tokens * times),
        cost_usd=round(sum(map(model.cost, usages)) * times, 6) if model.cost else None,
        exact_count=times == 1,
    )
