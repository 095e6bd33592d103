"""Behaviors: named views of one judge's verdicts. Everything about when it runs belongs to the judge."""

from collections.abc import Sequence
from typing import Any

from judgestack_core.api.behaviors import (
    Activity,
    Behavior,
    BehaviorFields,
    BehaviorStats,
    BehaviorView,
    ExampleTrace,
    Option,
    OptionStats,
)
from judgestack_core.api.common import Paged
from judgestack_core.api.traces import TraceQuery, TraceSummary
from judgestack_core.domain.evaluation.evaluation import Evaluation
from judgestack_core.domain.identifiers import new_id
from judgestack_core.domain.judges.judge import Judge, JudgeSpec
from judgestack_core.domain.judges.scale import Value
from judgestack_core.domain.judges.verdict_types import BadAnswer, fold
from judgestack_core.domain.stats import intervals
from judgestack_core.domain.stats.tally import Totals
from judgestack_core.errors import Invalid, NotFound
from judgestack_core.services import editing, idempotency, judges, stats, traces
from judgestack_core.services.context import Context
from judgestack_core.store.documents import Collection
from judgestack_core.store.timeline import Window

EXAMPLES = 5
EXAMPLES_FROM = 500


def _stored(context: Context) -> Collection[Behavior]:
    return context.store.collection(Behavior, "behaviors")


def require(context: Context, behavior_id: str) -> tuple[Behavior, Judge]:
    behavior = _stored(context).get(behavior_id)
    if behavior is None:
        raise NotFound(f"there is no behavior {behavior_id[:80]!r} in this workspace", "behavior_not_found")
    return behavior, judges.require(context, behavior.judge_id)


def create(context: Context, fields: BehaviorFields, retry: idempotency.Retry | None = None) -> BehaviorView:
    if not fields.judge_id or not fields.name:
        raise Invalid(f"{'name' if fields.judge_id else 'judge_id'}: a behavior needs a judge_id and a name")
    draft = Behavior(id="", judge_id=fields.judge_id, name=fields.name, created_at=context.now)
    fields = fields.model_copy(update={"evaluation_mode": fields.evaluation_mode or "continuous"})
    return idempotency.once(
        context,
        retry,
        new_id("bhv"),
        lambda made: view(*require(context, made)) if _stored(context).get(made) else None,
        lambda made: _save(context, draft.model_copy(update={"id": made}), fields),
    )


def update(context: Context, behavior_id: str, fields: BehaviorFields) -> BehaviorView:
    behavior, _ = require(context, behavior_id)
    if fields.judge_id not in (None, behavior.judge_id):
        raise Invalid("judge_id: a behavior cannot move to another judge; create a new one")
    return _save(context, behavior, fields)


def _save(context: Context, behavior: Behavior, fields: BehaviorFields) -> BehaviorView:
    spec = judges.require(context, behavior.judge_id).spec
    if spec.type == "score":
        raise Invalid("judge_id: a behavior wraps a binary or classification judge, and this one gives a score")
    if fields.flavor not in (None, _flavor(spec)):
        raise Invalid(f"flavor: the judge is {spec.type}, so the flavor must be '{_flavor(spec)}'")
    own = {
        name: value
        for name in ("name", "description", "categories", "options")
        if (value := getattr(fields, name)) is not None
    }
    behavior = behavior.model_copy(update=own)
    if fields.options is not None:
        behavior.options = _resolved(spec, fields.options)
    if fields.categories and spec.type == "classification":
        behavior.categories = [str(_value(spec, name, "categories")) for name in fields.categories]
    scope = fields.session_scoring and {"enabled": "session", "disabled": "trace"}[fields.session_scoring]
    settings = {"mode": fields.evaluation_mode, "sampling_rate": fields.sampling_rate, "scope": scope}
    changes = {"evaluation_settings": {name: value for name, value in settings.items() if value is not None}}
    judge = editing.update(context, behavior.judge_id, changes).after
    _stored(context).save(behavior.id, behavior)
    return view(behavior, judge)


def _flavor(spec: JudgeSpec) -> Any:
    return "binary" if spec.type == "binary" else "classifier"


def _value(spec: JudgeSpec, written: Any, field: str) -> Value:
    try:
        return spec.verdict_type.read_label(written)
    except BadAnswer as problem:
        raise Invalid(f"{field}: {problem}") from None


def _resolved(spec: JudgeSpec, options: list[Option]) -> list[Option]:
    resolved = [
        option.model_copy(
            update={"value": _value(spec, option.name if option.value is None else option.value, f"options.{n}.value")}
        )
        for n, option in enumerate(options)
    ]
    if min(len({each.value for each in resolved}), len({fold(each.name) for each in resolved})) < len(resolved):
        raise Invalid("options: each needs a name and a value of its own")
    return resolved


def options_of(behavior: Behavior, spec: JudgeSpec) -> list[Option]:
    """One for each verdict that the judge can give today, under the behavior's name for it if it has one."""
    plain = [Option(name=each.name, value=each.name, description=each.description) for each in spec.categories]
    if spec.type == "binary":
        names = (spec.outcomes.yes, spec.outcomes.no) if spec.outcomes else ("true", "false")
        plain = [Option(name=name, value=value) for name, value in zip(names, (True, False), strict=True)]
    named = {option.value: option for option in behavior.options}
    options = [named.get(option.value, option) for option in plain]
    if any(option.detected for option in options):
        return [option.model_copy(update={"detected": bool(option.detected)}) for option in options]
    by_default: Sequence[object] = [True] if spec.type == "binary" else behavior.categories or [*named]
    return [
        each.model_copy(update={"detected": each.detected is None and each.value in by_default}) for each in options
    ]


def option_value(behavior: Behavior, spec: JudgeSpec, name: str) -> Value:
    options = options_of(behavior, spec)
    for option in options:
        if option.value is not None and fold(name) in (fold(option.name), fold(str(option.value))):
            return option.value
    raise Invalid(f"option: the behavior has {[option.name for option in options]}, and no {name[:80]!r}")


def view(behavior: Behavior, judge: Judge) -> BehaviorView:
    settings = judge.spec.evaluation_settings
    return BehaviorView(
        **behavior.__dict__ | {"options": options_of(behavior, judge.spec)},
        flavor=_flavor(judge.spec),
        evaluation_mode=settings.mode,
        sampling_rate=settings.sampling_rate,
        session_scoring="enabled" if settings.scope == "session" else "disabled",
    )


def listing(context: Context) -> list[BehaviorView]:
    stored = _stored(context).all()
    wrapped = {judge.id: judge for judge in context.store.judges.get_many({each.judge_id for each in stored})}
    return [view(each, wrapped[each.judge_id]) for each in stored if each.judge_id in wrapped]


def delete(context: Context, behavior_id: str) -> None:
    """The judge stays, and keeps running."""
    require(context, behavior_id)
    _stored(context).delete(behavior_id)


def _is_current(row: Evaluation) -> bool:
    return row.answer is not None and row.origin != "on_demand" and not row.replaced_by


def statistics(context: Context, behavior_id: str, written_range: str) -> BehaviorStats:
    behavior, judge = require(context, behavior_id)
    options = options_of(behavior, judge.spec)
    since, buckets = stats.totals_since(context, judge, stats.range_seconds(context, written_range), None)
    recent = context.store.evaluations.page(judge.id, Window(EXAMPLES_FROM, since=since), _is_current).items

    def activity(start: float, totals: Totals) -> Activity:
        counts = {each.name: totals.count_of(each.value or False) for each in options}
        return Activity(
            start=start,
            scored=totals.rated,
            detected=sum(counts[each.name] for each in options if each.detected),
            options=counts,
        )

    whole = activity(since, stats.overall(judge, buckets))

    def option_stats(option: Option) -> OptionStats:
        share = intervals.proportion(whole.options[option.name], whole.scored) if whole.scored else None
        examples = [
            ExampleTrace(trace_id=row.trace_id or "", reason=row.answer.reason)
            for row in recent
            if row.answer and row.answer.value == option.value and (row.trace_time or 0) >= since
        ]
        return OptionStats(
            name=option.name,
            detected=bool(option.detected),
            count=whole.options[option.name],
            share=share and share.value,
            interval=share and (share.low, share.high),
            examples=examples[:EXAMPLES],
        )

    rate = (
        intervals.proportion(whole.detected, whole.scored)
        if whole.scored and any(each.detected for each in options)
        else None
    )
    return BehaviorStats(
        behavior_id=behavior.id,
        since=since,
        scored=whole.scored,
        detected=whole.detected,
        detection_rate=rate and rate.value,
        interval=rate and (rate.low, rate.high),
        alignment_status=stats.standing_of(context, judge).status,
        options=list(map(option_stats, options)),
        activity=[activity(start, totals) for start, totals in buckets.items() if totals.rated],
    )


def find_traces(context: Context, query: TraceQuery) -> Paged[TraceSummary]:
    """With a behavior and no option, the traces in which it was detected."""
    if not query.behavior_id:
        if query.option:
            raise Invalid("option: give a behavior_id with it")
        return traces.page(context, query)
    behavior, judge = require(context, query.behavior_id)
    options = options_of(behavior, judge.spec)
    detected = [option.value for option in options if option.detected] or [option.value for option in options]
    wanted = [option_value(behavior, judge.spec, query.option)] if query.option else detected
    rows = context.store.evaluations.page(
        judge.id,
        Window(query.limit, query.cursor),
        lambda row: _is_current(row) and row.answer is not None and row.answer.value in wanted,
    )
    return Paged(
        items=traces.summaries(context, [row.trace_id or "" for row in rows.items], query), next_cursor=rows.next_cursor
    )
