"""All that a judge's page shows at once: what changed, its rate over time and by slice, and its themes."""

from typing import NamedTuple

from judgestack_core.api.slices import Changes, ChangesQuery
from judgestack_core.api.stats import Group, Stats, StatsQuery
from judgestack_core.domain.job import Job
from judgestack_core.domain.judges.judge import Judge
from judgestack_core.domain.traces.dimensions import OTHER_NAME
from judgestack_core.services import jobs
from judgestack_core.services.context import Context
from judgestack_core.services.results import changes, stats
from judgestack_core.services.traces import slices

RECENT_JOBS = 5
_TELLING = ("slices", "everywhere", "mix")


class Overview(NamedTuple):
    stats: Stats
    keys: list[str]
    group_by: str | None
    releases: list[Group]
    """Oldest first."""
    changes: Changes | None
    themes: Job | None


def for_judge(context: Context, judge: Judge, query: StatsQuery) -> Overview:
    has_slices = not context.store.slices.is_empty(judge.id)
    found = stats.for_judge(context, judge.id, _grouped(query, "release" if has_slices else None))
    releases = [each for each in found.groups or () if each.value not in (None, OTHER_NAME) and each.scored]
    releases.sort(key=lambda each: (each.first_seen, each.value))
    declared = context.store.dimensions.declaration().keys
    group_by = query.group_by or (declared[0] if declared and len(releases) < 2 else "release")
    if query.group_by or (has_slices and group_by != "release"):
        found = stats.for_judge(context, judge.id, _grouped(query, group_by))
    themes = (job for job in jobs.latest(context, "themes", RECENT_JOBS, judge.id) if job.result)
    lead = _lead(context, judge, query, releases) if has_slices or len(found.series) > 1 else None
    return Overview(found, context.store.dimensions.all_keys(), group_by, releases, lead, next(themes, None))


def _grouped(query: StatsQuery, key: str | None) -> StatsQuery:
    grouped = query.model_copy()
    grouped.group_by = key
    return grouped


def _lead(context: Context, judge: Judge, query: StatsQuery, releases: list[Group]) -> Changes | None:
    """The change between the two latest releases, or the last day's, whichever tells more."""
    comparisons: list[dict[str, str | None]] = [{}]
    if len(releases) > 1 and "release" not in slices.pairs(context, query.where):
        comparisons.insert(0, {"from": releases[-2].value, "to": releases[-1].value, "range": query.range})
    telling = []
    for comparison in comparisons:
        found = changes.for_judge(context, judge.id, ChangesQuery.model_validate(comparison | {"where": query.where}))
        if found.findings:
            return found
        telling += [found] if found.explanation in _TELLING else []
    return min(telling, key=lambda each: _TELLING.index(each.explanation), default=None)
