"""Listing the models, and checking that they work."""

from judgestack_core.api.models import ModelCheck, ModelList, ModelView
from judgestack_core.domain.evaluation.evaluation import Evaluation
from judgestack_core.domain.judges.judge import Judge, JudgeSpec
from judgestack_core.providers import known
from judgestack_core.providers.catalog import Catalog, Model
from judgestack_core.services.context import Context
from judgestack_core.services.evaluation import on_demand, runner
from judgestack_core.services.evaluation.runner import Subject

_CHECK_PROMPT = (
    "The customer asked: When does the shop open?\nThe assistant said: "
    "At 9 in the morning.\nDid the assistant give a time?"
)


def listing(catalog: Catalog, name: str | None = None) -> ModelList:
    """A vendor has more models than are listed, so one of its names that matches none is offered as it is."""
    listed = dict.fromkeys([*catalog.tiers, *catalog.configured, *known.MODELS])
    references = [each for each in listed if (name or "").casefold() in each.casefold()]
    if name and not references and (vendor := known.vendor_of(name)):
        references = [f"{vendor}/{name}"]
    return ModelList(tiers=catalog.tiers, models=[view(catalog, reference) for reference in references])


def view(catalog: Catalog, reference: str) -> ModelView:
    model = catalog.resolve(reference)
    is_tier, prices = model.reference != reference, model.profile.prices
    return ModelView(
        id=reference,
        name=reference if is_tier else model.name,
        display_name=f"{reference} ({model.name})" if is_tier else model.name,
        provider=model.provider,
        company=model.profile.company,
        tier=is_tier,
        resolves_to=model.reference,
        configured=model.reference in catalog.configured,
        context_tokens=model.profile.context_tokens,
        input_usd_per_million=prices.input if prices else None,
        output_usd_per_million=prices.output if prices else None,
    )


def check(context: Context, reference: str | None) -> list[ModelCheck]:
    """Puts an easy question to each model, through the request builder and the parser that judges use."""
    references = [reference] if reference else context.stack.catalog.configured
    specs = [JudgeSpec(name="check", type="binary", prompt=_CHECK_PROMPT, model=each) for each in references]
    judges = [Judge.unsaved(spec) for spec in specs]
    assignments = [runner.assign(judge, Subject(None), "on_demand", context.now) for judge in judges]
    finished: runner.Finished = {}
    for group in runner.run(context, assignments, on_demand.deadline_for(context, judges), lane="check"):
        finished |= group
    return [_check(context.stack.catalog.resolve(each.judge.spec.model), finished[each]) for each in assignments]


def _check(model: Model, evaluation: Evaluation) -> ModelCheck:
    failure = evaluation.failure
    return ModelCheck(
        model=model.reference,
        ok=failure is None,
        code=failure.code if failure else None,
        problem=failure.message if failure else None,
        output_mode=model.profile.output_mode,
        adjustments=list(model.adjustments),
        latency_ms=evaluation.receipt.latency_ms if evaluation.receipt else 0,
        priced=model.cost is not None,
    )
