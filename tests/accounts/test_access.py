"""Walks every route of every dialect, and of the dashboard, with keys that must not work."""

import re

import pytest

from judgestack_local import functions
from tests.support.browser import signed_in

ROUTES = [
    (name, route)
    for name in ("crud", "evaluate", "ingest", "stratix", "dashboard")
    for route in functions.handler_of(name).routes
]
PUBLIC = {"/health", "/openapi.json", "/", "/app", "/app/sign-in", "/app/static/{name}"}
TOO_SMALL = {"read": "ingest", "ingest": "read", "write": "read", "admin": "write"}
READING_POSTS = ("/estimate", "/preview")


@pytest.fixture
def walk(service, inbox):
    """Calls a route with the ids of things that exist in the default workspace."""
    client, judge = service.client, service.judge("PRIVATE", continuous=True)
    service.client.traces.send([{"id": "t0", "input": "PRIVATE", "output": "a"}])
    service.drain()
    dataset, job = client.datasets.create("PRIVATE"), client.judges.backfill(judge.id)
    ids = {
        "judge_id": judge.id,
        "trace_id": "t0",
        "verdict_id": service.verdicts(judge)[0].id,
        "dataset_id": dataset.id,
        **dict.fromkeys(("job_id", "run_id", "evaluation_id"), job.id),
        "record_id": client.datasets.add_records(dataset.id, [{"input": "PRIVATE"}]).ids[0],
        "behavior_id": client.behaviors.create(name="PRIVATE", judge_id=judge.id).id,
        "alert_id": client.alerts.create(
            name="PRIVATE", judge_id=judge.id, condition="passed == false", webhook_url=inbox.url
        ).id,
        "key_id": client.keys.create("PRIVATE").id,
        "organization": judge.organization_id,
        "project": judge.project_id,
        "workspace": judge.project_id,
    }

    def call(route, http, **options):
        path = re.sub(r"\{(\w+)\+?\}", lambda match: ids.get(match[1], "x"), route.path)
        body = (
            {"data": {"csrf": getattr(http, "csrf", ""), "trace_id": "t0", **options.pop("data", {})}}
            if path.startswith("/app")
            else {"json": {}}
        )
        return http.request(route.method, path, **body, **options)

    return call


def guarded():
    assert {route.path for _, route in ROUTES if route.access == "public"} == PUBLIC
    return [(name, route) for name, route in ROUTES if route.access != "public"]


def test_no_key_and_a_revoked_key_open_nothing(service, walk):
    key = service.client.keys.create("gone", ["admin"])
    browser = signed_in(service, key.key)
    service.client.keys.revoke(key.id)
    for name, route in guarded():
        if name == "dashboard":
            assert [walk(route, each).headers["location"][:12] for each in (service.http_as(None), browser)] == [
                "/app/sign-in"
            ] * 2
        else:
            assert [walk(route, service.http_as(each)).status_code for each in (None, key.key, "guess")] == [401] * 3, (
                route
            )


def test_too_small_a_scope_is_forbidden(service, walk):
    keys = {scope: service.client.keys.create(scope, [scope]).key for scope in ("ingest", "read", "write")}
    assert service.http_as(None).post("/app/sign-in", data={"key": keys["ingest"]}).status_code == 401
    browsers = {scope: signed_in(service, keys[scope]) for scope in ("read", "write")}
    for name, route in guarded():
        assert route.method == "GET" or route.access != "read" or route.path.endswith(READING_POSTS), route
        smaller = TOO_SMALL.get(route.access)
        http = browsers.get(smaller) if name == "dashboard" else smaller and service.http_as(keys[smaller])
        assert http is None or walk(route, http).status_code == 403, route


def test_another_workspaces_key_can_neither_name_nor_reach_this_one(service, walk):
    key = service.client.keys.create("other", ["admin"], workspace=service.client.workspaces.create("other").id).key
    for name, route in guarded():
        http = signed_in(service, key) if name == "dashboard" else service.http_as(key)
        named = (
            {"params": {"workspace": "default"}, "data": {"workspace": "default"}}
            if name == "dashboard"
            else {"headers": {"x-polarity-workspace": "default"}}
        )
        assert walk(route, http, **named).status_code == 403, route
        response = walk(route, http)
        assert "PRIVATE" not in response.text
        assert response.status_code < 500
        assert response.status_code >= 400 or not re.search(r"\{(?!name|entry_id)", route.path), route
    assert service.client.traces.get("t0").verdicts


def test_forms_need_their_token(service, walk):
    browser = signed_in(service, "jsk_the-first-admin-key")
    for name, route in guarded():
        if name == "dashboard" and route.method == "POST":
            assert walk(route, browser, data={"csrf": "forged"}).status_code == 403
            assert walk(route, browser, headers={"sec-fetch-site": "cross-site"}).status_code == 403


def test_the_cookie_is_guarded_and_sign_in_leads_only_to_our_pages(local):
    response = local.http_as(None, **{"x-forwarded-proto": "https"}).post(
        "/app/sign-in", data={"key": "jsk_the-first-admin-key", "next": "//evil.example"}
    )
    cookie = response.headers.get_list("set-cookie")[0]
    assert cookie.endswith("HttpOnly; SameSite=Lax; Secure")
    assert "jsk_" not in cookie
    assert response.headers["location"] == "/app/judges"
    assert response.headers["content-security-policy"].startswith("default-src 'none'")


def test_two_keys_with_one_name_keep_their_own_labels(local):
    judge, (trace_id,) = local.judge(), local.send(1)
    for value in (True, False):
        key = local.client.keys.create("Sam", ["write"]).key
        local.client_as(key).labels.add(judge.id, [{"trace_id": trace_id, "value": value}])
    assert {each.value for each in local.client.labels.list(judge.id).items} == {True, False}
