"""A judge's screen: whether it may be saved, and where it stands."""

from typing import Literal

from judgestack_core.api.judges import ScreenStatus
from judgestack_core.domain.evaluation.decisions import MAX_LETTERS
from judgestack_core.domain.identifiers import digest
from judgestack_core.domain.judges.judge import Judge, JudgeSpec
from judgestack_core.domain.monitoring.screen import ScreenState, bounds_of
from judgestack_core.errors import Invalid
from judgestack_core.services.context import Context
from judgestack_core.services.judges.lookup import model_of, screen_model_of

CHANGED = "the judge's question, the screen's limits or one of its two models has changed"


def check_screen(context: Context, spec: JudgeSpec, reference: str) -> None:
    try:
        screen = context.stack.catalog.resolve(reference)
    except Invalid as error:
        raise Invalid(f"screen.{error.message}", error.code) from None
    if not (screen.is_decision_model or (screen.endpoint.api == "openai" and screen.profile.logprobs)):
        raise Invalid(
            f"screen.model: {screen.reference} gives no probabilities; a screen is a decision model, or an "
            "OpenAI-compatible model that has `logprobs: true` in the models file",
            "not_a_screen",
        )
    if (own := model_of(context, spec)) and own.asker == screen.asker:
        raise Invalid(
            f"screen.model: {screen.reference} is the judge's own model, so it would save nothing", "not_a_screen"
        )
    most = len(spec.verdict_type.values) if screen.is_decision_model else MAX_LETTERS
    if not 2 <= len(spec.verdict_type.values) <= most:
        raise Invalid(
            f"screen: the judge needs at least 2 categories, and with log probabilities at most {MAX_LETTERS}"
        )
    if spec.evaluation_settings.daily_budget_usd is not None and screen.cost is None:
        raise Invalid(f"screen.model: a budget needs a known price, and {screen.reference} has none", "price_unknown")


def current_state(context: Context, judge: Judge, stored: ScreenState | None) -> ScreenState | None:
    """The state that holds for this version. None if it has no screen, or a later version has taken the screen over."""
    spec = judge.spec
    screen, model = screen_model_of(context, spec), model_of(context, spec)
    if not (spec.screen and screen and model):
        return None
    basis = digest(spec.basis, screen.asker, model.asker, repr(bounds_of(spec, spec.screen)), length=12)
    if stored and stored.basis == basis:
        return stored.model_copy(update={"version": max(stored.version, judge.version)})
    if stored and stored.version > judge.version:
        return None
    fresh = ScreenState(basis=basis, version=judge.version, stopped=stored.stopped if stored else None)
    if stored and stored.evidence.threshold:
        fresh.stopped = (CHANGED, context.now)
    return fresh


def status_of(context: Context, judge: Judge) -> ScreenStatus | None:
    screen = judge.spec.screen
    state = current_state(context, judge, context.store.judges.screen(judge.id)) if screen else None
    if screen is None or state is None:
        return None
    evidence, bounds = state.evidence, bounds_of(judge.spec, screen)
    share = evidence.decided_share * (1 - evidence.audit_share(bounds))
    if evidence.threshold:
        detail = f"the screen decides about {share:.0%} of the traces, "
        detail += f"when its probability is at least {evidence.threshold:g}"
    else:
        fewest = min(evidence.checked.get(each, 0) for each in bounds.guarded)
        rare = "failures" if judge.spec.verdict_type.failure_condition else "in the rarest category"
        detail = "both models judge every trace until the screen has proved reliable; so far there are "
        detail += f"{evidence.total:,} traces, with {fewest:,} {rare}"
        detail += f". It stopped deciding because {state.stopped[0]}" if state.stopped else ""
    status: Literal["learning", "screening", "paused"] = "screening" if evidence.threshold else "learning"
    if state.paused_by or state.error:
        status = "paused"
    if state.paused_by:
        share, detail = 0, f"the screen is paused until the judge's own model gives verdicts again ({state.paused_by})"
    elif state.error:
        share, detail = 0, f"the screen's calls fail with {state.error}, so the judge's own model judges every trace"
    return ScreenStatus(
        status=status,
        detail=detail,
        checked=evidence.total,
        threshold=evidence.threshold,
        decided_share=share,
    )
