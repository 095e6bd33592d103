"""Finding judges."""

from collections.abc import Iterable

from judgestack_core.domain.alignment.summary import AlignmentSummary
from judgestack_core.domain.judges.judge import Judge, JudgeSpec
from judgestack_core.errors import Invalid, NotFound, TooLarge
from judgestack_core.providers.catalog import Model
from judgestack_core.services.context import Context

DEFAULT_PAGE_SIZE = 100
MAX_UNPAGED = 10_000


def judge_not_found(judge_id: str) -> NotFound:
    return NotFound(f"there is no judge {judge_id[:80]!r} in this workspace", "judge_not_found")


def find_judge(context: Context, judge_id: str, version: int | None = None) -> Judge | None:
    return context.store.judges.get(judge_id) if version is None else context.store.judges.version(judge_id, version)


def require_judge(context: Context, judge_id: str, version: int | None = None) -> Judge:
    latest = find_judge(context, judge_id)
    if latest is None:
        raise judge_not_found(judge_id)
    judge = latest if version in (None, latest.version) else find_judge(context, judge_id, version)
    if judge is None:
        raise NotFound(f"version: the judge has versions 1 to {latest.version}, and no {version}", "version_not_found")
    return judge


def judges_by_id(context: Context, judge_ids: Iterable[str]) -> dict[str, Judge]:
    return {judge.id: judge for judge in context.store.judges.get_many(set(judge_ids))}


def page_of_judges(context: Context, number: int | None, size: int | None) -> tuple[list[Judge], int]:
    """One page, oldest first, and the total. With neither a number nor a size, every judge."""
    total = context.store.judges.count()
    if number is None and size is None:
        if total > MAX_UNPAGED:
            raise TooLarge(
                f"{total:,} judges are too many for one response; pass page and page_size", "response_too_large"
            )
        ids = context.store.judges.ids()
    else:
        size = size or DEFAULT_PAGE_SIZE
        start = ((number or 1) - 1) * size
        ids = context.store.judges.ids(start + size)[start:] if start < total else []
    return context.store.judges.get_many(ids), total


def model_of(context: Context, spec: JudgeSpec) -> Model | None:
    """None if the judge needs no model, or the operator no longer has it."""
    try:
        return require_model(context, spec)
    except Invalid:
        return None


def screen_model_of(context: Context, spec: JudgeSpec) -> Model | None:
    """None if the judge has no screen, or the operator no longer has its model."""
    try:
        return context.stack.catalog.resolve(spec.screen.model) if spec.screen else None
    except Invalid:
        return None


def require_chat_model(context: Context, reference: str) -> Model:
    model = context.stack.catalog.resolve(reference)
    if model.is_decision_model:
        raise Invalid(f"{model.reference} is a decision model, which writes no text; choose a chat model")
    return model


def require_model(context: Context, spec: JudgeSpec) -> Model | None:
    return context.stack.catalog.resolve(spec.model) if spec.source == "model" else None


def require_prompt(judge: Judge, purpose: str) -> None:
    if judge.spec.source != "model":
        raise Invalid(f"only a judge with a prompt can be {purpose}, and this one's source is {judge.spec.source}")


def alignment_basis(context: Context, spec: JudgeSpec, summary: AlignmentSummary | None) -> str:
    """What alignment has to have been measured on, to hold for the judge as it is asked today."""
    model = model_of(context, spec)
    return (summary or AlignmentSummary()).basis_for(spec.basis, model.asker if model else None)


def current_summary(context: Context, judge: Judge, stored: AlignmentSummary | None) -> AlignmentSummary:
    return stored.for_judge(judge.spec, alignment_basis(context, judge.spec, stored)) if stored else AlignmentSummary()


def alignment_summary(context: Context, judge: Judge) -> AlignmentSummary:
    return current_summary(context, judge, context.store.alignments.summary(judge.id))


def is_free(context: Context, spec: JudgeSpec) -> bool:
    """Whether calls to the judge's model cost nothing, however many are made."""
    model = model_of(context, spec)
    return spec.source != "model" or (model is not None and model.is_embedded)


def has_call_limit(context: Context, judge_id: str) -> bool:
    """Whether the judge's model or its screen takes only so many calls at once."""
    judge = context.store.judges.get(judge_id)
    models = (model_of(context, judge.spec), screen_model_of(context, judge.spec)) if judge else ()
    return any(model and model.profile.max_concurrency for model in models)
