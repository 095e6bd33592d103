"""Labels, and the jobs that work from them."""

import builtins
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from judgestack.calls import Awaiting, Blocking, Call, Resource, Steps, fetch, find, operation, path, send
from judgestack.errors import JobFailedError
from judgestack_core.api.common import JobView, Paged, id_in_url
from judgestack_core.api.judges import JudgeView
from judgestack_core.api.labels import LabelsSaved, LabelView, ReviewItem, ReviewQueue
from judgestack_core.domain.traces.trace import span_subject


class Labels[Mode: (Blocking, Awaiting)](Resource[Mode]):
    @operation
    def add(self, judge_id: str, labels: Iterable[Mapping[str, Any]]) -> Steps[LabelsSaved]:
        """Each label has `trace_id` and `value`, and may have `span_id`, `labelled_by` and `note`."""
        return fetch(LabelsSaved, Call("POST", path("/v1/judges/{}/labels", judge_id), {"labels": [*labels]}))

    @operation
    def list(self, judge_id: str, *, limit: int = 100, cursor: str | None = None) -> Steps[Paged[LabelView]]:
        return fetch(
            Paged[LabelView],
            Call("GET", path("/v1/judges/{}/labels", judge_id), query={"limit": limit, "cursor": cursor}),
        )

    @operation
    def delete(
        self, judge_id: str, trace_id: str, *, span_id: str | None = None, labelled_by: str | None = None
    ) -> Steps[None]:
        return send(
            Call(
                "DELETE",
                path("/v1/judges/{}/labels/", judge_id) + id_in_url(span_subject(trace_id, span_id)),
                query={"labelled_by": labelled_by},
                repeatable=False,
            )
        )

    @operation
    def draw(self, judge_id: str, limit: int = 20, *, skip: Sequence[str] = ()) -> Steps[builtins.list[ReviewItem]]:
        """The next traces to label, drawn at random and without their verdicts."""
        return (
            yield from fetch(
                ReviewQueue, Call("POST", path("/v1/judges/{}/review-queue", judge_id), {"limit": limit, "skip": skip})
            )
        ).items


class Jobs[Mode: (Blocking, Awaiting)](Resource[Mode]):
    @operation
    def list(self, *, judge_id: str | None = None, kind: str | None = None) -> Steps[builtins.list[JobView]]:
        return fetch(list[JobView], Call("GET", "/v1/jobs", query={"judge_id": judge_id, "kind": kind}))

    @operation
    def get(self, id: str) -> Steps[JobView | None]:
        return find(JobView, Call("GET", path("/v1/jobs/{}", id)))

    @operation
    def wait(
        self, id: str, *, timeout: float | None = None, on_progress: Callable[[JobView], object] | None = None
    ) -> Steps[JobView]:
        """Returns the job once it has succeeded."""
        began = time.monotonic()
        while True:
            job = yield from fetch(JobView, Call("GET", path("/v1/jobs/{}", id)))
            if on_progress:
                on_progress(job)
            if job.status == "succeeded":
                return job
            if job.status in ("failed", "cancelled"):
                raise JobFailedError(
                    f"the job {'failed' if job.status == 'failed' else 'was cancelled'}: {job.error or job.id}"
                )
            waited = time.monotonic() - began
            if timeout is not None and waited > timeout:
                raise JobFailedError(f"the job {job.id} is still running after {timeout:g} s", "job_still_running")
            yield min(0.05 + waited / 10, 2)

    @operation
    def cancel(self, id: str) -> Steps[JobView]:
        return fetch(JobView, Call("POST", path("/v1/jobs/{}/cancel", id)))

    @operation
    def promote(self, id: str, candidate: int = 0) -> Steps[JudgeView]:
        return fetch(JudgeView, Call("POST", path("/v1/jobs/{}/promote", id), {"candidate": candidate}))

    @operation
    def watch(self, id: str) -> Steps[JudgeView]:
        """Saves a job's themes as a continuous judge that runs on the first judge's failures."""
        return fetch(JudgeView, Call("POST", path("/v1/jobs/{}/watch", id)))
