"""Whether a continuous judge's numbers can be taken at face value just now."""

from collections import Counter
from collections.abc import Callable
from functools import cached_property
from itertools import pairwise

from judgestack_core.api.alerts import HealthReport
from judgestack_core.api.stats import HealthCause, JudgeHealth
from judgestack_core.domain.judges.judge import Judge, JudgeSpec
from judgestack_core.domain.stats import intervals
from judgestack_core.domain.stats.tally import QUEUEING, Series, Totals
from judgestack_core.domain.times import CLOCK_SKEW, DAY, HOUR, MINUTE
from judgestack_core.services.context import Context
from judgestack_core.services.results.lineage import Lineage
from judgestack_core.services.traces.refusals import EVALUATION_REFUSED

LATEST = 15 * MINUTE
USUAL = 8 * DAY
"""Long enough to hold the same time last week."""
MIN_FAULTS = 3
FAILING_SHARE = 0.2
CRASHING_SHARE = 0.05
BLANK_SHARE = 0.1
REFUSED_SHARE = 0.01
MIN_SKIPS = 10
MIN_RISE = 0.25
MIN_MISSED_TRACES = 10
BY_CHANCE = 0.001

_UNREADABLE = (
    "text_cut",
    "text_redacted",
    "text_not_recorded",
    "trace_too_large",
    "prompt_too_large",
    "unreadable",
    "trigger_invalid",
)
_NOT_OFFERED = ("sampled_out", "own_call", "not_triggered")

Buckets = list[tuple[int, Series, dict[str, int]]]


def health_reports(context: Context) -> list[HealthReport]:
    """The watch that every continuous judge is under, with or without an alert."""
    return [
        HealthReport(**dict(health_of(context, judge)), judge_id=judge.id, judge_name=judge.spec.name)
        for judge in context.store.judges.continuous()
    ]


def health_of(context: Context, judge: Judge) -> JudgeHealth:
    if judge.continuous_since is None:
        return JudgeHealth(status="idle", detail="the judge runs only on demand")
    return _Checkup(context, judge).result()


class _Checkup:
    """Looks at the last quarter of an hour, and at this hour and the last, each beside the days before."""

    def __init__(self, context: Context, judge: Judge) -> None:
        self._context, self._judge, self._lineage = context, judge, Lineage(context, judge)
        self._now = context.now
        self._since = self._now // HOUR * HOUR - HOUR
        self._recent = self._buckets(HOUR, self._since)
        self._latest = self._buckets(MINUTE, self._now - LATEST) if self._recent else []

    def result(self) -> JudgeHealth:
        checks = (self._crashes, self._faults, self._budget, self._skips, self._blanks, self._refusals, self._silence)
        if found := next(filter(None, (check() for check in checks)), None):
            return found
        if self._totals(self._recent, self._judge.spec.asks_the_same_as).seen:
            return JudgeHealth(status="ok", detail="scoring")
        return JudgeHealth(status="idle", detail="this version has seen no recent traces")

    def _crashes(self) -> JudgeHealth | None:
        for buckets, share in ((self._recent, CRASHING_SHARE), (self._latest, FAILING_SHARE)):
            totals = self._totals(buckets)
            crashed = totals.counters["breakdown:agent_error"]
            if crashed and crashed >= share * totals.runs and crashed >= min(MIN_FAULTS, totals.runs):
                return _failing("agent_errors", f"{crashed:,} of {totals.runs:,} recent runs ended in an error")
        return None

    def _blanks(self) -> JudgeHealth | None:
        for totals in map(self._totals, (self._recent, self._latest)):
            blank = totals.counters["breakdown:blank_answer"]
            if blank >= max(MIN_FAULTS, BLANK_SHARE * totals.runs):
                return _failing("agent_errors", f"{blank:,} of {totals.runs:,} recent runs gave an empty answer")
        return None

    def _faults(self) -> JudgeHealth | None:
        for buckets in (self._recent, self._latest):
            totals = self._totals(buckets, self._judge.spec.asks_the_same_as)
            faults = Counter(totals.by("failed"))
            has_only_failed = bool(faults) and faults.total() == totals.seen and buckets is self._recent
            faults.update({code: n for code, n in totals.by("waiting").items() if code not in QUEUEING})
            faults.update({code: n for code, n in totals.by("skipped").items() if code in _UNREADABLE})
            broken = faults.total()
            if has_only_failed or broken >= max(MIN_FAULTS, FAILING_SHARE * (broken + totals.scored)):
                detail = f"{broken:,} recent traces have no verdict, most because of {faults.most_common(1)[0][0]}"
                return _failing("no_verdicts", detail)
        return None

    def _budget(self) -> JudgeHealth | None:
        budget = self._judge.spec.evaluation_settings.daily_budget_usd
        totals = self._totals(self._recent, lambda spec: spec.evaluation_settings.daily_budget_usd == budget)
        unscored = totals.counters["skipped:over_budget"]
        detail = f"the daily budget left {unscored:,} recent traces unscored"
        return JudgeHealth(status="over_budget", detail=detail) if unscored else None

    def _skips(self) -> JudgeHealth | None:
        """A judge may apply to few traces. What is wrong is that it applies to none, or to far fewer than it did."""
        for buckets in (self._recent, self._latest):
            now = self._totals(buckets, self._selects_alike)
            skipped, offered = _skipped_of(now)
            if skipped < MIN_SKIPS:
                continue
            usual = Totals(now.scale, self._usual.counters - now.counters)
            skipped_before, offered_before = _skipped_of(usual)
            share_before = (skipped_before + 1) / (offered_before + 2)
            is_unusual = intervals.chance_of_at_most(offered - skipped, offered, 1 - share_before) < BY_CHANCE
            cause = next(code for code in now.by("skipped") if code not in _NOT_OFFERED)
            if skipped == offered and (is_unusual if usual.scored else buckets is self._recent):
                return JudgeHealth(status="matching_nothing", detail=f"every recent trace was skipped, most as {cause}")
            has_risen = skipped / offered - share_before >= min(MIN_RISE, (1 - share_before) / 2)
            if offered_before >= MIN_SKIPS and is_unusual and has_risen:
                detail = f"{skipped / offered:.0%} of recent traces were skipped, most as {cause}"
                return _failing("skips_rose", f"{detail}, against {skipped_before / offered_before:.0%} before")
        return None

    def _refusals(self) -> JudgeHealth | None:
        refused = self._context.store.refusals.since(self._since)
        del refused[EVALUATION_REFUSED]  # No trace was lost with it.
        # A request that was too large may have held any number of traces.
        is_large = any(code.startswith(("request_too_large", "too_many")) for code in refused)
        if not refused or not (is_large or refused.total() >= REFUSED_SHARE * self._totals(self._recent).seen):
            return None
        causes = ", ".join(f"{count:,} as {code}" for code, count in refused.most_common())
        return _failing("traces_refused", f"ingest refused recent requests or traces: {causes}")

    def _silence(self) -> JudgeHealth | None:
        """Traffic has stopped if the gap is half as long again as any before, and ten traces were due in it."""
        if self._latest or self._judge.spec.source == "external":
            return None
        earlier = [each for each in self._buckets(HOUR, self._now - USUAL) if each[0] < self._since]
        minutes = self._buckets(MINUTE, self._since) if self._recent else []
        spans = sorted(
            {(start, start + HOUR) for start, *_ in earlier} | {(start, start + MINUTE) for start, *_ in minutes}
        )
        if len(spans) < 3:
            return None
        longest = max(later[0] - before[1] for before, later in pairwise(spans))
        silent, lasted = self._now - spans[-1][1], spans[-1][1] - spans[0][0]
        due = self._totals(earlier + minutes).seen * silent / lasted
        if lasted < LATEST or silent < 1.5 * longest or due < MIN_MISSED_TRACES:
            return None
        length = f"{silent / MINUTE:.0f} minutes" if silent < 2 * HOUR else f"{silent / HOUR:.0f} hours"
        return _failing("traffic_stopped", f"no trace has come for {length}, when about {due:,.0f} were expected")

    @cached_property
    def _usual(self) -> Totals:
        return self._totals(self._buckets(DAY, self._now - USUAL), self._selects_alike)

    def _selects_alike(self, spec: JudgeSpec) -> bool:
        def selection(each: JudgeSpec) -> list[object]:
            settings = each.evaluation_settings
            return [
                settings.filter,
                settings.requires_vars,
                settings.scope,
                settings.after,
                each.declared_variables,
                each.variable_mapping,
            ]

        return selection(spec) == selection(self._judge.spec)

    def _buckets(self, resolution: int, since: float) -> Buckets:
        tallies = self._context.store.tallies
        found = tallies.buckets(self._judge.id, resolution, since // resolution * resolution, self._now + CLOCK_SKEW)
        return [each for each in found if not each[1].replaced]

    def _totals(self, buckets: Buckets, is_wanted: Callable[[JudgeSpec], bool] | None = None) -> Totals:
        versions = {series.version for _, series, _ in buckets}
        if is_wanted:
            versions = {version for version in versions if (spec := self._lineage.spec_of(version)) and is_wanted(spec)}
        totals = Totals(self._judge.spec.scale)
        for _, series, counters in buckets:
            if series.version in versions:
                totals.add(series, counters)
        return totals


def _skipped_of(totals: Totals) -> tuple[int, int]:
    """How many traces were skipped, and of how many."""
    skips = totals.by("skipped")
    not_offered = sum(skips.get(code, 0) for code in _NOT_OFFERED)
    return sum(skips.values()) - not_offered, totals.seen - not_offered


def _failing(cause: HealthCause, detail: str) -> JudgeHealth:
    return JudgeHealth(status="failing", cause=cause, detail=detail)
