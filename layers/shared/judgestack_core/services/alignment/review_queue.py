"""The review queue: which traces to label next, drawn at random within each verdict."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate

from judgestack_core.api.labels import ReviewItem, ReviewQueue, ReviewRequest
from judgestack_core.domain.alignment import labels
from judgestack_core.domain.alignment.labels import Case, Draw, Frame
from judgestack_core.domain.alignment.review_queue import QueueState
from judgestack_core.domain.evaluation.evaluation import Evaluation
from judgestack_core.domain.identifiers import new_id
from judgestack_core.domain.judges.judge import Judge
from judgestack_core.domain.judges.template import Rendered
from judgestack_core.domain.paging import Window
from judgestack_core.domain.times import DAY
from judgestack_core.services.context import Context
from judgestack_core.services.evaluation import runner, subjects
from judgestack_core.services.evaluation.previews import PROMPT_CHARACTERS
from judgestack_core.services.judges.lookup import require_judge

FRAME_SIZE = 10_000
MAX_DRAWS = 2_000
ORDER_BYTES = 250_000


def draw(context: Context, judge_id: str, request: ReviewRequest) -> ReviewQueue:
    """Gives the traces that were drawn earlier and still wait for a label, then draws more."""
    judge = require_judge(context, judge_id)
    runs = context.store.tallies.lifetime([judge_id])[judge_id]["runs"]

    def refill(queue: QueueState | None) -> QueueState | None:
        if queue:
            queue.waiting = _unreviewed(context, judge_id, [each for each in queue.waiting if each not in request.skip])
        if queue is None or _is_stale(queue, judge, runs, context.now):
            queue = _new_queue(context, judge, runs)
        while queue and queue.order and len(queue.waiting) < request.limit:
            count = request.limit - len(queue.waiting)
            drawn, queue.order = queue.order[:count], queue.order[count:]
            queue.waiting += _mark(context, judge_id, queue.frame, drawn)
        return queue

    refilled = context.store.alignments.change_queue(judge_id, refill)
    return ReviewQueue(items=items_for(context, judge, refilled.waiting[: request.limit] if refilled else []))


def items_for(context: Context, judge: Judge, trace_ids: Sequence[str]) -> list[ReviewItem]:
    items = {}
    for part in context.store.traces.load_in_parts(trace_ids):
        for trace_id, trace in part.items():
            prompt = runner.render(judge.spec, subjects.of_trace(context, judge.spec, trace))
            text = prompt.text[:PROMPT_CHARACTERS] if isinstance(prompt, Rendered) else None
            conversation = trace.transcript.conversation if trace.head.size < 10 * PROMPT_CHARACTERS else None
            items[trace_id] = ReviewItem(trace_id=trace_id, conversation=conversation, prompt=text)
    return [items[trace_id] for trace_id in trace_ids if trace_id in items]


def _is_stale(queue: QueueState, judge: Judge, runs: int, now: float) -> bool:
    if queue.frame.scale != judge.spec.scale:
        return True
    has_doubled = runs >= 2 * queue.runs and sum(queue.frame.sizes.values()) < FRAME_SIZE
    return runs > queue.runs and (has_doubled or now - queue.made_at > DAY or not (queue.order or queue.waiting))


def _new_queue(context: Context, judge: Judge, runs: int) -> QueueState | None:
    def counts_in_rates(row: Evaluation) -> bool:
        return row.current_answer is not None and row.scale == judge.spec.scale

    rows = context.store.evaluations.page(judge.id, Window(FRAME_SIZE), counts_in_rates).items
    strata: dict[str, list[str]] = defaultdict(list)
    for row in rows:
        if row.answer and row.trace_id:
            strata[row.scale.class_of(judge.spec.verdict_type.current(row.answer.value))].append(row.trace_id)
    if not strata:
        return None
    times = [row.trace_time or 0 for row in rows]
    sizes = {name: len(ids) for name, ids in strata.items()}
    frame = Frame(id=new_id("frm"), scale=judge.spec.scale, sizes=sizes, since=min(times), until=max(times))
    context.store.alignments.add_frame(judge.id, frame)
    order = labels.draw_order(judge.id, strata, MAX_DRAWS)
    sizes_so_far = accumulate(len(trace_id.encode()) + len(stratum.encode()) for trace_id, stratum in order)
    order = [each for each, size in zip(order, sizes_so_far, strict=True) if size < ORDER_BYTES]
    return QueueState(frame=frame, runs=runs, made_at=context.now, order=order)


def _mark(context: Context, judge_id: str, frame: Frame, drawn: Sequence[tuple[str, str]]) -> list[str]:
    """Records the draws, and returns those that need a label. One reviewed under an earlier frame does not."""
    stored = context.store.traces.still_stored((trace_id for trace_id, _ in drawn))
    strata = {trace_id: stratum for trace_id, stratum in drawn if trace_id in stored}

    def decide(trace_id: str, old: Case | None) -> Case:
        case, stratum = old or Case(trace_id=trace_id), strata[trace_id]
        case.draw = Draw(frame_id=frame.id, stratum=stratum, share=frame.sizes[stratum] / sum(frame.sizes.values()))
        return case

    cases = context.store.alignments.change_cases(judge_id, strata, decide)
    return [trace_id for trace_id in strata if not cases[trace_id].is_reviewed]


def _unreviewed(context: Context, judge_id: str, trace_ids: Sequence[str]) -> list[str]:
    cases = context.store.alignments.cases_of(judge_id, trace_ids)
    reviewed = {case.trace_id for case in cases.values() if case.is_reviewed}
    stored = context.store.traces.still_stored(trace_ids)
    return [trace_id for trace_id in trace_ids if trace_id in stored and trace_id not in reviewed]


def return_to_queue(context: Context, judge_id: str, trace_id: str) -> None:
    """After a label is taken back, its trace is the next to be offered."""

    def decide(queue: QueueState | None) -> QueueState | None:
        return queue and queue.model_copy(update={"waiting": list(dict.fromkeys([trace_id, *queue.waiting]))})

    context.store.alignments.change_queue(judge_id, decide)
