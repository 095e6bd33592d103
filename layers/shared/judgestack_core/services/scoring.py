"""Scores one judge's pending traces: claim, render, call the model, record."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

from judgestack_core.domain.evaluation import matching
from judgestack_core.domain.evaluation.evaluation import Evaluation, Skip
from judgestack_core.domain.evaluation.verdict import Answer, Failure
from judgestack_core.domain.judges.judge import Judge
from judgestack_core.domain.judges.template import Rendered
from judgestack_core.domain.queue_messages import Score
from judgestack_core.domain.times import DAY
from judgestack_core.errors import Invalid, Unavailable
from judgestack_core.providers.request import ModelRequest, Outcome
from judgestack_core.services import budget, judging, listeners
from judgestack_core.services.context import BATCH_SECONDS, LEASE_SECONDS, Context
from judgestack_core.services.fanout import TRACES_PER_MESSAGE, skipped
from judgestack_core.store.documents import chunks
from judgestack_core.store.evaluations import Decide, Rows

GIVE_UP_AFTER = DAY
GIVE_UP_ON_RESERVED_BUDGET_AFTER = 900
MAX_WAIT = 300

JUDGE_DELETED = Skip("judge_deleted", "the judge was deleted before the trace's turn came")
JUDGE_STOPPED = Skip("judge_stopped", "continuous mode was turned off before the trace's turn came")
TRACE_DELETED = Skip("trace_deleted", "the trace was deleted before its turn came")

Result = Outcome[Answer] | Skip | Failure


class Scoring:
    def __init__(self, context: Context, judge_id: str, deadline: float | None = None) -> None:
        self._context, self._judge_id = context, judge_id
        self._deadline = deadline or time.monotonic() + BATCH_SECONDS
        self._rows: Rows = {}
        self._seen: dict[str, tuple[Evaluation, Rendered]] = {}
        """For each trace put to the model: the row as the trace now makes it, and the prompt."""
        self.counts: Counter[str] = Counter()
        self.cost_usd: float | None = 0
        self.parked_by: Failure | None = None

    def run(self, trace_ids: Sequence[str]) -> None:
        context, evaluations = self._context, self._context.store.evaluations
        rows = evaluations.read(self._judge_id, trace_ids)
        # A redelivery may mean that the last attempt died between its commit and its follow-up.
        listeners.announce(context, self._judge_id, [row.value for row in rows.values()])
        pending = {trace_id: row for trace_id, row in rows.items() if row.value.state == "pending"}
        free = {trace_id: row for trace_id, row in pending.items() if not context.stack.is_leased(row.value.leased_at)}
        self._rows = evaluations.lease(self._judge_id, free, context.now)
        # This message may be the holder's own, delivered twice, so it cannot just be dropped.
        self._try_again([trace_id for trace_id in pending if trace_id not in self._rows], LEASE_SECONDS)
        if not self._rows:
            return
        latest = self._latest()
        questions = self._prepare(latest)
        for group in budget.ask(context, latest, questions, self._deadline, lambda: self._is_wanted(latest)):
            self._record(group)

    def _latest(self) -> Judge | None:
        stored = self._context.store.judges.read(self._judge_id)
        return stored.value if stored else None

    def _is_wanted(self, began_with: Judge | None) -> bool:
        latest = self._latest()
        return latest is not None and bool(latest.continuous_since or not (began_with and began_with.continuous_since))

    def _prepare(self, latest: Judge | None) -> dict[str, ModelRequest[Answer]]:
        """Settles the rows that need no model, and gives the questions for the rest."""
        context = self._context
        traces = context.store.traces.load(self._rows)
        numbers = {row.value.judge_version for row in self._rows.values()}
        # Queued work keeps the version that it was queued with.
        versions = (
            {n: latest if n == latest.version else context.store.judges.version(latest.id, n) for n in numbers}
            if latest
            else {}
        )
        settled: dict[str, Result] = {}
        prompts: dict[int, dict[str, Rendered]] = defaultdict(dict)
        for trace_id, row in self._rows.items():
            judge, trace = versions.get(row.value.judge_version), traces.get(trace_id)
            if latest is None or judge is None or trace is None:
                settled[trace_id] = TRACE_DELETED if judge else JUDGE_DELETED
            elif row.value.origin == "live" and latest.continuous_since is None:
                settled[trace_id] = JUDGE_STOPPED
            elif isinstance(prompt := matching.prepare(judge.spec, trace), Skip):
                settled[trace_id] = prompt
            else:
                content = matching.content_digest(judge.spec, prompt)
                self._seen[trace_id] = (judging.begin(judge, row.value.origin, trace, 0, content), prompt)
                prompts[judge.version][trace_id] = prompt
        questions: dict[str, ModelRequest[Answer]] = {}
        for judge in filter(None, versions.values()):
            batch = prompts[judge.version]
            try:
                questions |= zip(
                    batch, judging.questions(context, judge.spec, list(batch.values()), judge.id), strict=True
                )
            except Invalid as error:
                settled |= dict.fromkeys(batch, Failure(code=error.code, message=error.message, remedy="park"))
        self._record(settled)
        return questions

    def _record(self, results: Mapping[str, Result]) -> None:
        if not results:
            return
        context, now = self._context, self._context.now
        planned = {trace_id: self._settle(trace_id, result, now) for trace_id, result in results.items()}

        def decide(trace_id: str, old: Evaluation | None) -> Evaluation | None:
            claimed, new = self._rows[trace_id].value, planned[trace_id]
            is_ours = old and old.state == "pending" and old.judge_version == claimed.judge_version
            # A late piece may have asked for a verdict on other content while the model was answering.
            return new if old and is_ours and old.content in (claimed.content, new.content) else None

        ended = self._commit(planned, decide)
        kept = {
            trace_id
            for trace_id, row in ended.items()
            if (row.id, row.state) == (planned[trace_id].id, planned[trace_id].state)
        }
        dropped = [new for trace_id, new in planned.items() if trace_id not in kept]
        context.store.evaluations.spend(
            self._judge_id, [(new.receipt, new) for new in dropped if new.receipt and new.id]
        )
        self.counts.update(planned[trace_id].state for trace_id in kept)
        waits: dict[int, list[str]] = defaultdict(list)
        for trace_id, row in ended.items():
            if row.state == "pending":
                waits[round(_wait_for(row, now))].append(trace_id)
        for seconds, trace_ids in waits.items():
            self._try_again(trace_ids, seconds)
        listeners.announce(context, self._judge_id, ended.values())

    def _commit(self, trace_ids: Iterable[str], decide: Decide) -> dict[str, Evaluation]:
        """These answers are paid for, so a store that is throttled or full is waited for while there is time."""
        pause = 0.02
        while True:
            try:
                return self._context.store.evaluations.change(self._judge_id, trace_ids, decide, known=self._rows)
            except Unavailable:
                if time.monotonic() > self._deadline or self._context.stack.stopping.wait(pause):
                    raise
                pause = min(2 * pause, 2)

    def _settle(self, trace_id: str, result: Result, now: float) -> Evaluation:
        row = self._rows[trace_id].value
        age = now - row.changed_at
        if result == budget.NOT_YET:
            held = Failure(code=budget.NOT_YET.code, message=budget.NOT_YET.message, remedy="retry")
            result = held if age < GIVE_UP_ON_RESERVED_BUDGET_AFTER else budget.OVER_BUDGET
        if isinstance(result, Skip):
            return skipped(row, result, now)
        if isinstance(result, Failure):
            result = Outcome.without_a_call(result)
        elif self.cost_usd is not None:
            self.cost_usd = None if result.receipt.cost_usd is None else self.cost_usd + result.receipt.cost_usd
        if result.failure and result.failure.remedy != "fail" and age < GIVE_UP_AFTER:
            self.parked_by = result.failure
            return row.model_copy(update={"leased_at": None, "failure": result.failure, "receipt": result.receipt})
        begun, prompt = self._seen[trace_id]
        return judging.finish(begun, prompt, result, now)

    def _try_again(self, trace_ids: Iterable[str], seconds: float) -> None:
        context = self._context
        works = [
            Score(workspace_id=context.workspace_id, judge_id=self._judge_id, trace_ids=list(part))
            for part in chunks(list(trace_ids), TRACES_PER_MESSAGE)
        ]
        context.stack.outbox.send_at(works, context.now + seconds)


def _wait_for(row: Evaluation, now: float) -> float:
    """A quarter of the time already waited: quick after a blip, and gentle on a provider that is down."""
    if row.failure is None or row.failure.code in ("cancelled", "model_busy"):
        return 0  # The provider is well, and a longer wait would only leave it idle.
    shortest = 10 if row.failure.remedy == "park" else 1
    return max(row.failure.retry_after or 0, min(max((now - row.changed_at) / 4, shortest), MAX_WAIT))
