"""What an alert on a rate sees: its window as a whole or value by value, and where the figure moved."""

from typing import NamedTuple

from judgestack_core import telemetry
from judgestack_core.domain.evaluation.evaluation import Evaluation
from judgestack_core.domain.judges.judge import Judge
from judgestack_core.domain.judges.verdict_types import COVERAGE
from judgestack_core.domain.monitoring.alert import MAX_EXAMPLES, Alert, Cause
from judgestack_core.domain.monitoring.conditions import WindowCondition
from judgestack_core.domain.paging import Window
from judgestack_core.domain.stats.tally import Sample, Totals
from judgestack_core.domain.times import CLOCK_SKEW, parse_duration
from judgestack_core.domain.traces.dimensions import Where
from judgestack_core.services.context import Context
from judgestack_core.services.results import changes
from judgestack_core.services.results.lineage import Lineage
from judgestack_core.services.results.totals import Counting, resolution_for
from judgestack_core.services.traces.slices import Slice

MIN_TO_RECOVER = 5


class Reading(NamedTuple):
    totals: Totals
    samples: list[Sample]
    """Over the window, and over twice its length. For spans, also over the window's traces."""


class AlertWindow:
    def __init__(self, context: Context, alert: Alert, judge: Judge, condition: WindowCondition, not_before: float):
        self._context, self._alert, self._judge, self._condition = context, alert, judge, condition
        seconds = parse_duration(alert.window or "")
        resolution = resolution_for(2 * seconds)
        self._since, earlier = (
            int(max(context.now - length, not_before)) // resolution * resolution for length in (seconds, 2 * seconds)
        )
        counting = Counting(context, judge, Slice(context, alert.where))
        longer = counting.since(earlier, resolution, alert.group_by)
        recent = (totals for start, totals in longer.by_time.items() if start >= self._since)
        self.whole = self._reading(Totals.of_all(judge.spec.scale, recent), longer.whole)
        groups = counting.since(self._since, resolution, alert.group_by).groups if longer.groups else {}
        readings = {code: self._reading(each, longer.groups.get(code, each)) for code, each in groups.items()}
        self.groups = {code: each for code, each in readings.items() if each.samples[0].verdicts}

    def _reading(self, window: Totals, longer: Totals) -> Reading:
        metric = self._condition.metric
        by_trace = [window.sample_of_traces(metric)] if window.design_effect > 1 else []
        return Reading(window, [window.sample(metric), longer.sample(metric), *by_trace])

    def is_met(self, reading: Reading) -> bool:
        return self._condition.holds(reading.samples[0].value(self._condition.metric))

    def is_mended(self, reading: Reading) -> bool:
        return reading.samples[0].verdicts >= MIN_TO_RECOVER and not self.is_met(reading)

    def broken_groups(self) -> list[int]:
        """The surest first."""
        condition, groups = self._condition, self.groups
        broken = [code for code, each in groups.items() if condition.surely_holds(each.samples, len(groups))]
        return sorted(broken, key=lambda code: condition.doubt(groups[code].samples))

    def examples(self, where: Where) -> list[str]:
        context, judge = self._context, self._judge
        lineage, chosen, current = Lineage(context, judge), Slice(context, where), judge.spec.verdict_type.current

        def shows_it(row: Evaluation) -> bool:
            answer = row.current_answer
            is_counted = answer and lineage.is_alike(row.judge_version) and chosen.holds(row.dimensions)
            return bool(answer and is_counted and self._condition.is_example(current(answer.value)))

        rows = context.store.evaluations.page(judge.id, Window(MAX_EXAMPLES, since=self._since), shows_it).items
        return [row.trace_id or "" for row in rows]

    def cause(self, where: Where) -> Cause | None:
        """The top finding towards the condition, between the window and the week before it."""
        context, metric = self._context, self._condition.metric
        if metric == COVERAGE or context.store.slices.is_empty(self._judge.id):
            return None
        sides = changes.periods(self._since, context.now + CLOCK_SKEW, where)
        try:
            findings = changes.compare(context, self._judge, Slice(context, where), *sides, metric).report.findings
        except Exception as error:  # The message matters more than its explanation.
            telemetry.log_crash(error)
            return None
        for finding in findings:
            before, after = (metric.value_at(side.mean) for side in finding.contrast[:2])
            if (after < before) == self._condition.symbol.startswith("<"):
                return Cause(where=finding.only_after | finding.where, before=before, after=after)
        return None
