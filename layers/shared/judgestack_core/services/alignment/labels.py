"""Saving, listing and removing people's labels."""

from collections import defaultdict
from collections.abc import Sequence

from judgestack_core.api.common import Paged, PageQuery, Rejection
from judgestack_core.api.labels import Drawing, LabelsSaved, LabelView, NewLabel
from judgestack_core.domain.alignment.labels import Case, Draw, Frame, Label
from judgestack_core.domain.judges.judge import Judge, JudgeSpec
from judgestack_core.domain.judges.scale import Value
from judgestack_core.domain.judges.verdict_types import BadAnswer
from judgestack_core.domain.traces.trace import span_in, trace_in
from judgestack_core.errors import Invalid, NotFound
from judgestack_core.services.alignment import report, review_queue
from judgestack_core.services.context import Context
from judgestack_core.services.evaluation import experiments
from judgestack_core.services.judges.lookup import alignment_basis, require_judge
from judgestack_core.services.traces.lookup import trace_not_found

MAX_LABELLERS = 50


def save(context: Context, judge_id: str, given: Sequence[NewLabel]) -> LabelsSaved:
    """A value that the judge could not give refuses the whole request. An unknown trace refuses only its label."""
    judge = require_judge(context, judge_id)
    values = [_value(judge.spec, position, label) for position, label in enumerate(given)]
    stored = _stored(context, judge, [label.subject_id for label in given])
    if given and not stored:
        raise trace_not_found(given[0].subject_id)
    by_trace: dict[str, list[tuple[NewLabel, Value]]] = defaultdict(list)
    for label, value in zip(given, values, strict=True):
        if label.subject_id in stored:
            by_trace[label.subject_id].append((label, value))
    existing, basis = experiments.known(context, judge, list(stored)), _basis_of(context, judge)

    def decide(trace_id: str, old: Case | None) -> Case:
        case = old or Case(trace_id=trace_id)
        for label, value in by_trace[trace_id]:
            if label.draw:
                case.draw = Draw(frame_id=label.draw.frame_id, stratum=label.draw.stratum, share=label.draw.share)
            is_drawn = case.draw is not None and label.drawn is not False
            at = label.labelled_at or context.now
            made = Label(value=value, scale=judge.spec.scale, at=at, note=label.note, drawn=is_drawn)
            case.labels[label.labelled_by or context.actor] = made
        if len(case.labels) > MAX_LABELLERS:
            raise Invalid(f"labelled_by: a trace can have labels from {MAX_LABELLERS} people at most")
        return case.with_result(basis, existing[trace_id]) if trace_id in existing else case

    context.store.alignments.note_labels(judge_id, stored)
    cases = context.store.alignments.change_cases(judge_id, by_trace, decide)
    for draw in {label.draw.frame_id: label.draw for label in given if label.draw}.values():
        if draw.sizes and draw.since is not None and draw.until is not None:
            frame = Frame(
                id=draw.frame_id, scale=judge.spec.scale, sizes=draw.sizes, since=draw.since, until=draw.until
            )
            context.store.alignments.add_frame(judge_id, frame)
    report.refresh_soon(context, judge_id)
    saved = [
        _view(judge.spec, basis, cases[trace_id], labeller)
        for trace_id, labelled in by_trace.items()
        for labeller in dict.fromkeys(label.labelled_by or context.actor for label, _ in labelled)
    ]
    rejected = [
        Rejection(
            index=position, id=label.subject_id, code="trace_not_found", error=trace_not_found(label.subject_id).message
        )
        for position, label in enumerate(given)
        if label.subject_id not in stored
    ]
    return LabelsSaved(saved=len(saved), labels=saved, rejected=rejected)


def _stored(context: Context, judge: Judge, subject_ids: Sequence[str]) -> set[str]:
    is_by_span = judge.spec.evaluation_settings.scope == "span"
    if wrong := next((each for each in subject_ids if bool(span_in(each)) != is_by_span), None):
        cause = (
            "needs one, since the judge scores spans" if is_by_span else "has one, and the judge does not score spans"
        )
        raise Invalid(f"span_id: the label for trace {trace_in(wrong)!r} {cause}", "invalid_label")
    if is_by_span:
        return {name for part in context.store.traces.load_in_parts(subject_ids) for name in part}
    return context.store.traces.still_stored(subject_ids)


def _value(spec: JudgeSpec, position: int, label: NewLabel) -> Value:
    try:
        return spec.verdict_type.read_label(label.value)
    except BadAnswer as problem:
        raise Invalid(f"labels.{position}.value, for trace {label.subject_id!r}: {problem}", "invalid_label") from None


def _basis_of(context: Context, judge: Judge) -> str:
    return alignment_basis(context, judge.spec, context.store.alignments.summary(judge.id))


def _view(spec: JudgeSpec, basis: str, case: Case, labeller: str, frames: Sequence[Frame] = ()) -> LabelView:
    label = case.labels[labeller]
    drawn_from = (each for each in frames if case.draw and each.id == case.draw.frame_id)
    frame = next((each.model_dump(include={"sizes", "since", "until"}) for each in drawn_from), {})
    return LabelView(
        trace_id=trace_in(case.trace_id),
        span_id=span_in(case.trace_id),
        draw=case.draw and Drawing(**case.draw.model_dump(), **frame),
        value=spec.verdict_type.current(label.value),
        labelled_by=labeller,
        labelled_at=label.at,
        note=label.note,
        drawn=label.drawn,
        verdict=case.verdict if case.basis == basis else None,
    )


def page(context: Context, judge_id: str, query: PageQuery) -> Paged[LabelView]:
    judge = require_judge(context, judge_id)
    basis = _basis_of(context, judge)
    cases = context.store.alignments.cases(judge_id, query.limit, query.cursor)
    frames = context.store.alignments.frames(judge_id)
    items = [_view(judge.spec, basis, case, labeller, frames) for case in cases for labeller in case.labels]
    cursor = context.store.alignments.cursor_after(cases[-1].trace_id) if len(cases) == query.limit else None
    return Paged(items=items, next_cursor=cursor)


def own_label(context: Context, judge: Judge, trace_id: str) -> LabelView | None:
    case = context.store.alignments.cases_of(judge.id, [trace_id]).get(trace_id)
    if case is None or context.actor not in case.labels:
        return None
    return _view(judge.spec, _basis_of(context, judge), case, context.actor)


def remove(context: Context, judge_id: str, trace_id: str, labeller: str | None) -> None:
    require_judge(context, judge_id)
    name = labeller or context.actor

    def decide(_: str, case: Case | None) -> Case:
        if case is None or case.labels.pop(name, None) is None:
            raise NotFound(f"{name!r} has not labelled this trace", "label_not_found")
        return case

    case = context.store.alignments.change_cases(judge_id, [trace_id], decide)[trace_id]
    if not case.labels and not case.draw:
        context.store.alignments.delete_case(judge_id, trace_id)
    elif case.draw and not case.is_reviewed:
        review_queue.return_to_queue(context, judge_id, trace_id)
    report.refresh_soon(context, judge_id)
