"""A whole trace, with what each judge made of it."""

from judgestack_core.api.traces import NoVerdict, TraceView
from judgestack_core.domain import jsontext, limits
from judgestack_core.domain.evaluation import matching
from judgestack_core.domain.evaluation.evaluation import Evaluation
from judgestack_core.domain.judges.judge import Judge
from judgestack_core.domain.times import iso
from judgestack_core.domain.traces.dimensions import values_of
from judgestack_core.domain.traces.gaps import gap_of
from judgestack_core.domain.traces.trace import BUILT_IN_VARIABLES, Head
from judgestack_core.services.context import Context
from judgestack_core.services.results import verdicts
from judgestack_core.services.traces.ingest import ready_at
from judgestack_core.services.traces.lookup import require_trace, summary, trace_not_found

MAX_JUDGES_EXPLAINED = 500
SMALL_BYTES = 100_000


def detail(context: Context, trace_id: str) -> TraceView:
    trace = require_trace(context, trace_id)
    rows = context.store.evaluations.of_trace(trace_id)
    ids = dict.fromkeys([*(row.judge_id for row in rows), *context.store.judges.ids(MAX_JUDGES_EXPLAINED)])
    known = {judge.id: judge for judge in [*context.store.judges.continuous(), *context.store.judges.get_many(ids)]}
    own = (row for row in rows if row.answer and not row.what_if and row.judge_id in known)
    given = sorted(own, key=lambda row: -row.changed_at)
    current = {row.judge_id: row for row in rows if row.is_current and row.weight}
    answered = {row.judge_id for row in given if not row.replaced_by}
    document, variables = dict(trace.document), {name: trace.variable(name) for name in BUILT_IN_VARIABLES}
    return TraceView(
        **dict(summary(trace)),
        input=document.pop("input", None),
        output=document.pop("output", None),
        metadata=document.pop("metadata"),
        spans=document.pop("spans") if trace.spans else [],
        fields={name: value for name, value in document.items() if name in trace.fields},
        trace_ids=[member.head.id for member in trace.members],
        variables={name: value for name, value in variables.items() if value is not None and not gap_of(value)},
        dimensions=values_of(trace, context.store.dimensions.all_keys()) or {},
        verdicts=list(map(verdicts.VerdictReader(context, known.values()).view, given)),
        other_judges=[
            _explain(context, judge, current.get(judge.id), trace.head)
            for judge in known.values()
            if judge.id not in answered
        ],
    )


def detail_or_link(context: Context, trace_id: str) -> TraceView:
    view = detail(context, trace_id)
    data = jsontext.dump(view)
    if jsontext.quoted_size(data) <= limits.RESPONSE_BYTES:
        return view
    view.download_url = context.store.traces.offer_download(trace_id, data)
    if not context.store.traces.still_stored([trace_id]):
        context.store.purge([trace_id])
        raise trace_not_found(trace_id)
    # The variables repeat the trace's text several times, so the trace alone may well fit.
    view.variables = {name: value for name, value in view.variables.items() if len(jsontext.dump(value)) < SMALL_BYTES}
    if jsontext.quoted_size(jsontext.dump(view)) > limits.RESPONSE_BYTES:
        view.input, view.output, view.metadata, view.fields, view.spans = None, None, {}, {}, []
    return view


def _explain(context: Context, judge: Judge, row: Evaluation | None, head: Head) -> NoVerdict:
    state, code, reason = _why_no_verdict(context, judge, row, head)
    return NoVerdict.model_validate(
        {"judge_id": judge.id, "judge_name": judge.spec.name, "state": state, "code": code, "reason": reason}
    )


def _why_no_verdict(context: Context, judge: Judge, row: Evaluation | None, head: Head) -> tuple[str, str, str]:
    if row and row.skip:
        return "skipped", *row.skip
    if row and row.failure:
        return row.state, row.failure.code, row.failure.message
    if row:
        return "pending", "queued", "the trace is queued for this judge"
    if not matching.in_scope(judge, head):
        return "not_run", "other_scope", f"the judge scores each {judge.spec.evaluation_settings.scope} as a whole"
    if judge.spec.source == "external":
        return "not_run", "external", "no verdict has been sent for it"
    if judge.continuous_since is None:
        return "not_run", "on_demand", "the judge runs only on demand"
    if not matching.is_offered(judge, head):
        return (
            "not_run",
            "arrived_earlier",
            "the trace arrived before the judge was continuous; a backfill can score it",
        )
    if judge.follows:
        return "not_run", "awaits_judge", f"it runs once the judge {judge.follows} has judged the trace"
    if not head.ended:
        due = iso(ready_at(head, context.stack.settings))
        return "pending", "not_ended", f"it has not ended; if nothing more arrives, it is judged by {due}"
    return "pending", "queued", "the trace has just arrived"
