"""Listing the models, and checking that they work."""

from judgestack_core.api.models import ModelCheck, ModelList, ModelView
from judgestack_core.domain.judges.judge import JudgeSpec
from judgestack_core.domain.judges.template import render
from judgestack_core.providers import known
from judgestack_core.providers.catalog import Catalog
from judgestack_core.services import judging
from judgestack_core.services.context import BATCH_SECONDS, REQUEST_SECONDS, Context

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
    questions = [judging.questions(context, spec, [render(spec.prompt, {})], "check")[0] for spec in specs]
    seconds = BATCH_SECONDS if any(question.model.is_embedded for question in questions) else REQUEST_SECONDS
    return [
        ModelCheck(
            model=question.model.reference,
            ok=outcome.failure is None,
            code=outcome.failure.code if outcome.failure else None,
            problem=outcome.failure.message if outcome.failure else None,
            output_mode=question.model.profile.output_mode,
            adjustments=outcome.receipt.adjustments or [],
            latency_ms=outcome.receipt.latency_ms,
            priced=question.model.cost is not None,
        )
        for question, outcome in zip(
            questions, context.stack.proxy.ask(questions, seconds, context.call_mark), strict=True
        )
    ]
