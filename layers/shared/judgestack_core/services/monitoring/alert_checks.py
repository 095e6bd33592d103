"""Decides when alerts fire. A change of state and the messages that it causes commit together."""

from collections.abc import Callable, Sequence

from judgestack_core.domain.evaluation.evaluation import Evaluation
from judgestack_core.domain.judges.judge import Judge
from judgestack_core.domain.monitoring.alert import MAX_EXAMPLES, Alert, AlertEvent, AlertState, Delivery, Notice
from judgestack_core.domain.monitoring.conditions import (
    Condition,
    FailureCondition,
    HealthCondition,
    ValueCondition,
    WindowCondition,
    fitting_condition,
)
from judgestack_core.domain.paging import Window, chunks
from judgestack_core.domain.times import parse_duration
from judgestack_core.services.alignment import report
from judgestack_core.services.context import Context
from judgestack_core.services.judges.lookup import alignment_summary, judges_by_id
from judgestack_core.services.monitoring import datasets, delivery
from judgestack_core.services.results import stats
from judgestack_core.store.alerts import MAX_MATCHES

MIN_TO_RECOVER = 5


def check_all(context: Context) -> None:
    listed = context.store.alerts.all()
    watched = judges_by_id(context, (alert.judge_id for alert in listed))
    for alert in listed:
        if (judge := watched.get(alert.judge_id)) and (
            condition := fitting_condition(judge.spec.verdict_type, alert.condition)
        ):
            Watch(context, alert, judge, condition).check()


def on_verdicts(context: Context, judge_id: str, trace_ids: Sequence[str]) -> None:
    rows = context.store.evaluations.live(judge_id, trace_ids).values()
    for judge in context.store.judges.get_many([judge_id]):
        for alert in context.store.alerts.of_judge(judge_id):
            condition = fitting_condition(judge.spec.verdict_type, alert.condition)
            if isinstance(condition, ValueCondition | FailureCondition):
                fresh = [row for row in rows if row.origin == "live" and row.changed_at >= alert.created_at]
                Watch(context, alert, judge, condition).take(list(filter(condition.matches, fresh)))


class Watch:
    def __init__(self, context: Context, alert: Alert, judge: Judge, condition: Condition) -> None:
        self._context, self._alert, self._judge, self._condition = context, alert, judge, condition
        self._alignment_status = alignment_summary(context, judge).status
        # Failures and health are facts, whatever the judge's opinions are worth.
        is_opinion = isinstance(condition, ValueCondition | WindowCondition)
        self._is_held = is_opinion and self._alignment_status == "noisy" and not alert.allow_noisy

    def check(self) -> None:
        self._commit(lambda state, _: self._decide(state))

    def _decide(self, state: AlertState) -> Notice | None:
        if self._is_held:
            return self._hold(state)
        if isinstance(self._condition, WindowCondition):
            return self._check_window(state, self._condition)
        return self._check_health(state) if isinstance(self._condition, HealthCondition) else self._digest(state)

    def take(self, matching: Sequence[Evaluation]) -> None:
        if self._is_held or not matching:
            return
        if self._alert.dataset_id:
            datasets.add_traces(self._context, self._alert.dataset_id, [row.trace_id or "" for row in matching])
        for part in chunks(matching, MAX_MATCHES):
            self._commit(self._count, part)

    def _count(self, state: AlertState, trace_ids: list[str]) -> Notice | None:
        state.matches += len(trace_ids)
        state.examples = [*state.examples, *trace_ids][:MAX_EXAMPLES]
        return self._digest(state)

    def _commit(
        self, decide: Callable[[AlertState, list[str]], Notice | None], matches: Sequence[Evaluation] = ()
    ) -> None:
        def deliveries(state: AlertState, new_trace_ids: list[str]) -> list[Delivery]:
            state.told_of_hold &= self._is_held
            notice = decide(state, new_trace_ids)
            return delivery.prepare(self._alert, notice) if notice else []

        self._context.store.alerts.change_state(self._alert.id, deliveries, self._context.now, matches)

    def _notice(self, event: AlertEvent, **more: object) -> Notice:
        return Notice.model_validate(
            {
                "event": event,
                "at": self._context.now,
                "judge_version": self._judge.version,
                "trust": self._alignment_status,
                **more,
            }
        )

    def _has_cooled(self, state: AlertState) -> bool:
        return state.notified_at is None or self._context.now >= state.notified_at + self._alert.cooldown_seconds

    def _hold(self, state: AlertState) -> Notice | None:
        state.status, state.matches, state.examples = "held", 0, []
        if state.told_of_hold:
            return None
        state.told_of_hold = True
        return self._notice("held", detail=report.for_judge(self._context, self._judge.id).reason)

    def _digest(self, state: AlertState) -> Notice | None:
        if not state.matches or not self._has_cooled(state):
            state.status = "ok" if self._has_cooled(state) else "firing"
            return None
        notice = self._notice("matched", verdicts=state.matches, trace_ids=state.examples)
        state.status, state.notified_at, state.matches, state.examples = "firing", notice.at, 0, []
        return notice

    def _transition(self, state: AlertState, *, is_broken: bool, is_mended: bool) -> AlertEvent | None:
        event: AlertEvent | None = None
        if not state.is_open and is_broken and self._has_cooled(state):
            event, state.is_open, state.notified_at = "fired", True, self._context.now
        elif state.is_open and is_mended:
            event, state.is_open = "recovered", False
        state.status = "firing" if state.is_open else "ok"
        return event

    def _check_health(self, state: AlertState) -> Notice | None:
        health = stats.health(self._context, self._judge)
        if health.status == "idle":
            state.status = "no_data"
            return None
        event = self._transition(state, is_broken=health.status != "ok", is_mended=health.status == "ok")
        return event and self._notice(event, detail=f"its health is {health.status}: {health.detail}")

    def _check_window(self, state: AlertState, condition: WindowCondition) -> Notice | None:
        context, judge = self._context, self._judge
        seconds = parse_duration(self._alert.window or "")
        resolution = stats.resolution_for(2 * seconds)
        _, longer = stats.totals_since(context, judge, 2 * seconds, judge.alike_versions)
        since = (context.now - seconds) // resolution * resolution
        window = {start: totals for start, totals in longer.items() if start >= since}
        samples = [stats.overall(judge, each).sample(condition.metric) for each in (window, longer)]
        if not samples[0].verdicts:
            state.status = "no_data"
            return None
        figure = samples[0].estimate(condition.metric)
        is_mended = samples[0].verdicts >= MIN_TO_RECOVER and not condition.holds(figure.value)
        event = self._transition(state, is_broken=condition.surely_holds(samples), is_mended=is_mended)
        examples = self._examples(condition, since) if event == "fired" else []
        return event and self._notice(event, figure=figure, verdicts=samples[0].verdicts, trace_ids=examples)

    def _examples(self, condition: WindowCondition, since: float) -> list[str]:
        def shows_it(row: Evaluation) -> bool:
            answer = row.current_answer
            return (
                answer is not None
                and row.judge_version in self._judge.alike_versions
                and condition.is_example(answer.value)
            )

        rows = self._context.store.evaluations.page(self._judge.id, Window(MAX_EXAMPLES, since=since), shows_it).items
        return [row.trace_id or "" for row in rows]
