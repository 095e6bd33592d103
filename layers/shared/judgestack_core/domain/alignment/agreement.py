"""How well a judge's verdicts agree with people's labels."""

import math
import random
import statistics
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

from judgestack_core.domain.judges.scale import Value
from judgestack_core.domain.judges.verdict_types import VerdictType
from judgestack_core.domain.stats import intervals
from judgestack_core.domain.stats.intervals import Estimate

RESAMPLES = 400
SCORE_STEPS = 24
"""Scores are resampled on a grid that holds scales of 3, 4, 5, 7 and 9 points exactly."""

Cells = Mapping[tuple[Value, Value], float]


class Pair(NamedTuple):
    label: Value
    verdict: Value
    weight: float = 1


def agreement(verdict_type: VerdictType, pairs: Sequence[Pair]) -> Estimate:
    """Unequal weights widen the interval, by Kish's effective sample size."""
    total = math.fsum(pair.weight for pair in pairs)
    share = math.fsum(pair.weight for pair in pairs if verdict_type.agree(pair.label, pair.verdict)) / total
    effective = total**2 / math.fsum(pair.weight**2 for pair in pairs)
    return intervals.proportion(share * effective, effective)._replace(value=share)


def kappa(verdict_type: VerdictType, pairs: Sequence[Pair]) -> float | None:
    """Cohen's kappa; for scores, with quadratic weights. None where everyone only ever gave one answer."""
    cells: dict[tuple[Value, Value], float] = defaultdict(float)
    for label, verdict, weight in pairs:
        cells[label, verdict] += weight
    return _kappa(cells, quadratic=verdict_type.is_numeric)


def _kappa(cells: Cells, *, quadratic: bool) -> float | None:
    total = sum(cells.values())
    if quadratic:
        mean_label, mean_verdict, spread, covariance = _moments(cells)
        by_chance = sum(spread) + (mean_label - mean_verdict) ** 2
        return 2 * covariance / by_chance if by_chance > 1e-15 else None
    labels: dict[Value, float] = defaultdict(float)
    verdicts: dict[Value, float] = defaultdict(float)
    for (label, verdict), weight in cells.items():
        labels[label] += weight / total
        verdicts[verdict] += weight / total
    observed = sum(weight for (label, verdict), weight in cells.items() if label == verdict) / total
    by_chance = sum(share * verdicts[value] for value, share in labels.items())
    return (observed - by_chance) / (1 - by_chance) if by_chance < 1 - 1e-12 else None


def _moments(cells: Cells) -> tuple[float, float, tuple[float, float], float]:
    """The two means, the two variances and the covariance."""
    total = sum(cells.values())
    points = [(float(label), float(verdict), weight / total) for (label, verdict), weight in cells.items()]
    mean_x, mean_y = sum(x * w for x, _, w in points), sum(y * w for _, y, w in points)
    variances = (sum((x - mean_x) ** 2 * w for x, _, w in points), sum((y - mean_y) ** 2 * w for _, y, w in points))
    return mean_x, mean_y, variances, sum((x - mean_x) * (y - mean_y) * w for x, y, w in points)


def kappa_interval(verdict_type: VerdictType, pairs: Sequence[Pair]) -> tuple[float, float]:
    """A Bayesian bootstrap, with half an unseen label in each corner of the table.

    Without that prior, twenty labels that happen to hold one missed case of a rare behavior would put kappa at
    exactly 0, with no doubt about it.
    """
    is_score = verdict_type.is_numeric

    def cell(value: Value) -> Value:
        return round(verdict_type.scale.share_of(float(value)) * SCORE_STEPS) / SCORE_STEPS if is_score else value

    groups: dict[tuple[Value, Value], list[float]] = defaultdict(list)
    for label, verdict, weight in pairs:
        groups[cell(label), cell(verdict)].append(weight)
    # A cell's weight is drawn as one gamma variate, with the mean and variance of its labels' weights together.
    shapes = [
        (key, sum(each) ** 2 / sum(w * w for w in each), sum(w * w for w in each) / sum(each))
        for key, each in groups.items()
    ]
    answers: list[Value] = [0.0, 1.0] if is_score else sorted({value for key in groups for value in key}, key=str)
    if len(answers) == 1:
        answers.append("\0another")
    for answer, other in zip(answers, [*answers[1:], answers[0]], strict=True):
        shapes += [((answer, answer), 1 / len(answers), 1.0), ((answer, other), 1 / len(answers), 1.0)]
    generator, draws = random.Random(0), []
    for _ in range(RESAMPLES):
        cells: dict[tuple[Value, Value], float] = defaultdict(float)
        for key, shape, scale in shapes:
            cells[key] += generator.gammavariate(shape, scale)
        draws.append(_kappa(cells, quadratic=is_score) or 0.0)
    cuts = statistics.quantiles(draws, n=40)
    point = kappa(verdict_type, pairs)
    return (cuts[0], cuts[-1]) if point is None else (min(cuts[0], point), max(cuts[-1], point))


class ScoreFit(NamedTuple):
    pearson: float | None
    spearman: float | None
    rmse: float


def score_fit(pairs: Sequence[Pair]) -> ScoreFit:
    labels, verdicts = [float(pair.label) for pair in pairs], [float(pair.verdict) for pair in pairs]
    weights = [pair.weight for pair in pairs]
    squared_errors = [(label - verdict) ** 2 for label, verdict in zip(labels, verdicts, strict=True)]
    return ScoreFit(
        pearson=_correlation(labels, verdicts, weights),
        spearman=_correlation(_ranks(labels, weights), _ranks(verdicts, weights), weights),
        rmse=math.sqrt(statistics.fmean(squared_errors, weights)),
    )


def _correlation(xs: Sequence[float], ys: Sequence[float], weights: Sequence[float]) -> float | None:
    if len(set(xs)) < 2 or len(set(ys)) < 2:
        return None
    cells: dict[tuple[Value, Value], float] = defaultdict(float)
    for x, y, weight in zip(xs, ys, weights, strict=True):
        cells[x, y] += weight
    _, _, (variance_x, variance_y), covariance = _moments(cells)
    spread = math.sqrt(variance_x * variance_y)
    return max(-1.0, min(1.0, covariance / spread)) if spread else None


def _ranks(values: Sequence[float], weights: Sequence[float]) -> list[float]:
    """Each value's rank is the weight below it and half of the weight equal to it."""
    mass: dict[float, float] = defaultdict(float)
    for value, weight in zip(values, weights, strict=True):
        mass[value] += weight
    ranks, below = {}, 0.0
    for value in sorted(mass):
        ranks[value] = below + mass[value] / 2
        below += mass[value]
    return [ranks[value] for value in values]


def confusion(verdict_type: VerdictType, pairs: Sequence[Pair]) -> dict[str, dict[str, int]]:
    """Plain counts, by people's answer and then the judge's."""
    matrix: dict[str, Counter[str]] = defaultdict(Counter)
    for label, verdict, _ in pairs:
        matrix[verdict_type.scale.class_of(label)][verdict_type.scale.class_of(verdict)] += 1
    return {answer: dict(row) for answer, row in sorted(matrix.items())}


def between_people(verdict_type: VerdictType, labelled: Sequence[Sequence[Value]]) -> float | None:
    """On traces that several people labelled, the average share of their pairs that agree."""
    shares = [
        statistics.fmean(verdict_type.agree(one, other) for one, other in combinations(values, 2))
        for values in labelled
        if len(values) > 1
    ]
    return statistics.fmean(shares) if shares else None
