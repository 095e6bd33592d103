"""Decides when alerts fire. A change of state and the messages that it causes commit together."""

from collections.abc import Callable, Sequence
from itertools import batched

from judgestack_core.domain.evaluation.evaluation import Evaluation
from judgestack_core.domain.judges.judge import Judge
from judgestack_core.domain.judges.verdict_types import COVERAGE
from judgestack_core.domain.monitoring.alert import MAX_EXAMPLES, Alert, AlertEvent, AlertState, Delivery, Notice
from judgestack_core.domain.monitoring.conditions import (
    Condition,
    FailureCondition,
    HealthCondition,
    ValueCondition,
    WindowCondition,
    fitting_condition,
    why_unfit,
)
from judgestack_core.domain.times import parse_duration
from judgestack_core.domain.traces.dimensions import Where
from judgestack_core.services.alignment import report
from judgestack_core.services.context import Context
from judgestack_core.services.judges.lookup import alignment_summary, judges_by_id, model_of
from judgestack_core.services.monitoring import datasets, delivery
from judgestack_core.services.monitoring.windows import AlertWindow, Reading
from judgestack_core.services.results.health import health_of
from judgestack_core.services.results.lineage import Lineage
from judgestack_core.services.traces.slices import Slice
from judgestack_core.store.alerts import MAX_MATCHES

NOT_SURE = "the condition is met, but with this many verdicts that could still be chance"
JUDGE_STOPPED = "the judge is no longer continuous, so no live trace reaches it"
NOTHING_SAMPLED = "the judge's sampling_rate is 0, so it scores no live trace"


def check_all(context: Context) -> None:
    listed = context.store.alerts.all()
    continuous = context.store.judges.continuous()
    watched = judges_by_id(context, (alert.judge_id for alert in listed))
    has_own_watch = set()
    for alert in listed:
        if judge := watched.get(alert.judge_id):
            condition = fitting_condition(judge.spec.verdict_type, alert.condition)
            if not alert.paused:
                Watch(context, alert, judge, condition).check()
            if isinstance(condition, HealthCondition) and alert.channels != ["dataset"]:
                has_own_watch.add(judge.id)
    for judge in continuous:
        if judge.id not in has_own_watch and (carriers := delivery.carriers_for(judge, listed)):
            Watch(context, Alert.health_watch(judge), judge, HealthCondition(), carriers).check()
        state = context.store.judges.screen(judge.id) if judge.spec.screen else None
        if state and state.stopped and (carriers := delivery.carriers_for(judge, listed)):
            Watch(context, Alert.health_watch(judge), judge, HealthCondition(), carriers).tell_of_screen(*state.stopped)


def on_verdicts(context: Context, judge_id: str, trace_ids: Sequence[str]) -> None:
    rows = context.store.evaluations.live(judge_id, trace_ids).values()
    for judge in context.store.judges.get_many([judge_id]):
        for alert in context.store.alerts.of_judge(judge_id):
            condition = fitting_condition(judge.spec.verdict_type, alert.condition)
            if isinstance(condition, ValueCondition | FailureCondition) and not alert.paused:
                chosen = Slice(context, alert.where)
                fresh = [row for row in rows if row.origin == "live" and row.changed_at >= alert.created_at]
                fresh = [row for row in fresh if chosen.holds(row.dimensions)]
                Watch(context, alert, judge, condition).take(list(filter(condition.matches, fresh)))


class Watch:
    """One alert on one judge. Its condition is None if that no longer fits the judge."""

    def __init__(
        self,
        context: Context,
        alert: Alert,
        judge: Judge,
        condition: Condition | None,
        carriers: delivery.Carriers = (),
    ) -> None:
        self._context, self._alert, self._judge, self._condition = context, alert, judge, condition
        self._carriers = carriers
        self._alignment_status = alignment_summary(context, judge).status
        # Failures, coverage and health are facts, whatever the judge's opinions are worth.
        is_rate = isinstance(condition, WindowCondition) and condition.metric != COVERAGE
        is_opinion = is_rate or isinstance(condition, ValueCondition)
        self._is_held = is_opinion and self._alignment_status == "noisy" and not alert.allow_noisy

    def check(self) -> None:
        self._commit(lambda state, _: self._decide(state))

    def tell_of_screen(self, cause: str, stopped_at: float) -> None:
        def once(state: AlertState, _: list[str]) -> Notice | None:
            was_told, state.restarted = state.restarted == (cause, stopped_at), (cause, stopped_at)
            detail = f"its screen has stopped deciding, because {cause}. The judge's own model judges every trace again"
            return None if was_told else self._notice("restarted", detail=detail)

        self._commit(once)

    def _decide(self, state: AlertState) -> Notice | None:
        state.detail = None
        state.was_continuous |= self._judge.continuous_since is not None
        if fault := self._fault(state):
            return self._stop(state, fault)
        state.told_of_fault = False
        if self._is_held:
            return self._hold(state)
        if isinstance(self._condition, WindowCondition):
            return self._restart(state) or self._check_window(state, self._condition) or self._release(state)
        if isinstance(self._condition, HealthCondition):
            return self._check_health(state) or self._release(state)
        return self._digest(state)

    def _fault(self, state: AlertState) -> str | None:
        """Why the alert can no longer fire."""
        if self._condition is None:
            return why_unfit(self._judge.spec.verdict_type, self._alert.condition)
        keys = [*self._alert.where, *filter(None, [self._alert.group_by])]
        if gone := keys and sorted(set(keys) - set(self._context.store.dimensions.all_keys())):
            return f"{gone[0]} is no longer a dimension"
        is_blind = self._judge.continuous_since is not None and not self._judge.spec.evaluation_settings.sampling_rate
        if is_blind and not isinstance(self._condition, HealthCondition):
            return NOTHING_SAMPLED
        return JUDGE_STOPPED if state.was_continuous and self._judge.continuous_since is None else None

    def _stop(self, state: AlertState, fault: str) -> Notice | None:
        state.status, state.detail = "invalid", fault
        was_told, state.told_of_fault = state.told_of_fault, True
        return None if was_told else self._notice("invalid", detail=fault)

    def take(self, matching: Sequence[Evaluation]) -> None:
        if self._is_held or not matching:
            return
        if self._alert.dataset_id:
            datasets.add_traces(self._context, self._alert.dataset_id, [row.trace_id or "" for row in matching])
        for part in batched(matching, MAX_MATCHES):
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
            if notice and self._carriers:
                notice.watched_id = self._judge.id
            return delivery.prepare(self._alert, notice, self._carriers) if notice else []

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
        state.detail = "the judge is noisy, so the alert waits until it is not, or allow_noisy is set"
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

    def _transition(self, state: AlertState, notice: Notice, *, is_broken: bool, is_mended: bool) -> Notice | None:
        """The status changes at once. The message that it has fired is owed, and `_release` sends that."""
        recovery = None
        if is_broken and not state.is_open:
            state.is_open, state.owed = True, notice
        elif is_mended and state.is_open:
            notice.event, notice.trace_ids, notice.cause = "recovered", [], None
            recovery = None if state.owed else notice
            state.is_open, state.owed = False, None
        elif state.owed and is_broken and self._has_cooled(state):
            state.owed = notice
        state.status = "firing" if state.is_open else "ok"
        return recovery

    def _release(self, state: AlertState) -> Notice | None:
        if state.owed is None or not self._has_cooled(state):
            return None
        notice, state.owed, state.notified_at = state.owed, None, self._context.now
        return notice

    def _check_health(self, state: AlertState) -> Notice | None:
        health = health_of(self._context, self._judge)
        if health.status == "idle":
            state.status = "no_data"
            return None
        notice = self._notice("fired", detail=f"its health is {health.status}: {health.detail}")
        return self._transition(state, notice, is_broken=health.status != "ok", is_mended=health.status == "ok")

    def _restart(self, state: AlertState) -> Notice | None:
        """Notes a change after which verdicts mean something else. Whoever heard the alert fire is told."""
        judge, model = self._judge, model_of(self._context, self._judge.spec)
        version_before, model_before = state.version, state.model
        state.version, state.model = judge.version, model.name if model else model_before
        if version_before and not Lineage(self._context, judge).is_alike(version_before):
            cause = f"version {judge.version} of the judge asks a different question"
        elif model_before not in (None, state.model):
            cause, state.model_since = f"the judge's model is now {state.model}", self._context.now
        else:
            return None
        state.status, state.detail = "no_data", f"{cause}, so the window started afresh"
        state.restarted = (state.detail, self._context.now)
        if state.owed:  # Nobody has heard of it, and it was about another question.
            state.is_open, state.owed = False, None
        return self._notice("restarted", detail=state.detail) if state.is_open else None

    def _check_window(self, state: AlertState, condition: WindowCondition) -> Notice | None:
        context, alert = self._context, self._alert
        if state.restarted and context.now < state.restarted[1] + parse_duration(alert.window or ""):
            state.detail = state.restarted[0]
        window = AlertWindow(context, alert, self._judge, condition, state.model_since)
        if not window.whole.samples[0].verdicts:
            state.status = "no_data"
            return None
        if alert.group_by:
            return self._check_groups(state, condition, window, alert.group_by)
        is_broken = condition.surely_holds(window.whole.samples)
        if window.is_met(window.whole) and not is_broken and not state.is_open:
            state.detail = NOT_SURE
        notice = self._about(window.whole, condition)
        if is_broken and (not state.is_open or (state.owed and self._has_cooled(state))):
            self._explain(notice, window, alert.where)
        return self._transition(state, notice, is_broken=is_broken, is_mended=window.is_mended(window.whole))

    def _check_groups(
        self, state: AlertState, condition: WindowCondition, window: AlertWindow, key: str
    ) -> Notice | None:
        """Each value that falls is told of once. The alert recovers when all have, or have no verdicts any more."""
        was_open, broken = state.open_groups if state.is_open else [], window.broken_groups()
        untold = state.owed.groups if state.owed else []
        lasting = [code for code in was_open if code in window.groups and not window.is_mended(window.groups[code])]
        state.open_groups = list(dict.fromkeys([*broken, *lasting]))
        news = [code for code in state.open_groups if code not in was_open or code in untold]
        if not state.open_groups:
            state.detail = NOT_SURE if any(map(window.is_met, window.groups.values())) else state.detail
        if state.is_open and not news:
            state.owed = None
            state.is_open = bool(state.open_groups) or was_open != untold
        notice = self._about(window.groups[news[0]] if news else window.whole, condition)
        notice.groups = news or was_open
        if news and (news != untold or self._has_cooled(state)):
            self._explain(notice, window, self._alert.where | {key: news[0]})
            state.owed = notice
        return self._transition(state, notice, is_broken=bool(news), is_mended=not state.open_groups)

    def _about(self, reading: Reading, condition: WindowCondition) -> Notice:
        sample, coverage = reading.samples[0], reading.totals.coverage
        return self._notice(
            "fired", figure=sample.estimate(condition.metric), verdicts=sample.verdicts, coverage=coverage
        )

    def _explain(self, notice: Notice, window: AlertWindow, where: Where) -> None:
        notice.cause = window.cause(where)
        notice.trace_ids = (notice.cause and window.examples(where | notice.cause.where)) or window.examples(where)
