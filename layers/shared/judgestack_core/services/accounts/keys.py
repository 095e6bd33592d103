"""API keys: checking, making and revoking them."""

import hmac
import secrets
from functools import partial

from judgestack_core.api.access import KeyView, NewKey
from judgestack_core.domain.access import DEFAULT_WORKSPACE, ApiKey, Scope, hash_key
from judgestack_core.domain.identifiers import new_id
from judgestack_core.errors import Forbidden, NotFound, Unauthorized
from judgestack_core.services import idempotency
from judgestack_core.services.accounts import workspaces
from judgestack_core.services.context import Context, Stack


def new_secret() -> str:
    return f"jsk_{secrets.token_urlsafe(32)}"


def authenticate(stack: Stack, secret: str | None) -> ApiKey:
    if not secret:
        raise Unauthorized("send an API key, as 'Authorization: Bearer <key>' or 'x-api-key: <key>'")
    return key_with_hash(stack, hash_key(secret))


def key_with_hash(stack: Stack, key_hash: str) -> ApiKey:
    """Read on every request, so that revoking a key takes effect at once."""
    key = stack.store.accounts.key_by_hash(key_hash)
    if key and not key.revoked_at:
        return key
    if not key and hmac.compare_digest(key_hash, hash_key(stack.secrets.admin_key())):
        return ApiKey(id="key_admin", name="admin", scopes=["admin"], hash=key_hash)
    raise Unauthorized("the API key is unknown or has been revoked")


def authorize(stack: Stack, key: ApiKey, scope: Scope | None, workspace: str | None) -> Context:
    if scope and not key.allows(scope):
        raise Forbidden(f"this needs a key with the '{scope}' scope", "insufficient_scope")
    if not workspace:
        return Context(stack, key.workspace_id or DEFAULT_WORKSPACE, key.actor or key.name)
    return Context(stack, workspaces.find(stack, key, workspace).id, key.actor or key.name)


def create_key(context: Context, by: ApiKey, new: NewKey, retry: idempotency.Retry | None = None) -> KeyView:
    workspace_id = workspaces.find(context.stack, by, new.workspace).id if new.workspace else context.workspace_id
    secret = new_secret()
    key = ApiKey(
        id=new_id("key"),
        name=new.name,
        scopes=list(dict.fromkeys(new.scopes)),
        workspace_id=workspace_id,
        hash=hash_key(secret),
        hint=f"jsk_...{secret[-4:]}",
        created_at=context.now,
    )
    accounts = context.stack.store.accounts
    if new.name in ("admin", *(each.name for each in accounts.keys(workspace_id) if not each.revoked_at)):
        key.actor = f"{new.name} ({secret[-4:]})"

    def make(_: str) -> ApiKey:
        accounts.save_key(workspace_id, key)
        return key

    made = idempotency.once(context, retry, key.id, partial(accounts.key, workspace_id), make)
    return _view(made, secret if made is key else None)


def sign_out(stack: Stack, signature: str, expires_at: int) -> None:
    stack.store.accounts.end_sign_in(signature, expires_at)


def is_signed_out(stack: Stack, signature: str) -> bool:
    return stack.store.accounts.has_sign_in_ended(signature)


def _view(key: ApiKey, secret: str | None = None) -> KeyView:
    return KeyView(
        id=key.id,
        name=key.name,
        scopes=key.scopes,
        workspace_id=key.workspace_id or "",
        hint=key.hint,
        created_at=key.created_at,
        revoked_at=key.revoked_at,
        key=secret,
    )


def list_keys(context: Context) -> list[KeyView]:
    return [_view(key) for key in context.stack.store.accounts.keys(context.workspace_id)]


def revoke_key(context: Context, key_id: str) -> None:
    key = context.stack.store.accounts.key(context.workspace_id, key_id)
    if key is None:
        raise NotFound(f"there is no key {key_id[:80]!r} in this workspace", "key_not_found")
    key.revoked_at = key.revoked_at or context.now
    context.stack.store.accounts.save_key(context.workspace_id, key)
