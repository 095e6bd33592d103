"""Holds a judge's calls to its daily budget. The most that a call can cost is reserved before it is made."""

import math
import time
from collections import defaultdict
from collections.abc import Hashable, Mapping
from typing import NamedTuple

from judgestack_core.domain.evaluation.evaluation import Skip
from judgestack_core.domain.evaluation.verdict import Answer, Failure
from judgestack_core.domain.identifiers import new_id
from judgestack_core.domain.times import DAY
from judgestack_core.providers.request import ModelRequest, Outcome
from judgestack_core.services.context import Context
from judgestack_core.store.spending.budgets import Balance, Reservation

OVER_BUDGET = Skip("over_budget", "the judge's daily budget could not cover this trace; a backfill can score it later")
PRICE_UNKNOWN = Skip("price_unknown", "the judge has a daily budget, and its model no longer has a known price")
HELD_BY_OTHERS = Failure(
    code="budget_reserved",
    message="the rest of the judge's daily budget is reserved for calls that are running",
    remedy="retry",
)
MIN_SECONDS_FOR_A_CALL = 60
PATIENCE_SECONDS = 1
"""How long a run that has no call of its own in flight waits for others to free some room."""
NANOS = 1_000_000_000


class _Hold(NamedTuple):
    """One call's part of a reservation."""

    reservation_id: str
    day: int
    worst: int
    likely: int


class Budget[K: Hashable]:
    """One judge's budget, as one run draws on it.

    The worst case is far above the usual cost, so each call that ends frees room for several more.
    """

    def __init__(self, context: Context, judge_id: str, limit_usd: float, deadline: float) -> None:
        self._context, self._judge_id, self._limit = context, judge_id, math.floor(limit_usd * NANOS)
        self._deadline = deadline
        self._waiting: dict[K, ModelRequest[Answer]] = {}
        self._holds: dict[K, _Hold] = {}
        self._last_busy = time.monotonic()

    @property
    def has_waiting(self) -> bool:
        return bool(self._waiting)

    def add(self, key: K, request: ModelRequest[Answer]) -> None:
        request.is_reserved = True
        self._waiting[key] = request

    def admit(self) -> tuple[dict[K, ModelRequest[Answer]], dict[K, Skip | Failure]]:
        """Reserves room for as many waiting requests as fit. Returns those, and the ones that cannot be made now."""
        if not self._waiting:
            return {}, {}
        day = int(self._context.now // DAY)
        balance = self._balance(day)
        left = self._limit - balance.spent
        room = left - balance.held
        admitted: dict[K, ModelRequest[Answer]] = {}
        turned_away: dict[K, Skip | Failure] = {}
        # A second try has been half paid for, so it goes first, and no new call takes the room that it waits for.
        for key, request in sorted(self._waiting.items(), key=lambda each: each[1].first_failure is None):
            if request.model.cost is None:
                turned_away[key] = PRICE_UNKNOWN
            elif (affordable := request.within(left / NANOS)) is None:
                turned_away[key] = request.first_failure or OVER_BUDGET
            elif (worst := _nanos(affordable.worst_cost)) <= room:
                admitted[key], room = affordable, room - worst
            elif request.first_failure:
                break
        has_time = self._deadline - time.monotonic() > MIN_SECONDS_FOR_A_CALL
        if not has_time or not self._reserve(day, admitted):
            admitted = {}
        for key in (*admitted, *turned_away):
            del self._waiting[key]
        is_busy = self._holds or any(request.first_failure for request in self._waiting.values())
        if not has_time or (not is_busy and time.monotonic() - self._last_busy > PATIENCE_SECONDS):
            turned_away |= self.give_up()
        return admitted, turned_away

    def give_up(self) -> dict[K, Failure]:
        """Hands back the requests that still wait, to be tried again later. A second try fails as its first did."""
        waiting, self._waiting = self._waiting, {}
        return {key: request.first_failure or HELD_BY_OTHERS for key, request in waiting.items()}

    def settle(self, outcomes: Mapping[K, Outcome[Answer]]) -> None:
        """Charges the calls that have ended, and frees the rest of what they held."""
        charges = {key: _charge(self._holds[key], outcome) for key, outcome in outcomes.items() if key in self._holds}
        self._release(charges)

    def close(self) -> None:
        """Charges the calls that are being abandoned at their likely cost."""
        self._release({key: hold.likely for key, hold in self._holds.items()})

    def _balance(self, day: int) -> Balance:
        """Ends, at its likely cost, any reservation whose process has died."""
        budgets, stack = self._context.store.budgets, self._context.stack
        balance = budgets.balance(self._judge_id, day)
        if self._holds or not balance.held:
            return balance
        for reservation in budgets.reservations(self._judge_id, day):
            if not stack.is_leased(reservation.made_at):
                budgets.settle(self._judge_id, reservation, reservation.likely)
        return budgets.balance(self._judge_id, day)

    def _reserve(self, day: int, requests: Mapping[K, ModelRequest[Answer]]) -> bool:
        reservation_id = new_id("rsv")
        holds = {
            key: _Hold(reservation_id, day, _nanos(request.worst_cost), _nanos(request.likely_cost))
            for key, request in requests.items()
        }
        if not holds or not self._context.store.budgets.reserve(
            self._judge_id, self._sum([*holds.values()]), self._limit
        ):
            return False
        self._holds |= holds
        return True

    def _release(self, charges: Mapping[K, int]) -> None:
        by_reservation: dict[str, list[K]] = defaultdict(list)
        for key in charges:
            by_reservation[self._holds[key].reservation_id].append(key)
        for keys in by_reservation.values():
            part = self._sum([self._holds.pop(key) for key in keys])
            self._context.store.budgets.settle(self._judge_id, part, sum(charges[key] for key in keys))
            self._last_busy = time.monotonic()

    def _sum(self, holds: list[_Hold]) -> Reservation:
        return Reservation(
            id=holds[0].reservation_id,
            day=holds[0].day,
            made_at=self._context.now,
            worst=sum(hold.worst for hold in holds),
            likely=sum(hold.likely for hold in holds),
        )


def _charge(hold: _Hold, outcome: Outcome[Answer]) -> int:
    """What the provider reported, and the likely cost of each call of which it reported nothing."""
    return _nanos(outcome.metered_usd) + min(outcome.unmetered_calls * hold.likely, hold.worst)


def _nanos(usd: float) -> int:
    return math.ceil(round(usd * NANOS, 3))
