"""Confidence intervals and tests, in plain Python so that the layer needs no SciPy."""

import math
from collections.abc import Sequence
from functools import lru_cache
from statistics import NormalDist
from typing import NamedTuple

TAIL = 0.025
"""Each side of a 95% interval."""
_NORMAL = NormalDist()


class Estimate(NamedTuple):
    value: float
    low: float
    high: float

    def scaled(self, low: float, high: float) -> Estimate:
        return Estimate(*(low + share * (high - low) for share in self))

    def rounded(self) -> Estimate:
        """For a mean score. Scores are counted in billionths, so further digits would be noise."""
        return self._replace(value=round(self.value, 7))


def beta_cdf(x: float, a: float, b: float) -> float:
    """The regularized incomplete beta function, by its continued fraction (DLMF 8.17.22)."""
    if x <= 0 or x >= 1:
        return float(x >= 1)
    if x > (a + 1) / (a + b + 2):
        return 1 - beta_cdf(1 - x, b, a)
    fraction, upper, lower = 1.0, 1.0, 0.0
    for step in range(1, 20_000):
        m = step // 2
        term = (-(a + m) * (a + b + m) if step % 2 else m * (b - m)) * x / ((a + step - 1) * (a + step))
        lower = 1 / ((1 + term * lower) or 1e-300)
        upper = (1 + term / upper) or 1e-300
        fraction *= upper * lower
        if abs(upper * lower - 1) < 1e-12:
            break
    return math.exp(a * math.log(x) + b * math.log1p(-x) - _log_beta(a, b)) / a / fraction


def _log_beta(a: float, b: float) -> float:
    return math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)


@lru_cache(maxsize=4096)
def beta_quantile(probability: float, a: float, b: float) -> float:
    """Newton's method, falling back on bisection whenever a step leaves the bracket."""
    low, high, x = 0.0, 1.0, _near_quantile(probability, a, b)
    for _ in range(100):
        excess = beta_cdf(x, a, b) - probability
        low, high = (low, x) if excess > 0 else (x, high)
        if abs(excess) < 1e-10 or high - low < 1e-13:
            break
        density = math.exp((a - 1) * math.log(x) + (b - 1) * math.log1p(-x) - _log_beta(a, b))
        step = x - excess / density if density else low
        if abs(excess) < 1e-7 and low < step < high:  # Each step doubles the digits that are right.
            return step
        x = step if low < step < high else (low + high) / 2
    return x


def _near_quantile(probability: float, a: float, b: float) -> float:
    """A first guess, by Abramowitz and Stegun's 26.5.22."""
    if min(a, b) < 1:
        return min(max(a / (a + b), 1e-9), 1 - 1e-9)
    z, first, second = -_NORMAL.inv_cdf(probability), 1 / (2 * a - 1), 1 / (2 * b - 1)
    shape, size = (z * z - 3) / 6, 2 / (first + second)
    spread = z * math.sqrt(size + shape) / size - (second - first) * (shape + 5 / 6 - 2 / (3 * size))
    return min(max(a / (a + b * math.exp(2 * spread)), 1e-12), 1 - 1e-12)


def proportion(successes: float, trials: float) -> Estimate:
    """Clopper and Pearson's interval. It keeps its coverage near 0 and 1, where the normal one does not."""
    failures = trials - successes
    low = beta_quantile(TAIL, successes, failures + 1) if successes > 1e-9 else 0.0
    high = beta_quantile(1 - TAIL, successes + 1, failures) if failures > 1e-9 else 1.0
    return Estimate(successes / trials, low, high)


def as_trials(count: float, total: float, squares: float) -> tuple[float, float]:
    """Values in 0..1 as the successes and trials of a proportion with the same mean and about the same variance.

    Half a made-up value at each end keeps a few equal scores from passing for certainty.
    """
    padded_mean = (total + 0.5) / (count + 1)
    variance = (squares + 0.5) / (count + 1) - padded_mean**2
    trials = count * max(1.0, padded_mean * (1 - padded_mean) / variance)
    return min(max(total / count, 0.0), 1.0) * trials, trials


def mean(count: int, total: float, squares: float) -> Estimate:
    return proportion(*as_trials(count, total, squares))


def stratified(strata: Sequence[tuple[float, Estimate]]) -> Estimate:
    """A weighted sum of independent estimates, its interval by MOVER (Zou and Donner, 2008)."""
    value = sum(weight * part.value for weight, part in strata)
    below = math.hypot(*(weight * (part.value - part.low) for weight, part in strata))
    above = math.hypot(*(weight * (part.high - part.value) for weight, part in strata))
    return Estimate(value, max(value - below, 0.0), min(value + above, 1.0))


def difference(before: tuple[float, float], after: tuple[float, float]) -> Estimate:
    """The change between two proportions, each as successes and trials, with Newcombe's interval."""
    old, new = _wilson(*before), _wilson(*after)
    change = new.value - old.value
    below = math.hypot(new.value - new.low, old.high - old.value)
    return Estimate(change, change - below, change + math.hypot(new.high - new.value, old.value - old.low))


def _wilson(successes: float, trials: float) -> Estimate:
    z = _NORMAL.inv_cdf(1 - TAIL)
    middle = (successes + z * z / 2) / (trials + z * z)
    half = z * math.sqrt(successes * (trials - successes) / trials + z * z / 4) / (trials + z * z)
    return Estimate(successes / trials, middle - half, middle + half)


def log_chance_of_at_least(count: float, drawn: float, successes: float, trials: float) -> float:
    """The log of the hypergeometric upper tail, which is Fisher's exact test, extended to fractional counts."""

    def log_ways(whole: float, part: float) -> float:
        return math.lgamma(whole + 1) - math.lgamma(part + 1) - math.lgamma(whole - part + 1)

    most = min(drawn, successes)
    count = min(count, most)
    first = log_ways(successes, count) + log_ways(trials - successes, drawn - count) - log_ways(trials, drawn)
    total = term = 1.0
    while count + 1 <= most + 1e-9 and term > total * 1e-12:
        term *= (successes - count) * (drawn - count) / ((count + 1) * (trials - successes - drawn + count + 1))
        total, count = total + term, count + 1
    return min(first + math.log(total), 0.0)


def chance_of_at_most(successes: float, trials: float, rate: float) -> float:
    """The binomial distribution function, extended to fractional counts."""
    return 1.0 if successes >= trials else beta_cdf(1 - rate, trials - successes, successes + 1)


def paired_difference(changes: Sequence[float]) -> Estimate:
    """The mean of changes from -1 to 1, with Agresti and Min's interval, which adds half a pair to each corner."""
    count = len(changes) + 2
    middle = sum(changes) / count
    half = _NORMAL.inv_cdf(1 - TAIL) * math.sqrt(((sum(each**2 for each in changes) + 1) / count - middle**2) / count)
    return Estimate(sum(changes) / len(changes), max(middle - half, -1), min(middle + half, 1))


def paired_p_value(only_first_right: int, only_second_right: int) -> float:
    """McNemar's exact test, two-sided."""
    smaller, flips = min(only_first_right, only_second_right), only_first_right + only_second_right
    return min(1.0, 2 * chance_of_at_most(smaller, flips, 0.5))
