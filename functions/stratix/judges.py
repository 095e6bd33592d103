"""Judges. Ours already have every field that Stratix's do."""

from typing import Any

from judgestack_core.api.judges import DeletedJudge, JudgeFields, JudgeView
from judgestack_core.http.api import Routes
from judgestack_core.services import editing, judges
from judgestack_core.services.context import Context

from .common import PROJECT, Paging

routes = Routes(f"{PROJECT}/judges")


@routes.add("POST", "", "write")
def create_judge(context: Context, body: JudgeFields) -> JudgeView:
    return judges.view(context, judges.create(context, body.changes()))


@routes.add("GET", "", "read")
def list_judges(context: Context, query: Paging) -> dict[str, Any]:
    listed, total = judges.page(context, max(query.page, 1), query.page_size)
    return {"judges": listed, "count": len(listed), "total_count": total}


@routes.add("GET", "/{judge_id}", "read")
def get_judge(context: Context, judge_id: str) -> JudgeView:
    return judges.view(context, judges.require(context, judge_id))


@routes.add("PATCH", "/{judge_id}", "write")
def update_judge(context: Context, judge_id: str, body: JudgeFields) -> JudgeView:
    return editing.revised_view(context, editing.update(context, judge_id, body.changes()))


@routes.add("DELETE", "/{judge_id}", "write")
def delete_judge(context: Context, judge_id: str) -> DeletedJudge:
    return editing.delete(context, judge_id)
