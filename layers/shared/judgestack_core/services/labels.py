"""Saving, listing and removing people's labels."""

from collections import defaultdict
from collections.abc import Sequence

from judgestack_core.api.common import Paged, PageQuery, Rejection
from judgestack_core.api.labels import LabelsSaved, LabelView, NewLabel
from judgestack_core.domain.alignment.labels import Case, Label
from judgestack_core.domain.judges.judge import JudgeSpec
from judgestack_core.domain.judges.scale import Value
from judgestack_core.domain.judges.verdict_types import BadAnswer
from judgestack_core.errors import Invalid, NotFound
from judgestack_core.services import calibration, judges, review, traces, trials
from judgestack_core.services.context import Context
from judgestack_core.store.traces import trace_key
from judgestack_core.store.workspace import Use

MAX_LABELLERS = 50


def save(context: Context, judge_id: str, given: Sequence[NewLabel]) -> LabelsSaved:
    """A value that the judge could not give refuses the whole request. An unknown trace refuses only its label."""
    judge = judges.require(context, judge_id)
    values = [_value(judge.spec, position, label) for position, label in enumerate(given)]
    stored = traces.still_stored(context, (label.trace_id for label in given))
    if given and not stored:
        raise traces.not_found(given[0].trace_id)
    by_key: dict[str, list[tuple[NewLabel, Value]]] = defaultdict(list)
    for label, value in zip(given, values, strict=True):
        if label.trace_id in stored:
            by_key[trace_key(label.trace_id)].append((label, value))
    existing = trials.known(context, judge, list(stored))

    def decide(key: str, old: Case | None) -> Case:
        case = old or Case(trace_id=by_key[key][0][0].trace_id)
        for label, value in by_key[key]:
            made = Label(
                value=value, scale=judge.spec.scale, at=context.now, note=label.note, drawn=case.draw is not None
            )
            case.labels[label.labelled_by or context.actor] = made
        if len(case.labels) > MAX_LABELLERS:
            raise Invalid(f"labelled_by: a trace can have labels from {MAX_LABELLERS} people at most")
        result = existing.get(case.trace_id)
        return calibration.with_result(case, judge.spec.basis, result) if result else case

    context.store.note_use(Use(kind="label", owner_id=judge_id), stored)
    cases = context.store.cases(judge_id).change_many(by_key, decide)
    calibration.refresh_soon(context, judge_id)
    saved = [
        _view(judge.spec, cases[key], labeller)
        for key, labelled in by_key.items()
        for labeller in dict.fromkeys(label.labelled_by or context.actor for label, _ in labelled)
    ]
    rejected = [
        Rejection(
            index=position, id=label.trace_id, code="trace_not_found", error=traces.not_found(label.trace_id).message
        )
        for position, label in enumerate(given)
        if label.trace_id not in stored
    ]
    return LabelsSaved(saved=len(saved), labels=saved, rejected=rejected)


def _value(spec: JudgeSpec, position: int, label: NewLabel) -> Value:
    try:
        return spec.verdict_type.read_label(label.value)
    except BadAnswer as problem:
        raise Invalid(f"labels.{position}.value, for trace {label.trace_id!r}: {problem}", "invalid_label") from None


def _view(spec: JudgeSpec, case: Case, labeller: str) -> LabelView:
    label = case.labels[labeller]
    return LabelView(
        trace_id=case.trace_id,
        value=label.value,
        labelled_by=labeller,
        labelled_at=label.at,
        note=label.note,
        drawn=label.drawn,
        verdict=case.verdict if case.basis == spec.basis else None,
    )


def page(context: Context, judge_id: str, query: PageQuery) -> Paged[LabelView]:
    spec = judges.require(context, judge_id).spec
    cases = context.store.cases(judge_id).all(query.limit, after=query.cursor)
    items = [_view(spec, case, labeller) for case in cases for labeller in case.labels]
    return Paged(items=items, next_cursor=trace_key(cases[-1].trace_id) if len(cases) == query.limit else None)


def remove(context: Context, judge_id: str, trace_id: str, labeller: str | None) -> None:
    judges.require(context, judge_id)
    name = labeller or context.actor

    def decide(case: Case | None) -> Case:
        if case is None or case.labels.pop(name, None) is None:
            raise NotFound(f"{name!r} has not labelled this trace", "label_not_found")
        return case

    case = context.store.cases(judge_id).change(trace_key(trace_id), decide)
    if case and not case.labels and not case.draw:
        context.store.cases(judge_id).delete(trace_key(trace_id))
        context.store.uses(trace_id).delete(judge_id)
    elif case and case.draw and not case.is_reviewed:
        review.return_to_queue(context, judge_id, trace_id)
    calibration.refresh_soon(context, judge_id)
