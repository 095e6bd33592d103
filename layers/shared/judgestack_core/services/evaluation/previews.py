"""What a judge would do with recent traffic, found without calling a model."""

from itertools import islice

from judgestack_core.api.judges import JudgeView, Projection, TurnedAlert
from judgestack_core.api.traces import Preview, PreviewRequest
from judgestack_core.domain.evaluation.evaluation import Skip
from judgestack_core.domain.judges.judge import Judge, JudgeSpec, Revision
from judgestack_core.domain.judges.template import Rendered
from judgestack_core.domain.paging import Window
from judgestack_core.domain.times import CLOCK_SKEW, DAY, HOUR
from judgestack_core.domain.traces.trace import Trace, span_in, trace_in
from judgestack_core.services.context import Context
from judgestack_core.services.evaluation import estimates, runner, subjects
from judgestack_core.services.evaluation.runner import Subject
from judgestack_core.services.judges import manage
from judgestack_core.services.judges.lookup import require_judge
from judgestack_core.services.judges.views import judge_view

PROMPT_CHARACTERS = 20_000
PROJECTION_SAMPLE = 100
MAX_COUNTED = 1_000


def preview(context: Context, judge_id: str, request: PreviewRequest) -> list[Preview]:
    judge = require_judge(context, judge_id)
    if request.changes:
        judge.spec = manage.checked_spec(context, judge.spec, request.changes.changes())

    def describe(name: str, subject: Subject) -> Preview:
        found = runner.render(judge.spec, subject, judge.spec.evaluation_settings.sampling_rate)
        shown = Preview(trace_id=trace_in(name), span_id=span_in(name), would_score=not isinstance(found, Skip))
        if isinstance(found, Rendered):
            shown.prompt, shown.unresolved = found.text[:PROMPT_CHARACTERS], found.unresolved
        else:
            shown.code, shown.reason = found if isinstance(found, Skip) else (None, found.reason)
        return shown

    def previews_of(trace: Trace) -> list[Preview]:
        asked = subjects.offered(context, judge, {trace.head.id: trace})
        return [describe(*each) for each in islice(asked.items(), request.limit) if each[1].stands_for != 0]

    listed = context.store.traces.page(Window(request.limit), previews_of, sessions=judge.judges_sessions).items
    return [each for previews in listed for each in previews][: request.limit]


def project(context: Context, spec: JudgeSpec) -> Projection:
    """From the last day's traces or, where there are very many, from how quickly the latest came."""
    now, settings = context.now, spec.evaluation_settings
    page = context.store.traces.page_of_heads(
        Window(MAX_COUNTED, since=now - DAY, until=now + CLOCK_SKEW), sessions=settings.scope == "session"
    )
    heads = page.items
    per_day: float = len(heads)
    if heads:
        # A stream that began an hour ago is projected over the whole day; a single burst is not.
        per_day *= DAY / min(max(now - heads[-1].timestamp, 1 if page.next_cursor else HOUR), DAY)
    sample = [head.id for head in heads[:: len(heads) // PROJECTION_SAMPLE + 1]]
    found = (
        runner.render(spec, subject, 1)
        for part in context.store.traces.load_in_parts(sample)
        for subject in subjects.offered(context, Judge.unsaved(spec), part).values()
    )
    prompts = (prompt for prompt in found if isinstance(prompt, Rendered))
    times = per_day * settings.sampling_rate / max(len(sample), 1)
    estimate = estimates.from_sample(context, spec, prompts, times, screened_share=0)
    return Projection(
        model=estimate.model,
        calls=estimate.calls,
        input_tokens=estimate.input_tokens,
        output_tokens=estimate.output_tokens,
        cost_usd=estimate.cost_usd,
        exact_count=False,
        traces_per_day=round(per_day),
    )


def view_of_change(context: Context, revision: Revision) -> JudgeView:
    """The judge after a change, with what the change sets off."""
    judge = revision.after
    view = judge_view(context, judge)
    if judge.continuous_since == judge.updated_at and judge.spec.source == "model":
        view.projected_daily = project(context, judge.spec)
    view.turned_alerts = [
        TurnedAlert(id=alert.id, name=alert.name, condition=alert.condition)
        for alert in manage.turned_alerts(context, revision)
    ]
    return view


def view_of_new(context: Context, judge: Judge) -> JudgeView:
    return view_of_change(context, Revision(judge, judge))
