"""What Stratix's routes share."""

from collections.abc import Sequence
from typing import Any, Literal

from pydantic import Field

from judgestack_core.api.common import Limit
from judgestack_core.domain.base import Input
from judgestack_core.domain.job import Job
from judgestack_core.domain.judges.judge import Judge
from judgestack_core.domain.judges.scale import Value
from judgestack_core.domain.paging import Gathered
from judgestack_core.domain.times import iso
from judgestack_core.errors import Invalid
from judgestack_core.services.context import Context
from judgestack_core.services.judges.lookup import find_judge
from judgestack_core.services.judges.views import version_view
from judgestack_core.services.results import totals

PROJECT = "/api/v1/organizations/{organization}/projects/{project}"
_STATUSES = {"pending": "pending", "running": "in_progress", "succeeded": "success"}


class Paging(Input):
    page: int = Field(1, ge=0, le=1_000_000)
    page_size: Limit = 100

    def cut[T](self, listed: Sequence[T]) -> Sequence[T]:
        start = max(self.page - 1, 0) * self.page_size
        return listed[start : start + self.page_size]


class Searching(Paging):
    judge_id: str | None = None
    time_range: str | None = Field(None, max_length=20)
    search: str | None = Field(None, max_length=200)
    sort_by: Literal["created_at"] = "created_at"
    sort_order: Literal["asc", "desc"] = "desc"

    def since(self, context: Context) -> float:
        return (
            context.now - totals.range_seconds(context, self.time_range or "all")
            if self.time_range not in (None, "all")
            else 0
        )

    def cut_from[T](self, found: Gathered[T]) -> Sequence[T]:
        """Of a list that was too long to read whole, only a full page of the newest is sure to be right."""
        page = self.cut(found.items if self.sort_order == "desc" else found.items[::-1])
        if not found.is_whole and (self.sort_order == "asc" or len(page) < self.page_size):
            message = "the list is too long to search in one request; use the lists under /v1, which page by cursor"
            raise Invalid(message, "too_many_to_search")
        return page


def owner(context: Context) -> dict[str, str]:
    return {"organization_id": context.organization_id, "project_id": context.workspace_id}


class Versions:
    """Reads each judge's version once in a request."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._read: dict[tuple[str, int], Judge | None] = {}
        self._latest: dict[str, Judge] = {}

    def get(self, judge_id: str, version: int) -> Judge | None:
        if (judge_id, version) not in self._read:
            self._read[judge_id, version] = find_judge(self._context, judge_id, version)
        return self._read[judge_id, version]

    def score_and_passed(self, judge: Judge, value: Value) -> tuple[float, bool]:
        """Every result needs both. A score passes from the middle of its range, and a category if it is the first."""
        if isinstance(value, float):
            return value, judge.spec.scale.share_of(value) >= 0.5
        if judge.id not in self._latest:
            self._latest[judge.id] = find_judge(self._context, judge.id) or judge
        verdict_type = judge.spec.verdict_type_under(self._latest[judge.id].spec)
        passed = verdict_type.passed(value) if isinstance(value, bool) else value == verdict_type.values[0]
        return float(bool(passed)), bool(passed)

    def of_job(self, job: Job) -> Judge | None:
        return self.get(job.judge_id or "", job.plan.get("version", 0))

    def job_fields(self, job: Job) -> dict[str, Any]:
        judge = self.of_job(job)
        view = judge and version_view(self._context, judge)
        return {
            "id": job.id,
            "judge_id": job.judge_id,
            "status": _STATUSES.get(job.status, "failure"),
            "judge_snapshot": view
            and {
                "name": view.name,
                "version": view.version,
                "evaluationGoal": view.prompt,
                "modelId": view.model_id,
                "modelName": view.model_name,
                "modelCompany": view.model_company,
            },
            "status_description": job.error,
            "created_at": iso(job.created_at),
            "started_at": job.started_at and iso(job.started_at),
            "finished_at": job.finished_at and iso(job.finished_at),
        }
