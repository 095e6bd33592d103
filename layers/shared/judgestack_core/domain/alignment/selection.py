"""Other readings of a judge's labels, which show whether its trust is owed only to how they were picked."""

from collections import Counter
from collections.abc import Mapping, Sequence

from judgestack_core.domain.alignment import agreement, status
from judgestack_core.domain.alignment.agreement import Pair
from judgestack_core.domain.judges.verdict_types import VerdictType

MIN_SKEW = 1.5


def less_flattering(
    verdict_type: VerdictType, pairs: Sequence[Pair], drawn: Sequence[Pair], live: Mapping[str, int]
) -> tuple[Sequence[Pair], str] | None:
    """The reading that denies trust, with its name, if one does. `live` counts the live verdicts by class.

    People tend to label what the judge has flagged, and so never meet the failures that it misses.
    """

    def status_on(reading: Sequence[Pair]) -> str:
        return status.decide(verdict_type, reading, agreement.kappa_interval(verdict_type, reading))[0]

    if len(drawn) == len(pairs):
        return None
    if drawn and status_on(drawn) == "noisy":
        return drawn, "on the drawn labels alone"
    reweighted = _as_live(verdict_type, pairs, live)
    if reweighted and status_on(reweighted) != "trusted":
        return reweighted, "with the labels weighted to its live verdicts' shares"
    return None


def _as_live(verdict_type: VerdictType, pairs: Sequence[Pair], live: Mapping[str, int]) -> list[Pair]:
    """Empty if each verdict is labelled about as often as it is given."""
    class_of = verdict_type.scale.class_of
    labelled = Counter(class_of(pair.verdict) for pair in pairs)
    weights = {name: max(live.get(name, 0) / count, 1) for name, count in labelled.items()}
    if max(weights.values()) < MIN_SKEW * min(weights.values()):
        return []
    mean = sum(weights[name] * count for name, count in labelled.items()) / len(pairs)
    return [Pair(label, verdict, weights[class_of(verdict)] / mean) for label, verdict, _ in pairs]
