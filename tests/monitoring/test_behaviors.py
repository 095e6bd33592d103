import pytest

from judgestack import InvalidRequestError


def test_a_behavior_is_a_view_of_its_judge(service, inbox):
    judge = service.judge(type="classification", categories=["positive", "neutral", "negative"])
    behavior = service.client.behaviors.create(
        name="Mood", judge_id=judge.id, sampling_rate=0.5, options=[{"name": "upset", "value": "Negative"}]
    )
    settings = service.client.judges.get(judge.id).evaluation_settings
    assert settings.mode == "continuous"
    assert settings.sampling_rate == 0.5
    assert behavior.flavor == "classifier"
    service.client.judges.update(judge.id, evaluation_settings={"sampling_rate": 1})
    assert service.client.behaviors.get(behavior.id).sampling_rate == 1
    service.client.alerts.create(
        name="n", behavior_id=behavior.id, condition="option == upset", webhook_url=f"{inbox.url}/hook"
    )

    service.send(good=3, bad=1)
    stats = service.client.behaviors.stats(behavior.id)
    assert stats.detection_rate == 0.25
    assert [each.detected for each in stats.activity] == [1]
    assert len(inbox.bodies()) == 1
    assert [(each.name, each.share, len(each.examples)) for each in stats.options] == [
        ("positive", 0.75, 3),
        ("neutral", 0, 0),
        ("upset", 0.25, 1),
    ]
    assert [each.id for each in service.client.traces.list(behavior_id=behavior.id).items] == ["t3"]
    assert len(service.client.traces.list(behavior_id=behavior.id, option="positive").items) == 3


@pytest.mark.parametrize(
    ("options", "rate"), [([], 0.75), ([{"name": "vague", "value": False, "detected": True}], 0.25)]
)
def test_a_binary_behavior_detects_passes_unless_told_otherwise(local, options, rate):
    behavior = local.client.behaviors.create(name="n", judge_id=local.judge().id, options=options)
    local.send(good=3, bad=1)
    assert local.client.behaviors.stats(behavior.id).detection_rate == rate


@pytest.mark.parametrize(
    "fields",
    [
        {"span_triggers": "llm"},
        {"flavor": "classifier"},
        {"session_scoring": "sometimes"},
        {"options": [{"name": "odd"}]},
    ],
)
def test_what_a_behavior_cannot_do_is_refused_by_name(local, fields):
    judge = local.judge()
    with pytest.raises(InvalidRequestError, match=next(iter(fields))):
        local.client.behaviors.create(name="n", judge_id=judge.id, **fields)
    assert local.client.judges.get(judge.id).version == 1


def test_every_gallery_judge_works_on_a_plain_trace(local, model):
    judges = [local.client.gallery.install(entry.id, continuous=True) for entry in local.client.gallery.list()]
    local.send(good=1, session_id="s")
    local.advance(901)
    wanted = [int(judge.evaluation_settings.scope != "span") for judge in judges]
    assert [local.stats(judge).scored for judge in judges] == wanted
    assert not [call for call in model.calls if "{{" in call.prompt]


def test_datasets_keep_count_page_and_filter(service):
    datasets = service.client.datasets
    dataset = datasets.create("Cases")
    service.send(good=1)
    datasets.add_records(
        dataset.id, [{"id": f"é/{n:03}", "input": n, "tags": ["even"] if n % 2 == 0 else []} for n in range(120)]
    )
    datasets.add_records(dataset.id, [{"id": "é/000", "input": "replaced"}, {"trace_id": "t0"}])
    datasets.delete_record(dataset.id, "é/001")
    assert datasets.get(dataset.id).record_count == 120
    assert datasets.get(dataset.id).version == 2
    assert [each.input for each in service.client.all_pages(datasets.records, dataset.id, limit=50)] == [
        "question t0",
        "replaced",
        *range(2, 120),
    ]
    assert len(datasets.records(dataset.id, tags=["even"]).items) == 59
    datasets.delete(dataset.id)
    assert datasets.list() == []


def test_a_trace_that_is_added_again_keeps_what_is_expected_of_it(local):
    dataset, (trace_id,) = local.client.datasets.create("Cases"), local.send(1)
    for said in ({"expected": "Friday"}, {}):
        local.client.datasets.add_records(dataset.id, [{"trace_id": trace_id} | said])
    assert [each.expected for each in local.client.datasets.records(dataset.id).items] == ["Friday"]
