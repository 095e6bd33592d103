"""Scores pending traces: claims their rows, hands them to the runner, and records what comes back."""

import time
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

from judgestack_core.domain.evaluation.evaluation import TRACE_DELETED, Evaluation, Skip
from judgestack_core.domain.evaluation.verdict import LOST_CALLS
from judgestack_core.domain.identifiers import unit_hash
from judgestack_core.domain.judges.judge import Judge
from judgestack_core.domain.queue_messages import Score
from judgestack_core.domain.times import DAY
from judgestack_core.domain.traces.trace import Trace
from judgestack_core.errors import Unreadable
from judgestack_core.providers.request import with_lost_call
from judgestack_core.services.context import BATCH_SECONDS, LEASE_SECONDS, Context
from judgestack_core.services.evaluation import events, runner, subjects
from judgestack_core.services.evaluation.assignment import Assignment
from judgestack_core.services.judges.lookup import is_free
from judgestack_core.store.spending.in_flight import CallInFlight

GIVE_UP_AFTER = DAY
MAX_WAIT = 300
_FIXED_WAITS = {"cancelled": 0, "model_busy": 0, "over_budget": 0, "budget_reserved": 2}
"""For these the provider is well, and a longer wait would only leave it idle."""

JUDGE_DELETED = Skip("judge_deleted", "the judge was deleted while the trace was queued")
JUDGE_STOPPED = Skip("judge_stopped", "continuous mode was turned off while the trace was queued")


def score(context: Context, trace_ids_by_judge: Mapping[str, Sequence[str]]) -> Counter[str]:
    """Each trace is loaded once, and all of its judges go to the runner together. Counts the rows by their state."""
    deadline, counts = time.monotonic() + BATCH_SECONDS, Counter[str]()
    claims: dict[str, _Claim] = {}
    damage: Unreadable | None = None
    for judge_id, trace_ids in trace_ids_by_judge.items():
        try:
            claims[judge_id] = _Claim(context, judge_id, trace_ids, deadline, counts)
        except Unreadable as error:
            damage = error
    assignments = _assign(context, claims.values())
    budgets = {judge_id: claim.daily_budget_usd for judge_id, claim in claims.items()}
    for finished in runner.run(
        context, assignments, deadline, budgets=budgets, is_wanted=lambda judge_id: claims[judge_id].is_wanted()
    ):
        for judge_id, claim in claims.items():
            claim.record({each.trace_id: row for each, row in finished.items() if each.judge.id == judge_id})
    if damage:  # Only now, so that the batch's other judges have had their turn.
        raise damage
    return counts


def _assign(context: Context, claims: Collection[_Claim]) -> list[Assignment]:
    """Reads the traces a part at a time, since their prompts are all that is needed afterwards."""
    missing = {trace_id for claim in claims for trace_id in claim.rows}
    assignments: list[Assignment] = []
    for part in context.store.traces.load_in_parts(list(missing)):
        assignments += [assignment for claim in claims for assignment in claim.assign(part)]
        missing -= part.keys()
    for claim in claims:
        claim.assign(dict.fromkeys(missing))
    return assignments


class _Claim:
    """The rows of one judge that this worker has leased, so that a duplicate message pays for nothing."""

    def __init__(
        self, context: Context, judge_id: str, trace_ids: Sequence[str], deadline: float, counts: Counter[str]
    ) -> None:
        self._context, self._judge_id, self._deadline, self._counts = context, judge_id, deadline, counts
        rows = context.store.evaluations.read(judge_id, trace_ids)
        # A redelivery may mean that the last attempt died between its commit and its follow-up.
        events.announce(context, judge_id, [row.value for row in rows.values()])
        pending = {trace_id: row for trace_id, row in rows.items() if row.value.state == "pending"}
        free = {trace_id: row for trace_id, row in pending.items() if not context.stack.is_leased(row.value.leased_at)}
        self._latest = context.store.judges.get(judge_id) if free else None
        self._versions = self._versions_of(row.value for row in free.values())
        self._count_lost_calls([row.value for row in free.values() if row.value.leased_at])
        put_off = self._put_off_for_outage([row.value for row in free.values()])
        wanted = {trace_id: row for trace_id, row in free.items() if trace_id not in put_off}
        self.rows = context.store.evaluations.lease(judge_id, wanted, context.now)
        # This message may be the holder's own, delivered twice, so it cannot just be dropped.
        held = [row.value for trace_id, row in pending.items() if trace_id not in self.rows and trace_id not in put_off]
        self._try_again(held, LEASE_SECONDS)

    def _count_lost_calls(self, rows: Sequence[Evaluation]) -> None:
        """The last holder of these rows died, perhaps with calls in flight, and nobody knows what those cost."""
        if rows and not (self._latest and is_free(self._context, self._latest.spec)):
            self._context.store.evaluations.spend(self._judge_id, [(LOST_CALLS, row) for row in rows])
            for row in rows:
                has_failed = row.receipt is not None and not row.receipt.was_free
                row.paid_calls = with_lost_call(row.paid_calls, has_failed=has_failed)

    def _put_off_for_outage(self, rows: Sequence[Evaluation]) -> set[str | None]:
        """While the model is down, rows that already say so go back to wait unread and unchanged."""
        stack, now, judge = self._context.stack, self._context.now, self._latest
        if judge is None or judge.continuous_since is None:
            return set()
        waiting = [
            row
            for row in rows
            if row.failure and row.receipt and row.receipt.model and now - row.changed_at < GIVE_UP_AFTER
        ]
        put_off: set[str | None] = set()
        lane = self._context.lane(judge.id)
        for model in {row.receipt.model for row in waiting if row.receipt}:
            theirs = [row for row in waiting if row.receipt and row.receipt.model == model]
            if delay := stack.proxy.breaker(model).delay_for_batch(lane, max(_wait_for(theirs[0], now), 1)):
                self._try_again(theirs, delay)
                put_off |= {row.trace_id for row in theirs}
        return put_off

    @property
    def daily_budget_usd(self) -> float | None:
        return self._latest.spec.evaluation_settings.daily_budget_usd if self._latest else None

    def is_wanted(self) -> bool:
        """False once the judge has been deleted or stopped."""
        now = self._context.store.judges.get(self._judge_id)
        return now is not None and bool(now.continuous_since or not (self._latest and self._latest.continuous_since))

    def assign(self, traces: Mapping[str, Trace | None]) -> list[Assignment]:
        """Of these traces' rows, settles those that are no longer wanted, and gives the assignments for the rest."""
        now = self._context.now
        assignments: list[Assignment] = []
        skips: dict[str, Skip] = {}
        for trace_id in filter(traces.__contains__, self.rows):
            row = self.rows[trace_id].value
            judge, trace = self._versions.get(row.judge_version), traces[trace_id]
            if self._latest is None or judge is None:
                skips[trace_id] = JUDGE_DELETED
            elif trace is None:
                skips[trace_id] = TRACE_DELETED
            elif row.origin == "live" and self._latest.continuous_since is None:
                skips[trace_id] = JUDGE_STOPPED
            else:
                subject = subjects.of_trace(self._context, judge.spec, trace)
                assignments.append(runner.assign(judge, subject, row.origin, now))
                assignments[-1].evaluation.paid_calls = row.paid_calls
        self.record({trace_id: self.rows[trace_id].value.as_skipped(skip, now) for trace_id, skip in skips.items()})
        return assignments

    def _versions_of(self, rows: Iterable[Evaluation]) -> dict[int, Judge | None]:
        """Queued work keeps the version that it was queued with."""
        if self._latest is None:
            return {}
        older = {row.judge_version for row in rows} - {self._latest.version}
        versions = {number: self._context.store.judges.version(self._judge_id, number) for number in older}
        return versions | {self._latest.version: self._latest}

    def record(self, finished: Mapping[str, Evaluation]) -> None:
        if not finished:
            return
        context, now = self._context, self._context.now
        planned = {trace_id: self._next_row(self.rows[trace_id].value, row) for trace_id, row in finished.items()}
        taken_away: dict[str, CallInFlight] = {}

        def decide(trace_id: str, old: Evaluation | None) -> Evaluation | None:
            claimed, new = self.rows[trace_id].value, planned[trace_id]
            placed = old or claimed  # A recount or a late piece may have moved it meanwhile.
            new.dimensions, new.siblings = placed.dimensions, placed.siblings
            if old is None or old.leased_at != claimed.leased_at:
                taken_away[trace_id] = CallInFlight.of_row(context.workspace_id, claimed)
            return new if old and old.awaits(claimed, new) else None

        ended = context.until_stored(
            lambda: context.store.evaluations.change(self._judge_id, planned, decide, known=self.rows), self._deadline
        )
        kept = {trace_id for trace_id, row in ended.items() if _is_same_attempt(row, planned[trace_id])}
        receipts = {trace_id: row.receipt for trace_id, row in finished.items() if trace_id not in kept}
        unkept = [(receipt, planned[trace_id]) for trace_id, receipt in receipts.items() if receipt]
        context.store.evaluations.spend(self._judge_id, unkept, taken_away.values())
        self._counts.update(planned[trace_id].state for trace_id in kept)
        waits: dict[int, list[Evaluation]] = defaultdict(list)
        for row in ended.values():
            if row.state == "pending":
                waits[round(_wait_for(row, now))].append(row)
        for seconds, rows in waits.items():
            self._try_again(rows, seconds)
        events.announce(context, self._judge_id, ended.values())

    def _next_row(self, claimed: Evaluation, finished: Evaluation) -> Evaluation:
        """Work that may yet succeed stays pending, for a day at most."""
        if finished.skip:
            return claimed.as_skipped(finished.skip, finished.changed_at)
        if not finished.may_succeed_later or finished.changed_at - claimed.changed_at >= GIVE_UP_AFTER:
            return finished
        attempt = {"failure": finished.failure, "receipt": finished.receipt, "paid_calls": finished.paid_calls}
        return claimed.model_copy(update={"leased_at": None, **attempt})

    def _try_again(self, rows: Sequence[Evaluation], seconds: float) -> None:
        # In the order of their ending, a screen's passes would come back apart from the calls whose fate they share.
        context, mixed = self._context, sorted(rows, key=lambda row: unit_hash(row.trace_id or "", "retry"))
        context.outbox.send_at(Score.for_rows(context.workspace_id, mixed), context.now + seconds)


def _is_same_attempt(one: Evaluation, other: Evaluation) -> bool:
    return (one.id, one.state, one.receipt) == (other.id, other.state, other.receipt)


def _wait_for(row: Evaluation, now: float) -> float:
    """A quarter of the time already waited: quick after a blip, and gentle on a provider that is down."""
    if row.failure is None or row.failure.code in _FIXED_WAITS:
        return _FIXED_WAITS[row.failure.code] if row.failure else 0
    # The few calls that a trace may be charged for are spread over some minutes.
    shortest = max(10 if row.failure.remedy == "park" else 1, 4.0 ** (row.paid_calls or 0) / 2)
    return max(row.failure.retry_after or 0, min(max((now - row.changed_at) / 4, shortest), MAX_WAIT))
