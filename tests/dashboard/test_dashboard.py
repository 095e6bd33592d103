"""The dashboard's forms and pages, without a browser."""

import re

import pytest

from judgestack_core.services.context import Context
from judgestack_core.services.judges.lookup import require_judge
from judgestack_functions.dashboard.editor import _as_form
from tests.support.browser import signed_in
from tests.support.labelling import labelled_judge, reflecting
from tests.support.model import DRAFTED, by_keyword
from tests.support.template import ADMIN_KEY

MARKUP = '<img src=x onerror=alert(1)>"'


@pytest.fixture
def browser(service):
    browser = signed_in(service, ADMIN_KEY)
    browser.follow_redirects = True
    browser.submit = lambda path, **form: browser.post(path, data={"csrf": browser.csrf, **form})
    return browser


def test_every_linked_page_renders_and_shows_markup_as_text(service, browser, model, inbox):
    model.script = lambda call: by_keyword(call) | {"reason": MARKUP, "answer": MARKUP}
    made = [
        service.judge(MARKUP, continuous=True, prompt=MARKUP + "{{input}}", **fields)
        for fields in ({}, {"type": "score"}, {"type": "classification", "categories": [MARKUP]})
    ]
    browser.submit("/app/datasets", name=MARKUP)
    dataset = service.client.datasets.list()[0]
    browser.submit("/app/behaviors", name=MARKUP, judge_id=made[0].id)
    assert (
        "whsec_"
        in browser.submit(
            "/app/alerts",
            name=MARKUP,
            judge_id=made[0].id,
            condition="passed == true",
            webhook_url=inbox.url,
            dataset_id=dataset.id,
        ).text
    )
    assert "jsk_" in browser.submit("/app/keys", name=MARKUP, scope="read").text
    service.client.traces.send(
        [
            {
                "id": MARKUP,
                "input": MARKUP,
                "output": MARKUP,
                "user_id": MARKUP,
                "session_id": MARKUP,
                "metadata": {MARKUP: MARKUP},
            }
        ]
    )
    service.drain()
    for judge, value in zip(made, ("false", "0", MARKUP), strict=True):
        assert "Undo" in browser.submit(f"/app/judges/{judge.id}/label", trace_id=MARKUP, value=value).text
    waiting, seen = ["/app/judges"], set()
    while waiting:
        response = browser.get(waiting.pop())
        assert response.status_code == 200, response.url
        assert "<img src=x" not in response.text or "export" in response.url.path
        links = {each.replace("&amp;", "&") for each in re.findall(r'href="(/app/[^"]*)"', response.text)} - seen
        waiting += links
        seen |= links
    assert len(seen) > 45


def test_an_error_keeps_what_was_typed(browser):
    response = browser.submit(
        "/app/judges", name="Mine", type="score", prompt="Long thought", score_min="5", score_max="1"
    )
    assert response.status_code == 422
    assert all(text in response.text for text in ("must be less than Highest score", 'value="Mine"', "Long thought"))


def test_saving_an_untouched_form_makes_no_version(service, browser):
    categories = [{"name": "a|b", "description": "two\nlines"}, "c"]
    judge = service.judge(
        type="classification",
        categories=categories,
        constants={"k": "v"},
        settings={"filter": 'metadata.plan in ["a b"]'},
    )
    form = _as_form(require_judge(Context(service.stack, judge.project_id), judge.id).spec)
    assert (
        browser.submit(
            "/app/judges", judge_id=judge.id, **form | {"prompt": form["prompt"].replace("\n", "\r\n")}
        ).status_code
        == 200
    )
    assert service.client.judges.get(judge.id).version == 1


def test_jobs_show_an_estimate_then_progress_then_a_result_to_promote(service, browser, model):
    model.script = reflecting
    here = f"/app/judges/{labelled_judge(service).id}"
    for path in ("backfill", "improve"):
        estimate = browser.submit(f"{here}/{path}").text
        assert "calls to openai/gpt-6-luna" in estimate
        (confirmed,) = re.findall(r'name="confirmed" value="(\w+)"', estimate)
        assert "calls to" in browser.submit(f"{here}/{path}", confirmed=confirmed, range="all").text
        running = browser.submit(f"{here}/{path}", confirmed=confirmed)
        assert "data-reload" in running.text
        service.drain()
    assert "never saw" in browser.get(running.url).text
    assert "+ Careful now." in browser.submit(f"{running.url.path}/promote", candidate="0").text
    assert "Version 3" in browser.submit(f"{here}/restore", version="1").text
    compared = browser.submit(f"{here}/compare", prompt="Careful {{output}}")
    service.drain()
    assert "Flipped" in browser.get(compared.url).text


def test_a_sentence_leads_to_a_filled_form(service, browser, model):
    model.says({"name": "Rudeness", "question": "Was it rude?", **DRAFTED})
    job = browser.submit("/app/drafts", goal="rude replies").url
    service.drain()
    assert "Was it rude?" in browser.get(re.search(r'href="([^"]+draft=[^"]+)"', browser.get(job).text)[1]).text


def test_a_rule_on_spans_and_feedback_are_made_and_shown(local):
    browser = signed_in(local, ADMIN_KEY)
    common = {"csrf": browser.csrf, "type": "binary", "pass_on": "yes", "prompt": "Left over", "mode": "continuous"}
    for form in (
        {"name": "Tools", "source": "rule", "rule": "span.error not_exists", "scope": "span"},
        {"name": "Answered", "source": "rule", "rule": "agent_response equals fine"},
        {"name": "Thumbs", "source": "external", "mode": "on_demand", "sampling_rate": "0.5"},
    ):
        assert browser.post("/app/judges", data=common | form).status_code == 303
    tools, answered, thumbs = local.client.judges.list()
    spans = [{"id": "a", "name": "agent"}, {"id": "b", "parent_id": "a", "name": MARKUP, "error": "timeout"}]
    local.send(2, 2, spans=spans)
    local.client.verdicts.add(thumbs.id, [{"trace_id": f"t{n}", "value": n == 0} for n in range(4)])
    last_span = browser.get("/app/traces/t0").text.partition('id="span-b"')[2]
    assert "span.error not_exists does not hold" in last_span
    assert "<img src=x" not in last_span
    assert 'href="/app/traces/t0#span-b"' in browser.get(f"/app/judges/{tools.id}/verdicts").text
    assert re.findall(r'"tight">(\d+%)', browser.get(f"/app/judges/{answered.id}/relation").text) == ["100%", "50%"]
    for judge in (tools, thumbs):
        for tab in ("", "/edit", "/label", "/alignment", "/jobs", "/versions", "/themes", "/changes"):
            assert browser.get(f"/app/judges/{judge.id}{tab}").status_code == 200, tab


def test_a_job_s_form_that_is_sent_twice_starts_one_job(service, browser):
    judge = service.judge()
    path, form = f"/app/judges/{judge.id}/backfill", {"csrf": browser.csrf, "range": "all", "once": "form"}
    form["confirmed"] = re.search(r'name="confirmed" value="(\w+)"', browser.post(path, data=form).text)[1]
    browser.post(path, data=form)
    browser.post(path, data=form)
    assert [each.kind for each in service.client.jobs.list(judge_id=judge.id)] == ["backfill"]


def test_errors_are_in_the_form_s_words(local):
    browser, judge = signed_in(local, ADMIN_KEY), local.judge()
    alert = {"name": "A", "judge_id": judge.id, "condition": "passed == false"}
    new = {"name": "J", "type": "binary", "prompt": "{{output}}?"}
    for path, form, said in [
        ("alerts", alert | {"emails": "x"}, "Emails, item 1: this is not an email address<"),
        ("alerts", alert, "Give the alert a webhook"),
        ("judges", new | {"outcome_yes": "refused"}, "Name both answers, or neither"),
        ("judges", new | {"filter": "foo bar"}, "Filter, item 1: the word after the subject must be"),
    ]:
        assert said in browser.post(f"/app/{path}", data=form | {"csrf": browser.csrf}).text


def test_the_first_steps_stay_until_a_verdict_and_an_alert_that_is_not_delivered_says_so(local, inbox):
    browser, judge = signed_in(local, ADMIN_KEY), local.judge(continuous=True)
    assert "3. Make it continuous" in browser.get("/app/judges").text
    local.client.alerts.create(name="A", judge_id=judge.id, condition="passed == false", webhook_url=inbox.url)
    inbox.statuses = [500] * 9
    local.send(0, 1)
    local.advance(1)
    assert "3. Make it continuous" not in browser.get("/app/judges").text
    assert re.findall(r'class="badge \w*">([^<]+)', browser.get("/app/alerts").text)[:2] == ["firing", "not delivered"]
