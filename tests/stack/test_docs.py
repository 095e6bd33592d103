"""The docs' examples run, and their links and commands exist."""

import re
import shlex

import pytest
import typer.main

from judgestack import manifest
from judgestack.cli.main import app
from judgestack_local.stack import local_catalog
from tests.support.template import ADMIN_KEY, ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_python_examples_run(served, monkeypatch):
    monkeypatch.setenv("JUDGESTACK_API_KEY", ADMIN_KEY)
    monkeypatch.setenv("JUDGESTACK_BASE_URL", served.url)
    names = {}
    for page in PAGES:
        for example in re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL):
            exec(example, names)
    assert names["verdict"].passed is True


def test_the_example_files_work(local):
    assert [each.action for each in manifest.apply(local.client, ROOT / "examples/judges.yaml")] == ["updated"] + [
        "created"
    ] * 7
    assert local_catalog(None, ROOT / "examples/models.yaml", {}).resolve("medium").name == "my-deployment"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_commands_exist(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in [
            re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-")
            for each in re.findall(r"#+ (.*)", target.read_text())
        ]
    for line in re.findall(r"(?:^|`)judgestack ([a-z][^`\n#]*)", page.read_text(), re.MULTILINE):
        command, words = typer.main.get_command(app), shlex.split(line)
        while words and hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        assert {word for word in words if word.startswith("--")} <= {
            name for each in command.params for name in each.opts
        }
