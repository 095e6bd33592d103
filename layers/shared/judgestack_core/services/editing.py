"""Changing and deleting a judge, with what follows for the things that rest on it."""

from collections.abc import Mapping
from typing import Any

from judgestack_core.api.behaviors import Behavior
from judgestack_core.api.judges import DeletedJudge, JudgeView, TurnedAlert
from judgestack_core.domain.alignment.summary import AlignmentSummary
from judgestack_core.domain.base import Record
from judgestack_core.domain.judges.judge import Judge
from judgestack_core.domain.monitoring.alert import Alert
from judgestack_core.domain.monitoring.conditions import fitting_condition
from judgestack_core.errors import Conflict
from judgestack_core.services import alerts, calibration, judges, previews
from judgestack_core.services.context import Context
from judgestack_core.services.judges import Revision
from judgestack_core.store.documents import until_written


def update(context: Context, judge_id: str, changes: Mapping[str, Any]) -> Revision:
    before, after = revision = judges.revise(context, judge_id, changes)
    # What such an alert had counted, and whether it had fired, was about the other answer.
    alerts.states(context).delete(*(alert.id for alert in turned_alerts(context, revision)))
    standing = context.store.of_judge(AlignmentSummary, judge_id).get(AlignmentSummary.NAME)
    # Also when nothing changed: this may be the retry of a request that died just before this line.
    if standing and (standing.basis != after.spec.basis or before.spec.tolerance != after.spec.tolerance):
        calibration.start(context, judge_id)
    return revision


def turned_alerts(context: Context, revision: Revision) -> list[Alert]:
    """The alerts that watch for the opposite answer since the change, because it changed which answer passes."""
    before, after = revision.before.spec, revision.after.spec
    if before.pass_on == after.pass_on or before.scale != after.scale:
        return []
    return [
        alert
        for alert in alerts.of_judge(context, revision.after.id)
        if (old := fitting_condition(before.verdict_type, alert.condition))
        and (new := fitting_condition(after.verdict_type, alert.condition))
        and old != new
    ]


def revised_view(context: Context, revision: Revision) -> JudgeView:
    view = saved_view(context, revision.after)
    view.turned_alerts = [
        TurnedAlert(id=alert.id, name=alert.name, condition=alert.condition)
        for alert in turned_alerts(context, revision)
    ]
    return view


def restore(context: Context, judge_id: str, version: int) -> Revision:
    """Makes a new version that asks what an old one asked. When it runs stays as it is now."""
    old = judges.require(context, judge_id, version).spec
    fields = old.model_dump() | {"evaluation_settings": {"scope": old.evaluation_settings.scope}}
    return update(context, judge_id, fields)


def saved_view(context: Context, judge: Judge) -> JudgeView:
    view = judges.view(context, judge)
    if judge.continuous_since == judge.updated_at:
        view.projected_daily = previews.project(context, judge.spec)
    return view


def delete(context: Context, judge_id: str, *, force: bool = False) -> DeletedJudge:
    """Verdicts stay, readable by id. Queued work ends without a model call."""
    judges.require(context, judge_id)
    behaviors = context.store.collection(Behavior, "behaviors")
    own_behaviors = [each for each in behaviors.all() if each.judge_id == judge_id]
    own_alerts = alerts.of_judge(context, judge_id)
    names = [f"behavior {each.name!r}" for each in own_behaviors] + [f"alert {each.name!r}" for each in own_alerts]
    if names and not force:
        raise Conflict(
            f"the judge is used by {', '.join(names)}; delete those first, or pass force=true", "judge_in_use"
        )
    behaviors.delete(*(each.id for each in own_behaviors))
    for alert in own_alerts:
        alerts.delete(context, alert.id)

    def attempt() -> None:
        stored = judges.read(context, judge_id)
        context.store.judges.delete(stored.value, stored.revision)

    until_written(attempt)
    context.store.cases(judge_id).clear()
    context.store.of_judge(Record, judge_id).clear()
    context.stack.table.scrub()
    return DeletedJudge(
        id=judge_id, organization_id=context.stack.accounts.organization.id, project_id=context.workspace_id
    )
