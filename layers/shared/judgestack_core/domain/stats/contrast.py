"""One figure before and after, and the evidence that it changed."""

import math
from typing import NamedTuple

from judgestack_core.domain.stats import intervals
from judgestack_core.domain.stats.intervals import Estimate


class Moments(NamedTuple):
    """Verdicts as values from 0 to 1. For a rate, each is 0 or 1."""

    verdicts: float
    total: float
    squares: float

    @property
    def mean(self) -> float:
        return self.total / self.verdicts

    def as_trials(self, *, is_rate: bool) -> tuple[float, float]:
        if is_rate:
            return self.total, self.verdicts
        return intervals.as_trials(self.verdicts, self.total, self.squares)


class Shift(NamedTuple):
    """The sums of Mantel and Haenszel's test. They are taken within strata, so a change of mix adds nothing."""

    excess: float
    """How much higher the total after is than it would be with no change."""
    variance: float
    weight: float
    spread: float
    """The variance that the two sides really have, where `variance` is what they would have with no change."""

    @property
    def change(self) -> float:
        return self.excess / self.weight if self.weight else 0

    @property
    def z(self) -> float:
        return self.excess / math.sqrt(self.variance) if self.variance > 1e-12 else 0

    def without(self, part: Shift) -> Shift:
        left = (max(whole - taken, 0) for whole, taken in zip(self[1:], part[1:], strict=True))
        return Shift(self.excess - part.excess, *left)

    def z_beyond(self, rest: Shift) -> float:
        """By how many standard errors this went further than the rest did, in its own direction."""
        if min(self.weight, rest.weight) < 1e-6 or not self.z:
            return 0
        # A quarter keeps a few equal verdicts from passing for certainty.
        error = math.sqrt(sum((max(each.variance, each.spread) + 0.25) / each.weight**2 for each in (self, rest)))
        return math.copysign(1, self.excess) * (self.change - rest.change) / error


class Contrast(NamedTuple):
    before: Moments
    after: Moments
    shift: Shift
    design_effect: float
    """How many verdicts are worth one. All the sums have been divided by it."""

    @property
    def has_both_sides(self) -> bool:
        return self.before.verdicts > 0 and self.after.verdicts > 0

    def difference(self, *, is_rate: bool) -> Estimate:
        return intervals.difference(*(side.as_trials(is_rate=is_rate) for side in (self.before, self.after)))

    @property
    def log_p(self) -> float:
        """Twice Fisher's one-sided p-value, as its log.

        With strata or scores, it is that of the plain table with the same margins and the same z. A normal
        approximation would find changes in the small slices of a rare failure that are not there.
        """
        count, drawn = self.before.verdicts + self.after.verdicts, self.after.verdicts
        if not self.shift.z or count < 2:
            return 0
        successes = self.before.total + self.after.total
        successes = min(max(successes if self.shift.z > 0 else count - successes, 0), count)
        variance = drawn * (count - drawn) * successes * (count - successes) / (count * count * (count - 1))
        observed = drawn * successes / count + abs(self.shift.z) * math.sqrt(variance)
        return min(math.log(2) + intervals.log_chance_of_at_least(round(observed, 6), drawn, successes, count), 0)
