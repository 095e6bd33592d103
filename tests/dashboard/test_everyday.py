"""Everyday jobs in the dashboard, done in real Chromium."""

from playwright.sync_api import expect

from tests.support.browser import press, sign_in
from tests.support.process import eventually
from tests.support.template import ADMIN_KEY


def test_no_work_is_lost_or_doubled(page, served):
    client = served.client
    page.goto("/app/judges/new")
    page.get_by_label("Name").fill("Tone")
    page.get_by_label("Type", exact=True).select_option("classification")
    page.get_by_label("Categories").fill("warm, cold, flat")
    page.get_by_label("Mode", exact=True).select_option("continuous")
    (cookie,) = (each for each in page.context.cookies() if each["name"] == "judgestack_session")
    page.context.clear_cookies()
    press(page, "Save judge")
    page.get_by_label("API key").fill(ADMIN_KEY)
    press(page, "Sign in")
    press(page, "Send it now")
    (judge,) = client.judges.list()
    assert [each.name for each in judge.categories] == ["warm", "cold", "flat"]

    page.get_by_role("link", name="Edit").click()
    page.get_by_label("Description").fill("Mine")
    client.judges.update(judge.id, prompt="Theirs {{output}}", evaluation_settings={"mode": "on_demand"})
    press(page, "Save judge")
    saved = client.judges.get(judge.id)
    assert saved.description == "Mine"
    assert saved.prompt == "Theirs {{output}}"
    assert saved.evaluation_settings.mode == "on_demand"

    page.get_by_role("link", name="Edit").click()
    page.get_by_label("Description").fill("Mine again")
    client.judges.update(judge.id, description="Theirs", evaluation_settings={"mode": "continuous"})
    press(page, "Save judge")
    expect(page.get_by_role("alert")).to_contain_text("changed the description")
    expect(page.get_by_label("Mode", exact=True)).to_have_value("continuous")
    press(page, "Save judge")
    assert client.judges.get(judge.id).description == "Mine again"

    page.goto("/app/keys")
    page.get_by_label("Name").fill("app")
    press(page, "Create key")
    page.reload()
    assert len(client.keys.list()) == 1

    page.context.add_cookies([cookie])
    page.goto("/app/judges")
    press(page, "Sign out")
    page.context.add_cookies([cookie])
    page.goto("/app/judges")
    expect(page.locator("h1")).to_have_text("Sign in")


def test_a_trace_is_found_labelled_kept_exported_and_erased(page, served):
    client = served.client
    judge = client.judges.create("Stars", source="external", type="score", score_min=1, score_max=10)
    client.datasets.create("Kept")
    turns = [
        {"role": "user", "content": "A needle"},
        *[{"role": each, "content": "Hay"} for each in ("assistant", "user", "assistant")],
    ]
    client.traces.send([{"id": "old", "messages": turns, "user_id": "ann"}])
    client.traces.send({"id": f"t{n}", "input": "Hay", "output": "Hay"} for n in range(1100))
    client.verdicts.add(judge.id, ({"trace_id": each, "value": 3} for each in ["old", *(f"t{n}" for n in range(600))]))

    page.goto("/app/traces?search=needle")
    page.get_by_role("link", name="old", exact=True).click()
    page.get_by_text("Add to a dataset").click()
    press(page, "Kept")
    press(page, "Remove")
    expect(page.get_by_text("No records yet")).to_be_visible()

    page.goto("/app/traces/old")
    page.get_by_role("link", name="Label it").click()
    with page.expect_navigation():
        page.locator("button[value='7']").click()
    assert [each.value for each in client.labels.list(judge.id).items] == [7]
    page.goto(f"/app/judges/{judge.id}/label?trace=old")
    expect(page.get_by_text("You have said")).to_contain_text("7")
    with page.expect_navigation():
        page.locator("button[value='8']").click()
    with page.expect_navigation():
        page.get_by_role("button", name="Undo").click()
    assert [each.value for each in client.labels.list(judge.id).items] == [7]

    page.goto(f"/app/judges/{judge.id}/verdicts?last=24h")
    with page.expect_download() as download:
        page.get_by_role("button", name="Export CSV").click()
    assert len(download.value.path().read_text().splitlines()) == 602

    alert = client.alerts.create(
        name="Low", judge_id=judge.id, condition="mean < 3", dataset_id=client.datasets.list()[0].id
    )
    page.goto(f"/app/alerts/{alert.id}")
    page.get_by_label("Cooldown").fill("2h")
    press(page, "Save alert")
    press(page, "Pause")
    assert [(each.cooldown_seconds, each.paused, each.notify) for each in client.alerts.list()] == [
        (7200, True, "dataset")
    ]

    page.goto("/app/traces?user_id=ann")
    press(page, "Erase this user")
    eventually(lambda: client.traces.get("old") is None)


def test_a_tie_is_settled_by_another_label(page, served):
    client = served.client
    judge = client.judges.create("Thumbs", source="external", type="binary")
    client.traces.send([{"id": "t", "input": "Hello", "output": "Hi"}])
    client.verdicts.add(judge.id, [{"trace_id": "t", "value": True}])
    client.labels.add(judge.id, [{"trace_id": "t", "value": name == "a", "labelled_by": name} for name in "ab"])
    page.goto(f"/app/judges/{judge.id}/alignment")
    page.get_by_role("link", name="Settle it").click()
    with page.expect_navigation():
        page.locator("button[value='true']").click()
    assert client.judges.alignment(judge.id).ties == []


def test_an_error_names_the_field_as_the_form_does(page):
    page.goto("/app/judges/new")
    page.locator("[name=name]").fill("Rated")
    page.locator("[name=prompt]").fill("Rate {{output}}")
    page.locator("[name=sampling_rate]").fill("2")
    press(page, "Save judge")
    expect(page.get_by_text("Sampling rate: ")).to_be_visible()


def test_an_edit_to_an_alert_keeps_what_someone_else_changed_meanwhile(page, served):
    client = served.client
    judge = client.judges.create("Thumbs", source="external", type="binary")
    kept = client.datasets.create("Kept").id
    alert = client.alerts.create(name="Low", judge_id=judge.id, condition="pass_rate < 0.9", dataset_id=kept)
    page.goto(f"/app/alerts/{alert.id}")
    client.alerts.update(alert.id, condition="pass_rate < 0.5", allow_noisy=True, group_by="release")
    page.locator("[name=name]").fill("Lower")
    press(page, "Save alert")
    saved = client.alerts.get(alert.id)
    assert saved.name == "Lower"
    assert saved.condition == "pass_rate < 0.5"
    assert saved.allow_noisy is True
    assert saved.group_by == "release"


def test_two_keys_with_one_name_give_two_opinions(page, served):
    client = served.client
    judge = client.judges.create("Thumbs", source="external", type="binary")
    client.traces.send([{"id": "t", "input": "Hello", "output": "Hi"}])
    client.verdicts.add(judge.id, [{"trace_id": "t", "value": True}])
    for answer in "yn":
        sign_in(page, f"{served.url}/app/sign-in", client.keys.create("reviewer", ["write"]).key)
        page.goto(f"/app/judges/{judge.id}/label?trace=t")
        with page.expect_navigation():
            page.keyboard.press(answer)
    assert sorted(each.value for each in client.labels.list(judge.id).items) == [False, True]


def test_a_reload_makes_no_second_alert(page, served, inbox):
    served.client.judges.create("Thumbs", source="external", type="binary")
    page.goto("/app/alerts")
    page.get_by_label("Name").fill("Low")
    page.get_by_label("Condition").fill("pass_rate < 0.9")
    page.get_by_label("Email").fill("nobody")
    page.get_by_label("Signed webhook").fill(inbox.url)
    press(page, "Create alert")
    expect(page.get_by_role("alert")).to_contain_text("this is not an email address")
    page.get_by_label("Email").fill("")
    press(page, "Create alert")
    page.reload()
    assert len(served.client.alerts.list()) == 1


def test_a_dataset_keeps_what_is_expected_and_is_exported_whole(page, served):
    client = served.client
    kept = client.datasets.create("Kept").id
    call = {"id": "c", "type": "function", "function": {"name": "refund", "arguments": '{"order": "A-17"}'}}
    messages = [{"role": "user", "content": "Hi"}, {"role": "assistant", "tool_calls": [call]}]
    client.traces.send([{"id": "called", "messages": [*messages, {"role": "assistant", "content": "Done"}]}])
    client.datasets.add_records(kept, [{"trace_id": "called", "expected": "A refund"}])
    for wanted in ("a-17", "called"):
        page.goto(f"/app/traces?search={wanted}")
        expect(page.locator("a.id")).to_have_text(["called"])
    page.goto("/app/traces/called")
    page.get_by_text("Add to a dataset").click()
    press(page, "Kept")
    expect(page.get_by_role("cell", name="A refund")).to_be_visible()

    for part in range(7):
        client.datasets.add_records(kept, [{"input": f"{part} {n} " + "word " * 4000} for n in range(50)])
    with page.expect_download() as download:
        page.get_by_role("button", name="Export CSV").click()
    assert download.value.path().stat().st_size > 7_000_000
    assert len(download.value.path().read_text().splitlines()) == 352
