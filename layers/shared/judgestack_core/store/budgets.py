"""A judge's spending for one UTC day. `committed` is what was spent plus what running calls have reserved."""

from collections.abc import Sequence
from itertools import accumulate

from judgestack_core.domain.times import DAY
from judgestack_core.ports import Add, Table
from judgestack_core.store.documents import until_written


class DailyBudget:
    def __init__(self, table: Table, judge_partition: str, now: float) -> None:
        self._table = table
        self._key = (judge_partition, f"budget#{int(now // DAY)}")

    def _counter(self, name: str) -> int:
        item = self._table.get_many([self._key]).get(self._key)
        return item.counters.get(name, 0) if item else 0

    def spent(self) -> int:
        return self._counter("spent")

    def reserve(self, worst_cases: Sequence[int], limit: int) -> int:
        """Reserves the worst case of as many calls as fit, from the first on, and says how many."""

        def attempt() -> int:
            room = limit - self._counter("committed")
            totals = [total for total in accumulate(worst_cases) if total <= room]
            if totals:
                self._table.transact([Add(self._key, {"committed": totals[-1]}, at_most=("committed", limit))])
            return len(totals)

        return until_written(attempt)

    def settle(self, reserved: int, spent: int) -> None:
        until_written(lambda: self._table.transact([Add(self._key, {"committed": spent - reserved, "spent": spent})]))
