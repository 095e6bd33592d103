"""API keys."""

from judgestack_core.api.access import NewKey
from judgestack_core.http.api import Routes
from judgestack_core.http.request import Request
from judgestack_core.http.responses import Reply
from judgestack_core.services.accounts import keys
from judgestack_core.services.context import Context

from .pages import attempt, filled, page, redirect, retry_of

routes = Routes("/app/keys")


@routes.add("GET", "", "admin")
def list_keys(context: Context, request: Request) -> Reply[str]:
    return page(context, request, "keys.html", keys=keys.list_keys(context))


@routes.add("POST", "", "admin")
def create_key(context: Context, request: Request) -> Reply[str]:
    def create() -> Reply[str]:
        made = keys.create_key(
            context, request.key, filled(NewKey, request.form, scopes=[request.form.get("scope")]), retry_of(request)
        )
        return page(context, request, "keys.html", keys=keys.list_keys(context), made=made, form={})

    return attempt(create, lambda problem: page(context, request, "keys.html", problem, keys=keys.list_keys(context)))


@routes.add("POST", "/{key_id}/revoke", "admin")
def revoke_key(context: Context, key_id: str) -> Reply[str]:
    keys.revoke_key(context, key_id)
    return redirect("/app/keys")
