"""The full measurement of a judge against people's labels."""

from collections import Counter
from collections.abc import Mapping, Sequence

from judgestack_core.domain.alignment import agreement, labels, selection
from judgestack_core.domain.alignment.agreement import Pair
from judgestack_core.domain.alignment.labels import AWAITING, Case
from judgestack_core.domain.alignment.status import MIN_OF_EACH_ANSWER, decide, recalls, why_blind
from judgestack_core.domain.alignment.summary import AlignmentStatus
from judgestack_core.domain.base import Record
from judgestack_core.domain.judges.judge import JudgeSpec
from judgestack_core.domain.judges.scale import Value
from judgestack_core.domain.judges.verdict_types import VerdictType

MAX_DISAGREEMENTS = 100


class Disagreement(Record):
    trace_id: str
    label: Value
    verdict: Value


class AlignmentReport(Record):
    status: AlignmentStatus = "uncalibrated"
    reason: str = f"it needs {MIN_OF_EACH_ANSWER} labels each of two different answers"
    alignment: float | None = None
    interval: tuple[float, float] | None = None
    kappa: float | None = None
    kappa_interval: tuple[float, float] | None = None
    labels: int = 0
    drawn_labels: int = 0
    left_out: dict[str, int] = {}
    confusion: dict[str, dict[str, int]] = {}
    recall: dict[str, float] = {}
    recall_intervals: dict[str, tuple[float, float]] = {}
    tolerance: float | None = None
    pearson: float | None = None
    spearman: float | None = None
    rmse: float | None = None
    agreed: int | None = None
    """On how many of the labelled traces the judge agrees with people, with no weighting."""
    people_agreement: float | None = None
    labelled_by_several: int = 0
    disagreements: list[Disagreement] = []
    ties: list[str] = []
    """Up to 100 traces on which people are evenly split. One more label settles each."""

    @property
    def awaits_verdicts(self) -> bool:
        return AWAITING in self.left_out


def measure(spec: JudgeSpec, basis: str, cases: Sequence[Case], live: Mapping[str, int]) -> AlignmentReport:
    """Uses only the verdicts that were given on `basis`. `live` counts the judge's live verdicts by class."""
    verdict_type = spec.verdict_type
    used, pairs, left_out = _pair_up(spec, basis, cases)
    people = [values for case in cases if len(case.labels) > 1 and len(values := case.usable(spec)) > 1]
    report = AlignmentReport(
        labels=len(pairs),
        drawn_labels=sum(case.is_reviewed for case in used),
        left_out=left_out,
        tolerance=verdict_type.tolerance,
        people_agreement=agreement.between_people(verdict_type, people),
        labelled_by_several=len(people),
        ties=[case.trace_id for case in cases if _is_tied(spec, case)][:MAX_DISAGREEMENTS],
    )
    if not pairs:
        return report
    _fill_figures(report, verdict_type, pairs)
    drawn = [pair for case, pair in zip(used, pairs, strict=True) if case.is_reviewed]
    if report.status == "trusted" and (reading := selection.less_flattering(verdict_type, pairs, drawn, live)):
        _fill_figures(report, verdict_type, reading[0])
        report.reason = f"{reading[1]}, {report.reason}"
    if report.status == "trusted" and (reason := why_blind(verdict_type, pairs, _unjudged(spec, basis, cases))):
        report.status, report.reason = "uncalibrated", reason
    report.confusion = agreement.confusion(verdict_type, pairs)
    wrong = [each for each in zip(used, pairs, strict=True) if not verdict_type.agree(each[1].label, each[1].verdict)]
    report.agreed = len(pairs) - len(wrong)
    wrong.sort(key=lambda each: -max(label.at for label in each[0].labels.values()))
    report.disagreements = [
        Disagreement(trace_id=case.trace_id, label=pair.label, verdict=pair.verdict)
        for case, pair in wrong[:MAX_DISAGREEMENTS]
    ]
    return report


def _is_tied(spec: JudgeSpec, case: Case) -> bool:
    return len(case.labels) > 1 and bool(values := case.usable(spec)) and labels.consensus(values) is None


def _fill_figures(report: AlignmentReport, verdict_type: VerdictType, pairs: Sequence[Pair]) -> None:
    share, by_answer = agreement.agreement(verdict_type, pairs), recalls(verdict_type, pairs)
    report.alignment, report.interval = share.value, (share.low, share.high)
    report.kappa = agreement.kappa(verdict_type, pairs)
    report.kappa_interval = agreement.kappa_interval(verdict_type, pairs)
    report.status, report.reason = decide(verdict_type, pairs, report.kappa_interval)
    report.recall = {name: each.share.value for name, each in by_answer.items()}
    report.recall_intervals = {name: each.share[1:] for name, each in by_answer.items()}
    if verdict_type.is_numeric:
        report.pearson, report.spearman, report.rmse = agreement.score_fit(pairs)


def _unjudged(spec: JudgeSpec, basis: str, cases: Sequence[Case]) -> list[Value]:
    """People's answers on the traces where the judge failed."""
    failed = (case for case in cases if case.basis == basis and (case.problem or "").startswith("failed:"))
    return [label for case in failed if (label := labels.consensus(case.usable(spec))) is not None]


def _pair_up(spec: JudgeSpec, basis: str, cases: Sequence[Case]) -> tuple[list[Case], list[Pair], dict[str, int]]:
    used: list[tuple[Case, Value, Value]] = []
    left_out: Counter[str] = Counter()
    for case in filter(lambda case: case.labels, cases):
        values = case.usable(spec)
        label = labels.consensus(values)
        if label is None:
            left_out["people_tied" if values else "label_no_longer_fits"] += 1
        elif case.basis != basis or case.verdict is None:
            left_out[(case.problem if case.basis == basis else None) or AWAITING] += 1
        else:
            used.append((case, label, case.verdict))
    kept = [case for case, _, _ in used]
    pairs = [
        Pair(label, verdict, weight)
        for (_, label, verdict), weight in zip(used, labels.weights(spec, kept), strict=True)
    ]
    return kept, pairs, dict(left_out)
