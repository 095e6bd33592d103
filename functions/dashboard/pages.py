"""Rendering pages, and reading what their forms send."""

import hmac
import json
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from datetime import UTC, datetime
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

from jinja2 import Environment, FileSystemLoader
from pydantic import BaseModel

from judgestack_core.api.common import id_in_url, where_as_text
from judgestack_core.domain.base import field_names, validate
from judgestack_core.domain.figures import as_change, as_figure
from judgestack_core.domain.identifiers import digest, new_id
from judgestack_core.domain.times import iso
from judgestack_core.domain.traces.dimensions import in_words
from judgestack_core.domain.traces.trace import span_in, trace_in
from judgestack_core.errors import Forbidden, JudgestackError, NotFound
from judgestack_core.files import exports
from judgestack_core.http.request import Request
from judgestack_core.http.responses import Reply, cursor_header, status_of
from judgestack_core.services.accounts import workspaces
from judgestack_core.services.context import Context
from judgestack_core.services.idempotency import Retry
from judgestack_core.services.results.totals import range_seconds

from .wording import for_people

HTML = "text/html; charset=utf-8"
SESSION_COOKIE = "judgestack_session"
MAX_TEXT_CHARACTERS = 20_000


def sign(request: Request, purpose: str, value: str) -> str:
    secret = request.stack.organization.signing_secret
    return hmac.new(secret.encode(), f"{purpose}:{value}".encode(), "sha256").hexdigest()


def csrf_token(request: Request) -> str:
    return sign(request, "csrf", request.cookies.get(SESSION_COOKIE, ""))


def retry_of(request: Request) -> Retry | None:
    """Each page's forms carry a token, so that a double click or a reload creates nothing twice."""
    sent = digest(request.path, request.body)
    return Retry(sent, sent) if request.form.get("once") else None


def choices_in(request: Request) -> str:
    """A digest of what a form says, so that an estimate is confirmed only for the choices that it was made for."""
    said = sorted(pair for pair in request.form.items() if pair[0] not in ("csrf", "once", "confirmed"))
    return digest(repr(said), length=12)


def as_words(value: Any) -> str:
    """Any value as a person would read it, cut short where a page could not hold it."""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=2)
    left_out = len(text) - MAX_TEXT_CHARACTERS
    return f"{text[:MAX_TEXT_CHARACTERS]}… ({left_out:,} more characters)" if left_out > 0 else text


def _money(usd: float | None) -> str:
    if usd is None:
        return "unknown"
    if usd < 0:
        return f"-{_money(-usd)}"
    if usd >= 0.01 or not usd:
        return f"${usd:,.2f}"
    return f"${usd:.4f}" if usd >= 0.0001 else "<$0.0001"


def _url(path: str, **query: Any) -> str:
    given = {name: value for name, value in query.items() if value not in (None, "")}
    return f"{path}?{urlencode(given)}".removesuffix("?")


def _trace_url(subject_id: str, span_id: str | None = None) -> str:
    span_id = span_id or span_in(subject_id)
    return f"/app/traces/{id_in_url(trace_in(subject_id))}" + (f"#span-{quote(span_id, safe='')}" if span_id else "")


def _narrowed(written: str | None, where: Mapping[str, str | None]) -> str:
    return ",".join(filter(None, [written, where_as_text(where)]))


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters |= {
        "words": as_words,
        "figure": as_figure,
        "change": as_change,
        "counted": lambda n, noun: f"{n:,} {noun}{'' if n == 1 else 's'}",
        "money": _money,
        "percent": lambda share: f"{share:.0%}" if share in (0, 1) or 0.095 < abs(share) < 0.995 else f"{share:.1%}",
        "iso": iso,
        "count": "{:,}".format,
        "when": lambda moment: datetime.fromtimestamp(moment, UTC).strftime("%d %b %Y, %H:%M UTC").lstrip("0"),
        "segment": lambda text: quote(text, safe=""),
        "trace_url": _trace_url,
        "label": lambda code: code.replace("_", " ").replace(":", ": "),
    }
    environment.globals |= {"url": _url, "narrowed": _narrowed, "in_words": in_words}
    assets = (each.read_bytes() for each in sorted(files(__package__).joinpath("static").iterdir(), key=str))
    environment.globals["assets"] = digest(*assets, length=8)
    return environment


def render(template: str, status: int = 200, **values: Any) -> Reply[str]:
    return Reply(_environment().get_template(template).render(values), status, media_type=HTML)


def page(
    context: Context, request: Request, template: str, problem: JudgestackError | None = None, **values: Any
) -> Reply[str]:
    """A page in the signed-in layout. After a POST, `form` holds what was typed."""
    common = {
        "csrf": csrf_token(request),
        "once": new_id("form"),
        "choices_made": choices_in(request) if request.method == "POST" else "",
        "key": request.key,
        "can_write": request.key.allows("write"),
        "workspace_id": context.workspace_id,
        "workspaces": workspaces.visible_to(context.stack, request.key),
        "base_url": request.absolute("/").rstrip("/"),
        "query": request.query,
        "link": lambda **changes: (
            "?" + urlencode({name: value for name, value in (request.query | changes).items() if value})
        ),
        "form": request.form if request.method == "POST" else {},
        "error": problem and for_people(problem.message),
    }
    return render(template, status_of(problem) if problem else 200, **common | values)


def redirect(location: str) -> Reply[str]:
    return Reply("", 303, {"location": location}, HTML)


def attempt(act: Callable[[], Reply[str]], show_again: Callable[[JudgestackError], Reply[str]]) -> Reply[str]:
    """After an error, the same page comes back with the message and with what was typed."""
    try:
        return act()
    except Forbidden:
        raise
    except JudgestackError as error:
        return show_again(error)


def found_later(show: Callable[..., Reply[str]], find: Callable[[], dict[str, Any]]) -> Reply[str]:
    """A part of a page that did not wait for it. The script shows only what comes with a 200, so a refusal does too."""
    return attempt(lambda: show(**find()), lambda problem: show(refusal=for_people(problem.message)))


def already_gone(request: Request) -> AbstractContextManager[None]:
    """For a deletion. If one of our pages offered it and the thing is gone, that is what was asked for."""
    return suppress(NotFound) if "once" in request.form else nullcontext()


def since_of(context: Context, request: Request) -> dict[str, float]:
    """The start of the range that a list's filter has chosen, as a field of its query."""
    chosen = request.query.get("last")
    return {"since": max(context.now - range_seconds(context, chosen), 0)} if chosen else {}


def download(text: str, name: str, cursor: str | None) -> Reply[str]:
    """A part of a CSV file. The page's script asks for the next, and joins them."""
    headers = {"content-disposition": f'attachment; filename="{name}.csv"'} | cursor_header(cursor)
    return Reply(text, headers=headers, media_type=exports.MEDIA_TYPES["csv"])


def filled[M: BaseModel](model: type[M], sent: Mapping[str, str], **more: Any) -> M:
    """The model's fields that a form or a query has values for."""
    return validate(
        model,
        {name: value.strip() for name, value in sent.items() if name in field_names(model) and value.strip()} | more,
    )
