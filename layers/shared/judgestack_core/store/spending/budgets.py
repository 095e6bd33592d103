"""Judges' spending by UTC day, in billionths of a dollar, and the reservations of the calls in flight."""

from collections import Counter
from typing import NamedTuple

from judgestack_core.domain.base import Record
from judgestack_core.ports.table import ABSENT, Add, Delete, Key, Table, WriteConflict
from judgestack_core.store.documents import Collection, until_written
from judgestack_core.store.judges import Judges


class Reservation(Record):
    id: str
    day: int
    made_at: float
    worst: int
    """What is held: the most that its calls can cost."""
    likely: int
    """What is charged if nobody reports what they did cost."""


class Balance(NamedTuple):
    spent: int
    held: int


class Budgets:
    def __init__(self, table: Table, judges: Judges) -> None:
        self._table, self._judges = table, judges

    def balance(self, judge_id: str, day: int) -> Balance:
        counters = self._counters(judge_id, day)
        return Balance(counters["spent"] * 1000 + counters["charged"], counters["claimed"] - counters["charged"])

    def reservations(self, judge_id: str, day: int) -> list[Reservation]:
        return self._reservations(judge_id, day).all()

    def reserve(self, judge_id: str, reservation: Reservation, limit: int) -> bool:
        """False if others have taken the room meanwhile."""
        # Format 1 counted its spending as `spent`, in millionths. What it had reserved has no record, and is let go.
        room = limit - self._counters(judge_id, reservation.day)["spent"] * 1000
        claim = Add(self._key(judge_id, reservation.day), {"claimed": reservation.worst}, at_most=("claimed", room))
        try:
            self._table.transact(
                [claim, self._reservations(judge_id, reservation.day).put(reservation.id, reservation, ABSENT)]
            )
        except WriteConflict:
            return False
        return True

    def settle(self, judge_id: str, part: Reservation, cost: int) -> None:
        """Takes `part` off the stored reservation with its id, and charges `cost`. Only once, whoever asks."""
        reservations = self._reservations(judge_id, part.day)

        def attempt() -> None:
            stored = reservations.read(part.id)
            if stored is None or stored.value.worst < part.worst:
                return
            rest = stored.value
            rest.worst, rest.likely = rest.worst - part.worst, rest.likely - part.likely
            gone = Delete(reservations.key(part.id), stored.revision)
            charge = Add(self._key(judge_id, part.day), {"claimed": cost - part.worst, "charged": cost})
            self._table.transact([charge, reservations.put(part.id, rest, stored.revision) if rest.worst else gone])

        until_written(attempt)

    def _counters(self, judge_id: str, day: int) -> Counter[str]:
        """`claimed` is what was charged plus what is held, so that one condition keeps the two under a limit."""
        key = self._key(judge_id, day)
        item = self._table.get_many([key]).get(key)
        return Counter(item.counters if item else {})

    def _key(self, judge_id: str, day: int) -> Key:
        return (self._judges.partition(judge_id), f"budget#{day}")

    def _reservations(self, judge_id: str, day: int) -> Collection[Reservation]:
        return Collection(self._table, Reservation, self._judges.partition(judge_id), f"reservation#{day}#")
