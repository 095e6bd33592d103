"""Decides a judge's alignment status. It is trusted only when the lower bounds say so, for each answer too."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from judgestack_core.domain.alignment import agreement
from judgestack_core.domain.alignment.agreement import Pair
from judgestack_core.domain.alignment.summary import AlignmentStatus
from judgestack_core.domain.judges.scale import Value
from judgestack_core.domain.judges.verdict_types import VerdictType
from judgestack_core.domain.stats import intervals
from judgestack_core.domain.stats.intervals import Estimate

MIN_LABELS = 20
MIN_OF_EACH_ANSWER = 10
MIN_ALIGNMENT = 0.7
MIN_KAPPA = 0.4
MIN_RECALL = 0.5
MAX_UNJUDGED = 0.2
MIN_UNJUDGED = 3


class Recall(NamedTuple):
    """How often the judge agrees where people gave one answer."""

    answer: str
    """In the judge's own words."""
    share: Estimate
    labels: int
    misses: int


def recalls(verdict_type: VerdictType, pairs: Sequence[Pair]) -> dict[str, Recall]:
    """By the class of people's answer."""
    class_of = verdict_type.scale.class_of
    by_answer: dict[str, list[Pair]] = defaultdict(list)
    heaviest: dict[str, float] = defaultdict(float)
    for pair in pairs:
        by_answer[class_of(pair.label)].append(pair)
        heaviest[class_of(pair.verdict)] = max(heaviest[class_of(pair.verdict)], pair.weight)
    found = {}
    for name, given in sorted(by_answer.items()):
        hits = [pair.weight for pair in given if verdict_type.agree(pair.label, pair.verdict)]
        misses = [pair.weight for pair in given if not verdict_type.agree(pair.label, pair.verdict)]
        # A miss hides among the judge's other verdicts, where one drawn label may stand for very many traces.
        unseen_miss = max((weight for other, weight in heaviest.items() if other != name), default=1.0)
        low = _lower_bound(hits, [*misses, unseen_miss])
        high = 1 - _lower_bound(misses, [*hits, heaviest.get(name, 1.0)])
        share = Estimate(math.fsum(hits) / math.fsum([*hits, *misses]), low, high)
        found[name] = Recall(verdict_type.group_of(given[0].label), share, len(given), len(misses))
    return found


def _lower_bound(successes: Sequence[float], failures: Sequence[float]) -> float:
    """For weighted counts, each taken as a gamma variate (Fay and Feuer, 1997). With equal weights, Clopper-Pearson."""
    if not successes:
        return 0.0
    (shape, scale), (other_shape, other_scale) = _gamma(successes), _gamma(failures)
    share = intervals.beta_quantile(intervals.TAIL, shape, other_shape)
    return share * scale / (share * scale + (1 - share) * other_scale)


def _gamma(weights: Sequence[float]) -> tuple[float, float]:
    total, squares = math.fsum(weights), math.fsum(weight * weight for weight in weights)
    return total * total / squares, squares / total


def decide(
    verdict_type: VerdictType, pairs: Sequence[Pair], kappa_interval: tuple[float, float]
) -> tuple[AlignmentStatus, str]:
    """A status and its reason."""
    share, by_answer = agreement.agreement(verdict_type, pairs), list(recalls(verdict_type, pairs).values())
    if len(pairs) >= MIN_LABELS and (reason := _why_noisy(share, kappa_interval[1], by_answer, len(pairs))):
        return "noisy", reason
    if reason := _labels_needed(verdict_type, by_answer) or _why_unproven(share, kappa_interval[0], by_answer):
        return "uncalibrated", reason
    return "trusted", (
        f"it agrees with people on {share.value:.0%} of {len(pairs)} labels (lower bound {share.low:.0%}), "
        f"with a kappa of at least {kappa_interval[0]:.2f}"
    )


def why_blind(verdict_type: VerdictType, pairs: Sequence[Pair], unjudged: Sequence[Value]) -> str | None:
    """A judge that fails on bad answers agrees with people on the rest, and catches little."""
    class_of = verdict_type.scale.class_of
    judged, failed = Counter(class_of(pair.label) for pair in pairs), Counter(map(class_of, unjudged))
    for label in unjudged:
        name = class_of(label)
        count, total = failed[name], failed[name] + judged[name]
        if count >= MIN_UNJUDGED and count > MAX_UNJUDGED * total:
            return f"it gave no verdict on {count} of the {total} traces labelled '{verdict_type.group_of(label)}'"
    return None


def _why_noisy(share: Estimate, highest_kappa: float, by_answer: Sequence[Recall], count: int) -> str | None:
    if share.value < MIN_ALIGNMENT - 1e-9:
        return f"it agrees with people on {share.value:.0%} of {count} labels, under the {MIN_ALIGNMENT:.0%} needed"
    if highest_kappa < MIN_KAPPA:
        return f"it does little better than chance: kappa is at most {highest_kappa:.2f}, under the {MIN_KAPPA} needed"
    for each in by_answer:
        if each.share.high < MIN_RECALL or (each.share.value < MIN_RECALL and each.misses >= MIN_OF_EACH_ANSWER):
            return f"it catches {each.share.value:.0%} of what people label '{each.answer}', under the half needed"
    return None


def _labels_needed(verdict_type: VerdictType, by_answer: Sequence[Recall]) -> str | None:
    commonest = sorted(by_answer, key=lambda each: -each.labels)[:2]
    needs = [
        f"{MIN_OF_EACH_ANSWER - each.labels} more labelled '{each.answer}'"
        for each in commonest
        if each.labels < MIN_OF_EACH_ANSWER
    ]
    if len(commonest) < 2:
        unseen = [name for name in map(verdict_type.describe, verdict_type.values) if name != commonest[0].answer]
        needs.append(
            f"{MIN_OF_EACH_ANSWER} labelled " + (f"'{unseen[0]}'" if len(unseen) == 1 else "with another answer")
        )
    return f"it needs {' and '.join(needs)}" if needs else None


def _why_unproven(share: Estimate, lowest_kappa: float, by_answer: Sequence[Recall]) -> str | None:
    if share.low < MIN_ALIGNMENT:
        return f"its agreement may be as low as {share.low:.0%}, under {MIN_ALIGNMENT:.0%}; more labels will settle it"
    if lowest_kappa < MIN_KAPPA:
        return f"its kappa may be as low as {lowest_kappa:.2f}, under {MIN_KAPPA}; label more of each answer"
    for each in by_answer:
        if each.labels >= MIN_OF_EACH_ANSWER and each.share.low < MIN_RECALL:
            caught = f"it may catch as few as {each.share.low:.0%} of the traces that people label '{each.answer}'"
            return f"{caught}; more labels will settle it"
    return None
