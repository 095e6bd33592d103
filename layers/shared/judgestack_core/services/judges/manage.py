"""Creating and changing judges, with what follows for the things that rest on them."""

from collections.abc import Mapping
from typing import Any

from judgestack_core.api.judge_input import apply_changes
from judgestack_core.domain.evaluation import matching
from judgestack_core.domain.identifiers import new_id
from judgestack_core.domain.judges.judge import After, Judge, JudgeSpec, Revision
from judgestack_core.domain.monitoring.alert import Alert
from judgestack_core.domain.monitoring.conditions import fitting_condition, parse_value_condition
from judgestack_core.errors import Conflict, Invalid
from judgestack_core.services import idempotency, jobs
from judgestack_core.services.context import Context
from judgestack_core.services.judges.lookup import alignment_basis, judge_not_found, model_of, require_judge
from judgestack_core.services.judges.screens import check_screen


def checked_spec(context: Context, current: JudgeSpec | None, changes: Mapping[str, Any]) -> JudgeSpec:
    spec = apply_changes(current, changes)
    matching.check_readable(spec)
    if spec.evaluation_settings.after and _trigger_of(spec) != (current and _trigger_of(current)):
        _check_after(context, spec, spec.evaluation_settings.after)
    has_budget = spec.evaluation_settings.daily_budget_usd is not None
    # A judge whose model the operator has since removed can still be renamed or stopped.
    if spec.source == "model" and (current is None or spec.model != current.model or has_budget):
        model = context.stack.catalog.resolve(spec.model)
        if has_budget and model.cost is None:
            raise Invalid(
                f"evaluation_settings.daily_budget_usd: a budget needs a known price, and {model.reference} has none; "
                "the operator can give its prices in the models file",
                "price_unknown",
            )
    if spec.screen and (current is None or has_budget or (spec.screen, spec.basis) != (current.screen, current.basis)):
        check_screen(context, spec, spec.screen.model)
    model_now = model_of(context, spec)
    if model_now and model_now.is_decision_model and (len(spec.categories) == 1 or spec.temperature is not None):
        raise Invalid("model: a decision model takes no temperature, and needs at least two categories to choose from")
    return spec


def _trigger_of(spec: JudgeSpec) -> object:
    return spec.evaluation_settings.after, spec.evaluation_settings.scope


def _check_after(context: Context, spec: JudgeSpec, after: After) -> None:
    first = context.store.judges.get(after.judge_id)
    try:
        if first is None:
            raise Invalid(f"judge_id: there is no judge {after.judge_id[:80]!r} in this workspace")
        if first.spec.evaluation_settings.scope != spec.evaluation_settings.scope:
            scope = first.spec.evaluation_settings.scope
            raise Invalid(f"judge_id: both judges must have the same scope, and that one's is {scope}")
        parse_value_condition(first.spec.verdict_type, after.condition)
    except Invalid as error:
        raise Invalid(f"evaluation_settings.after.{error.message}") from None


def _refuse_circle(context: Context, judge_id: str, spec: JudgeSpec) -> None:
    passed, after = {judge_id}, spec.evaluation_settings.after
    while after:
        if after.judge_id in passed:
            raise Invalid("evaluation_settings.after: the judge would run after itself")
        passed.add(after.judge_id)
        first = context.store.judges.get(after.judge_id)
        after = first.spec.evaluation_settings.after if first else None


def create(context: Context, changes: Mapping[str, Any], retry: idempotency.Retry | None = None) -> Judge:
    spec = checked_spec(context, None, changes)

    def make(judge_id: str) -> Judge:
        judge = _next_version(context, judge_id, None, spec)
        context.store.judges.create(judge)
        return judge

    return idempotency.once(
        context, retry, new_id("jdg"), lambda judge_id: context.store.judges.version(judge_id, 1), make
    )


def update(context: Context, judge_id: str, changes: Mapping[str, Any]) -> Revision:
    def next_version(latest: Judge) -> Judge:
        spec = checked_spec(context, latest.spec, changes)
        _refuse_circle(context, judge_id, spec)
        return (
            latest if spec.model_dump() == latest.spec.model_dump() else _next_version(context, judge_id, latest, spec)
        )

    revision = context.store.judges.revise(judge_id, next_version)
    if revision is None:
        raise judge_not_found(judge_id)
    before, after = revision.before.spec, revision.after.spec
    # What a digest had counted was the other answer. A window that has fired stays open, so that it can recover.
    context.store.alerts.reset_states(alert.id for alert in turned_alerts(context, revision) if not alert.window)
    summary = context.store.alignments.summary(judge_id)
    # Also when nothing changed: this may be the retry of a request that died just before this line.
    if summary and (summary.basis != alignment_basis(context, after, summary) or before.tolerance != after.tolerance):
        jobs.start_alignment(context, judge_id)
    return revision


def refuse_clash(context: Context, judge_id: str, seen_version: int, changes: Mapping[str, Any]) -> None:
    """Refuses changes to fields that someone else has set to something else since `seen_version`."""
    seen, latest = require_judge(context, judge_id, seen_version), require_judge(context, judge_id)
    old, theirs, ours = map(_flat, (seen.spec, latest.spec, apply_changes(latest.spec, changes)))
    if clashing := [name.replace("_", " ") for name in old if old[name] != theirs[name] != ours[name]]:
        raise Conflict(
            f"{latest.updated_by} has changed the {' and the '.join(clashing)} since you opened this judge. "
            "Nothing was saved. The Versions tab shows their change, and saving again replaces it",
            "judge_changed",
        )


def _flat(spec: JudgeSpec) -> dict[str, Any]:
    return spec.model_dump(exclude={"evaluation_settings"}) | spec.evaluation_settings.model_dump()


def restore(context: Context, judge_id: str, version: int) -> Revision:
    """Makes a new version that asks what an old one asked. When it runs stays as it is now."""
    old = require_judge(context, judge_id, version).spec
    fields = old.model_dump(exclude={"former_names"}) | {
        "evaluation_settings": {"scope": old.evaluation_settings.scope}
    }
    return update(context, judge_id, fields)


def turned_alerts(context: Context, revision: Revision) -> list[Alert]:
    """The alerts that watch for the opposite answer since the change, because it changed which answer passes."""
    before, after = revision.before.spec, revision.after.spec
    if before.pass_on == after.pass_on or before.scale != after.scale:
        return []
    return [
        alert
        for alert in context.store.alerts.of_judge(revision.after.id)
        if (old := fitting_condition(before.verdict_type, alert.condition))
        and (new := fitting_condition(after.verdict_type, alert.condition))
        and old != new
    ]


def _next_version(context: Context, judge_id: str, previous: Judge | None, spec: JudgeSpec) -> Judge:
    now = context.now
    is_continuous = spec.evaluation_settings.mode == "continuous"
    return Judge(
        id=judge_id,
        version=previous.version + 1 if previous else 1,
        spec=spec,
        created_at=previous.created_at if previous else now,
        updated_at=now,
        updated_by=context.actor,
        continuous_since=((previous and previous.continuous_since) or now) if is_continuous else None,
    )
