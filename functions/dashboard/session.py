"""Signing in. The cookie names a key, which is looked up on every request, so revoking the key signs out."""

import hmac
import secrets
from urllib.parse import parse_qsl, quote, unquote, urlencode

from judgestack_core.domain.access import Scope
from judgestack_core.domain.times import DAY
from judgestack_core.errors import Forbidden, JudgestackError, NotFound, Unauthorized
from judgestack_core.http.api import Routes
from judgestack_core.http.request import Request
from judgestack_core.http.responses import Reply
from judgestack_core.services.accounts import keys
from judgestack_core.services.context import Context

from .pages import SESSION_COOKIE, csrf_token, redirect, render, sign

WORKSPACE_COOKIE = "judgestack_workspace"
CSRF_HEADER = "x-csrf-token"
SESSION_SECONDS = 7 * DAY

routes = Routes("/app")


def _cookie(request: Request, name: str, value: str) -> str:
    secure = "; Secure" if request.absolute("/").startswith("https") else ""
    return f"{name}={value}; Path=/app; Max-Age={SESSION_SECONDS if value else 0}; HttpOnly; SameSite=Lax{secure}"


def workspace_cookie(request: Request, workspace: str) -> str:
    return _cookie(request, WORKSPACE_COOKIE, quote(workspace[:200], safe=""))


def _is_same(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(), expected.encode())


def _refuse_other_sites(request: Request) -> None:
    if request.headers.get("sec-fetch-site", "same-origin") not in ("same-origin", "none"):
        raise Forbidden("this form was sent from another site", "csrf")


def is_from_script(request: Request) -> bool:
    return CSRF_HEADER in request.headers


def _sent(request: Request) -> dict[str, str]:
    """A script's body is JSON, so it sends what a form's hidden fields would in a header and the query."""
    if is_from_script(request):
        return request.query | {"csrf": request.headers[CSRF_HEADER]}
    return request.form if request.method == "POST" else request.query


def authorize(request: Request, scope: Scope | None) -> Context:
    signed, _, signature = request.cookies.get(SESSION_COOKIE, "").rpartition(".")
    if not _is_same(signature, sign(request, "session", signed)) or keys.is_signed_out(request.stack, signature):
        raise Unauthorized("sign in first")
    key_hash, expires, *_ = signed.split(".")
    if int(expires) < request.stack.clock():
        raise Unauthorized("sign in again")
    request.key = keys.key_with_hash(request.stack, key_hash)
    if request.method == "POST":
        _refuse_other_sites(request)
        if not _is_same(_sent(request).get("csrf", ""), csrf_token(request)):
            if request.headers.get("sec-fetch-site") == "same-origin":  # Our own form, from an earlier sign-in.
                raise Unauthorized("sign in again")
            raise Forbidden("the form has expired; go back, reload the page and send it again", "csrf")
    # A form says which workspace it was shown in, since another tab may have switched.
    if named := _sent(request).get("workspace"):
        return keys.authorize(request.stack, request.key, scope, named)
    try:
        return keys.authorize(request.stack, request.key, scope, unquote(request.cookies.get(WORKSPACE_COOKIE, "")))
    except NotFound:
        return keys.authorize(request.stack, request.key, scope, None)


def sign_in_keeping_form(request: Request) -> Reply[str] | None:
    """For one of our own forms that was sent after the sign-in had expired, so that what was typed is not lost."""
    is_ours = request.headers.get("sec-fetch-site") == "same-origin"
    if request.method != "POST" or not is_ours or request.path == "/app/sign-out":
        return None
    error = "Your sign-in has expired. Sign in again, and what you typed will be kept."
    return render("sign_in.html", 401, error=error, next=request.path, kept=urlencode(request.form))


@routes.add("GET", "/sign-in", "public")
def sign_in_page(request: Request) -> Reply[str]:
    return render("sign_in.html", next=request.query.get("next", ""))


@routes.add("POST", "/sign-in", "public")
def sign_in(request: Request) -> Reply[str]:
    _refuse_other_sites(request)
    wanted = request.form.get("next", "")
    try:
        key = keys.authenticate(request.stack, request.form.get("key", "").strip() or " ")
        keys.authorize(request.stack, key, "read", None)
    except JudgestackError as error:
        return render("sign_in.html", 401, error=error.message, next=wanted, kept=request.form.get("kept"))
    signed = f"{key.hash}.{int(request.stack.clock()) + SESSION_SECONDS}.{secrets.token_hex(8)}"
    cookie = f"{signed}.{sign(request, 'session', signed)}"
    is_ours = wanted.startswith("/app/") and wanted.isascii() and wanted.isprintable()
    reply = redirect(wanted if is_ours else "/app/judges")
    if is_ours and request.form.get("kept"):
        fields = dict(parse_qsl(request.form["kept"], keep_blank_values=True)) | {"csrf": sign(request, "csrf", cookie)}
        reply = render("send_again.html", action=wanted, fields=fields)
    reply.cookies = [_cookie(request, SESSION_COOKIE, cookie), workspace_cookie(request, "")]
    return reply


@routes.add("POST", "/sign-out", "any")
def sign_out(request: Request) -> Reply[str]:
    signature = request.cookies[SESSION_COOKIE].rpartition(".")[2]
    keys.sign_out(request.stack, signature, int(request.stack.clock()) + SESSION_SECONDS)
    reply = redirect("/app/sign-in")
    reply.cookies = [_cookie(request, SESSION_COOKIE, "")]
    return reply
