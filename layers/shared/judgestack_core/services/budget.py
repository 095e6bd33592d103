"""Asks a model within a judge's daily budget. The worst case of every call is reserved before the call is made."""

import math
import time
from collections.abc import Callable, Iterator, Mapping
from typing import TypeVar

from judgestack_core.domain.evaluation.evaluation import Skip
from judgestack_core.domain.judges.judge import Judge
from judgestack_core.providers.request import ModelRequest, Outcome
from judgestack_core.services.context import Context

OVER_BUDGET = Skip("over_budget", "the judge's daily budget could not cover it; a backfill can score it later")
PRICE_UNKNOWN = Skip("price_unknown", "the judge has a daily budget, and its model no longer has a known price")
NOT_YET = Skip("budget_reserved", "other calls hold what is left of the judge's daily budget")
MIN_SECONDS_FOR_A_WAVE = 60

T = TypeVar("T")


def ask(
    context: Context,
    judge: Judge | None,
    questions: Mapping[str, ModelRequest[T]],
    deadline: float,
    is_wanted: Callable[[], bool] = lambda: True,
) -> Iterator[dict[str, Outcome[T] | Skip]]:
    """Yields outcomes in groups as they come. `judge` is whose budget applies, and `deadline` is monotonic."""
    limit = judge.spec.evaluation_settings.daily_budget_usd if judge else None
    if judge is None or limit is None:
        yield from _ask(context, questions, deadline, is_wanted)
        return
    costs = {name: question.worst_cost() for name, question in questions.items()}
    worst = {name: math.ceil(cost * 1_000_000) for name, cost in costs.items() if cost is not None}
    yield {name: PRICE_UNKNOWN for name in costs if name not in worst}
    allowed, waiting = math.floor(limit * 1_000_000), sorted(worst, key=worst.__getitem__)
    budget = context.store.budget(judge.id, context.now)
    # The worst case is far above the usual cost, so each wave frees most of what it reserved for the next.
    while waiting and deadline - time.monotonic() > MIN_SECONDS_FOR_A_WAVE and is_wanted():
        budget = context.store.budget(judge.id, context.now)
        wave = waiting[: budget.reserve([worst[name] for name in waiting], allowed)]
        if not wave:
            break
        del waiting[: len(wave)]
        unsettled = {name: worst[name] for name in wave}
        try:
            for group in _ask(context, {name: questions[name] for name in wave}, deadline, is_wanted):
                for name, outcome in group.items():
                    if isinstance(outcome, Outcome) and outcome.cost_is_known:
                        unsettled[name] = math.ceil(round((outcome.receipt.cost_usd or 0) * 1_000_000, 3))
                yield group
        finally:
            budget.settle(sum(worst[name] for name in wave), sum(unsettled.values()))
    room = allowed - budget.spent()
    yield {name: OVER_BUDGET if worst[name] > room else NOT_YET for name in waiting}


def _ask(
    context: Context, questions: Mapping[str, ModelRequest[T]], deadline: float, is_wanted: Callable[[], bool]
) -> Iterator[dict[str, Outcome[T] | Skip]]:
    names = list(questions)
    batch = context.stack.proxy.submit(list(questions.values()), deadline - time.monotonic(), context.call_mark)
    try:
        for group in batch:
            yield {names[position]: outcome for position, outcome in group.items()}
            if not batch.is_finished and not is_wanted():
                batch.cancel()
    finally:
        batch.cancel()
