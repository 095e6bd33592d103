"""Whether the figures and statuses on a screen mean what they seem to, in real Chromium."""

import time

from playwright.sync_api import expect

from judgestack_core.services.results.overviews import MAX_QUICK_VERDICTS
from tests.support.browser import press
from tests.support.model import Refused, by_keyword
from tests.support.process import eventually
from tests.support.service import PROMPT

CONTINUOUS = {"mode": "continuous"}


def send(client, good, bad, prefix="t", **fields):
    outputs = ["fine"] * good + ["BAD"] * bad
    traces = [
        {"id": f"{prefix}{n}", "input": f"{prefix}{n}", "output": each, **fields} for n, each in enumerate(outputs)
    ]
    return client.traces.send(traces).ids


def scored(client, judge, count):
    eventually(lambda: client.judges.stats(judge.id, "all").scored == count)


def tile(page, label):
    return page.locator(".tile").filter(has=page.get_by_text(label, exact=True))


def test_alignment_gives_plain_counts_and_a_correction_says_what_it_covers(page, served):
    client = served.client
    judge = client.judges.create("Good", type="binary", prompt=PROMPT, evaluation_settings=CONTINUOUS)
    send(client, 70, 20, timestamp=time.time() - 4 * 86_400)
    send(client, 10, 0, "new")
    scored(client, judge, 100)
    drawn = [each.trace_id for each in client.labels.draw(judge.id, 40)]
    passed = {each.trace_id: each.passed for each in client.verdicts.list(judge.id, limit=100).items}
    client.labels.add(
        judge.id, [{"trace_id": each, "value": passed[each] == (n >= 10)} for n, each in enumerate(drawn)]
    )
    eventually(lambda: not client.judges.alignment(judge.id).updating)
    page.goto(f"/app/judges/{judge.id}/alignment")
    expect(tile(page, "Unweighted")).to_contain_text("30 of 40")
    page.goto(f"/app/judges/{judge.id}?range=1h")
    first_day = time.strftime("%d %b %Y", time.gmtime(time.time() - 4 * 86_400)).lstrip("0")
    expect(tile(page, "Corrected by labels")).to_contain_text(f"It covers {first_day}")


def test_a_mean_says_how_many_verdicts_it_rests_on_and_a_long_diff_that_it_is_cut(page, served):
    client = served.client
    judge = client.judges.create("Rated", type="score", prompt=PROMPT, score_max=5, evaluation_settings=CONTINUOUS)
    send(client, 8, 0)
    scored(client, judge, 8)
    client.judges.update(judge.id, score_max=10)
    send(client, 1, 0, "new")
    scored(client, judge, 1)
    page.goto(f"/app/judges/{judge.id}")
    expect(page.get_by_text("These figures leave out 8 verdicts")).to_be_visible()
    page.get_by_role("link", name="Count them too").click()
    expect(tile(page, "Mean score")).to_contain_text("from the 1 verdict on today's scale")

    client.judges.update(judge.id, prompt="".join(f"Rule {n}.\n" for n in range(400)) + PROMPT)
    page.goto(f"/app/judges/{judge.id}/versions")
    expect(page.get_by_text("The difference goes on for")).to_be_visible()


def test_a_backfill_counts_its_skips_and_improve_fails_with_its_model(page, served, model):
    client = served.client
    labelled = send(client, 15, 15, metadata={"plan": "pro"})
    send(client, 7, 0, "other")
    settings = {"filter": "metadata.plan equals pro"}
    judge = client.judges.create("Good", type="binary", prompt=PROMPT, evaluation_settings=settings)
    page.goto(f"/app/jobs/{client.jobs.wait(client.judges.backfill(judge.id).id).id}")
    expect(page.locator(".tile strong")).to_have_text(["30", "0", "7"])

    client.labels.add(judge.id, [{"trace_id": each, "value": n % 2 == 0} for n, each in enumerate(labelled)])
    model.script = lambda call: Refused(400) if "You improve the prompt" in call.system else by_keyword(call)
    page.goto(f"/app/jobs/{client.judges.improve(judge.id, 'light').id}")
    expect(page.locator(".notice.bad")).to_contain_text("writes new prompts failed", timeout=20_000)
    expect(page.locator("main .badge")).to_have_text("failed")


def test_the_first_page_and_the_alerts_say_what_is_firing_kept_and_undelivered(page, served, inbox):
    client = served.client
    judge = client.judges.create("Good", type="binary", prompt=PROMPT, evaluation_settings=CONTINUOUS)
    kept, inbox.statuses = client.datasets.create("Kept").id, [500] * 99
    keeping = client.alerts.create(name="Keep", judge_id=judge.id, condition="passed == false", dataset_id=kept)
    low = client.alerts.create(name="Low", judge_id=judge.id, condition="pass_rate < 0.9", webhook_url=inbox.url)
    page.reload()
    expect(page.get_by_text("3. Make it continuous")).to_be_visible()
    send(client, 5, 0, "old", timestamp=time.time() - 3700)
    send(client, 1, 12)
    eventually(lambda: client.alerts.get(low.id).delivery_failing and client.datasets.get(kept).record_count == 12)

    page.reload()
    expect(page.get_by_text("Firing: Low")).to_be_visible()
    expect(page.get_by_role("img", name="Trend")).to_be_attached()
    expect(page.get_by_text("The models' cost in that time was")).to_be_visible()
    page.goto("/app/alerts")
    expect(page.get_by_role("row", name="Low").locator(".badge")).to_have_text(["firing", "not delivered"])
    page.goto(f"/app/alerts/{keeping.id}")
    expect(page.get_by_text("Kept now has 12 records")).to_be_visible()


def test_a_behavior_s_option_is_shown_in_the_filter_and_kept_by_it(page, served):
    client = served.client
    judge = client.judges.create("Good", type="binary", prompt=PROMPT)
    behavior = client.behaviors.create(name="Good", judge_id=judge.id)
    send(client, 2, 1)
    scored(client, judge, 3)
    page.goto(f"/app/behaviors/{behavior.id}")
    page.get_by_role("link", name="false", exact=True).click()
    expect(page.get_by_label("Option")).to_have_value("false")
    press(page, "Filter")
    expect(page.locator("a.id")).to_have_text(["t2"])


def test_a_large_judge_s_changes_and_relation_come_after_their_pages(page, served):
    client, part = served.client, MAX_QUICK_VERDICTS // 6 + 1
    judge = client.judges.create("Json", source="rule", rule=["output is_json"], evaluation_settings=CONTINUOUS)
    for release, output in [("1", "{}"), ("2", "{")] * 3:
        client.traces.send({"input": "Hi", "output": output, "metadata": {"release": release}} for _ in range(part))
    scored(client, judge, 6 * part)
    path = f"/app/judges/{judge.id}/changes"
    assert "This compares" not in page.request.get(f"{path}?from=1&to=2").text()
    assert "This compares" in page.request.get(f"{path}?from=1&to=2&wait=1").text()
    page.goto(f"{path}?from=1&to=2")
    expect(page.get_by_text("This compares release 2 with release 1")).to_be_visible()
    page.goto(f"{path}?range=soon")
    expect(page.get_by_role("alert")).to_contain_text("Range: ")

    thumbs = client.judges.create("Thumbs", source="external", type="binary")
    latest = client.traces.list(limit=400).items
    client.verdicts.add(thumbs.id, ({"trace_id": each.id, "value": False} for each in latest))
    assert "What Thumbs says" not in page.request.get(f"/app/judges/{judge.id}/relation").text()
    page.goto(f"/app/judges/{judge.id}/relation")
    expect(page.get_by_role("region", name="Relation")).to_contain_text("400")
    page.get_by_role("link", name="7d").click()
    expect(page.get_by_role("region", name="Relation")).to_contain_text("400")


def test_a_score_judge_s_tabs_keep_notes_order_their_bands_and_explain_a_bad_filter(page, served):
    client = served.client
    judge = client.judges.create("Mood", source="external", type="score", score_min=-2000, score_max=2000)
    other = client.judges.create("Thumbs", source="external", type="binary")
    for release, score in (("1", 2000), ("2", -2000), ("2", -1000)):
        ids = send(client, 12, 0, f"r{score}-", metadata={"release": release})
        client.verdicts.add(judge.id, [{"trace_id": each, "value": score} for each in ids])
        client.verdicts.add(other.id, [{"trace_id": each, "value": True} for each in ids])
    scored(client, other, 36)
    here = f"/app/judges/{judge.id}"
    page.goto(here)
    expect(page.locator("main")).not_to_contain_text("e+0")
    page.goto(f"{here}/changes")
    expect(page.get_by_text("This compares release 2 with release 1")).to_be_visible()
    page.goto(f"{here}/relation")
    expect(page.locator("th .badge")).to_have_text(["-2000 to -1200", "-1200 to -400", "1200 to 2000"])
    page.goto(f"{here}/jobs")
    expect(page.locator("main form[method=post]")).to_have_count(0)

    page.goto(f"{here}/label")
    expect(page.locator(".choices kbd")).to_have_text(list("abcde"))
    page.get_by_label("Note").fill("A close call")
    page.get_by_label("Any score").fill("83")
    press(page, "Save")
    assert [(each.value, each.note) for each in client.labels.list(judge.id).items] == [(83, "A close call")]
    page.goto(f"{here}/alignment")
    expect(tile(page, "Unweighted")).to_contain_text("0 of 1")

    for path in (f"{here}/verdicts", f"{here}/relation", "/app/traces"):
        page.goto(f"{path}?where=plan=pro")
        expect(page.get_by_role("alert")).to_contain_text("Slice: ")
        expect(page.get_by_label("Slice")).to_have_value("plan=pro")
