"""People's labels, and how the traces that carry them were chosen."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean

from judgestack_core.domain.alignment.summary import Correction
from judgestack_core.domain.base import Record
from judgestack_core.domain.evaluation.evaluation import Evaluation
from judgestack_core.domain.identifiers import unit_hash
from judgestack_core.domain.judges.judge import JudgeSpec
from judgestack_core.domain.judges.scale import Scale, Value
from judgestack_core.domain.judges.verdict_types import VerdictType
from judgestack_core.domain.stats import intervals
from judgestack_core.domain.stats.intervals import Estimate

AWAITING = "awaiting_verdict"
EVEN_DRAWS = 10
SHUFFLED_BLOCK = 10
MIN_LABELS_TO_CORRECT = 30


class Label(Record):
    value: Value
    scale: Scale
    at: float
    note: str | None = None
    drawn: bool = False
    """Given after the review queue drew the trace, so the choice of trace owed nothing to the label."""


class Draw(Record):
    frame_id: str
    stratum: str
    share: float
    """The stratum's share of the frame."""


class Case(Record):
    """One trace for one judge: what people said, and what the judge said on its current basis."""

    trace_id: str
    labels: dict[str, Label] = {}
    """By labeller."""
    draw: Draw | None = None
    basis: str | None = None
    verdict: Value | None = None
    answered_by: str | None = None
    problem: str | None = None
    """Why there is no verdict."""

    @property
    def is_reviewed(self) -> bool:
        return any(label.drawn for label in self.labels.values())

    def with_result(self, basis: str, result: Evaluation | str) -> Case:
        """`result` is the judge's evaluation of the trace, or why there is none."""
        case = Case(trace_id=self.trace_id, labels=self.labels, draw=self.draw, basis=basis)
        if isinstance(result, str):
            case.problem = result
        elif result.answer:
            case.verdict, case.answered_by = result.answer.value, result.answered_by
        else:
            case.problem = f"failed:{result.failure.code}" if result.state == "failed" and result.failure else AWAITING
        return case

    def without_notes(self) -> Case:
        return self.model_copy(
            update={"labels": {name: label.model_copy(update={"note": None}) for name, label in self.labels.items()}}
        )

    def usable(self, spec: JudgeSpec, *, drawn_only: bool = False) -> list[Value]:
        """The labels' values under today's names, but for those that the judge could no longer give."""
        names = spec.verdict_type.values
        fitting = (each for each in self.labels.values() if each.scale == spec.scale and (each.drawn or not drawn_only))
        values = (spec.verdict_type.current(label.value) for label in fitting)
        return [value for value in values if not names or value in names]


def consensus(values: Sequence[Value]) -> Value | None:
    """The mean of scores, or the majority. None for a tie."""
    if len(values) <= 1:
        return values[0] if values else None
    if isinstance(values[0], float):
        return fmean(map(float, values))
    (leader, most), *others = Counter(values).most_common(2)
    return None if others and others[0][1] == most else leader


class Frame(Record):
    """The verdicts that the queue could draw from at one time."""

    id: str
    scale: Scale
    sizes: dict[str, int]
    since: float
    until: float


class Frames(Record):
    frames: list[Frame] = []


def draw_order(judge_id: str, strata: Mapping[str, Sequence[str]], limit: int) -> list[tuple[str, str]]:
    """Traces with their strata, in the order to label them. Any start of the list is a random sample of each stratum.

    Every stratum gets its first ten, so rare verdicts are seen. After that each is drawn by the square root of its
    size, which keeps the corrected rate's interval narrow. Ranking by a hash lets a later frame reuse earlier labels.
    """
    ranked = {
        name: sorted(ids, key=lambda trace_id: unit_hash(judge_id, trace_id))[:limit] for name, ids in strata.items()
    }
    turns = sorted(
        ((rank >= EVEN_DRAWS, rank if rank < EVEN_DRAWS else rank / math.sqrt(len(strata[name]))), trace_id, name)
        for name, ids in ranked.items()
        for rank, trace_id in enumerate(ids)
    )[:limit]
    # Taken strictly in turn, a trace's place in the queue would give its verdict away.
    shuffled = sorted(enumerate(turns), key=lambda each: (each[0] // SHUFFLED_BLOCK, unit_hash(each[1][1], judge_id)))
    return [(trace_id, name) for _, (_, trace_id, name) in shuffled]


def weights(spec: JudgeSpec, cases: Sequence[Case]) -> list[float]:
    """Drawn labels are weighted back to their strata's shares, averaging 1. A hand-picked label weighs 1."""
    shares: dict[Value, list[float]] = defaultdict(list)
    current = spec.verdict_type.current
    for case in cases:
        if case.draw and case.is_reviewed:
            shares[current(case.draw.stratum)].append(case.draw.share)
    drawn, covered = sum(map(len, shares.values())), sum(map(fmean, shares.values()))
    by_stratum = {name: fmean(each) / covered * drawn / len(each) for name, each in shares.items()}
    return [by_stratum[current(case.draw.stratum)] if case.draw and case.is_reviewed else 1.0 for case in cases]


def correct(spec: JudgeSpec, frames: Sequence[Frame], cases: Iterable[Case]) -> Correction | None:
    """People's rate over the latest frame that has enough labels, and some in every stratum."""
    drawn: dict[str, dict[str, list[Value]]] = defaultdict(lambda: defaultdict(list))
    for case in cases:
        if case.draw and (value := consensus(case.usable(spec, drawn_only=True))) is not None:
            drawn[case.draw.frame_id][case.draw.stratum].append(value)
    for frame in reversed(frames):
        labels = drawn[frame.id]
        count = sum(map(len, labels.values()))
        if frame.scale == spec.scale and count >= MIN_LABELS_TO_CORRECT and labels.keys() == frame.sizes.keys():
            return Correction(
                scale=spec.scale,
                estimates=stratified_estimates(spec.verdict_type, frame.sizes, labels),
                labels=count,
                traces=sum(frame.sizes.values()),
                since=frame.since,
                until=frame.until,
            )
    return None


def stratified_estimates(
    verdict_type: VerdictType, sizes: Mapping[str, int], labels: Mapping[str, Sequence[Value]]
) -> dict[str, Estimate]:
    """The share of each value by its class, or else the mean score."""
    scale, strata = verdict_type.scale, [(size / sum(sizes.values()), labels[name]) for name, size in sizes.items()]

    def share_of(value: Value) -> Estimate:
        return intervals.stratified(
            [(weight, intervals.proportion(given.count(value), len(given))) for weight, given in strata]
        )

    if not verdict_type.is_numeric:
        return {scale.class_of(value): share_of(value) for value in verdict_type.values}
    scaled = [(weight, [scale.share_of(float(value)) for value in given]) for weight, given in strata]
    parts = [(weight, intervals.mean(len(each), sum(each), sum(x * x for x in each))) for weight, each in scaled]
    return {"mean": intervals.stratified(parts).scaled(scale.low, scale.high).rounded()}
