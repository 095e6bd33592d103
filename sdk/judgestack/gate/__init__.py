"""Gates a release: judges a candidate's answers, and holds each judge's rate to a threshold and to a baseline."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

from judgestack.client import Judgestack
from judgestack.gate.baseline import compare, earlier_results, fall_in
from judgestack.gate.checks import Check, prepare, run
from judgestack.gate.results import CheckResult, result_of
from judgestack.gate.rows import Answers, Rows, join, read_answers
from judgestack.manifest import require_named
from judgestack_core.api.verdicts import Verdict
from judgestack_core.domain import jsontext
from judgestack_core.errors import Invalid

__all__ = ["CheckResult", "assert_gate", "run_gate"]

_CHECK = re.compile(r"(.+?)(?:@(\d+))?\s*:\s*([a-z_]+(?:\(.+\))?\s*[<>=!].*)")


def run_gate(
    client: Judgestack,
    answers: Answers,
    checks: str | Sequence[str],
    *,
    baseline: Answers | None = None,
    fail_on_fall: bool = False,
    dataset: str | None = None,
    max_failed: float = 0.05,
    allow_noisy: bool = False,
    reuse: bool = True,
    concurrency: int = 16,
    on_progress: Callable[[int, int], object] = lambda *_: None,
) -> list[CheckResult]:
    """`answers` and `baseline` are files or lists of rows. A baseline's file may also be an earlier result."""
    if fail_on_fall and baseline is None:
        raise Invalid("a fall is measured against a baseline, and none was given")
    sides = [read_answers(answers)]
    prepared = [_prepare(client, each, allow_noisy) for each in ([checks] if isinstance(checks, str) else checks)]
    earlier = earlier_results(Path(baseline), prepared) if isinstance(baseline, str | Path) else None
    if baseline is not None:
        sides += [] if earlier else [read_answers(baseline)]
        if sides[0].keys().isdisjoint((row.id for row in earlier[0].rows) if earlier else sides[1]):
            raise Invalid("the baseline and the candidate have no id in common; give each row an id")
    if dataset:
        sides = [join(client, require_named("dataset", dataset, client.datasets.list()).id, each) for each in sides]
    total, done = sum(map(len, sides)) * len({(each.judge.id, each.version) for each in prepared}), count(1)
    evaluate = _Evaluator(client, reuse)

    def judge(rows: Rows) -> list[CheckResult]:
        fresh = [replace(each, verdicts={}, failures={}, unanswered=[], filtered=[]) for each in prepared]
        run(fresh, rows, evaluate, concurrency, lambda: on_progress(next(done), total))
        return [result_of(each, max_failed) for each in fresh]

    earlier = judge(sides[1]) if sides[1:] else earlier
    results = judge(sides[0])
    for check, result, before in zip(prepared, results, earlier or (), strict=False):
        result.baseline = compare(check, before, result)
        if fail_on_fall and (fall := fall_in(result.baseline, max_failed)):
            result.passed, result.problem = False, "; ".join(filter(None, [result.problem, fall]))
    return results


def assert_gate(client: Judgestack, answers: Answers, checks: str | Sequence[str], **options: Any) -> list[CheckResult]:
    """`run_gate` for a test. It raises `AssertionError` if a check is missed, or is clearly below its baseline."""
    __tracebackhide__ = True
    options.setdefault("fail_on_fall", options.get("baseline") is not None)
    results = run_gate(client, answers, checks, **options)
    if problems := [f"{each.check}: {each.problem}" for each in results if each.problem]:
        raise AssertionError("\n".join(problems))
    return results


def _prepare(client: Judgestack, written: str, allow_noisy: bool) -> Check:
    parts = _CHECK.fullmatch(written)
    if not parts:
        raise Invalid(f"a check is 'JUDGE: CONDITION', such as 'Helpful: pass_rate >= 0.9', not {written!r}")
    judge = require_named("judge", parts[1].strip(), client.judges.list())
    return prepare(client, judge, int(parts[2]) if parts[2] else None, parts[3], allow_noisy=allow_noisy)


class _Evaluator:
    """A row that is the same in the baseline and the candidate gets the same verdict, so chance cannot flip it."""

    def __init__(self, client: Judgestack, reuse: bool) -> None:
        self._client, self._reuse = client, reuse
        self._given: dict[bytes, Verdict] = {}

    def __call__(self, check: Check, row: dict[str, Any]) -> Verdict:
        key = jsontext.dump([check.judge.id, check.version, row])
        if key in self._given:
            return self._given[key].model_copy(update={"reused": True})
        verdict = self._client.judges.evaluate(check.judge.id, trace=row, version=check.version, reuse=self._reuse)
        return self._given.setdefault(key, verdict)
