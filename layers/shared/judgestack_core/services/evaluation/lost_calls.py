"""Makes a judge's cost unknown where a process died with one of its calls in flight."""

from judgestack_core.domain.evaluation.verdict import LOST_CALLS
from judgestack_core.domain.judges.judge import Judge
from judgestack_core.services.context import Context, Stack
from judgestack_core.services.judges.lookup import is_free
from judgestack_core.store.spending.in_flight import CallInFlight


def begin(context: Context, judge: Judge) -> list[CallInFlight]:
    """Notes the call that a request is about to make, if it costs anything. Storing its cost ends it."""
    if is_free(context, judge.spec):
        return []
    call = CallInFlight.of_request(context.workspace_id, judge.id, context.now)
    context.stack.store.calls_in_flight.begin(call)
    return [call]


def count(stack: Stack) -> None:
    for call in stack.store.calls_in_flight.started_by(stack.leases_ended_by):
        context = Context(stack, call.workspace_id)
        lost = [] if _was_free(context, call) else [(LOST_CALLS, call.counted_as)]
        context.store.evaluations.spend(call.judge_id, lost, [call])


def _was_free(context: Context, call: CallInFlight) -> bool:
    """A request's free call is never noted. A judge that is gone, or cannot be read, may have cost something."""
    judges = context.store.judges.get_many([call.judge_id] if call.counted_as else [])
    return any(is_free(context, judge.spec) for judge in judges)
