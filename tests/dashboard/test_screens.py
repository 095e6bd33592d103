"""What the screens say, in real Chromium."""

import time

from playwright.sync_api import expect

from judgestack_core.services.results import overviews
from tests.support import slicing
from tests.support.browser import press, sign_in, signed_in
from tests.support.model import Refused, by_keyword
from tests.support.process import eventually
from tests.support.template import ADMIN_KEY

CONTINUOUS = {"mode": "continuous"}


def test_the_first_page_notices_the_first_trace_and_then_what_changed(page, served):
    client = served.client
    expect(page.get_by_text("Waiting for the first trace")).to_be_visible()
    client.traces.send([{"input": "Hi", "output": "1"}])
    expect(page.get_by_role("status")).to_have_text("Your first trace has arrived.")

    names = [f"Rule {n}" for n in range(4)]
    for name in names:
        judge = client.judges.create(name, source="rule", rule=["output is_json"], evaluation_settings=CONTINUOUS)
    for release, output in (("1", "{}"), ("2", "{")):
        client.traces.send({"input": "Hi", "output": output, "metadata": {"release": release}} for _ in range(30))
    eventually(lambda: all(client.judges.stats(each.id).scored >= 60 for each in client.judges.list()))
    page.reload()
    for name in names:
        expect(page.get_by_text(f"{name} changed. This compares release 2 with release 1")).to_be_visible()
    page.goto(f"/app/judges/{judge.id}")
    expect(page.get_by_role("heading", name="What changed")).to_be_visible()


def test_a_large_judge_s_page_does_not_wait_for_what_changed(service, monkeypatch):
    judge = service.judge(continuous=True)
    slicing.send(service, "old", 12, release="1")
    slicing.send(service, "new", 0, 12, release="2")
    monkeypatch.setattr(overviews, "MAX_QUICK_VERDICTS", 23)
    browser, later = signed_in(service, ADMIN_KEY), f"/app/judges/{judge.id}/lead"
    for path in ("/app/judges", f"/app/judges/{judge.id}"):
        assert f'data-load="{later}' in browser.get(path).text
        assert "This compares" not in browser.get(path).text
    assert "This compares release 2 with release 1" in browser.get(later).text


def test_a_form_saves_what_was_typed_and_restore_says_what_it_did(page, served):
    client = served.client
    page.goto("/app/judges/new")
    page.get_by_label("Name", exact=True).fill("Typed")
    page.get_by_label("Filter").fill("metadata.release equals 1.10")
    page.get_by_label("Sampling rate").fill("0.5")
    page.get_by_label("user_message").fill("My example")
    page.get_by_label("Prompt").fill("Is it kind? {{output}}")
    press(page, "Try the draft")
    expect(page.get_by_label("user_message")).to_have_value("My example")
    with page.expect_navigation():
        page.get_by_role("button", name="Save judge").dblclick()
    (judge,) = client.judges.list()
    assert [each.value for each in judge.evaluation_settings.filter] == ["1.10"]

    page.get_by_role("link", name="Edit").click()
    page.get_by_label("Sampling rate").fill("")
    press(page, "Save judge")
    assert client.judges.get(judge.id).evaluation_settings.sampling_rate == 1
    page.goto(f"/app/judges/{judge.id}/versions")
    press(page, "Restore")
    expect(page.locator(".notice")).to_contain_text("settings")

    sign_in(page, f"{served.url}/app/sign-in", client.keys.create("reader", ["read"]).key)
    for path in ("", f"/{judge.id}", f"/{judge.id}/versions", f"/{judge.id}/jobs"):
        page.goto(f"/app/judges{path}")
        expect(page.locator("main form[method=post], a[href$='/edit'], a[href$='/new']")).to_have_count(0)


def test_traces_sessions_and_scores_are_shown_as_they_are(page, served):
    client, now = served.client, time.time()
    judge = client.judges.create("Points", source="external", type="score", score_min=0, score_max=5000)
    calls = [{"id": name, "type": "function", "function": {"name": name, "arguments": "{}"}} for name in "ab"]
    messages = [
        {"role": "user", "content": "Pay"},
        {"role": "assistant", "tool_calls": calls},
        {"role": "tool", "tool_call_id": "a", "content": True},
        {"role": "tool", "tool_call_id": "b", "content": 1234.56},
        {"role": "assistant", "content": "Paid"},
    ]
    spans = [{"id": "s", "name": "agent"}, {"id": "c", "parent_id": "s", "name": "charge", "error": "card declined"}]
    client.traces.send(
        [{"id": "paid", "messages": messages}, {"id": "run", "input": "Hi", "output": "No", "spans": spans}]
    )
    client.verdicts.add(judge.id, [{"trace_id": "paid", "value": 1000}])
    page.goto("/app/traces/paid")
    expect(page.locator(".turn.tool .text")).to_have_text(["true", "1234.56"])
    page.goto("/app/traces/run")
    expect(page.locator("#span-c")).to_contain_text("card declined")
    page.goto("/app/traces")
    expect(page.get_by_text("Points 1000")).to_be_visible()

    turns = [{"id": f"t{n}", "input": f"Turn {n}.", "output": "Yes", "timestamp": now - 600 + n} for n in range(70)]
    client.traces.send(each | {"user_id": "ann", "session_id": "chat"} for each in turns)
    page.goto("/app/traces?user_id=ann")
    expect(page.locator("a.id")).to_have_text([f"t{n}" for n in range(69, 19, -1)])
    page.get_by_role("link", name="Next page").click()
    expect(page.locator("a.id")).to_have_text([f"t{n}" for n in range(19, -1, -1)])
    eventually(lambda: client.traces.list(source="session").items)
    page.goto("/app/traces?source=session")
    page.locator("a.id").click()
    page.get_by_role("link", name="Show the 40 earlier messages").click()
    expect(page.locator(".conversation").get_by_text("Turn 0.")).to_be_visible()


def test_alerts_say_what_they_did_and_a_repeat_does_nothing_twice(page, served, inbox):
    client = served.client
    judge = client.judges.create("Idle", type="binary", prompt="Good? {{output}}")
    kept = client.datasets.create("Kept").id
    alert = client.alerts.create(
        name="Bad", judge_id=judge.id, condition="passed == false", webhook_url=inbox.url, dataset_id=kept
    )
    page.goto(f"/app/alerts/{alert.id}")
    expect(page.locator(".notice.warn")).to_contain_text("continuous")

    def send_twice(action):
        form = page.locator(f"form[action$='/{action}']")
        sent = form.evaluate("form => Object.fromEntries(new FormData(form))")
        return [page.request.post(form.get_attribute("action"), form=sent).status for _ in range(2)]

    assert send_twice("test") == [200, 200]
    assert len(client.alerts.deliveries(alert.id).items) == 1
    page.get_by_label("Stop sending to the webhook").check()
    press(page, "Save alert")
    assert client.alerts.get(alert.id).notify == "dataset"
    assert send_twice("delete") == [200, 200]


def test_jobs_and_labels_say_what_is_so(page, served, model):
    client = served.client
    categories = [{"name": "positive", "description": "Pleased"}, {"name": "negative", "description": "Cross"}]
    prompt = "What is the mood?\nReply: {{agent_response}}"
    client.traces.send(
        {"id": f"t{n}", "input": "Hi", "output": f"fine {n}", "timestamp": time.time() - 600 * n - 60}
        for n in range(20)
    )
    judge = client.judges.create("Mood", type="classification", categories=categories, prompt=prompt)
    page.goto(f"/app/judges/{judge.id}/jobs")
    page.get_by_label("Traces from the last").select_option("1h")
    with page.expect_navigation():
        page.get_by_role("button", name="Estimate").first.click()
    expect(page.get_by_text("About 6 calls")).to_be_visible()
    page.get_by_label("Traces from the last").select_option("all")
    press(page, "Start")
    expect(page.get_by_text("About 20 calls")).to_be_visible()
    press(page, "Start")
    expect(page.locator(".tile", has_text="Scored")).to_contain_text("20", timeout=20_000)

    page.goto(f"/app/judges/{judge.id}/label")
    expect(page.get_by_text("negative: Cross")).to_be_visible()
    expect(page.locator(".sticky")).to_contain_text("What is the mood?")
    expect(page.locator(".sticky")).not_to_contain_text("{{")
    skipped = page.locator("[name=trace_id]").input_value()
    press(page, "sSkip")
    assert page.locator("[name=trace_id]").input_value() != skipped
    assert client.labels.draw(judge.id, 1)[0].trace_id == skipped

    client.labels.add(judge.id, [{"trace_id": f"t{n}", "value": "positive"} for n in range(20)])
    model.script = lambda call: (
        Refused(400) if "Broken" in str(call) and "fine 0" not in str(call) else by_keyword(call)
    )
    page.goto(f"/app/judges/{judge.id}/jobs")
    page.get_by_label("Prompt").fill("Broken {{output}}")
    press(page, "Compare")
    expect(page.locator(".notice.bad")).to_contain_text("is worse", timeout=20_000)
    expect(page.locator(".notice.bad")).to_contain_text("no verdict on 19 traces")
    with page.expect_event("dialog") as asked:
        press(page, "Promote")
    assert "worse" in asked.value.message
