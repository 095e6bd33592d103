import os

import pytest
from playwright.sync_api import sync_playwright

from tests.support.browser import CHROMIUM, launch, sign_in


@pytest.fixture
def visitor(served):
    """A page in Chromium that has not signed in. An error in its scripts fails the test."""
    if not CHROMIUM and not os.environ.get("REQUIRE_EVERYTHING"):
        pytest.skip("there is no chromium on PATH")
    with sync_playwright() as playwright:
        page, problems = launch(playwright).new_context(base_url=served.url).new_page(), []
        page.on("pageerror", problems.append)
        yield page
        assert problems == []


@pytest.fixture
def page(visitor, served):
    visitor.on("dialog", lambda dialog: dialog.accept())
    sign_in(visitor, served.url)
    return visitor
