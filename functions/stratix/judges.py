"""Judges. Ours already have every field that Stratix's do."""

from typing import Any

from judgestack_core.api.judges import DeletedJudge, JudgeFields, JudgeView
from judgestack_core.http.api import Routes
from judgestack_core.services.context import Context
from judgestack_core.services.deletion import judges
from judgestack_core.services.evaluation import previews
from judgestack_core.services.judges import manage
from judgestack_core.services.judges.lookup import page_of_judges, require_judge
from judgestack_core.services.judges.views import judge_view, judge_views

from .common import PROJECT, Paging

routes = Routes(f"{PROJECT}/judges")


@routes.add("POST", "", "write")
def create_judge(context: Context, body: JudgeFields) -> JudgeView:
    return judge_view(context, manage.create(context, body.changes()))


@routes.add("GET", "", "read")
def list_judges(context: Context, query: Paging) -> dict[str, Any]:
    listed, total = page_of_judges(context, max(query.page, 1), query.page_size)
    return {"judges": judge_views(context, listed), "count": len(listed), "total_count": total}


@routes.add("GET", "/{judge_id}", "read")
def get_judge(context: Context, judge_id: str) -> JudgeView:
    return judge_view(context, require_judge(context, judge_id))


@routes.add("PATCH", "/{judge_id}", "write")
def update_judge(context: Context, judge_id: str, body: JudgeFields) -> JudgeView:
    return previews.view_of_change(context, manage.update(context, judge_id, body.changes()))


@routes.add("DELETE", "/{judge_id}", "write")
def delete_judge(context: Context, judge_id: str) -> DeletedJudge:
    return judges.delete_judge(context, judge_id)
