"""Creating, reading and changing judges."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from judgestack_core.api.common import Paged
from judgestack_core.api.judges import JudgeVersionView, JudgeView
from judgestack_core.domain import jsontext, limits
from judgestack_core.domain.alignment.summary import AlignmentSummary
from judgestack_core.domain.evaluation import matching
from judgestack_core.domain.identifiers import new_id
from judgestack_core.domain.judges.judge import Judge, JudgeSpec, apply_changes
from judgestack_core.errors import Invalid, NotFound, TooLarge
from judgestack_core.ports import ABSENT
from judgestack_core.services import idempotency
from judgestack_core.services.context import Context
from judgestack_core.store.documents import Stored, until_written

INLINE_VERSIONS = 100
INLINE_VERSION_BYTES = limits.MB
MAX_UNPAGED = 10_000


def not_found(judge_id: str) -> NotFound:
    return NotFound(f"there is no judge {judge_id[:80]!r} in this workspace", "judge_not_found")


def read(context: Context, judge_id: str) -> Stored[Judge]:
    stored = context.store.judges.read(judge_id)
    if stored is None:
        raise not_found(judge_id)
    return stored


def require(context: Context, judge_id: str, version: int | None = None) -> Judge:
    latest = read(context, judge_id).value
    judge = latest if version in (None, latest.version) else context.store.judges.version(judge_id, version or 0)
    if judge is None:
        raise NotFound(f"version: the judge has versions 1 to {latest.version}, and no {version}", "version_not_found")
    return judge


def checked_spec(context: Context, current: JudgeSpec | None, changes: Mapping[str, Any]) -> JudgeSpec:
    spec = apply_changes(current, changes)
    matching.check_mapping(spec)
    has_budget = spec.evaluation_settings.daily_budget_usd is not None
    # A judge whose model the operator has since removed can still be renamed or stopped.
    if current is None or spec.model != current.model or has_budget:
        model = context.stack.catalog.resolve(spec.model)
        if has_budget and model.cost is None:
            raise Invalid(
                f"evaluation_settings.daily_budget_usd: a budget needs a known price, and {model.reference} has none; "
                "the operator can give its prices in the models file",
                "price_unknown",
            )
    return spec


def create(context: Context, changes: Mapping[str, Any], retry: idempotency.Retry | None = None) -> Judge:
    spec = checked_spec(context, None, changes)

    def make(judge_id: str) -> Judge:
        judge = _next_version(context, judge_id, None, spec)
        until_written(lambda: context.store.judges.save(judge, ABSENT))
        return judge

    return idempotency.once(
        context, retry, new_id("jdg"), lambda judge_id: context.store.judges.version(judge_id, 1), make
    )


class Revision(NamedTuple):
    """A judge before and after a change. They are the same version if nothing changed."""

    before: Judge
    after: Judge


def revise(context: Context, judge_id: str, changes: Mapping[str, Any]) -> Revision:
    def attempt() -> Revision:
        stored = read(context, judge_id)
        spec = checked_spec(context, stored.value.spec, changes)
        if spec.model_dump() == stored.value.spec.model_dump():
            return Revision(stored.value, stored.value)
        judge = _next_version(context, judge_id, stored.value, spec)
        context.store.judges.save(judge, stored.revision)
        return Revision(stored.value, judge)

    return until_written(attempt)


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


def page(context: Context, number: int | None, size: int | None) -> tuple[list[JudgeView], int]:
    """One page and the total; with neither a number nor a size, every judge."""
    total = context.store.judges.count()
    if number is None and size is None:
        if total > MAX_UNPAGED:
            raise TooLarge(
                f"{total:,} judges are too many for one response; pass page and page_size", "response_too_large"
            )
        ids = context.store.judges.ids()
    else:
        start = ((number or 1) - 1) * (size or 100)
        ids = context.store.judges.ids(start + (size or 100))[start:] if start < total else []
    return views(context, context.store.judges.get_many(ids)), total


def views(context: Context, listed: Sequence[Judge]) -> list[JudgeView]:
    ids = [judge.id for judge in listed]
    lifetime = context.store.tallies.lifetime(ids)
    standings = context.store.of_each_judge(AlignmentSummary, ids, AlignmentSummary.NAME)
    views = []
    for judge in listed:
        standing = standings.get(judge.id, AlignmentSummary()).for_judge(judge.spec)
        views.append(
            JudgeView(
                **_version_fields(context, judge),
                id=judge.id,
                organization_id=context.stack.accounts.organization.id,
                project_id=context.workspace_id,
                created_at=judge.created_at,
                run_count=lifetime[judge.id]["runs"],
                total_cost_usd=lifetime[judge.id]["cost"] / 1_000_000,
                alignment=standing.alignment,
                alignment_status=standing.status,
            )
        )
    return views


def view(context: Context, judge: Judge) -> JudgeView:
    """With as much of the judge's history as fits."""
    full = views(context, [judge])[0]
    full.versions = _history(context, judge, INLINE_VERSIONS, judge.version + 1, INLINE_VERSION_BYTES)[::-1]
    return full


def versions(context: Context, judge_id: str, limit: int, before: int | None) -> Paged[JudgeVersionView]:
    """Newest first."""
    items = _history(context, require(context, judge_id), limit, before, 4 * limits.MB)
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
    return JudgeVersionView(**_version_fields(context, judge))


def _version_fields(context: Context, judge: Judge) -> dict[str, Any]:
    spec = judge.spec
    model_name: str | None
    try:
        model = context.stack.catalog.resolve(spec.model)
        model_name, company = model.name, model.profile.company
    except Invalid:
        model_name = company = None
    is_binary, is_score = spec.type == "binary", spec.type == "score"
    return spec.__dict__ | {
        "pass_on": spec.pass_on if is_binary else None,
        "version": judge.version,
        "evaluation_goal": spec.prompt,
        "model_id": spec.model,
        "model_name": model_name,
        "model_company": company,
        "variables": spec.declared_variables,
        "score_min": spec.score_min if is_score else None,
        "score_max": spec.score_max if is_score else None,
        "updated_at": judge.updated_at,
        "updated_by": judge.updated_by,
    }
