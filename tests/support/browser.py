"""Chromium, from the system's own packages."""

import os
import re
import shutil

from tests.support.template import ADMIN_KEY

CHROMIUM = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")


def launch(playwright):
    return playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-gpu", "--disable-quic"])


def sign_in(page, url, key=ADMIN_KEY):
    page.goto(url)
    page.get_by_label("API key").fill(key)
    page.get_by_role("button", name="Sign in").click()
    page.wait_for_url("**/app/judges")


def signed_in(service, key):
    browser = service.http_as(None)
    browser.post("/app/sign-in", data={"key": key})
    browser.csrf = "".join(re.findall(r'name="csrf" value="(\w+)"', browser.get("/app/judges").text)[:1])
    return browser


def press(page, name):
    with page.expect_navigation():
        page.get_by_role("button", name=name, exact=True).click()
