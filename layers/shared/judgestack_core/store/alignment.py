"""People's labels, the review queue, and what was measured from them.

A judge's cases share one partition, so that alignment reads them together. They are in the order of a hash of their
traces' ids, so the first ones are a random sample.
"""

from collections.abc import Callable, Iterable

from pydantic import BaseModel

from judgestack_core.domain.alignment.labels import Case, Frame, Frames
from judgestack_core.domain.alignment.report import AlignmentReport
from judgestack_core.domain.alignment.review_queue import QueueState
from judgestack_core.domain.alignment.summary import AlignmentSummary
from judgestack_core.domain.traces.trace import span_in
from judgestack_core.ports.table import ABSENT, Table
from judgestack_core.store.documents import Collection, decode_each, until_written
from judgestack_core.store.judges import Judges
from judgestack_core.store.traces.layout import trace_key
from judgestack_core.store.traces.uses import TraceUses, Use

SUMMARY, REPORT, FRAMES, QUEUE = "standing", "alignment", "frames", "review"
USE = "label"
FRAMES_KEPT = 10

Measurement = tuple[AlignmentSummary, AlignmentReport]


class Alignments:
    def __init__(self, table: Table, judges: Judges, uses: TraceUses, workspace_id: str) -> None:
        self._table, self._judges, self._uses, self._workspace_id = table, judges, uses, workspace_id
        self._note_uses = uses.register(USE, self)

    def cases(self, judge_id: str, limit: int | None = None, cursor: str | None = None) -> list[Case]:
        return self._cases(judge_id).all(limit, after=cursor)

    def cursor_after(self, trace_id: str) -> str:
        return trace_key(trace_id)

    def cases_of(self, judge_id: str, trace_ids: Iterable[str]) -> dict[str, Case]:
        return {case.trace_id: case for case in self._cases(judge_id).get_many(map(trace_key, trace_ids)).values()}

    def change_cases(
        self, judge_id: str, trace_ids: Iterable[str], decide: Callable[[str, Case | None], Case | None]
    ) -> dict[str, Case]:
        """Replaces each trace's case with what `decide` makes of it. None leaves it alone."""
        ids = {trace_key(trace_id): trace_id for trace_id in trace_ids}
        changed = self._cases(judge_id).change_many(ids, lambda key, case: decide(ids[key], case))
        return {case.trace_id: case for case in changed.values()}

    def note_labels(self, judge_id: str, trace_ids: Iterable[str]) -> None:
        """Call before saving labels, so that deleting a trace finds them."""
        self._note_uses(judge_id, ((trace_id, trace_id if span_in(trace_id) else None) for trace_id in trace_ids))

    def judges_labelled_on(self, trace_id: str) -> set[str]:
        return self._uses.owners(trace_id, USE)

    def delete_case(self, judge_id: str, trace_id: str) -> None:
        self._cases(judge_id).delete(trace_key(trace_id))
        self._uses.forget(trace_id, Use(kind=USE, owner_id=judge_id, record_id=span_in(trace_id) and trace_id))

    def delete_cases(self, judge_id: str) -> None:
        self._cases(judge_id).clear()

    def summary(self, judge_id: str) -> AlignmentSummary | None:
        return self.summaries([judge_id]).get(judge_id)

    def summaries(self, judge_ids: Iterable[str]) -> dict[str, AlignmentSummary]:
        keys = {(self._judges.partition(judge_id), SUMMARY): judge_id for judge_id in judge_ids}
        found = decode_each(AlignmentSummary, self._table.get_many(keys).values())
        return {keys[key]: stored.value for key, stored in found.items()}

    def report(self, judge_id: str) -> AlignmentReport | None:
        return self._beside_judge(AlignmentReport, judge_id).get(REPORT)

    def measure_again(
        self, judge_id: str, measure: Callable[[AlignmentSummary | None], Measurement | None]
    ) -> AlignmentReport | None:
        """Saves what `measure` finds, given the previous summary. A slower run on older labels never overwrites it."""
        summaries = self._beside_judge(AlignmentSummary, judge_id)

        def attempt() -> AlignmentReport | None:
            previous = summaries.read(SUMMARY)
            measured = measure(previous.value if previous else None)
            if measured is None:
                return None
            summary, report = measured
            self._table.transact(
                [
                    summaries.put(SUMMARY, summary, previous.revision if previous else ABSENT),
                    self._beside_judge(AlignmentReport, judge_id).put(REPORT, report),
                ]
            )
            return report

        return until_written(attempt)

    def mark_stale(self, judge_id: str, now: float) -> None:
        def decide(summary: AlignmentSummary | None) -> AlignmentSummary | None:
            if summary:
                summary.stale_before = now
            return summary

        self._beside_judge(AlignmentSummary, judge_id).change(SUMMARY, decide)

    def frames(self, judge_id: str) -> list[Frame]:
        """Oldest first."""
        return (self._beside_judge(Frames, judge_id).get(FRAMES) or Frames()).frames

    def add_frame(self, judge_id: str, frame: Frame) -> None:
        def with_it(old: Frames | None) -> Frames:
            frames = {each.id: each for each in (frame, *(old.frames if old else ()))}
            return Frames(frames=[frames[each] for each in sorted(frames)][-FRAMES_KEPT:])

        self._beside_judge(Frames, judge_id).change(FRAMES, with_it)

    def change_queue(
        self, judge_id: str, decide: Callable[[QueueState | None], QueueState | None]
    ) -> QueueState | None:
        return self._beside_judge(QueueState, judge_id).change(QUEUE, decide)

    def keeps(self, use: Use, trace_id: str) -> bool:
        return bool(self.cases_of(use.owner_id, [use.record_id or trace_id]))

    def erase(self, use: Use, trace_id: str) -> None:
        self._cases(use.owner_id).delete(trace_key(use.record_id or trace_id))

    def redact(self, use: Use, session_id: str) -> None:
        self.change_cases(use.owner_id, [session_id], lambda _, case: case and case.without_notes())

    def _cases(self, judge_id: str) -> Collection[Case]:
        return Collection(self._table, Case, f"{self._workspace_id}#cases#{judge_id[:200]}")

    def _beside_judge[M: BaseModel](self, model: type[M], judge_id: str) -> Collection[M]:
        return Collection(self._table, model, self._judges.partition(judge_id))
