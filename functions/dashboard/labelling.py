"""Labelling, one drawn trace at a time."""

from string import digits
from typing import NamedTuple
from urllib.parse import urlencode

from judgestack_core.api.labels import NewLabel, ReviewRequest
from judgestack_core.domain.jsontext import as_text
from judgestack_core.domain.judges import template
from judgestack_core.domain.judges.verdict_types import VerdictType
from judgestack_core.errors import JudgestackError
from judgestack_core.http.api import Routes
from judgestack_core.http.request import Request
from judgestack_core.http.responses import Reply
from judgestack_core.services.alignment import labels, report, review_queue
from judgestack_core.services.context import Context
from judgestack_core.services.judges.lookup import require_judge
from judgestack_core.services.traces.lookup import require_trace

from .judges import judge_page
from .pages import already_gone, attempt, filled, redirect

routes = Routes("/app/judges/{judge_id}/label")
MAX_SKIPPED = 50
_KEYS = "1234567890abcdefghijklmnopqrtvwxyz"
"""`s` skips and `u` undoes."""
_OWN_KEYS = {"true": "y", "false": "n"} | {digit: digit for digit in digits}
MAX_SCORE_BUTTONS = 11


class Choice(NamedTuple):
    key: str
    value: str
    text: str


def choices(verdict_type: VerdictType) -> list[Choice]:
    """Yes, no and small whole numbers have keys of their own. Other answers are numbered."""
    values = verdict_type.levels(MAX_SCORE_BUTTONS)
    written = [as_text(value) if isinstance(value, bool) else verdict_type.describe(value) for value in values]
    own_keys = _OWN_KEYS | {"10": "t" if "0" in written else "0"}
    keys = [own_keys[each] for each in written] if own_keys.keys() >= set(written) else _KEYS
    if verdict_type.is_numeric and keys is _KEYS:  # A digit would be taken for the score.
        keys = _KEYS.lstrip(digits)
    return [
        Choice("".join(keys[n : n + 1]), written[n], verdict_type.caption_of(value)) for n, value in enumerate(values)
    ]


def _skipped(request: Request) -> int:
    """How many of the drawn traces this person has passed over. They stay in the queue for others."""
    written = request.query.get("skipped", "")
    return int(written) % MAX_SKIPPED if written.isdecimal() and len(written) < 7 else 0


def _page(context: Context, request: Request, judge_id: str, problem: JudgestackError | None = None) -> Reply[str]:
    judge = require_judge(context, judge_id)
    if chosen := request.query.get("trace"):
        items = review_queue.items_for(context, judge, [require_trace(context, chosen).head.id])
    else:
        items = review_queue.draw(context, judge_id, ReviewRequest(limit=_skipped(request) + 1)).items[
            _skipped(request) :
        ]
    return judge_page(
        context,
        request,
        judge,
        "label.html",
        problem,
        item=items[0] if items else None,
        own=labels.own_label(context, judge, items[0].trace_id) if items else None,
        skipped=_skipped(request),
        question=template.outline(judge.spec.prompt, judge.spec.constants),
        choices=choices(judge.spec.verdict_type),
        report=report.for_judge(context, judge_id),
        last=labels.own_label(context, judge, request.query.get("last", "")),
    )


@routes.add("GET", "", "write")
def next_trace(context: Context, request: Request, judge_id: str) -> Reply[str]:
    return _page(context, request, judge_id)


@routes.add("POST", "", "write")
def save_label(context: Context, request: Request, judge_id: str) -> Reply[str]:
    def save() -> Reply[str]:
        label = filled(
            NewLabel, {"value": request.form.get("score", "")} | request.form, trace_id=request.form.get("trace_id")
        )
        old = labels.own_label(context, require_judge(context, judge_id), label.subject_id)
        label.note = label.note if "note" in request.form or not old else old.note
        labels.save(context, judge_id, [label])
        query = {"last": label.subject_id, "skipped": _skipped(request)}
        query |= {"was": as_text(old.value)} if old else {}
        return redirect(f"/app/judges/{judge_id}/label?{urlencode(query)}")

    return attempt(save, lambda problem: _page(context, request, judge_id, problem))


@routes.add("POST", "/undo", "write")
def undo_label(context: Context, request: Request, judge_id: str) -> Reply[str]:
    with already_gone(request):
        labels.remove(context, judge_id, request.form.get("trace_id", ""), None)
    return redirect(f"/app/judges/{judge_id}/label")
