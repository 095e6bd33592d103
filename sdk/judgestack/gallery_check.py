"""Measures a ready judge on its labelled examples, with the user's own model. Nothing is saved."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from judgestack.client import Judgestack
from judgestack.errors import EvaluationError
from judgestack_core.api.gallery import GalleryEntry, GalleryExample
from judgestack_core.api.judge_input import apply_changes
from judgestack_core.api.verdicts import Verdict
from judgestack_core.domain.stats import intervals


@dataclass
class Miss:
    example: GalleryExample
    verdict: Verdict


@dataclass
class EntryCheck:
    """An example that got no verdict is among the misses, and is left out of the agreement."""

    id: str
    model: str | None
    examples: int
    agreed: int
    agreement: float | None
    interval: tuple[float, float] | None
    hard: int
    hard_agreed: int
    no_verdict: int
    misses: list[Miss]


def check_entry(
    client: Judgestack, entry: GalleryEntry, model: str, concurrency: int, advance: Callable[[], object]
) -> EntryCheck:
    def judge(example: GalleryExample) -> Verdict:
        verdict = client.judges.try_draft(entry.judge | {"model": model}, trace=example.trace).verdict
        # A model that cannot be reached is no measure of the judge, and would fail every example alike.
        if verdict.error and verdict.error.raw_reply is None:
            raise EvaluationError(f"no verdict: {verdict.error.message}", verdict.error.code)
        advance()
        return verdict

    pool = ThreadPoolExecutor(concurrency)
    try:
        verdicts = list(pool.map(judge, entry.examples))
    finally:
        pool.shutdown(cancel_futures=True)
    verdict_type = apply_changes(None, entry.judge).verdict_type
    misses = [
        Miss(example, verdict)
        for example, verdict in zip(entry.examples, verdicts, strict=True)
        if verdict.value is None or not verdict_type.agree(verdict.value, example.label)
    ]
    agreed, hard = len(verdicts) - len(misses), sum(example.hard for example in entry.examples)
    judged = sum(verdict.value is not None for verdict in verdicts)
    share = intervals.proportion(agreed, judged) if judged else None
    return EntryCheck(
        id=entry.id,
        model=verdicts[0].model,
        examples=len(verdicts),
        agreed=agreed,
        agreement=share and share.value,
        interval=share and (share.low, share.high),
        hard=hard,
        hard_agreed=hard - sum(miss.example.hard for miss in misses),
        no_verdict=len(verdicts) - judged,
        misses=misses,
    )
