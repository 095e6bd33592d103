"""One check of a gate: a judge's verdicts on a file of answers, and the threshold that their rate is held to."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

from judgestack.client import Judgestack
from judgestack.errors import EvaluationError, InvalidRequestError
from judgestack.gate.rows import Rows, as_traces, is_meant_for, lacks_answer
from judgestack_core.api.judges import JudgeView
from judgestack_core.api.verdicts import Verdict
from judgestack_core.domain.alignment.labels import AWAITING
from judgestack_core.domain.alignment.status import MIN_LABELS
from judgestack_core.domain.figures import as_figure
from judgestack_core.domain.judges.judge import JudgeSpec
from judgestack_core.domain.judges.scale import Value
from judgestack_core.domain.judges.verdict_types import COVERAGE
from judgestack_core.domain.monitoring.conditions import WindowCondition, parse_condition
from judgestack_core.domain.stats import intervals
from judgestack_core.domain.stats.intervals import Estimate
from judgestack_core.domain.stats.tally import Totals, counts_of_value
from judgestack_core.errors import Invalid

ALIGNMENT_WAIT_SECONDS = 600


@dataclass
class Check:
    judge: JudgeView
    version: int
    spec: JudgeSpec
    written: str
    condition: WindowCondition
    verdicts: dict[str, Verdict] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)
    unanswered: list[str] = field(default_factory=list)
    filtered: list[str] = field(default_factory=list)

    @property
    def name(self) -> str:
        return f"{self.judge.name} v{self.version}: {self.written}"

    @property
    def meant(self) -> int:
        return len(self.verdicts) + len(self.failures) + len(self.unanswered)

    @property
    def estimate(self) -> Estimate | None:
        """A row with no answer counts as the worst that it could have been."""
        metric = self.condition.metric
        totals = Totals(metric.scale)
        if metric == COVERAGE:
            return intervals.proportion(len(self.verdicts), self.meant) if self.meant else None
        for value in self.values.values():
            totals.counters.update(dict(counts_of_value(value, totals.scale)))
        return totals.estimate(metric)

    @property
    def values(self) -> dict[str, Value]:
        """By row, for those that count in the rate."""
        given = {row_id: each.value for row_id, each in self.verdicts.items() if each.value is not None}
        return given | dict.fromkeys(self.unanswered, self._worst)

    @property
    def wants_more(self) -> bool:
        return self.condition.symbol.startswith(">")

    @property
    def _worst(self) -> Value:
        metric, wants_more = self.condition.metric, self.wants_more
        if metric.counted is None:
            return metric.scale.low if wants_more else metric.scale.high
        return "no answer\0" if wants_more else metric.counted

    def problem(self, max_failed: float) -> str | None:
        estimate = self.estimate
        if not self.meant:
            return "no row meets the judge's filter"
        if estimate is None or len(self.failures) > max_failed * self.meant:
            first = next(iter(self.failures.values()))
            return f"{len(self.failures)} of {self.meant} evaluations failed; the first: {first}"
        if self.condition.holds(estimate.value):
            return None
        unanswered = (
            f"; no answer in {len(self.unanswered)} of {self.meant} rows, such as {min(self.unanswered, default='')!r}"
        )
        return f"{as_figure(estimate.value, 4)} misses {self.written}{unanswered if self.unanswered else ''}"


def prepare(client: Judgestack, judge: JudgeView, version: int | None, written: str, *, allow_noisy: bool) -> Check:
    pinned = version or judge.version
    found = client.judges.versions(judge.id, limit=1, cursor=str(pinned + 1)).items
    if not found or found[0].version != pinned:
        raise Invalid(f"{judge.name!r} has versions 1 to {judge.version}, and no {pinned}")
    if not allow_noisy:
        _refuse_if_noisy(client, judge, pinned)
    spec = found[0].as_spec()
    if spec.source == "external" or spec.evaluation_settings.scope == "span":
        raise Invalid(f"a gate needs a model or a rule that judges whole answers, and {judge.name!r} is not one")
    condition = parse_condition(spec.verdict_type_under(judge.as_spec()), written)
    if not isinstance(condition, WindowCondition):
        raise Invalid(f"a gate needs a rate or a mean, such as pass_rate >= 0.9, not {written!r}")
    is_reworded = spec.prompt != judge.prompt and spec.pass_on != judge.as_spec().pass_on
    if is_reworded and condition.metric.name in ("pass_rate", "fail_rate"):
        raise Invalid(
            f"version {pinned} of {judge.name!r} has another prompt and another pass_on than the latest, so it is not "
            "clear which of its answers passes; write the check with rate(yes) or rate(no)"
        )
    return Check(judge, pinned, spec, written, condition)


def _refuse_if_noisy(client: Judgestack, judge: JudgeView, version: int) -> None:
    """Waits while a change has voided the judge's alignment, since it may be about to turn out noisy."""
    deadline = time.monotonic() + ALIGNMENT_WAIT_SECONDS
    while (found := client.judges.alignment(judge.id)).status == "uncalibrated":
        waiting, unpaid = found.left_out.get(AWAITING, 0), found.left_out.get("over_budget", 0)
        if waiting + unpaid < MIN_LABELS:
            break
        if unpaid or time.monotonic() > deadline:
            raise Invalid(f"{judge.name!r} is being measured: {found.reason}. Wait, or pass --allow-noisy")
        time.sleep(1)
    if found.status == "noisy":
        raise Invalid(f"{judge.name!r} is noisy: {found.reason}. Improve it, or pass --allow-noisy", "noisy_judge")
    if version != judge.version and client.judges.stats(judge.id, "1m", version=version).alignment_status == "noisy":
        raise Invalid(
            f"version {version} of {judge.name!r} is noisy. Pin another, or pass --allow-noisy", "noisy_judge"
        )


def run(
    checks: Sequence[Check],
    rows: Rows,
    evaluate: Callable[[Check, dict[str, Any]], Verdict],
    concurrency: int,
    advance: Callable[[], object],
) -> None:
    def judge(check: Check, row_id: str) -> None:
        try:
            check.verdicts[row_id] = evaluate(check, rows[row_id])
        except (EvaluationError, InvalidRequestError) as error:
            check.failures[row_id] = f"{row_id}: {error.message}"
        advance()

    # Checks on one version of one judge share its verdicts.
    first = {(check.judge.id, check.version): check for check in reversed(checks)}
    traces, work = as_traces(rows), []
    for check in first.values():
        for row_id, trace in traces.items():
            if not is_meant_for(check.spec, trace):
                check.filtered.append(row_id)
            elif lacks_answer(check.spec, trace):
                check.unanswered.append(row_id)
            else:
                work.append((check, row_id))
                continue
            advance()
    pool = ThreadPoolExecutor(concurrency)
    try:
        for future in [pool.submit(judge, *each) for each in work]:
            future.result()
    finally:
        pool.shutdown(cancel_futures=True)
    for check in checks:
        source = first[check.judge.id, check.version]
        check.verdicts, check.failures = source.verdicts, source.failures
        check.unanswered, check.filtered = source.unanswered, source.filtered
