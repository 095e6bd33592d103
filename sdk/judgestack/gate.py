"""Gates a release: judges a candidate's answers, and holds each judge's rate to a threshold."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any
from xml.etree import ElementTree

from judgestack import gate_rows
from judgestack.client import Judgestack
from judgestack.errors import EvaluationError, InvalidRequestError
from judgestack_core.api.judges import JudgeView
from judgestack_core.api.verdicts import Verdict
from judgestack_core.domain.alignment.labels import AWAITING
from judgestack_core.domain.alignment.status import MIN_LABELS
from judgestack_core.domain.judges.judge import JudgeSpec
from judgestack_core.domain.judges.scale import Value
from judgestack_core.domain.judges.verdict_types import COVERAGE
from judgestack_core.domain.monitoring.conditions import WindowCondition, parse_condition
from judgestack_core.domain.stats import intervals
from judgestack_core.domain.stats.intervals import Estimate
from judgestack_core.domain.stats.tally import Totals, counts_of_value
from judgestack_core.domain.traces import columns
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
        for value in [*(verdict.value for verdict in self.verdicts.values()), *[self._worst] * len(self.unanswered)]:
            if value is not None:
                totals.counters.update(dict(counts_of_value(value, totals.scale)))
        return totals.estimate(metric)

    @property
    def _worst(self) -> Value:
        metric, wants_more = self.condition.metric, self.condition.symbol.startswith(">")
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
        return f"{estimate.value:.4g} misses {self.written}{unanswered if self.unanswered else ''}"


def prepare(client: Judgestack, judge: JudgeView, version: int | None, written: str, *, allow_noisy: bool) -> Check:
    pinned = version or judge.version
    found = client.judges.versions(judge.id, limit=1, cursor=str(pinned + 1)).items
    if not found or found[0].version != pinned:
        raise Invalid(f"{judge.name!r} has versions 1 to {judge.version}, and no {pinned}")
    if not allow_noisy:
        _refuse_if_noisy(client, judge, pinned)
    spec = found[0].as_spec()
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


def join(client: Judgestack, dataset_id: str, answers: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
    """Each record's input with the candidate's answer of the same id. The old answer is never judged in its place."""
    records = {record.id: record for record in client.all_pages(client.datasets.records, dataset_id)}
    for ids, cause in (
        (records.keys() - answers.keys(), "records have no answer"),
        (answers.keys() - records.keys(), "answers have no record"),
    ):
        if ids:
            raise Invalid(f"{len(ids)} {cause} with the same id, such as {min(ids)!r}")
    rows = {}
    for record_id, record in records.items():
        named = record.input if isinstance(record.input, dict) else {}
        own = {name: value for name, value in named.items() if name not in ("id", "timestamp", *columns.ANSWER)}
        rows[record_id] = own | {"input": record.input, "expected": record.expected} | answers[record_id]
        rows[record_id]["metadata"] = record.metadata | (answers[record_id].get("metadata") or {})
    return rows


def run(
    client: Judgestack,
    checks: Sequence[Check],
    rows: dict[str, dict[str, Any]],
    concurrency: int,
    advance: Callable[[], object],
) -> None:
    def judge(check: Check, row_id: str) -> None:
        try:
            verdict = client.judges.evaluate(check.judge.id, trace=rows[row_id], version=check.version)
        except (EvaluationError, InvalidRequestError) as error:
            check.failures[row_id] = f"{row_id}: {error.message}"
        else:
            check.verdicts[row_id] = verdict
        advance()

    # Checks on one version of one judge share its verdicts.
    first = {(check.judge.id, check.version): check for check in reversed(checks)}
    traces, work = gate_rows.as_traces(rows), []
    for check in first.values():
        for row_id, trace in traces.items():
            if not gate_rows.is_meant_for(check.spec, trace):
                check.filtered.append(row_id)
            elif gate_rows.lacks_answer(check.spec, trace):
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


def junit(checks: Sequence[Check], max_failed: float) -> bytes:
    problems = [check.problem(max_failed) for check in checks]
    suite = ElementTree.Element(
        "testsuite", name="judgestack gate", tests=str(len(checks)), failures=str(sum(map(bool, problems)))
    )
    for check, problem in zip(checks, problems, strict=True):
        case = ElementTree.SubElement(suite, "testcase", classname="judgestack.gate", name=_for_xml(check.name))
        if problem:
            ElementTree.SubElement(case, "failure", message=_for_xml(problem))
        lines = [f"{row_id}: {verdict.summary}: {verdict.reason}" for row_id, verdict in sorted(check.verdicts.items())]
        ElementTree.SubElement(case, "system-out").text = "\n".join(
            map(
                _for_xml,
                [*lines, *sorted(check.failures.values()), *(f"{each}: no answer" for each in check.unanswered)],
            )
        )
    return bytes(ElementTree.tostring(suite, "utf-8", xml_declaration=True))


def _for_xml(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)
