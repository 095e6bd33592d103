"""Certifies the probability above which a cheap model may answer for a strong one, and notices when that stops holding.

A bound is shown by a mixture of likelihood ratios, which Ville's inequality lets us look at after every trace. Errors
can only grow as the threshold falls, so thresholds are tried from the top down and need no correction for their
number. Nor do the bounds, since all of them must be shown. After that, a CUSUM watches each.
"""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from judgestack_core.domain.base import Record

THRESHOLDS = (1, 0.999, 0.995, *(n / 100 for n in (*range(99, 90, -1), *range(90, 50, -5))))
RISK = 0.05
_ALTERNATIVES = (0.05, 0.25, 0.5, 0.75)
"""The true rates that the mixture bets on, as parts of the bound."""
MIN_AUDIT = 0.1
PROMISING = 0.6
"""Error rates below this part of their bounds are likely to be certified in time."""
DRIFT, ALARM = 2.5, 4
"""The CUSUM looks for a rate this many times its bound, and stops the screen at this log likelihood ratio."""
_ANY = ""


class Bounds(NamedTuple):
    max_disagreement: float
    max_missed: float
    guarded: Sequence[str]
    """The classes of which only `max_missed` may be lost."""


class Check(NamedTuple):
    """A random trace that both models answered."""

    probability: float
    """The screen's, or 0 if it gave an answer that it may never decide."""
    truth: str
    """The class of the strong model's answer."""
    agrees: bool


class Evidence(Record):
    checked: dict[str, int] = {}
    """By the strong model's class."""
    decided: list[int] = [0] * len(THRESHOLDS)
    """How many of them the screen would have decided, at each threshold."""
    wrong: dict[str, list[int]] = {}
    certified: int = 0
    """How many of the thresholds, from the top."""
    alarms: dict[str, float] = {}

    @property
    def total(self) -> int:
        return sum(self.checked.values())

    @property
    def threshold(self) -> float | None:
        """None while the screen is to decide nothing."""
        return THRESHOLDS[self.certified - 1] if self._decided_at(self.certified) else None

    @property
    def decided_share(self) -> float:
        """Of the traces that are not audited."""
        return self._decided_at(self.certified) / max(self.total, 1)

    def audit_share(self, bounds: Bounds) -> float:
        """The share of traces to give both models. It stays high while more evidence would let the screen do more."""
        if self.threshold is None:
            return 1
        levels = range(self.certified, len(THRESHOLDS))
        likely = sum(all(k <= PROMISING * bound * n for k, n, bound in self._errors(each, bounds)) for each in levels)
        return max(1 - self._decided_at(self.certified) / self._decided_at(self.certified + likely), MIN_AUDIT)

    def add(self, check: Check, bounds: Bounds) -> bool:
        """Says whether the bounds still seem to hold."""
        if (threshold := self.threshold) is not None:
            is_error = not check.agrees and check.probability >= threshold
            self._watch(_ANY, is_error, bounds.max_disagreement)
            if check.truth in bounds.guarded:
                self._watch(check.truth, is_error, bounds.max_missed)
        self.checked[check.truth] = self.checked.get(check.truth, 0) + 1
        for level in (level for level, each in enumerate(THRESHOLDS) if check.probability >= each):
            self.decided[level] += 1
            if not check.agrees:
                self.wrong.setdefault(check.truth, [0] * len(THRESHOLDS))[level] += 1
        while self.certified < len(THRESHOLDS) and all(
            _is_below(*each) for each in self._errors(self.certified, bounds)
        ):
            self.certified += 1
        return max(self.alarms.values(), default=0) < ALARM

    def _watch(self, name: str, is_error: bool, bound: float) -> None:
        worse = min(DRIFT * bound, (1 + bound) / 2)
        self.alarms[name] = max(self.alarms.get(name, 0) + _log_ratio(int(is_error), 1, worse, bound), 0)

    def _decided_at(self, certified: int) -> int:
        return self.decided[certified - 1] if certified else 0

    def _errors(self, level: int, bounds: Bounds) -> Iterable[tuple[int, int, float]]:
        """For each bound: the errors, the traces that they are among, and the bound."""
        yield sum(each[level] for each in self.wrong.values()), self.total, bounds.max_disagreement
        for name in bounds.guarded:
            yield self.wrong[name][level] if name in self.wrong else 0, self.checked.get(name, 0), bounds.max_missed


def _is_below(errors: int, trials: int, bound: float) -> bool:
    ratios = (math.exp(min(_log_ratio(errors, trials, part * bound, bound), 50)) for part in _ALTERNATIVES)
    return sum(ratios) / len(_ALTERNATIVES) >= 1 / RISK


def _log_ratio(errors: int, trials: int, rate: float, bound: float) -> float:
    return errors * math.log(rate / bound) + (trials - errors) * math.log((1 - rate) / (1 - bound))
