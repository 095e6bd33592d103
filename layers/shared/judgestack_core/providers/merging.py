"""Puts the questions that a decision model gets about one text in one request, and shares out what comes back."""

import json
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import replace
from itertools import batched
from typing import Any

from judgestack_core.domain.evaluation.verdict import Failure, Usage
from judgestack_core.domain.judges.verdict_types import BadAnswer
from judgestack_core.providers.decisions import name_of, probabilities
from judgestack_core.providers.request import ModelRequest, Outcome

MAX_QUESTIONS = 50


def groups_of[K: Hashable, T](requests: Mapping[K, ModelRequest[T]]) -> Iterator[dict[K, ModelRequest[T]]]:
    """Each group takes one call."""
    about: dict[object, list[K]] = defaultdict(list)
    for key, request in requests.items():
        if request.questions and not request.goes_alone:
            about[request.model.reference, request.text, request.is_optional].append(key)
        else:
            yield {key: request}
    yield from (
        {key: requests[key] for key in part} for keys in about.values() for part in batched(keys, MAX_QUESTIONS)
    )


def merged[K: Hashable](group: Mapping[K, ModelRequest[Any]]) -> ModelRequest[Any]:
    first = next(iter(group.values()))
    if not first.questions:
        return first
    questions = [request.questions[0] for request in group.values()]
    return replace(
        first, questions=questions, read=json.loads, paid_calls=max(each.paid_calls for each in group.values())
    )


def shared_out[K: Hashable, T](
    group: Mapping[K, ModelRequest[T]], outcome: Outcome[Any]
) -> Iterator[tuple[K, Outcome[T]]]:
    """Each question bears an equal part of the cost."""
    count, whole = len(group), outcome.receipt
    for number, (key, request) in enumerate(group.items()):
        if not request.questions:
            yield key, outcome
            continue
        usage = Usage(**{name: (tokens + number) // count for name, tokens in whole.usage})
        receipt = whole.model_copy(update={"usage": usage, "cost_usd": whole.cost_usd and whole.cost_usd / count})
        apart = (outcome.metered_usd * (count - 1) + (whole.cache_saved_usd or 0)) / count
        receipt.cache_saved_usd = apart or None
        own = replace(
            outcome, result=None, receipt=receipt, metered_usd=outcome.metered_usd / count, was_merged=count > 1
        )
        if outcome.failure is None:
            answer = probabilities(request.questions[0], (outcome.result or {}).get(name_of(number)))
            try:
                own.result = request.read(json.dumps(answer))
            except BadAnswer as problem:
                own.failure, own.was_merged = Failure(code=problem.code, message=str(problem)), False
        yield key, own
