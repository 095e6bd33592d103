"""Deleting a judge, with what rests on it."""

from judgestack_core.api.judges import DeletedJudge
from judgestack_core.errors import Conflict
from judgestack_core.services.context import Context
from judgestack_core.services.judges import manage
from judgestack_core.services.judges.lookup import require_judge


def delete_judge(context: Context, judge_id: str, *, force: bool = False) -> DeletedJudge:
    """Its verdicts stay, readable by id. Its queued work ends without a model call. Judges that run after it stop."""
    require_judge(context, judge_id)
    store = context.store
    behaviors = [each for each in store.behaviors.all() if each.judge_id == judge_id]
    alerts = store.alerts.of_judge(judge_id)
    names = [f"behavior {each.name!r}" for each in behaviors] + [f"alert {each.name!r}" for each in alerts]
    followers = store.judges.followers(judge_id)
    names += [f"judge {each.spec.name!r}" for each in followers]
    if names and not force:
        raise Conflict(
            f"the judge is used by {', '.join(names)}; delete those first, or pass force=true", "judge_in_use"
        )
    store.behaviors.delete(*(each.id for each in behaviors))
    for alert in alerts:
        store.alerts.delete(alert.id)
    for follower in followers:
        manage.update(context, follower.id, {"evaluation_settings": {"mode": "on_demand", "after": None}})
    store.judges.delete(judge_id)
    store.slices.delete(judge_id)
    store.alignments.delete_cases(judge_id)
    store.scrub()
    return DeletedJudge(id=judge_id, organization_id=context.organization_id, project_id=context.workspace_id)
