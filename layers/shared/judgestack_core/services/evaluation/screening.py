"""Asks a judge's screen first, and lets it decide where it has been certified. The judge's own model gets the rest."""

import time
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from judgestack_core.domain.evaluation.verdict import Answer, Failure
from judgestack_core.domain.identifiers import unit_hash
from judgestack_core.domain.judges.judge import Judge
from judgestack_core.domain.monitoring.screen import ScreenState, bounds_of
from judgestack_core.domain.stats.screening import MIN_AUDIT, Bounds, Check
from judgestack_core.domain.stats.tally import QUEUEING
from judgestack_core.providers.request import CANCELLED, FLEX_PRICE, ModelRequest, Outcome
from judgestack_core.services.context import Context
from judgestack_core.services.evaluation import questions
from judgestack_core.services.evaluation.assignment import Assignment, Requests, Results
from judgestack_core.services.evaluation.budget import OVER_BUDGET
from judgestack_core.services.evaluation.holdback import Holdback
from judgestack_core.services.evaluation.questions import Asking
from judgestack_core.services.judges.lookup import screen_model_of
from judgestack_core.services.judges.screens import current_state

AUDITS_AT_ONCE = 6
PACED_UNTIL_CHECKED = 2_000
PACED_WHILE_SECONDS_LEFT = 100
"""A screen that is learning is audited a few traces at a time, so that the rest of a burst can gain from it."""
DRIFTED = "it went over its limits on the traces that both models check"


class _Audit(NamedTuple):
    said: Outcome[Answer]
    own: Outcome[Answer]
    full_price_usd: float


def _price(assignment: Assignment) -> float:
    return FLEX_PRICE if assignment.is_flex else 1


@dataclass
class _Screened:
    """One version of one judge."""

    judge: Judge
    bounds: Bounds
    state: ScreenState
    asking: Asking
    answered: dict[Assignment, Outcome[Answer]] = field(default_factory=dict)
    """The screen's answers that are yet to be sorted."""
    audits: dict[Assignment, Outcome[Answer]] = field(default_factory=dict)
    """Those that the judge's model is checking."""
    decided: dict[Assignment, Outcome[Answer]] = field(default_factory=dict)
    """Those that are held back."""
    holdback: Holdback = field(default_factory=Holdback)

    def probability(self, answer: Answer) -> float:
        """A failure always goes to the judge's model, so that it gets a reason."""
        return 0 if self.judge.spec.verdict_type.passed(answer.value) is False else answer.probability or 0

    def may_decide(self, outcome: Outcome[Answer]) -> bool:
        threshold = self.state.evidence.threshold
        is_known = any(name == outcome.receipt.answered_by for name, _ in self.state.answered_by)
        is_sure = threshold and outcome.result and self.probability(outcome.result) >= threshold
        return bool(is_sure and is_known and not self.state.paused_by)


class Screening:
    """The screens of one run."""

    def __init__(self, context: Context, deadline: float) -> None:
        self._context, self._deadline = context, deadline
        self._screens: dict[tuple[str, int], _Screened | None] = {}
        self._own_requests: Requests = {}

    @property
    def judge_ids(self) -> set[str]:
        """The judges that have work waiting here."""
        return {each.judge.id for each in self._screens.values() if each and each.answered}

    def put_first(self, requests: Requests) -> Requests:
        """The requests, with the screen's in place of its judge's where there is one."""
        firsts = {}
        for assignment, own in requests.items():
            screen = self._screen_of(assignment, own)
            if screen and screen.state.paused_by:
                screen.holdback.asked.add(assignment)
            elif screen and assignment.prompt:
                request = screen.asking.for_probability(assignment.prompt)
                request.is_queued = request.is_optional = True
                assignment.request = firsts[assignment] = request
                self._own_requests[assignment] = own
        questions.note_shared(firsts.values())
        return requests | firsts

    def sort(self, outcomes: Mapping[Assignment, Outcome[Answer]]) -> tuple[Requests, Results]:
        """The requests that now go to the judges' own models, and the outcomes that are final."""
        requests: Requests = {}
        results: Results = {}
        errors: dict[tuple[str, int], list[str | None]] = defaultdict(list)
        for assignment, outcome in outcomes.items():
            screen = self._screens.get(key := (assignment.judge.id, assignment.judge.version))
            if screen is None or assignment not in self._own_requests:
                results[assignment] = outcome
                continue
            errors[key].append(outcome.failure.code if outcome.failure else None)
            if outcome.result:
                screen.answered[assignment] = outcome
            else:
                requests[assignment] = self._pass_on(assignment, outcome)
        for key, screen in self._screens.items():
            if screen and errors[key] and errors[key][-1] not in QUEUEING:
                self._note(screen, error=errors[key][-1] if all(errors[key]) else None)
            if screen and screen.answered:
                self._sort_answers(screen, requests)
        return requests, results

    def release(self, results: Results) -> Results:
        """Takes note of what the judges' models gave, and returns what waited for that."""
        released: Results = {}
        for screen in filter(None, self._screens.values()):
            holdback = screen.holdback
            holdback.note(results)
            if holdback.asked:
                continue
            owed = holdback.answers_owed(screen.state.answers_owed)
            for assignment, fate in holdback.release(owed).items():
                outcome = screen.decided.pop(assignment)
                if fate is not None:
                    self._pass_on(assignment, outcome)
                released[assignment] = fate or self._decided(assignment, outcome, screen.state)
            # The next traces may come one at a time, with no call beside them whose fate they could share.
            causes = [each.code for each in holdback.obstacles if each.code not in QUEUEING]
            if owed:
                cause = holdback.failures[-1].code if holdback.failures else screen.state.paused_by
                self._note(screen, paused_by=cause, answers_owed=owed)
            elif holdback.answers or causes:
                is_stopped = OVER_BUDGET.code in causes or not holdback.answers
                self._note(screen, paused_by=causes[-1] if is_stopped else None, answers_owed=0)
            screen.holdback = Holdback()
        return released

    def _note(self, screen: _Screened, **news: str | int | None) -> None:
        def update(stored: ScreenState | None) -> ScreenState | None:
            state = current_state(self._context, screen.judge, stored)
            return state and state.model_copy(update=news)

        if any(getattr(screen.state, name) != value for name, value in news.items()):
            screen.state = self._context.store.judges.change_screen(screen.judge.id, update) or screen.state

    def learn(self, results: Results) -> None:
        """Adds the audits among these results to their screens' evidence."""
        checked: dict[tuple[str, int], list[_Audit]] = defaultdict(list)
        for key, screen in self._screens.items():
            for assignment in (each for each in results if screen and each in screen.audits):
                said, own = screen and screen.audits.pop(assignment), results[assignment]
                # The spans of a trace are together worth one trace.
                is_drawn = unit_hash("sibling", assignment.trace_id) * (1 + (assignment.evaluation.siblings or 0)) < 1
                if said and is_drawn and isinstance(own, Outcome) and own.result and own.receipt.calls:
                    checked[key].append(_Audit(said, own, own.metered_usd / _price(assignment)))
        for key, pairs in checked.items():
            if screen := self._screens[key]:
                self._context.store.judges.change_screen(key[0], partial(self._with_checks, screen, pairs))

    def give_up(self, judge_id: str) -> dict[Assignment, Failure]:
        waiting = []
        for screen in (each for each in self._screens.values() if each and each.judge.id == judge_id):
            for assignment, outcome in screen.answered.items():
                self._pass_on(assignment, outcome)
                waiting.append(assignment)
            screen.answered = {}
        return dict.fromkeys(waiting, CANCELLED)

    def _screen_of(self, assignment: Assignment, own: ModelRequest[Answer]) -> _Screened | None:
        judge, context = assignment.judge, self._context
        if judge.spec.screen is None or not assignment.evaluation.is_tallied:
            return None
        if (judge.id, judge.version) not in self._screens:
            model, state = screen_model_of(context, judge.spec), self._read_state(judge)
            bounds = bounds_of(judge.spec, judge.spec.screen)
            found = _Screened(judge, bounds, state, Asking(model, judge.spec, own.lane)) if model and state else None
            self._screens[judge.id, judge.version] = found
        return self._screens[judge.id, judge.version]

    def _read_state(self, judge: Judge) -> ScreenState | None:
        return current_state(self._context, judge, self._context.store.judges.screen(judge.id))

    def _sort_answers(self, screen: _Screened, requests: Requests) -> None:
        screen.state = self._read_state(screen.judge) or ScreenState(basis="", version=0)
        evidence = screen.state.evidence
        share = evidence.audit_share(screen.bounds)
        has_time = self._deadline - time.monotonic() > PACED_WHILE_SECONDS_LEFT
        is_paced = share > MIN_AUDIT and evidence.total < PACED_UNTIL_CHECKED and has_time
        for assignment, outcome in list(screen.answered.items()):
            if is_paced and len(screen.audits) >= AUDITS_AT_ONCE:
                break
            del screen.answered[assignment]
            # The audit is drawn by the trace's id alone, so that it is a fair sample whatever the screen said.
            if unit_hash("audit", screen.judge.id, assignment.trace_id) < share:
                screen.audits[assignment] = outcome
            elif screen.may_decide(outcome):
                screen.decided[assignment] = outcome
                screen.holdback.held.append(assignment)
                continue
            screen.holdback.asked.add(assignment)
            requests[assignment] = self._pass_on(assignment, outcome)

    def _decided(self, assignment: Assignment, outcome: Outcome[Answer], state: ScreenState) -> Outcome[Answer]:
        # It is the judge's verdict like any other, so alignment counts it as that of the judge's model.
        assignment.request, assignment.evaluation.screened = self._own_requests.pop(assignment), True
        outcome.receipt.answered_by = None
        outcome.receipt.screen_saved_usd = state.model_cost_usd * _price(assignment) - outcome.metered_usd
        return outcome

    def _pass_on(self, assignment: Assignment, outcome: Outcome[Answer]) -> ModelRequest[Answer]:
        assignment.spent = outcome.receipt.model_copy(update={"screen_saved_usd": -outcome.metered_usd})
        assignment.request = self._own_requests.pop(assignment)
        return assignment.request

    def _with_checks(self, screen: _Screened, pairs: list[_Audit], stored: ScreenState | None) -> ScreenState | None:
        state, now = current_state(self._context, screen.judge, stored), self._context.now
        for said, own, full_price_usd in pairs:
            if state and said.result and own.result:
                state.note_names((said.receipt.answered_by, own.receipt.answered_by), now)
                state.model_cost_usd += (full_price_usd - state.model_cost_usd) / (state.evidence.total + 1)
                truth = screen.judge.spec.scale.class_of(own.result.value)
                check = Check(screen.probability(said.result), truth, said.result.value == own.result.value)
                if not state.evidence.add(check, screen.bounds):
                    state.start_over(DRIFTED, now)
        return state
