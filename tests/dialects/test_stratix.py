"""The Stratix dialect, held to the fields and types that its client needs. That client is not on PyPI."""

import json

import pytest

from judgestack_core.domain import paging
from judgestack_core.services.traces import uploads
from judgestack_core.store import timeline
from tests.support.labelling import labelled_judge, reflecting


def shape(*strings, **others):
    return dict.fromkeys(strings, str) | others


VERSION = shape("name", "evaluation_goal", "updated_at", "updated_by", version=int)
JUDGE = shape(
    "id",
    "organization_id",
    "project_id",
    "name",
    "evaluation_goal",
    "created_at",
    "updated_at",
    version=int,
    run_count=int,
    versions=list,
)
TRACE = shape("id", "organization_id", "project_id", "created_at", "filename", "input", data=dict)
EVALUATION = shape("id", "trace_id", "judge_id", "status", judge_snapshot=dict)
RESULT = shape(
    "id",
    "trace_evaluation_id",
    "trace_id",
    "judge_id",
    "reasoning",
    "model",
    "created_at",
    score=float,
    passed=bool,
    total_cost=float,
)
RESULT |= dict.fromkeys(("turns", "latency_ms", "prompt_tokens", "completion_tokens"), int)
RUN = shape(
    "id",
    "organization_id",
    "project_id",
    "judge_id",
    "status",
    "created_at",
    "budget",
    annotation_count=int,
    estimated_cost=float,
    actual_cost=float,
)
ROWS = [
    {"input": "plain question", "output": "plain answer"},
    {"input": [{"role": "user", "content": "listed question"}], "output": "BAD answer"},
    {
        "trace_id": "run",
        "events": [
            {"type": f"agent.{kind}", "dt": 1, "payload": {kind: text}}
            for kind, text in (("input", "agent question"), ("output", "draft"), ("output", "agent answer"))
        ],
    },
]


def fits(found, wanted):
    assert {name: type(found.get(name)) for name in wanted} == wanted
    return found


class Stratix:
    def __init__(self, service):
        self.service = service
        organization = service.http.get("/api/v1/organizations").json()["data"]
        self.base = f"/api/v1/organizations/{organization['id']}/projects/{organization['projects'][0]['id']}"

    def __call__(self, method, path, status=200, **body):
        response = self.service.http.request(
            method, self.base + path, json=body if method in ("POST", "PATCH") else None
        )
        assert response.status_code == status, response.text
        assert response.json().keys() == ({"status", "data"} if status == 200 else {"error", "code"})
        return response.json()["data" if status == 200 else "error"]

    def put(self, rows):
        data = "\n".join(map(json.dumps, rows)).encode()
        self.service.upload(
            self("POST", "/traces/upload", filename="t.jsonl", type="application/jsonl", size=len(data))["url"], data
        )

    def upload(self, rows=ROWS):
        self.put(rows)
        return self("POST", "/traces", filename="t.jsonl")["trace_ids"]


@pytest.fixture
def api(service):
    return Stratix(service)


def test_judges_and_models(api, service):
    (model,) = api("GET", "/models?type=public&name=gpt-4o")["models"]
    assert fits(api("GET", f"/models/{model['id']}"), shape("id", "key", "name", "description")) == model
    assert api("GET", "/models?type=custom")["models"] == []
    assert service.http.get("/api/v1/models?page=1&page_size=1").json()["count"] == 1
    judge_id = api("POST", "/judges", name="n", evaluation_goal="Is it right?", model_id=model["id"])["id"]
    for changes in ({"evaluation_goal": "Is it safe?"}, {}):
        fits(api("PATCH", f"/judges/{judge_id}", **changes), shape("id", "organization_id", "project_id"))
    assert [fits(each, VERSION)["version"] for each in fits(api("GET", f"/judges/{judge_id}"), JUDGE)["versions"]] == [
        1,
        2,
    ]
    page = api("GET", "/judges?page=0&page_size=5")
    assert fits(page["judges"][0], JUDGE)["id"] == judge_id
    assert page["total_count"] == 1
    assert service.client.judges.get(judge_id).prompt == "Is it safe?"
    fits(api("DELETE", f"/judges/{judge_id}"), shape("id", "organization_id", "project_id"))
    assert "not supported" in api("POST", "/custom-models", 404)


def test_uploads_give_the_built_in_variables_and_never_duplicates(api, service):
    ids = api.upload()
    assert api("POST", "/traces", filename="t.jsonl")["trace_ids"] == api.upload() == ids
    variables = [service.client.traces.get(each).variables for each in ids]
    assert [(each["user_message"], each["agent_response"]) for each in variables] == [
        ("plain question", "plain answer"),
        ("listed question", "BAD answer"),
        ("agent question", "agent answer"),
    ]
    assert fits(api("GET", f"/traces/{ids[1]}"), TRACE)["filename"] == "t.jsonl"
    page = api("GET", "/traces?page=2&page_size=2&source=upload&time_range=7d")
    assert page["count"] == 1
    assert page["total_count"] == 3
    assert api("GET", "/traces?search=LISTED")["total_count"] == 1
    assert api("GET", "/traces/sources")["sources"] == ["upload"]
    api("DELETE", f"/traces/{ids[0]}")
    assert api("GET", f"/traces/{api.upload()[0]}")["input"] == "plain question"


def test_a_bad_or_ambiguous_upload_stores_nothing(api):
    api.put([*ROWS, {"timestamp": "never"}])
    assert "line 4" in api("POST", "/traces", 400, filename="t.jsonl")
    api.put(ROWS[:1])
    api.put(ROWS[1:])
    assert "at once" in api("POST", "/traces", 409, filename="t.jsonl")
    assert "50 MiB" in api("POST", "/traces/upload", 413, filename="t.jsonl", size=2**26)
    assert api("GET", "/traces")["total_count"] == 0


def test_what_a_request_has_no_time_to_store_is_stored_by_a_job(api, service, monkeypatch):
    monkeypatch.setattr(uploads, "STORE_FOR_SECONDS", 0)
    monkeypatch.setattr(uploads, "BATCH", 1)
    ids = api.upload()
    assert api("GET", "/traces")["total_count"] == 1
    service.drain()
    assert {each["id"] for each in api("GET", "/traces")["traces"]} == set(ids)


@pytest.mark.parametrize(
    ("fields", "scores"),
    [
        ({}, [1, 0]),
        ({"type": "score", "score_min": 1, "score_max": 5}, [5, 1]),
        ({"type": "classification", "categories": ["positive", "negative"]}, [1, 0]),
    ],
)
def test_every_result_has_a_score_and_passed(api, service, fields, scores):
    judge, ids = service.judge(**fields), api.upload()[:2]
    fits(
        api("POST", "/trace-evaluations/estimate", trace_ids=ids, judge_id=judge.id),
        shape("model", estimated_cost=float, input_tokens=int, output_tokens=int, trace_count=int),
    )
    made = [fits(api("POST", "/trace-evaluations", trace_id=each, judge_id=judge.id), EVALUATION)["id"] for each in ids]
    api("GET", f"/trace-evaluations/{made[0]}/results", 404)
    service.drain()
    assert [api("GET", f"/trace-evaluations/{each}")["status"] for each in made] == ["success"] * 2
    results = [fits(api("GET", f"/trace-evaluations/{each}/results"), RESULT) for each in made]
    assert [(each["score"], each["passed"]) for each in results] == list(zip(scores, (True, False), strict=True))
    assert [each["id"] for each in api("GET", "/trace-evaluations?outcome=fail")["trace_evaluations"]] == made[1:]
    rows = api("GET", f"/traces?judge_id={judge.id}&sort_order=asc")["traces"]
    assert [
        fits(each["last_evaluations"][0], shape("judge_id", "judge_name", "created_at", judge_version=int))["passed"]
        for each in rows
    ] == [True, False]


def test_a_failed_evaluation_has_no_result(api, service, model):
    model.says("nonsense")
    made = api("POST", "/trace-evaluations", trace_id=api.upload()[0], judge_id=service.judge().id)["id"]
    service.drain()
    assert api("GET", f"/trace-evaluations/{made}")["status"] == "failure"
    assert "unreadable_reply" in api("GET", f"/trace-evaluations/{made}/results", 404)


def test_optimizations_need_labels_and_apply_as_a_new_version(api, service, model):
    model.script = reflecting
    assert "at least 10" in api("POST", "/judge-optimizations", 400, judge_id=service.judge().id)
    judge = labelled_judge(service)
    assert (
        fits(api("POST", "/judge-optimizations/estimate", judge_id=judge.id), shape("budget", estimated_cost=float))[
            "annotation_count"
        ]
        == 30
    )
    run = fits(api("POST", "/judge-optimizations", judge_id=judge.id, budget="light"), RUN)
    service.drain()
    assert (
        fits(api("POST", f"/judge-optimizations/{run['id']}/apply"), shape("judge_id", "message"))["new_version"] == 2
    )
    (run,) = api("GET", f"/judge-optimizations?judge_id={judge.id}")["optimization_runs"]
    assert fits(run, RUN)["status"] == "success"
    assert run["optimized_accuracy"] == 1
    assert run["applied_version"] == 2
    assert "{result." not in str(run)


def test_search_and_totals_cover_every_trace_and_evaluation(local, monkeypatch):
    monkeypatch.setattr(timeline, "WALKED_AT_ONCE", 30)
    api, judge = Stratix(local), local.judge()
    local.client.traces.send([{"id": "old", "input": "A needle", "output": "fine", "timestamp": 1_700_000_000}])
    local.client.traces.send({"id": f"t{n}", "input": "Hay", "output": "fine"} for n in range(1_050))
    api("POST", "/trace-evaluations", trace_id="old", judge_id=judge.id)
    local.drain()
    for query in ("search=needle", f"judge_id={judge.id}", "sort_order=asc&page_size=1"):
        assert [each["id"] for each in api("GET", f"/traces?{query}")["traces"]] == ["old"]
    assert api("GET", "/traces?page_size=1")["total_count"] == 1_051
    assert api("GET", "/traces?page_size=1&time_range=1h")["total_count"] == 1_051

    for n in range(1_001):
        api("POST", "/trace-evaluations", trace_id=f"t{n}", judge_id=judge.id)
    assert api("GET", "/trace-evaluations?page_size=1")["total"] == 1_002
    assert api("GET", "/trace-evaluations?search=old")["total"] == 1

    monkeypatch.setattr(paging, "GATHERING_SECONDS", -1)
    newest = api("GET", "/traces?page_size=5")
    assert newest["count"] == 5
    assert newest["total_is_exact"] is False
    assert "too long to search" in api("GET", "/trace-evaluations?search=old", 400)
