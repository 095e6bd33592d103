"""Judges and their versions, as the API gives them."""

from collections.abc import Sequence

from judgestack_core.api.common import Paged
from judgestack_core.api.judges import JudgeVersionView, JudgeView
from judgestack_core.domain import jsontext, limits
from judgestack_core.domain.judges.judge import Judge
from judgestack_core.domain.judges.scale import BINARY
from judgestack_core.domain.stats.tally import cost_in
from judgestack_core.services.context import Context
from judgestack_core.services.judges.lookup import current_summary, model_of, require_judge
from judgestack_core.services.judges.screens import status_of

INLINE_VERSIONS = 100
INLINE_VERSION_BYTES = limits.MB


def judge_views(context: Context, listed: Sequence[Judge]) -> list[JudgeView]:
    ids = [judge.id for judge in listed]
    lifetime = context.store.tallies.lifetime(ids)
    summaries = context.store.alignments.summaries(ids)
    views = []
    for judge in listed:
        summary = current_summary(context, judge, summaries.get(judge.id))
        views.append(
            JudgeView(
                **dict(version_view(context, judge)),
                id=judge.id,
                organization_id=context.organization_id,
                project_id=context.workspace_id,
                created_at=judge.created_at,
                screen_status=status_of(context, judge),
                run_count=lifetime[judge.id]["runs"],
                total_cost_usd=cost_in(lifetime[judge.id]),
                alignment=summary.alignment,
                alignment_status=summary.status,
            )
        )
    return views


def judge_view(context: Context, judge: Judge) -> JudgeView:
    """With as much of the judge's history as fits."""
    full = judge_views(context, [judge])[0]
    full.versions = _history(context, judge, INLINE_VERSIONS, judge.version + 1, INLINE_VERSION_BYTES)[::-1]
    return full


def page_of_versions(context: Context, judge_id: str, limit: int, before: int | None) -> Paged[JudgeVersionView]:
    """Newest first."""
    items = _history(context, require_judge(context, judge_id), limit, before, 4 * limits.MB)
    return Paged(items=items, next_cursor=str(items[-1].version) if items and items[-1].version > 1 else None)


def _history(context: Context, latest: Judge, limit: int, before: int | None, room: int) -> list[JudgeVersionView]:
    # The latest version's size says roughly how many are worth reading.
    likely = room // len(jsontext.dump(latest)) + 1
    listed: list[JudgeVersionView] = []
    for judge in context.store.judges.versions(latest.id, min(limit, likely), before):
        version = version_view(context, judge)
        room -= len(jsontext.dump(version))
        if room < 0 and listed:
            break
        listed.append(version)
    return listed


def version_view(context: Context, judge: Judge) -> JudgeVersionView:
    spec = judge.spec
    model = model_of(context, spec)
    is_binary, is_score = spec.scale == BINARY, spec.verdict_type.is_numeric
    nested = spec.model_dump(
        include={
            "source",
            "rule",
            "screen",
            "variable_mapping",
            "outcomes",
            "categories",
            "former_names",
            "evaluation_settings",
        }
    )
    return JudgeVersionView(
        **nested,
        version=judge.version,
        version_label=spec.version_label,
        name=spec.name,
        type=spec.type,
        prompt=spec.prompt,
        evaluation_goal=spec.prompt,
        model=spec.model,
        model_id=spec.model,
        model_name=model.name if model else None,
        model_company=model.profile.company if model else None,
        temperature=spec.temperature,
        description=spec.description,
        notes=spec.notes,
        variables=spec.declared_variables,
        constants=spec.constants,
        pass_on=spec.pass_on if is_binary else None,
        score_min=spec.score_min if is_score else None,
        score_max=spec.score_max if is_score else None,
        tolerance=spec.tolerance,
        updated_at=judge.updated_at,
        updated_by=judge.updated_by,
    )
