"""Pushes the feed of verdicts to the operator's OTLP endpoint. The place in the feed moves only once they are taken."""

import time
from collections.abc import Sequence

from judgestack_core import telemetry
from judgestack_core.domain.evaluation.evaluation import Evaluation
from judgestack_core.domain.queue_messages import PushVerdicts
from judgestack_core.errors import Unavailable
from judgestack_core.notify import otlp_events
from judgestack_core.services.context import Context
from judgestack_core.services.judges.lookup import judges_by_id
from judgestack_core.services.results import feed
from judgestack_core.services.results.verdicts import VerdictReader
from judgestack_core.store.feed import PushState

AT_ONCE = 500
MAX_SECONDS = 40
MAX_WAIT = 300
HEADERS = "JUDGESTACK_OTLP_HEADERS"


def run(context: Context, _: PushVerdicts) -> None:
    def lease(state: PushState) -> PushState | None:
        if context.stack.is_leased(state.leased_at) or context.now < state.not_before:
            return None
        state.leased_at = context.now
        return state

    state = context.store.feed.change_push(lease) if context.stack.settings.otlp_endpoint else None
    if state is None:
        return
    try:
        _catch_up(context, state)
    except Unavailable as error:
        state.failures += 1
        state.not_before = context.now + min(2 ** min(state.failures, 10), MAX_WAIT)
        telemetry.logger().warning("push failed", extra={"code": error.code, "workspace_id": context.workspace_id})
        telemetry.emit_counts({"PushesFailed": 1})
    finally:
        state.leased_at = None
        context.store.feed.change_push(lambda _: state)


def _catch_up(context: Context, state: PushState) -> None:
    until = time.monotonic() + MAX_SECONDS
    while time.monotonic() < until and not context.stack.stopping.is_set():
        # The batch halves with each failure, in case it was too large for the receiver.
        rows, position = feed.read(context, state.position, max(AT_ONCE >> state.failures, 1))
        if position == state.position:
            return
        if rows:
            _send(context, rows)
        state.position, state.failures = position, max(state.failures - 1, 0)
        context.store.feed.change_push(lambda _: state)


def _send(context: Context, rows: Sequence[Evaluation]) -> None:
    judges = judges_by_id(context, (row.judge_id for row in rows))
    reader, results = VerdictReader(context, judges.values()), []
    for row in rows:
        verdict, judge = reader.view(row), judges.get(row.judge_id)
        name = judge.spec.name if judge else row.judge_id
        results.append(otlp_events.Result(verdict, name, verdict.span_id or row.root_span_id))
    headers = context.stack.secrets.provider_key(HEADERS) or ""
    otlp_events.post(context.stack.settings.otlp_endpoint, headers, otlp_events.encode(results, context.workspace_id))
