"""What judging would cost, at about four bytes to a token."""

from collections.abc import Iterable, Sequence

from judgestack_core.api.common import CostEstimate
from judgestack_core.domain.evaluation.verdict import Usage
from judgestack_core.domain.judges.judge import JudgeSpec
from judgestack_core.domain.judges.template import Rendered
from judgestack_core.services.context import Context
from judgestack_core.services.evaluation import runner
from judgestack_core.services.evaluation.runner import Subject
from judgestack_core.services.judges.lookup import require_judge, require_model
from judgestack_core.services.traces.lookup import trace_not_found

MAX_SAMPLE = 200


def from_sample(context: Context, spec: JudgeSpec, sample: Iterable[Rendered], times: float = 1) -> CostEstimate:
    """For `times` as many prompts as the sample has."""
    model = require_model(context, spec)
    if model is None:
        return CostEstimate(model="no model", calls=0, input_tokens=0, output_tokens=0, cost_usd=0)
    usages = [request.likely_usage for request in runner.requests_for(context, spec, sample)]
    total = sum(usages, Usage())
    return CostEstimate(
        model=model.reference,
        calls=round(len(usages) * times),
        input_tokens=round(total.input_tokens * times),
        output_tokens=round(total.output_tokens * times),
        cost_usd=round(sum(map(model.cost, usages)) * times, 6) if model.cost else None,
        exact_count=times == 1,
    )


def with_writing(context: Context, judging: CostEstimate, writer: str, each: Usage, calls: int = 1) -> CostEstimate:
    """Adds the calls in which a model writes."""
    total, cost = judging.model_copy(), context.stack.catalog.resolve(writer).cost
    total.calls += calls
    total.input_tokens += calls * each.input_tokens
    total.output_tokens += calls * each.output_tokens
    total.cost_usd = None if cost is None or total.cost_usd is None else round(total.cost_usd + calls * cost(each), 6)
    return total


def for_traces(context: Context, judge_id: str, trace_ids: Sequence[str]) -> CostEstimate:
    """For evaluating each of these traces on demand."""
    spec = require_judge(context, judge_id).spec
    sample = trace_ids[:: len(trace_ids) // MAX_SAMPLE + 1]
    stored = context.store.traces.still_stored(sample)
    if missing := [each for each in sample if each not in stored]:
        raise trace_not_found(missing[0])
    traces = (trace for part in context.store.traces.load_in_parts(sample) for trace in part.values())
    found = (runner.render(spec, Subject(trace, {})) for trace in traces)
    prompts = (prompt for prompt in found if isinstance(prompt, Rendered))
    return from_sample(context, spec, prompts, len(trace_ids) / len(stored))
