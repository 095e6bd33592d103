"""Judges, their verdicts, and the gallery."""

import builtins
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, TypedDict, Unpack

from judgestack.calls import (
    Awaiting,
    Blocking,
    Call,
    Resource,
    Steps,
    Timeout,
    fetch,
    find,
    operation,
    parse,
    path,
    send,
)
from judgestack_core.api import slices
from judgestack_core.api.common import CostEstimate, JobView, Paged
from judgestack_core.api.gallery import GalleryEntry
from judgestack_core.api.judges import JudgeVersionView, JudgeView
from judgestack_core.api.labels import Alignment
from judgestack_core.api.slices import Changes
from judgestack_core.api.stats import Relation, Stats
from judgestack_core.api.traces import Preview
from judgestack_core.api.tuning import Effort, ImproveEstimate
from judgestack_core.api.verdicts import Explanation, Trial, Verdict, VerdictFeed, VerdictsTaken
from judgestack_core.domain.limits import PAGE_SIZE

When = datetime | str | None
Where = str | Sequence[str] | Mapping[str, object] | None
"""A slice: `"plan:pro"`, a list of such, or `{"plan": "pro"}`."""


class JudgeOptions(TypedDict, total=False):
    type: Literal["binary", "classification", "categorical", "score", "numeric"]
    source: Literal["model", "rule", "external"]
    rule: Sequence[str | Mapping[str, Any]]
    prompt: str
    model: str
    screen: Mapping[str, Any] | None
    temperature: float | None
    description: str
    notes: str
    version: str
    variables: Sequence[str] | None
    variable_mapping: Mapping[str, Any]
    constants: Mapping[str, str]
    pass_on: Literal["yes", "no"]
    outcomes: Mapping[str, str] | None
    categories: Sequence[str | Mapping[str, str]]
    score_min: float
    score_max: float
    tolerance: float | None
    evaluation_settings: Mapping[str, Any]


class Backfill(TypedDict, total=False):
    trace_ids: Sequence[str] | None
    since: When
    until: When
    limit: int | None
    sampling_rate: float | None
    version: int | None
    failed_only: bool
    half_price: bool


class VerdictFilters(TypedDict, total=False):
    limit: int
    cursor: str | None
    since: When
    until: When
    status: str
    passed: bool | None
    category: str | None
    min_score: float | None
    max_score: float | None
    version: int | None
    origin: str | None
    superseded: bool | None
    trace_id: str | None
    where: Where
    counted: bool


class ThemeOptions(TypedDict, total=False):
    condition: str | None
    where: Where
    range: str
    writer_model: str
    model: str | None


@dataclass
class JudgePage:
    judges: list[JudgeView]
    count: int
    total_count: int


def _given(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


class Judges[Mode: (Blocking, Awaiting)](Resource[Mode]):
    @operation
    def create(
        self,
        name: str,
        evaluation_goal: str | None = None,
        model_id: str | None = None,
        timeout: Timeout = None,
        **options: Unpack[JudgeOptions],
    ) -> Steps[JudgeView]:
        body = _given(name=name, evaluation_goal=evaluation_goal, model_id=model_id) | dict(options)
        return fetch(JudgeView, Call("POST", "/v1/judges", body, timeout=timeout))

    @operation
    def get(self, id: str, timeout: Timeout = None) -> Steps[JudgeView | None]:
        return find(JudgeView, Call("GET", path("/v1/judges/{}", id), timeout=timeout))

    @operation
    def get_many(
        self, page: int | None = None, page_size: int | None = None, timeout: Timeout = None
    ) -> Steps[JudgePage]:
        response = yield Call(
            "GET", "/v1/judges", query={"page": 1 if page is None else page, "page_size": page_size}, timeout=timeout
        )
        judges = parse(list[JudgeView], response)
        return JudgePage(judges, len(judges), int(response.headers["x-total-count"]))

    @operation
    def list(self) -> Steps[builtins.list[JudgeView]]:
        """Every judge, however many pages that takes."""
        judges: list[JudgeView] = []
        while len(judges) % PAGE_SIZE == 0:
            page = yield from fetch(
                list[JudgeView],
                Call("GET", "/v1/judges", query={"page": len(judges) // PAGE_SIZE + 1, "page_size": PAGE_SIZE}),
            )
            if not page:
                break
            judges += page
        return judges

    @operation
    def update(
        self,
        id: str,
        name: str | None = None,
        evaluation_goal: str | None = None,
        model_id: str | None = None,
        timeout: Timeout = None,
        **options: Unpack[JudgeOptions],
    ) -> Steps[JudgeView]:
        body = _given(name=name, evaluation_goal=evaluation_goal, model_id=model_id) | dict(options)
        return fetch(JudgeView, Call("PATCH", path("/v1/judges/{}", id), body, timeout=timeout))

    @operation
    def delete(self, id: str, timeout: Timeout = None, *, force: bool = False) -> Steps[bool]:
        """True, since a failure raises."""
        yield from send(
            Call("DELETE", path("/v1/judges/{}", id), query={"force": force}, timeout=timeout, repeatable=False)
        )
        return True

    @operation
    def evaluate(
        self,
        id: str,
        inputs: Mapping[str, Any] | None = None,
        *,
        trace_id: str | None = None,
        span_id: str | None = None,
        trace: Mapping[str, Any] | None = None,
        version: int | None = None,
        reuse: bool = False,
        timeout: Timeout = None,
    ) -> Steps[Verdict]:
        subject = _given(inputs=inputs, trace_id=trace_id, span_id=span_id, trace=trace)
        body = subject | _given(version=version, reuse=reuse or None)
        return fetch(Verdict, Call("POST", path("/v1/judges/{}/evaluate", id), body, timeout=timeout))

    @operation
    def try_draft(
        self,
        judge: Mapping[str, Any],
        inputs: Mapping[str, Any] | None = None,
        *,
        trace_id: str | None = None,
        span_id: str | None = None,
        trace: Mapping[str, Any] | None = None,
    ) -> Steps[Trial]:
        body = _given(judge=judge, inputs=inputs, trace_id=trace_id, span_id=span_id, trace=trace)
        return fetch(Trial, Call("POST", "/v1/try", body, repeatable=False))

    @operation
    def versions(self, id: str, *, limit: int = 100, cursor: str | None = None) -> Steps[Paged[JudgeVersionView]]:
        return fetch(
            Paged[JudgeVersionView],
            Call("GET", path("/v1/judges/{}/versions", id), query={"limit": limit, "cursor": cursor}),
        )

    @operation
    def restore(self, id: str, version: int) -> Steps[JudgeView]:
        return fetch(JudgeView, Call("POST", path("/v1/judges/{}/restore", id), {"version": version}))

    @operation
    def stats(
        self,
        id: str,
        range: str = "30d",
        *,
        version: int | None = None,
        all_versions: bool = False,
        where: Where = None,
        group_by: str | None = None,
    ) -> Steps[Stats]:
        """By default, over the versions that ask what the latest does."""
        query: dict[str, Any] = {"range": range, "version": version, "all_versions": all_versions or None}
        query |= {"where": where, "group_by": group_by}
        return fetch(Stats, Call("GET", path("/v1/judges/{}/stats", id), query=query))

    @operation
    def changes(
        self,
        id: str,
        dimension: str | None = None,
        from_value: str | None = None,
        to_value: str | None = None,
        *,
        range: str | None = None,
        baseline: str | None = None,
        until: When = None,
        where: Where = None,
        category: str | None = None,
    ) -> Steps[Changes]:
        """Between two values of a dimension, or by default between the last day and the week before."""
        query = {"dimension": dimension, "from": from_value, "to": to_value, "where": where, "category": category}
        periods = {"range": range, "baseline": baseline, "until": until}
        return fetch(Changes, Call("GET", path("/v1/judges/{}/changes", id), query=query | periods))

    @operation
    def relation(self, id: str, other: str, range: str = "30d", *, where: Where = None) -> Steps[Relation]:
        """What the other judge says of the traces to which this one gave each of its answers."""
        query = {"other": other, "range": range, "where": where}
        return fetch(Relation, Call("GET", path("/v1/judges/{}/relation", id), query=query))

    @operation
    def estimate_themes(self, id: str, **options: Unpack[ThemeOptions]) -> Steps[CostEstimate]:
        return fetch(CostEstimate, Call("POST", path("/v1/judges/{}/themes/estimate", id), options))

    @operation
    def themes(self, id: str, **options: Unpack[ThemeOptions]) -> Steps[JobView]:
        return fetch(JobView, Call("POST", path("/v1/judges/{}/themes", id), options, repeatable=False))

    @operation
    def preview(
        self, id: str, *, limit: int = 10, changes: Mapping[str, Any] | None = None
    ) -> Steps[builtins.list[Preview]]:
        return fetch(
            list[Preview], Call("POST", path("/v1/judges/{}/preview", id), _given(limit=limit, changes=changes))
        )

    @operation
    def estimate_backfill(self, id: str, **which: Unpack[Backfill]) -> Steps[CostEstimate]:
        return fetch(CostEstimate, Call("POST", path("/v1/judges/{}/backfill/estimate", id), which))

    @operation
    def backfill(self, id: str, **which: Unpack[Backfill]) -> Steps[JobView]:
        return fetch(JobView, Call("POST", path("/v1/judges/{}/backfill", id), which))

    @operation
    def alignment(self, id: str) -> Steps[Alignment]:
        return fetch(Alignment, Call("GET", path("/v1/judges/{}/alignment", id)))

    @operation
    def compare(self, id: str, *candidates: Mapping[str, Any], tiers: bool = False) -> Steps[JobView]:
        return fetch(
            JobView,
            Call(
                "POST", path("/v1/judges/{}/compare", id), {"candidates": candidates, "tiers": tiers}, repeatable=False
            ),
        )

    @operation
    def estimate_improvement(
        self, id: str, budget: Effort = "medium", *, writer_model: str = "medium"
    ) -> Steps[ImproveEstimate]:
        return fetch(
            ImproveEstimate,
            Call("POST", path("/v1/judges/{}/improve/estimate", id), {"budget": budget, "writer_model": writer_model}),
        )

    @operation
    def improve(self, id: str, budget: Effort = "medium", *, writer_model: str = "medium") -> Steps[JobView]:
        body = {"budget": budget, "writer_model": writer_model}
        return fetch(JobView, Call("POST", path("/v1/judges/{}/improve", id), body, repeatable=False))

    @operation
    def draft(self, goal: str, *, writer_model: str = "medium") -> Steps[JobView]:
        return fetch(
            JobView, Call("POST", "/v1/drafts", {"goal": goal, "writer_model": writer_model}, repeatable=False)
        )


class Verdicts[Mode: (Blocking, Awaiting)](Resource[Mode]):
    @operation
    def list(self, judge_id: str, **filters: Unpack[VerdictFilters]) -> Steps[Paged[Verdict]]:
        return fetch(Paged[Verdict], Call("GET", path("/v1/judges/{}/verdicts", judge_id), query=filters))

    @operation
    def add(self, judge_id: str, verdicts: Iterable[Mapping[str, Any]]) -> Steps[VerdictsTaken]:
        """For an external judge. Each has `trace_id` and `value`. A bad one is in `rejected`, and does not raise."""
        return fetch(VerdictsTaken, Call("POST", path("/v1/judges/{}/verdicts", judge_id), {"verdicts": [*verdicts]}))

    @operation
    def feed(self, *, cursor: str | None = None, limit: int = 100) -> Steps[VerdictFeed]:
        """Every judge's verdicts, oldest first. Keep `next_cursor`, and ask again for later ones."""
        return fetch(VerdictFeed, Call("GET", "/v1/verdicts", query={"cursor": cursor, "limit": limit}))

    @operation
    def get(self, id: str) -> Steps[Verdict | None]:
        return find(Verdict, Call("GET", path("/v1/verdicts/{}", id)))

    @operation
    def explain(self, id: str, *, model: str = "medium") -> Steps[Explanation]:
        """Asks a chat model the same question, for a verdict that is only a probability."""
        return fetch(Explanation, Call("POST", path("/v1/verdicts/{}/explain", id), {"model": model}, repeatable=False))

    @operation
    def delete(self, id: str) -> Steps[None]:
        """For a verdict on typed inputs. Any other is deleted with its trace."""
        return send(Call("DELETE", path("/v1/verdicts/{}", id), repeatable=False))

    @operation
    def export(self, judge_id: str, format: str = "csv", **filters: Unpack[VerdictFilters]) -> Steps[Paged[str]]:
        """A page whose one item is the next part of the file."""
        response = yield Call(
            "GET", path("/v1/judges/{}/verdicts/export", judge_id), query={"format": format, **filters}
        )
        return Paged(items=[response.text], next_cursor=response.headers.get("x-next-cursor"))


class Dimensions[Mode: (Blocking, Awaiting)](Resource[Mode]):
    @operation
    def get(self) -> Steps[slices.Dimensions]:
        return fetch(slices.Dimensions, Call("GET", "/v1/dimensions"))

    @operation
    def set(self, keys: Sequence[str]) -> Steps[slices.Dimensions]:
        """Replaces the declared keys. `job_id` names the job that recounts the stored verdicts."""
        return fetch(slices.Dimensions, Call("PUT", "/v1/dimensions", {"keys": keys}))


class Gallery[Mode: (Blocking, Awaiting)](Resource[Mode]):
    @operation
    def list(self) -> Steps[builtins.list[GalleryEntry]]:
        return fetch(list[GalleryEntry], Call("GET", "/v1/gallery"))

    @operation
    def install(self, id: str, *, model: str | None = None, continuous: bool = False) -> Steps[JudgeView]:
        return fetch(
            JudgeView, Call("POST", path("/v1/gallery/{}/install", id), {"model": model, "continuous": continuous})
        )
