"""Searches the slices for those that explain a change.

The dimensions whose mix has shifted become strata, so that every test compares like with like. A slice is a finding
if it changed, and changed more than the rest. Its verdicts are then set aside before the search goes on, so that the
slices which merely overlap it have nothing left to show. All tests share one allowance of false findings.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Literal, NamedTuple

from judgestack_core.domain.stats.contrast import Contrast, Shift
from judgestack_core.domain.traces.dimensions import BUILT_IN, NONE, OTHER, Where

FALSE_SLICE, FALSE_NARROWING, FALSE_NEWCOMER = 0.035, 0.005, 0.01
"""The chance of any false finding of each kind. They add up to 5%."""
FALSE_OVERALL = 0.01
MAX_FINDINGS = 5
LEADS = 3
"""How many of the best slices are searched for a narrower one inside them."""
NEAR_MISS = 3
"""How far from significant, in log odds, such a slice may be."""
MIN_Z = 2
CLEAR_Z = 3
MIN_NEWCOMER = 10
VERDICTS_FOR_A_STRATUM = 5
WHOLE = ""
"""The key under which a table has all of its verdicts together."""

Explanation = Literal["no_data", "unchanged", "mix", "everywhere", "slices"]
Table = Mapping[str, Mapping[int, Contrast]]
"""A contrast for each value of each dimension."""


class Cut(NamedTuple):
    """Which verdicts to compare, and within which strata."""

    within: Where = {}
    excluding: tuple[Where, ...] = ()
    strata: tuple[str, ...] = ()
    only_after: Where = {}
    """A value that is new. It is compared with everything that came before."""


Measure = Callable[[Cut], Table]


class Finding(NamedTuple):
    where: Where
    contrast: Contrast
    log_p: float
    log_threshold: float
    only_after: Where = {}

    @property
    def strength(self) -> float:
        """Above 0 if it is significant, allowing for all that was searched."""
        return self.log_threshold - self.log_p


class MixShift(NamedTuple):
    """The value of a dimension whose share of the verdicts moved the most."""

    key: str
    code: int
    before: float
    after: float


class Report(NamedTuple):
    explanation: Explanation
    overall: Contrast | None
    like_for_like: Contrast | None
    """The same verdicts, compared within strata."""
    findings: list[Finding]
    mix: list[MixShift]


def explain(measure: Measure, searches: int = 1) -> Report:
    """`searches` is the number of figures that this one was chosen from."""
    plain = measure(Cut())
    overall = plain.get(WHOLE, {}).get(NONE)
    if overall is None or not overall.has_both_sides:
        return Report("no_data", overall, None, [], [])
    strata = _strata(plain, overall)
    cut = Cut(strata=strata)
    table = measure(cut) if strata else plain
    adjusted, findings = table[WHOLE][NONE], _search(measure, cut, table, FALSE_SLICE / searches)
    if newcomer := _newcomer(plain, overall):
        allowance = FALSE_NEWCOMER / searches / 2
        if any(plain[key][code].after.verdicts < overall.after.verdicts for key, code in newcomer.items()):
            own = _of_newcomer(measure, cut, newcomer, allowance)
        else:  # It has all of the later verdicts, which have just been searched.
            own = [] if findings else [Finding({}, adjusted, adjusted.log_p, math.log(allowance), newcomer)]
        if own and own[0].strength > 0 and own[0].log_p <= min([adjusted.log_p, *(each.log_p for each in findings)]):
            findings = own
    # A later finding was tested without the verdicts of the earlier ones. It is reported with them.
    for number, each in enumerate(findings[1:], 1):
        whole = measure(Cut(within=each.where, only_after=each.only_after))[WHOLE][NONE]
        findings[number] = each._replace(contrast=whole)
    shifted = [key for key in strata if _mix_z(plain[key], overall) > CLEAR_Z]
    mix = [_largest_shift(key, plain[key], overall) for key in shifted]
    explanation = "slices" if findings else _without_findings(overall, adjusted, mix, FALSE_OVERALL / searches)
    rollout = next((each for each in mix if each.key == "release"), None)
    if explanation == "mix" and rollout:
        # A rollout that began in the earlier period moves the mix too. It is to blame if the other strata are not.
        own = _of_newcomer(measure, cut, {rollout.key: rollout.code}, FALSE_NEWCOMER / searches)
        if own[0].strength > 0:
            return Report("slices", overall, adjusted, own, mix)
        mix.sort(key=lambda each: each is rollout)
    return Report(explanation, overall, adjusted, findings, mix)


def _without_findings(overall: Contrast, adjusted: Contrast, mix: list[MixShift], allowance: float) -> Explanation:
    if adjusted.log_p < math.log(allowance):
        return "everywhere"
    if overall.log_p >= math.log(allowance):
        return "unchanged"
    return "mix" if mix and adjusted.shift.change / overall.shift.change < 0.5 else "everywhere"


def _search(measure: Measure, cut: Cut, table: Table, allowance: float) -> list[Finding]:
    findings: list[Finding] = []
    while len(findings) < MAX_FINDINGS and (best := _best(measure, cut, table, allowance)):
        findings.append(best)
        cut = cut._replace(excluding=(*cut.excluding, best.where))
        table = measure(cut)
    return findings


def _best(measure: Measure, cut: Cut, table: Table, allowance: float) -> Finding | None:
    singles = sorted(_candidates(table, {}, allowance), key=lambda each: -each[0].strength)
    accepted = [each for each, rest in singles if each.strength > 0 and _stands_out(each, rest)]
    for lead, _ in singles[:LEADS]:
        if lead.strength > -NEAR_MISS:
            share = math.exp(lead.log_threshold) * FALSE_NARROWING / FALSE_SLICE
            for each, rest in _candidates(measure(cut._replace(within=lead.where)), lead.where, share):
                is_narrower = _is_beyond(each, rest, math.exp(each.log_threshold - lead.log_threshold) * FALSE_SLICE)
                accepted += [each] if each.strength > 0 and is_narrower else []
    return max(accepted, key=lambda each: each.strength, default=None)


def _candidates(table: Table, within: Where, allowance: float) -> Iterator[tuple[Finding, Shift]]:
    """Each slice that may have changed, with the shift in the rest of its dimension.

    Every dimension gets an equal part of the allowance, so that one with many values does not drown the others.
    """
    compared = {key: [each for each in values.items() if each[1].shift.weight] for key, values in table.items()}
    compared = {key: values for key, values in compared.items() if key not in within and len(values) > 1}
    for key, values in compared.items():
        total = Shift(*map(sum, zip(*(contrast.shift for _, contrast in values), strict=True)))
        log_threshold = math.log(allowance / len(compared) / len(values))
        for code, contrast in values:
            if abs(contrast.shift.z) > MIN_Z:
                finding = Finding(within | {key: code}, contrast, contrast.log_p, log_threshold)
                yield finding, total.without(contrast.shift)


def _stands_out(finding: Finding, rest: Shift) -> bool:
    """It takes less evidence where the rest did not move at all."""
    has_rest_moved = rest.z * math.copysign(1, finding.contrast.shift.z) > MIN_Z
    return _is_beyond(finding, rest, math.exp(finding.log_threshold) if has_rest_moved else FALSE_OVERALL)


def _is_beyond(finding: Finding, rest: Shift, allowance: float) -> bool:
    return math.erfc(finding.contrast.shift.z_beyond(rest) / math.sqrt(2)) / 2 < allowance


def _strata(plain: Table, overall: Contrast) -> tuple[str, ...]:
    """The dimensions whose mix has shifted, the clearest first, for as long as there are verdicts enough."""
    shifts = {key: _mix_z(values, overall) for key, values in plain.items() if not _is_replaced(values, overall)}
    strata: list[str] = []
    room = min(overall.before.verdicts, overall.after.verdicts) / VERDICTS_FOR_A_STRATUM
    for key in sorted(shifts, key=lambda key: -shifts[key]):
        if shifts[key] > MIN_Z and (not strata or len(plain[key]) <= room):
            strata.append(key)
            room /= len(plain[key])
    return tuple(strata)


def _mix_z(values: Mapping[int, Contrast], overall: Contrast) -> float:
    """Pearson's test that the values have the same shares on both sides, as a z by Wilson and Hilferty's formula."""
    share = overall.after.verdicts / (overall.before.verdicts + overall.after.verdicts)
    counts = [(each.after.verdicts, each.before.verdicts + each.after.verdicts) for each in values.values()]
    if len(counts) < 2:
        return 0
    squares = sum((after - both * share) ** 2 / (both * share * (1 - share)) for after, both in counts)
    spread = 2 / (9 * (len(counts) - 1))
    return (math.cbrt(squares / (len(counts) - 1)) - 1 + spread) / math.sqrt(spread)


def _is_replaced(values: Mapping[int, Contrast], overall: Contrast) -> bool:
    """Whether the two sides have little in common, as when a version number changes. It then cannot be a stratum."""
    old, new = overall.before.verdicts, overall.after.verdicts
    return sum(min(each.before.verdicts / old, each.after.verdicts / new) for each in values.values()) < 0.1


def _largest_shift(key: str, values: Mapping[int, Contrast], overall: Contrast) -> MixShift:
    old, new = overall.before.verdicts, overall.after.verdicts
    shifts = (
        MixShift(key, code, each.before.verdicts / old, each.after.verdicts / new) for code, each in values.items()
    )
    return max(shifts, key=lambda each: each.after - each.before)


def _newcomer(plain: Table, overall: Contrast) -> Where | None:
    """The commonest release, model or the like that was not there before. A new customer is only a change of mix."""
    counts = {
        (key, code): each.after.verdicts
        for key, values in plain.items()
        if key in BUILT_IN or _is_replaced(values, overall)
        for code, each in values.items()
        if code not in (NONE, OTHER) and each.before.verdicts < MIN_NEWCOMER <= each.after.verdicts
        if each.before.verdicts / overall.before.verdicts < each.after.verdicts / overall.after.verdicts / 10
    }
    return dict([max(counts, key=counts.__getitem__)]) if counts else None


def _of_newcomer(measure: Measure, cut: Cut, newcomer: Where, allowance: float) -> list[Finding]:
    """The slices that changed among its verdicts, or else all of them as one."""
    cut = Cut(strata=tuple(key for key in cut.strata if key not in newcomer), only_after=newcomer)
    table = measure(cut)
    whole = table[WHOLE][NONE]
    found = _search(measure, cut, table, allowance) or [Finding({}, whole, whole.log_p, math.log(allowance))]
    return [each._replace(only_after=newcomer) for each in found]
