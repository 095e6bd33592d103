"""What judging would cost, at about four bytes to a token."""

from collections.abc import Iterable, Sequence

from judgestack_core.api.common import CostEstimate
from judgestack_core.domain.evaluation.verdict import Answer, Usage
from judgestack_core.domain.judges.judge import JudgeSpec
from judgestack_core.domain.judges.template import Rendered
from judgestack_core.providers.catalog import Model
from judgestack_core.providers.request import ModelRequest
from judgestack_core.services.context import Context
from judgestack_core.services.evaluation import runner
from judgestack_core.services.evaluation.questions import Asking
from judgestack_core.services.evaluation.runner import Subject
from judgestack_core.services.judges.lookup import require_chat_model, require_judge, require_model, screen_model_of
from judgestack_core.services.traces.lookup import trace_not_found

MAX_SAMPLE = 200


def from_sample(
    context: Context,
    spec: JudgeSpec,
    sample: Iterable[Rendered],
    times: float = 1,
    *,
    screened_share: float | None = None,
) -> CostEstimate:
    """For `times` as many prompts as the sample has. With `screened_share`, a screen decides that part of them."""
    model = require_model(context, spec)
    if model is None:
        return CostEstimate(model="no model", calls=0, input_tokens=0, output_tokens=0, cost_usd=0)
    screen, asking = screen_model_of(context, spec) if screened_share is not None else None, Asking(model, spec)
    usages, seen = list[tuple[Model, Usage, float]](), set[int]()
    for prompt in sample:
        usages.append((model, _likely_usage(asking.request(prompt), seen), times * (1 - (screened_share or 0))))
        if screen:
            usages.append((screen, _likely_usage(Asking(screen, spec).for_probability(prompt), seen), times))
    costs = [each.cost(usage) * weight for each, usage, weight in usages if each.cost]
    return CostEstimate(
        model=model.reference,
        calls=round(sum(weight for each, _, weight in usages if each is model)),
        input_tokens=round(sum(usage.input_tokens * weight for _, usage, weight in usages)),
        output_tokens=round(sum(usage.output_tokens * weight for _, usage, weight in usages)),
        cost_usd=round(sum(costs), 6) if model.cost and len(costs) == len(usages) else None,
        exact_count=times == 1 and not screened_share,
    )


def _likely_usage(request: ModelRequest[Answer], seen: set[int]) -> Usage:
    """A start that an earlier prompt had too is read from the provider's cache."""
    usage, prefixes = request.likely_usage, request.prefixes if request.model.profile.cache_marks else []
    usage.cached_tokens = max((each.size // 4 for each in prefixes if each.key in seen), default=0)
    seen.update(each.key for each in prefixes)
    return usage


def with_writing(context: Context, judging: CostEstimate, writer: str, each: Usage, calls: int = 1) -> CostEstimate:
    """Adds the calls in which a model writes."""
    total, cost = judging.model_copy(), require_chat_model(context, writer).cost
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
