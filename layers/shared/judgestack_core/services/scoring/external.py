"""External judges: feedback and other tools' scores, which are sent in as verdicts, before or after their traces."""

from collections import Counter, defaultdict
from collections.abc import Container, Mapping, Sequence
from contextlib import suppress
from typing import Any

from judgestack_core.api.common import Rejection
from judgestack_core.api.verdicts import ExternalVerdict, VerdictsTaken
from judgestack_core.domain.base import validate
from judgestack_core.domain.evaluation import matching
from judgestack_core.domain.evaluation.evaluation import REDACTED, Evaluation
from judgestack_core.domain.evaluation.verdict import Answer
from judgestack_core.domain.judges.judge import Judge
from judgestack_core.domain.judges.verdict_types import BadAnswer, fold
from judgestack_core.domain.traces.dimensions import values_of
from judgestack_core.domain.traces.json_format import check_id
from judgestack_core.domain.traces.trace import SESSION_PREFIX, Trace, session_key
from judgestack_core.errors import Conflict, Invalid, JudgestackError
from judgestack_core.files.otlp import EvaluationEvent
from judgestack_core.services.context import Context
from judgestack_core.services.evaluation import events
from judgestack_core.services.judges.lookup import require_judge
from judgestack_core.services.results import recount

Values = Mapping[str, dict[str, str] | None]


def take(context: Context, judge_id: str, listed: Sequence[Any]) -> VerdictsTaken:
    """A trace's latest verdict replaces its earlier one. One that cannot be used is rejected alone."""
    judge = require_judge(context, judge_id)
    if judge.spec.source != "external":
        message = "only an external judge takes verdicts; to record a person's answer for this one, add a label"
        raise Invalid(message, "not_external")
    rows: dict[int, Evaluation] = {}
    refused: dict[int, JudgestackError] = {}
    for position, given in enumerate(listed):
        try:
            if isinstance(given, dict) and not isinstance(given.get("value"), bool | int | float | str):
                raise Invalid("value: give true or false, a number, or a category's name")
            rows[position] = _as_row(context, judge, validate(ExternalVerdict, given))
        except Invalid as error:
            refused[position] = error
    heads = context.store.traces.heads(row.trace_id or "" for row in rows.values())
    for position, row in rows.items():
        if (head := heads.get(row.trace_id or "")) and head.removed:
            refused[position] = Conflict(f"the trace has been {head.removed}", "trace_deleted")
    for position in _in_erased_sessions(context, rows, heads):
        refused[position] = Conflict("the session's user has been erased", "user_erased")
    kept = sorted((row for position, row in rows.items() if position not in refused), key=lambda row: row.given_at or 0)
    _store(context, judge, {row.trace_id or "": row for row in kept})
    rejected = [
        Rejection(index=position, id=_id_in(listed[position]), code=error.code, error=error.message)
        for position, error in sorted(refused.items())
    ]
    return VerdictsTaken(accepted=len(kept), rejected=rejected)


def _in_erased_sessions(context: Context, rows: Mapping[int, Evaluation], stored: Container[str]) -> list[int]:
    """A session that is erased leaves no tombstone, since its id may be used again."""
    keys = {
        position: session_key(name.removeprefix(SESSION_PREFIX))
        for position, row in rows.items()
        if (name := row.trace_id or "").startswith(SESSION_PREFIX) and name not in stored
    }
    erased = context.store.end_users.erased_at(keys.values())
    return [position for position, key in keys.items() if key in erased]


def take_events(context: Context, listed: Sequence[EvaluationEvent]) -> list[str]:
    """Gives each to the external judge of its name. Returns the reason for each one that was not taken."""
    judges = {
        fold(each.spec.name): each for each in context.store.judges.continuous() if each.spec.source == "external"
    }
    by_name: dict[str, list[EvaluationEvent]] = defaultdict(list)
    for event in listed:
        by_name[fold(event.name)].append(event)
    problems = []
    for name, named in by_name.items():
        if name not in judges:
            problems += [f"there is no external judge named {named[0].name[:80]!r}; create one"] * len(named)
            continue
        spans = Counter(trace_id for trace_id, _ in {(each.trace_id, each.span_id) for each in named})
        single = [_from_event(judges[name], each) for each in named if spans[each.trace_id] == 1]
        problems += ["several spans of one trace have this evaluation, but a trace can have only one"] * (
            len(named) - len(single)
        )
        problems += [each.error for each in take(context, judges[name].id, single).rejected]
    return problems


def _from_event(judge: Judge, event: EvaluationEvent) -> dict[str, Any]:
    """A label says more than a number, unless the judge gives scores or does not know the label."""
    value, verdict_type = event.score if event.score is not None else event.label, judge.spec.verdict_type
    if not verdict_type.is_numeric and event.label is not None:
        with suppress(BadAnswer):
            value = verdict_type.read_label(event.label)
    return {"trace_id": event.trace_id, "value": value, "reason": event.explanation, "timestamp": event.time or None}


def _id_in(given: Any) -> str | None:
    return str(given["trace_id"])[:300] if isinstance(given, dict) and "trace_id" in given else None


def _as_row(context: Context, judge: Judge, given: ExternalVerdict) -> Evaluation:
    try:
        answer = Answer(value=judge.spec.verdict_type.read_label(given.value), reason=given.reason or "")
    except BadAnswer as problem:
        raise Invalid(f"value: {problem}", problem.code) from None
    if given.trace_id.startswith(SESSION_PREFIX) != judge.judges_sessions:
        raise Invalid(f"trace_id: the judge's scope is {judge.spec.evaluation_settings.scope}; a session is session:ID")
    check_id(given.trace_id.removeprefix(SESSION_PREFIX))
    return Evaluation(
        id=context.store.evaluations.new_id(given.trace_id),
        judge_id=judge.id,
        judge_version=judge.version,
        scale=judge.spec.scale,
        basis=judge.spec.basis,
        origin="live",
        state="scored",
        trace_id=given.trace_id,
        trace_time=min(given.timestamp or context.now, context.now),
        content=matching.content_digest(judge.spec, answer),
        changed_at=context.now,
        given_at=given.timestamp,
        answer=answer,
    )


def _store(context: Context, judge: Judge, rows: Mapping[str, Evaluation]) -> None:
    store = context.store
    keys, waiting = store.dimensions.all_keys(), set(rows)
    for part in store.traces.load_in_parts(rows):
        for trace_id, trace in part.items():
            rows[trace_id].trace_time, rows[trace_id].dimensions = trace.head.timestamp, values_of(trace, keys)
        waiting -= part.keys()

    def decide(trace_id: str, old: Evaluation | None) -> Evaluation | None:
        new = rows[trace_id]
        if old is None:
            return new
        if old.given_at and new.given_at and new.given_at < old.given_at:
            return None
        if old.answer and new.answer and old.answer.reason == REDACTED and old.answer.value == new.answer.value:
            return None
        if (old.answer, old.scale) != (new.answer, new.scale):
            return new
        return old.model_copy(update={"given_at": new.given_at}) if new.given_at != old.given_at else None

    ended = store.evaluations.change(judge.id, rows, decide)
    # A trace that came just now was fanned out before its verdict was there.
    for part in store.traces.load_in_parts(waiting):
        attached = attach(context, judge, part, {trace_id: values_of(trace, keys) for trace_id, trace in part.items()})
        ended |= {row.trace_id or "": row for row in attached}
    recount.follow_up(context, ended.values(), keys)
    events.announce(context, judge.id, ended.values())


def attach(context: Context, judge: Judge, traces: Mapping[str, Trace], values: Values) -> list[Evaluation]:
    """Gives the verdicts that came first their traces' times and dimensions. Returns the rows that there are."""

    def decide(trace_id: str, old: Evaluation | None) -> Evaluation | None:
        new = old and old.model_copy()
        if new:
            new.trace_time, new.dimensions = traces[trace_id].head.timestamp, values[trace_id]
        return None if new == old else new

    return list(context.store.evaluations.change(judge.id, traces, decide).values())
