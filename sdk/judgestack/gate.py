"""Gates a release: judges a candidate's answers, and holds each judge's rate to a threshold."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any
from xml.etree import ElementTree

from judgestack.client import Judgestack
from judgestack.errors import EvaluationError, InvalidRequestError
from judgestack_core.api.judges import JudgeView
from judgestack_core.api.verdicts import Verdict
from judgestack_core.domain.monitoring.conditions import WindowCondition, parse_condition
from judgestack_core.domain.stats.intervals import Estimate
from judgestack_core.domain.stats.tally import Totals, counts_of_value
from judgestack_core.errors import Invalid


@dataclass
class Check:
    judge: JudgeView
    version: int
    written: str
    condition: WindowCondition
    verdicts: dict[str, Verdict] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return f"{self.judge.name} v{self.version}: {self.written}"

    @property
    def estimate(self) -> Estimate | None:
        totals = Totals(self.condition.metric.scale)
        for verdict in self.verdicts.values():
            if verdict.value is not None:
                totals.counters.update(dict(counts_of_value(verdict.value, totals.scale)))
        return totals.estimate(self.condition.metric)

    def problem(self, max_failed: float) -> str | None:
        total, estimate = len(self.verdicts) + len(self.failures), self.estimate
        if estimate is None or len(self.failures) > max_failed * total:
            return (
                f"{len(self.failures)} of {total} evaluations failed; the first: {next(iter(self.failures.values()))}"
            )
        return None if self.condition.holds(estimate.value) else f"{estimate.value:.4g} misses {self.written}"


def prepare(client: Judgestack, judge: JudgeView, version: int | None, written: str, *, allow_noisy: bool) -> Check:
    pinned = version or judge.version
    found = client.judges.versions(judge.id, limit=1, cursor=str(pinned + 1)).items
    if not found or found[0].version != pinned:
        raise Invalid(f"{judge.name!r} has versions 1 to {judge.version}, and no {pinned}")
    if judge.alignment_status == "noisy" and not allow_noisy:
        reason = client.judges.alignment(judge.id).reason
        raise Invalid(f"{judge.name!r} is noisy: {reason}. Improve it, or pass --allow-noisy", "noisy_judge")
    condition = parse_condition(found[0].as_spec().verdict_type_under(judge.as_spec()), written)
    if not isinstance(condition, WindowCondition):
        raise Invalid(f"a gate needs a rate or a mean, such as pass_rate >= 0.9, not {written!r}")
    return Check(judge, pinned, written, condition)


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
        own = {
            name: value for name, value in named.items() if name not in ("id", "timestamp", "output", "agent_response")
        }
        rows[record_id] = (
            own | {"input": record.input, "expected": record.expected, "metadata": record.metadata} | answers[record_id]
        )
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
    pool = ThreadPoolExecutor(concurrency)
    try:
        for future in [pool.submit(judge, check, row_id) for check in first.values() for row_id in rows]:
            future.result()
    finally:
        pool.shutdown(cancel_futures=True)
    for check in checks:
        source = first[check.judge.id, check.version]
        check.verdicts, check.failures = source.verdicts, source.failures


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
            map(_for_xml, [*lines, *sorted(check.failures.values())])
        )
    return bytes(ElementTree.tostring(suite, "utf-8", xml_declaration=True))


def _for_xml(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)
