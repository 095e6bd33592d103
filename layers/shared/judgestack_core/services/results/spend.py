"""What a workspace has spent on models, and what it has saved."""

from collections import Counter, defaultdict
from typing import Any

from judgestack_core.api.stats import DaySpend, JudgeSpend, Spend, SpendQuery
from judgestack_core.domain.judges.judge import UNSAVED
from judgestack_core.domain.stats.tally import cost_in
from judgestack_core.domain.times import DAY
from judgestack_core.services.context import Context
from judgestack_core.services.judges.lookup import judges_by_id, require_judge
from judgestack_core.services.results.totals import range_seconds


def of_workspace(context: Context, query: SpendQuery) -> Spend:
    since = int(max(context.now - range_seconds(context, query.range), 0)) // DAY * DAY
    only = query.judge_id and require_judge(context, query.judge_id).id
    whole, days, judges = (
        Counter[str](),
        defaultdict[int, Counter[str]](Counter),
        defaultdict[str, Counter[str]](Counter),
    )
    for day, judge_id, counters in context.store.tallies.spend(since):
        for totals in (whole, days[day], judges[judge_id]) if only in (None, "", judge_id) else ():
            totals.update(counters)
    names = {each.id: each.spec.name for each in judges_by_id(context, judges).values()} | {UNSAVED: "(drafts)"}
    by_judge = [JudgeSpend(judge_id=each, name=names.get(each, "(deleted)"), **_spent(judges[each])) for each in judges]
    return Spend(
        since=since,
        days=[DaySpend(day=day, **_spent(counters)) for day, counters in days.items()],
        judges=sorted(by_judge, key=lambda each: -each.known_cost_usd),
        **_spent(whole),
    )


def _spent(counters: Counter[str]) -> dict[str, Any]:
    return {
        "cost_usd": cost_in(counters),
        "known_cost_usd": counters["nanodollars"] / 1e9,
        "cache_saved_usd": counters["cache_saved"] / 1e9,
        "screen_saved_usd": counters["screen_saved"] / 1e9,
    }
