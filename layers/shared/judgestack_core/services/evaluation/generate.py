"""Asks a model to write, rather than to judge."""

from collections.abc import Callable

from judgestack_core.domain.evaluation.prompts import ResponseFormat
from judgestack_core.domain.evaluation.verdict import Failure
from judgestack_core.domain.job import Job
from judgestack_core.domain.judges.judge import UNSAVED
from judgestack_core.providers.request import ModelRequest
from judgestack_core.services.context import Context
from judgestack_core.services.judges.lookup import require_chat_model

OUTPUT_TOKENS = 1_500
_WRITING = "writing"


def write[T](
    context: Context,
    job: Job,
    model: str,
    response_format: ResponseFormat,
    text: str,
    read: Callable[[str], T],
    deadline: float,
) -> T | Failure:
    resolved = require_chat_model(context, model)
    # On a processor, a long allowance would outlast the call's time limit.
    allowance = None if resolved.is_embedded else max(resolved.profile.max_output_tokens, OUTPUT_TOKENS)
    request = ModelRequest(resolved, response_format, text, read, job.id, output_tokens=allowance)
    request.paid_calls = job.paid_calls.get(_WRITING, 0)
    outcome = context.stack.proxy.ask(request, deadline, context.call_mark)
    job.spend(outcome.receipt.cost_usd)
    job.note_paid_calls(_WRITING, outcome.paid_calls if outcome.failure and outcome.failure.remedy != "fail" else None)
    context.store.evaluations.spend(job.judge_id or UNSAVED, [(outcome.receipt, None)])
    if outcome.result is None:
        return outcome.failure or Failure(code="empty_reply", message="the reply is empty")
    return outcome.result


def excerpt(text: str, characters: int) -> str:
    """The start and the end, since a conversation's outcome is at its end."""
    half = characters // 2
    return text if len(text) <= characters else f"{text[:half]} [...] {text[-half:]}"
