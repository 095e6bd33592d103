"""A judge beside another one."""

from functools import partial
from typing import Any

from judgestack_core.api.stats import RelationQuery
from judgestack_core.http.api import Routes
from judgestack_core.http.request import Request
from judgestack_core.http.responses import Reply
from judgestack_core.services.context import Context
from judgestack_core.services.judges.lookup import require_judge
from judgestack_core.services.results import relations

from .judges import judge_page, offered_judges
from .pages import attempt, filled, found_later, page

routes = Routes("/app/judges/{judge_id}/relation")


@routes.add("GET", "", "read")
def show_relation(context: Context, request: Request, judge_id: str) -> Reply[str]:
    judge = require_judge(context, judge_id)
    others = [each for each in offered_judges(context) if each.judges_sessions == judge.judges_sessions]
    others = [each for each in others if each.id != judge_id]
    others.sort(key=lambda each: each.spec.source != "external")
    if not others:
        return judge_page(context, request, judge, "relation.html")
    query = filled(RelationQuery, {"other": others[0].id} | request.query)
    other = require_judge(context, query.other)
    show = partial(judge_page, context, request, judge, "relation.html", others=others, other=other, span=query.range)
    if "wait" not in request.query and not relations.is_quick(context, judge_id, other.id):
        return show(is_put_off=True)
    return attempt(lambda: show(relation=relations.between(context, judge_id, query)), show)


@routes.add("GET", "/found", "read")
def show_found_relation(context: Context, request: Request, judge_id: str) -> Reply[str]:
    def find() -> dict[str, Any]:
        query = filled(RelationQuery, request.query)
        found = relations.between(context, judge_id, query)
        return {"relation": found, "other": require_judge(context, query.other), "span": query.range}

    show = partial(page, context, request, "found_relation.html", judge=require_judge(context, judge_id))
    return found_later(show, find)
