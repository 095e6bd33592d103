"""The dashboard in real Chromium."""

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.support.browser import press, sign_in
from tests.support.process import eventually
from tests.support.template import ADMIN_KEY

MARKUP = "<script>alert(1)</script>"


@pytest.fixture
def page(visitor):
    """Markup that ran, or that the page's policy had to block, fails the test."""
    problems = []
    visitor.on("console", lambda message: message.type == "error" and problems.append(message.text))
    visitor.on("dialog", problems.append)
    yield visitor
    assert problems == []


def assert_accessible(page):
    # Without `preload`, axe does not fetch the style sheet again, which the page's policy forbids.
    found = Axe().run(page, options={"preload": False}).response["violations"]
    assert [
        (page.url, each["id"], each["nodes"][0]["html"]) for each in found if each["impact"] in ("serious", "critical")
    ] == []


def test_a_user_makes_tries_labels_and_alerts(page, served, inbox):
    sign_in(page, served.url)
    assert_accessible(page)
    for kind, shown in (("score", "1"), ("classification", "positive"), ("binary", "passed (yes)")):
        page.goto(f"{served.url}/app/judges/new")
        page.get_by_label("Name").fill(MARKUP)
        page.get_by_label("Type", exact=True).select_option(kind)
        expect(page.get_by_label("Categories")).to_be_visible(visible=kind == "classification")
        if kind == "classification":
            page.get_by_label("Categories").fill("positive | pleased\nnegative")
        page.get_by_label("user_message").fill(MARKUP)
        press(page, "Try the draft")
        expect(page.locator("#trial .badge")).to_have_text(shown)
        expect(page.locator("#trial")).to_contain_text(f"The user said: {MARKUP}")
        expect(page.locator("#trial")).to_contain_text("Unresolved: agent_response")
        assert_accessible(page)
        press(page, "Save judge")
        expect(page.locator("h1")).to_have_text(MARKUP)

    page.get_by_role("link", name="Edit").click()
    page.get_by_label("Mode", exact=True).select_option("continuous")
    press(page, "Save judge")
    expect(page.get_by_text("now scores live traces")).to_be_visible()
    judge = served.client.judges.list()[-1]
    served.client.traces.send(
        [{"id": f"t{n}", "input": MARKUP, "output": "BAD" if n % 3 == 0 else "fine"} for n in range(40)]
    )
    eventually(lambda: served.client.judges.stats(judge.id).scored == 40)

    def key(name):
        with page.expect_navigation():
            page.keyboard.press(name)

    with page.expect_navigation():  # The keys work only once the page's script has loaded.
        page.get_by_role("link", name="Label", exact=True).click()
    key("y")
    key("u")
    for n in range(20):
        expect(page.locator("#progress")).to_contain_text(f"{n} labelled")
        key("n" if "BAD" in page.locator(".conversation").inner_text() else "y")
    expect(page.locator("#progress")).to_have_text("20 labelled · 100% agreement")
    expect(page.locator(".sidebar ~ main .heading")).to_contain_text("trusted")

    page.get_by_role("link", name="Alerts").click()
    for label, text in {"Name": "Fell", "Condition": "pass_rate < 0.9", "Signed webhook": inbox.url}.items():
        page.get_by_label(label).fill(text)
    page.get_by_label("Judge", exact=True).select_option(judge.id)
    press(page, "Create alert")
    expect(page.get_by_text("whsec_")).to_be_visible()
    eventually(lambda: inbox.received)

    names = ("", "/changes", "/relation", "/verdicts", "/label", "/alignment", "/jobs", "/versions")
    tabs = [f"judges/{judge.id}{tab}" for tab in names]
    for n, path in enumerate(
        [
            *tabs,
            "judges",
            "traces",
            "traces/t0",
            "gallery",
            "behaviors",
            "alerts",
            "datasets",
            "dimensions",
            "data",
            "keys",
        ]
    ):
        page.emulate_media(color_scheme="dark" if n % 2 else "light")
        page.set_viewport_size({"width": 390, "height": 800})
        page.goto(f"{served.url}/app/{path}")
        assert page.evaluate("document.documentElement.scrollWidth") <= 390, path
        assert_accessible(page)


def test_the_demos_link_signs_in(page, served):
    page.goto(f"{served.url}/app/sign-in#{ADMIN_KEY}")
    expect(page.locator("h1")).to_have_text("Judges")
