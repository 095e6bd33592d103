"""Behaviors: named views of one judge's verdicts. Everything about when it runs belongs to the judge."""

from collections.abc import Callable
from typing import Any, Literal

from judgestack_core.api.behaviors import (
    Activity,
    BehaviorFields,
    BehaviorGroup,
    BehaviorStats,
    BehaviorView,
    ExampleTrace,
    OptionStats,
)
from judgestack_core.api.common import Paged
from judgestack_core.api.stats import RangeQuery
from judgestack_core.api.traces import TraceQuery, TraceSummary
from judgestack_core.domain.evaluation.evaluation import Evaluation
from judgestack_core.domain.identifiers import new_id
from judgestack_core.domain.judges.judge import Judge, JudgeSpec
from judgestack_core.domain.judges.scale import Value
from judgestack_core.domain.judges.verdict_types import BadAnswer, fold
from judgestack_core.domain.monitoring.behavior import Behavior, Option
from judgestack_core.domain.paging import Window
from judgestack_core.domain.stats.tally import Totals
from judgestack_core.errors import Invalid, NotFound
from judgestack_core.services import idempotency
from judgestack_core.services.context import Context
from judgestack_core.services.judges import manage
from judgestack_core.services.judges.lookup import alignment_summary, judges_by_id, require_judge
from judgestack_core.services.results import recount
from judgestack_core.services.results.lineage import Lineage
from judgestack_core.services.results.totals import Counting, range_seconds
from judgestack_core.services.traces import slices
from judgestack_core.services.traces.lookup import page_of_traces, summaries

EXAMPLES = 5
EXAMPLES_FROM = 500


def require(context: Context, behavior_id: str) -> tuple[Behavior, Judge]:
    behavior = context.store.behaviors.get(behavior_id)
    if behavior is None:
        raise NotFound(f"there is no behavior {behavior_id[:80]!r} in this workspace", "behavior_not_found")
    return behavior, require_judge(context, behavior.judge_id)


def create(context: Context, fields: BehaviorFields, retry: idempotency.Retry | None = None) -> BehaviorView:
    if not fields.judge_id or not fields.name:
        raise Invalid(f"{'name' if fields.judge_id else 'judge_id'}: a behavior needs a judge_id and a name")
    draft = Behavior(id="", judge_id=fields.judge_id, name=fields.name, created_at=context.now)
    fields = fields.model_copy(update={"evaluation_mode": fields.evaluation_mode or "continuous"})
    return idempotency.once(
        context,
        retry,
        new_id("bhv"),
        lambda made: view(*require(context, made)) if context.store.behaviors.get(made) else None,
        lambda made: _save(context, draft.model_copy(update={"id": made}), fields),
    )


def update(context: Context, behavior_id: str, fields: BehaviorFields) -> BehaviorView:
    behavior, _ = require(context, behavior_id)
    if fields.judge_id not in (None, behavior.judge_id):
        raise Invalid("judge_id: a behavior cannot move to another judge; create a new one")
    return _save(context, behavior, fields)


def _save(context: Context, behavior: Behavior, fields: BehaviorFields) -> BehaviorView:
    spec = require_judge(context, behavior.judge_id).spec
    if spec.verdict_type.is_numeric:
        raise Invalid("judge_id: a behavior wraps a binary or classification judge, and this one gives a score")
    if fields.flavor not in (None, _flavor(spec)):
        raise Invalid(f"flavor: the judge is {spec.type}, so the flavor must be '{_flavor(spec)}'")
    behavior = behavior.model_copy(
        update=fields.model_dump(include={"name", "description", "categories"}, exclude_none=True)
    )
    if fields.options is not None:
        behavior.options = _options(spec, fields)
    if fields.categories and spec.categories:
        behavior.categories = [str(_value(spec, name, "categories")) for name in fields.categories]
    scope = fields.session_scoring and {"enabled": "session", "disabled": "trace"}[fields.session_scoring]
    settings = {"mode": fields.evaluation_mode, "sampling_rate": fields.sampling_rate, "scope": scope}
    changes = {"evaluation_settings": {name: value for name, value in settings.items() if value is not None}}
    judge = manage.update(context, behavior.judge_id, changes).after
    context.store.behaviors.save(behavior)
    return view(behavior, judge)


def _flavor(spec: JudgeSpec) -> Literal["binary", "classifier"]:
    return "classifier" if spec.categories else "binary"


def _value(spec: JudgeSpec, written: Any, field: str) -> bool | str:
    try:
        value = spec.verdict_type.read_label(written)
    except BadAnswer as problem:
        raise Invalid(f"{field}: {problem}") from None
    return value if isinstance(value, bool) else str(value)


def _options(spec: JudgeSpec, fields: BehaviorFields) -> list[Option]:
    resolved = [
        Option(
            name=given.name,
            value=_value(spec, given.name if given.value is None else given.value, f"options.{n}.value"),
            description=given.description,
            detected=given.detected,
        )
        for n, given in enumerate(fields.options or ())
    ]
    if min(len({each.value for each in resolved}), len({fold(each.name) for each in resolved})) < len(resolved):
        raise Invalid("options: each needs a name and a value of its own")
    return resolved


def option_value(behavior: Behavior, spec: JudgeSpec, name: str) -> Value:
    options = behavior.options_for(spec)
    for option in options:
        if fold(name) in (fold(option.name), fold(str(option.value))):
            return option.value
    raise Invalid(f"option: the behavior has {[option.name for option in options]}, and no {name[:80]!r}")


def view(behavior: Behavior, judge: Judge) -> BehaviorView:
    settings = judge.spec.evaluation_settings
    return BehaviorView(
        id=behavior.id,
        judge_id=behavior.judge_id,
        name=behavior.name,
        description=behavior.description,
        categories=[str(judge.spec.verdict_type.current(name)) for name in behavior.categories],
        options=[option.model_dump() for option in behavior.options_for(judge.spec)],
        created_at=behavior.created_at,
        flavor=_flavor(judge.spec),
        evaluation_mode=settings.mode,
        sampling_rate=settings.sampling_rate,
        session_scoring="enabled" if settings.scope == "session" else "disabled",
    )


def listing(context: Context) -> list[BehaviorView]:
    stored = context.store.behaviors.all()
    wrapped = judges_by_id(context, (each.judge_id for each in stored))
    return [view(each, wrapped[each.judge_id]) for each in stored if each.judge_id in wrapped]


def delete(context: Context, behavior_id: str) -> None:
    """The judge stays, and keeps running."""
    require(context, behavior_id)
    context.store.behaviors.delete(behavior_id)


def _counted_value(
    context: Context, judge: Judge, *, all_versions: bool = False
) -> Callable[[Evaluation], Value | None]:
    """Gives a row's answer under today's names, if it counts in the judge's rate."""
    lineage = Lineage(context, judge)

    def value_of(row: Evaluation) -> Value | None:
        answer = row.current_answer
        is_counted = all_versions or lineage.is_alike(row.judge_version)
        return judge.spec.verdict_type.current(answer.value) if answer and is_counted else None

    return value_of


def statistics(context: Context, behavior_id: str, query: RangeQuery) -> BehaviorStats:
    behavior, judge = require(context, behavior_id)
    options = behavior.options_for(judge.spec)
    chosen = slices.read(context, query.where)
    key = query.group_by and slices.require_key(context, "group_by", query.group_by)
    counting = Counting(context, judge, chosen, all_versions=query.all_versions)
    counted = counting.last(range_seconds(context, query.range), key)
    since, totals = counted.since, counted.whole
    value_of = _counted_value(context, judge, all_versions=query.all_versions)

    def is_example(row: Evaluation) -> bool:
        return value_of(row) is not None and chosen.holds(row.dimensions)

    recent = context.store.evaluations.page(judge.id, Window(EXAMPLES_FROM, since=since), is_example).items

    def activity(start: float, totals: Totals) -> Activity:
        counts = {each.name: totals.count_of(each.value) for each in options}
        return Activity(
            start=start,
            scored=totals.rated,
            detected=sum(counts[each.name] for each in options if each.detected),
            options=counts,
            design_effect=totals.design_effect,
        )

    whole = activity(since, totals)

    def option_stats(option: Option) -> OptionStats:
        share = totals.share_of(whole.options[option.name]) if whole.scored else None
        examples = [
            ExampleTrace(trace_id=row.trace_id or "", reason=row.answer.reason)
            for row in recent
            if row.answer and value_of(row) == option.value and (row.trace_time or 0) >= since
        ]
        return OptionStats(
            name=option.name,
            detected=bool(option.detected),
            count=whole.options[option.name],
            share=share and share.value,
            interval=share and (share.low, share.high),
            examples=examples[:EXAMPLES],
        )

    def detection(totals: Totals) -> dict[str, Any]:
        counts = activity(since, totals)
        has_rate = counts.scored and any(each.detected for each in options)
        rate = totals.share_of(counts.detected) if has_rate else None
        figures = {"detection_rate": rate and rate.value, "interval": rate and (rate.low, rate.high)}
        return figures | {"scored": counts.scored, "detected": counts.detected}

    def group(key: str, code: int, totals: Totals) -> BehaviorGroup:
        counts = activity(since, totals)
        return BehaviorGroup(
            value=chosen.name(key, code), seen=totals.seen, options=counts.options, **detection(totals)
        )

    largest_first = sorted(counted.groups.items(), key=lambda each: -each[1].seen)
    return BehaviorStats(
        behavior_id=behavior.id,
        since=since,
        **detection(totals),
        coverage=totals.coverage,
        missing=totals.missing,
        alignment_status=alignment_summary(context, judge).status,
        options=list(map(option_stats, options)),
        activity=[activity(start, each) for start, each in counted.by_time.items() if each.rated],
        groups=[group(key, *each) for each in largest_first] if key else None,
        recounting=recount.progress(context) if key or chosen.where else None,
    )


def find_traces(context: Context, query: TraceQuery) -> Paged[TraceSummary]:
    """With a behavior and no option, the traces in which it was detected."""
    found = _find_traces(context, query)
    if not found.items and not query.cursor:
        slices.read(context, query.where)  # Refuses a value that is unknown, rather than find nothing.
    return found


def _find_traces(context: Context, query: TraceQuery) -> Paged[TraceSummary]:
    if not query.behavior_id:
        if query.option:
            raise Invalid("option: give a behavior_id with it")
        return page_of_traces(context, query)
    behavior, judge = require(context, query.behavior_id)
    options = behavior.options_for(judge.spec)
    detected = [option.value for option in options if option.detected] or [option.value for option in options]
    wanted = [option_value(behavior, judge.spec, query.option)] if query.option else detected
    value_of = _counted_value(context, judge)
    rows = context.store.evaluations.page(
        judge.id, Window(query.limit, query.cursor), lambda row: value_of(row) in wanted
    )
    return Paged(
        items=summaries(context, [row.trace_id or "" for row in rows.items], query), next_cursor=rows.next_cursor
    )
