from concurrent.futures import ThreadPoolExecutor

import pytest

from judgestack import EvaluationError, InvalidRequestError, NotFoundError

INPUTS = {"user_message": "hi", "agent_response": "BAD"}


@pytest.mark.parametrize(
    ("fields", "judge_type", "field", "value"),
    [
        ({"type": "binary"}, "binary", "passed", False),
        (
            {"type": "categorical", "categories": ["positive", {"name": "negative", "description": "cross"}]},
            "classification",
            "category",
            "negative",
        ),
        ({"type": "numeric", "score_min": 1, "score_max": 5}, "score", "score", 1),
    ],
)
def test_each_type_gives_its_verdict_and_records_it(service, fields, judge_type, field, value):
    judge = service.judge(**fields)
    verdict = service.client.judges.evaluate(judge.id, INPUTS)
    assert verdict.type == judge_type
    assert getattr(verdict, field) == value
    assert verdict.reason == "by keyword"
    assert verdict.judge_version == 1
    assert service.verdicts(judge) == [verdict] == [service.client.verdicts.get(verdict.id)]
    assert service.client.judges.get(judge.id).run_count == 1
    assert service.stats(judge).seen == 0


def test_a_goal_alone_makes_a_score_judge_that_sees_the_inputs(service, model):
    judge = service.client.judges.create("Accuracy", "Is it accurate?", "polarity/paragon-max")
    assert judge.type == "score"
    assert judge.score_min == 0
    assert judge.score_max == 1
    assert judge.prompt == "Is it accurate?"
    assert judge.model_name == "gpt-6-luna"
    assert judge.model_company == "OpenAI"
    assert judge.alignment is None
    assert judge.organization_id.startswith("org_")
    assert judge.project_id.startswith("ws_")
    service.client.judges.evaluate(judge.id, {"answer": "Paris"})
    assert model.calls[0].prompt.startswith("Is it accurate?\n\nanswer:\nParis")


def test_templates_are_filled_once_and_literally(local, model):
    judge = local.judge(prompt="{{ a }}|{{b}}|{{policy}}|{{missing}}|{{a}}", constants={"policy": "be kind"})
    verdict = local.client.judges.evaluate(judge.id, {"a": r"{{b}} \1", "b": {"city": "Zürich", "n": None}})
    assert model.calls[0].prompt.startswith(r'{{b}} \1|{"city": "Zürich", "n": null}|be kind|{{missing}}|{{b}} \1')
    assert verdict.unresolved == ["missing"]
    assert judge.variables == ["a", "b", "policy", "missing"]


def test_an_update_changes_only_what_is_sent_and_old_versions_still_run(service, model):
    judge = service.judge(settings={"sampling_rate": 0.5}, version="v0.0")
    editor = service.http_as(service.client.keys.create("ada", ["write"]).key)
    changed = editor.put(
        f"/v1/judges/{judge.id}", json={"prompt": "New {{x}}", "evaluation_settings": {"requires_vars": False}}
    ).json()
    assert changed["version"] == 2
    assert changed["name"] == "Good"
    assert changed["variables"] == ["x"]
    assert changed["version_label"] == "v0.0"
    assert changed["evaluation_settings"]["sampling_rate"] == 0.5
    assert [(each["version"], each["updated_by"]) for each in changed["versions"]] == [(1, "admin"), (2, "ada")]
    assert editor.put(f"/v1/judges/{judge.id}", json=changed).json()["version"] == 2
    assert editor.put(f"/v1/judges/{judge.id}", json=changed | {"prompt": "Third {{y}}"}).json()["variables"] == ["y"]
    assert service.client.judges.evaluate(judge.id, INPUTS, version=1).judge_version == 1
    assert "Was it good?" in model.calls[0].prompt
    assert service.client.judges.restore(judge.id, 1).prompt == judge.prompt
    with pytest.raises(NotFoundError, match="versions 1 to 4"):
        service.client.judges.evaluate(judge.id, INPUTS, version=9)


def test_twenty_updates_at_once_all_land(service):
    judge = service.judge()
    with ThreadPoolExecutor(20) as pool:
        versions = list(
            pool.map(lambda n: service.client.judges.update(judge.id, description=str(n)).version, range(20))
        )
    assert sorted(versions) == list(range(2, 22))
    assert {each.description for each in service.client.judges.get(judge.id).versions[1:]} == set(map(str, range(20)))


def test_a_long_history_is_cut_short_and_can_be_paged(local):
    judge = local.judge()
    for n in range(15):
        local.client.judges.update(judge.id, prompt=f"{n}" + "." * 90_000)
    assert [each.version for each in local.client.judges.get(judge.id).versions] == [12, 13, 14, 15, 16]
    assert [each.version for each in local.client.all_pages(local.client.judges.versions, judge.id, limit=7)] == list(
        range(16, 0, -1)
    )


def test_lists_are_paged_with_a_total_and_deletion_shows_in_them(service):
    ids = [service.judge("Same name").id for _ in range(5)]
    service.client.judges.delete(ids.pop(1))
    page = service.client.judges.get_many(page=2, page_size=3)
    assert [each.id for each in page.judges] == ids[3:]
    assert page.count == 1
    assert page.total_count == 4
    assert [each["id"] for each in service.http.get("/v1/judges").json()] == ids
    assert service.client.judges.get("jdg_none") is None


def test_a_retried_create_or_evaluate_happens_once(service, model):
    def twice(path, body):
        with ThreadPoolExecutor(2) as pool:
            first, second = pool.map(
                lambda _: service.http.post(path, json=body, headers={"idempotency-key": path}).json(), range(2)
            )
        assert first["id"] == second["id"]
        return first["id"]

    judge_id = twice("/v1/judges", {"name": "n", "prompt": "p"})
    twice(f"/v1/judges/{judge_id}/evaluate", {"inputs": INPUTS})
    assert [judge.run_count for judge in service.client.judges.list()] == [1]
    assert len(model.calls) == 1
    other = service.http.post(
        "/v1/judges", json={"name": "other", "prompt": "p"}, headers={"idempotency-key": "/v1/judges"}
    )
    assert other.status_code == 409
    assert other.json()["code"] == "idempotency_key_reused"


def test_a_failure_is_an_error_and_is_recorded_apart_from_verdicts(service, model):
    judge = service.judge()
    model.says("I would rather not.")
    with pytest.raises(EvaluationError) as raised:
        service.client.judges.evaluate(judge.id, INPUTS)
    (failure,) = service.verdicts(judge, status="failed")
    assert raised.value.status_code == 502
    assert failure.error.code == "unreadable_reply"
    assert failure.error.raw_reply == "I would rather not."
    assert failure.passed is None
    assert service.verdicts(judge) == []
    assert service.client.judges.get(judge.id).run_count == 0


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"type": "boolean"}, "type: Input should be 'binary'"),
        ({"type": "classification"}, "categories: a classification judge needs"),
        ({"categories": ["Safe", " safe"]}, "categories: 'Safe' and 'safe' are the same"),
        ({"score_min": 5, "score_max": 1}, "score_min (5) must be less than score_max (1)"),
        (
            {"evaluation_settings": {"sampling_rate": 50}},
            "evaluation_settings.sampling_rate: Input should be less than or equal to 1",
        ),
        ({"evaluation_settings": {"samplingrate": 1}}, "did you mean 'sampling_rate'"),
        ({"evaluation_settings": {"filter": "span.nme equals pro"}}, "span.name, span.kind"),
        ({"model": "gpt-9"}, "model: 'gpt-9' is unknown"),
        ({"model": "local//etc/passwd"}, "not one of the operator's local models"),
        ({"model": "openai/unpriced", "evaluation_settings": {"daily_budget_usd": 1}}, "a budget needs a known price"),
        ({"promt": "p"}, "unknown field 'promt'; did you mean 'prompt'?"),
        ({"prompt": " "}, "prompt: must not be empty"),
        ({"prompt": "." * 103_000}, "limit of 100 KB"),
        ({"categories": list(map(str, range(101)))}, "at most 100"),
        ({"evaluation_goal": "another"}, "the two differ"),
        ({"variable_mapping": {"x": "turns[0"}}, "variable_mapping.x"),
        ({"name": None}, "name: Field required"),
    ],
)
def test_bad_judges_are_refused_by_field_and_cause(local, fields, named):
    response = local.http.post("/v1/judges", json={"name": "n", "prompt": "p"} | fields)
    assert response.status_code in (413, 422)
    assert named in response.json()["error"]
    assert local.client.judges.list() == []


@pytest.mark.parametrize("path", ["$..*..*..*", "$.spans[?$..error]"])
def test_a_mapping_whose_time_would_multiply_is_refused(local, path):
    with pytest.raises(InvalidRequestError, match="too long"):
        local.judge(variable_mapping={"user_message": path})
