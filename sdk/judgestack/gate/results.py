"""What a gate found, as `--json` prints it and as JUnit XML."""

from collections.abc import Iterator, Sequence
from typing import Literal
from xml.etree import ElementTree

from judgestack.gate.checks import Check
from judgestack_core.domain.base import Record
from judgestack_core.domain.judges.scale import Value


class RowResult(Record):
    id: str
    status: Literal["scored", "no_answer", "failed", "filtered"]
    value: Value | None = None
    verdict: str | None = None
    passed: bool | None = None
    reason: str | None = None
    reused: bool = False


class Flip(Record):
    id: str
    before: str | None
    after: str | None
    reason: str | None


class Comparison(Record):
    """On the rows that count in both the baseline and the candidate."""

    pairs: int
    before: float
    after: float
    difference: float
    interval: tuple[float, float]
    p_value: float | None
    """By McNemar's exact test. A mean goes by its interval instead."""
    outcome: Literal["better", "worse", "no clear change"]
    worse: list[Flip]
    better: list[Flip]
    unpaired: list[str]
    added: int
    """How many of the unpaired rows are new in the candidate."""


class CheckResult(Record):
    check: str
    judge_id: str
    version: int
    passed: bool
    value: float | None
    interval: tuple[float, float] | None
    verdicts: int
    reused: int
    no_answer: int
    failed: int
    filtered: int
    judge_is: str
    problem: str | None
    baseline: Comparison | None = None
    rows: list[RowResult]


def result_of(check: Check, max_failed: float) -> CheckResult:
    estimate, problem = check.estimate, check.problem(max_failed)
    return CheckResult(
        check=check.name,
        judge_id=check.judge.id,
        version=check.version,
        passed=problem is None,
        value=estimate.value if estimate else None,
        interval=(estimate.low, estimate.high) if estimate else None,
        verdicts=len(check.verdicts),
        reused=sum(each.reused for each in check.verdicts.values()),
        no_answer=len(check.unanswered),
        failed=len(check.failures),
        filtered=len(check.filtered),
        judge_is=check.judge.alignment_status if check.version == check.judge.version else "pinned",
        problem=problem,
        rows=sorted(_rows(check), key=lambda row: row.id),
    )


def _rows(check: Check) -> Iterator[RowResult]:
    for row_id, each in check.verdicts.items():
        said = {"value": each.value, "verdict": each.summary, "passed": each.passed, "reason": each.reason}
        yield RowResult.model_validate({"id": row_id, "status": "scored", "reused": each.reused} | said)
    yield from (RowResult(id=each, status="no_answer", verdict="no answer") for each in check.unanswered)
    for row_id, message in check.failures.items():
        yield RowResult(id=row_id, status="failed", reason=message.removeprefix(f"{row_id}: "))
    yield from (RowResult(id=each, status="filtered") for each in check.filtered)


def junit(results: Sequence[CheckResult]) -> bytes:
    failures = sum(not each.passed for each in results)
    suite = ElementTree.Element("testsuite", name="judgestack gate", tests=str(len(results)), failures=str(failures))
    for result in results:
        case = ElementTree.SubElement(suite, "testcase", classname="judgestack.gate", name=_for_xml(result.check))
        if result.problem:
            ElementTree.SubElement(case, "failure", message=_for_xml(result.problem))
        said = (filter(None, [row.id, row.verdict, row.reason]) for row in result.rows if row.status != "filtered")
        ElementTree.SubElement(case, "system-out").text = "\n".join(_for_xml(": ".join(each)) for each in said)
    return bytes(ElementTree.tostring(suite, "utf-8", xml_declaration=True))


def _for_xml(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)
