"""All that a judge's page shows at once: what changed, its rate over time and by slice, and its themes."""

import time
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from judgestack_core.api.slices import Changes, ChangesQuery
from judgestack_core.api.stats import Group, Stats, StatsQuery
from judgestack_core.domain.job import Job
from judgestack_core.domain.judges.judge import Judge
from judgestack_core.domain.traces.dimensions import OTHER_NAME
from judgestack_core.errors import Invalid
from judgestack_core.services import jobs
from judgestack_core.services.context import Context
from judgestack_core.services.results import changes, stats
from judgestack_core.services.traces import slices

RECENT_JOBS = 5
MAX_QUICK_VERDICTS = 20_000
"""With more than these, the search for what changed takes longer than a page should."""
QUICK_SECONDS = 0.03
_TELLING = ("slices", "everywhere", "mix")


class Lead(NamedTuple):
    changes: Changes | None = None
    is_put_off: bool = False
    """The search has not been made, and `what_changed` makes it."""


class Overview(NamedTuple):
    stats: Stats
    keys: list[str]
    group_by: str | None
    releases: list[Group]
    """Oldest first."""
    lead: Lead
    themes: Job | None


def for_judge(context: Context, judge: Judge, query: StatsQuery) -> Overview:
    by_release = found = _by_release(context, judge, query)
    releases = _releases(by_release)
    declared = context.store.dimensions.declaration().keys
    group_by = query.group_by or (declared[0] if declared and len(releases) < 2 else "release")
    if query.group_by or (by_release.groups is not None and group_by != "release"):
        found = stats.for_judge(context, judge.id, _grouped(query, group_by))
    themes = (job for job in jobs.latest(context, "themes", RECENT_JOBS, judge.id) if job.result)
    lead = Lead(_most_telling(context, judge, query, by_release)) if is_small(context, judge) else Lead(is_put_off=True)
    return Overview(found, context.store.dimensions.all_keys(), group_by, releases, lead, next(themes, None))


def leads(context: Context, judges: Sequence[Judge]) -> list[Lead]:
    """For a list of judges. Those that would hold up the page are put off."""
    deadline, found = time.monotonic() + QUICK_SECONDS, []
    for judge in judges:
        if time.monotonic() < deadline and is_small(context, judge):
            found.append(Lead(what_changed(context, judge, StatsQuery())))
        else:
            found.append(Lead(is_put_off=True))
    return found


def what_changed(context: Context, judge: Judge, query: StatsQuery) -> Changes | None:
    return _most_telling(context, judge, query, _by_release(context, judge, query))


def asked_changes(context: Context, judge_id: str, query: ChangesQuery) -> Changes:
    """With nothing asked for and no earlier period to compare with, the two latest releases, if there are two."""
    found = changes.for_judge(context, judge_id, query)
    if found.explanation == "no_data" and not query.model_fields_set:
        with suppress(Invalid):
            return changes.for_judge(context, judge_id, ChangesQuery(dimension="release"))
    return found


def _by_release(context: Context, judge: Judge, query: StatsQuery) -> Stats:
    """Without groups, if no verdict has any dimension."""
    has_slices = not context.store.slices.is_empty(judge.id)
    return stats.for_judge(context, judge.id, _grouped(query, "release" if has_slices else None))


def is_small(context: Context, judge: Judge) -> bool:
    """Whether a page may wait for the search for what changed."""
    return context.store.tallies.lifetime([judge.id])[judge.id]["runs"] <= MAX_QUICK_VERDICTS


def _releases(found: Stats) -> list[Group]:
    releases = (each for each in found.groups or () if each.value not in (None, OTHER_NAME) and each.scored)
    return sorted(releases, key=lambda each: (each.first_seen, each.value))


def _grouped(query: StatsQuery, key: str | None) -> StatsQuery:
    grouped = query.model_copy()
    grouped.group_by = key
    return grouped


def _most_telling(context: Context, judge: Judge, query: StatsQuery, by_release: Stats) -> Changes | None:
    """The change between the two latest releases, or the last day's, whichever tells more."""
    if query.version or (by_release.groups is None and len(by_release.series) < 2):
        return None
    releases = _releases(by_release)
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
