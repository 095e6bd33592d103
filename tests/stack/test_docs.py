"""The docs' examples run, and their links and commands exist."""

import re
import shlex
import time

import pytest
import typer.main

from judgestack import manifest
from judgestack.cli.main import app
from judgestack_local.stack import local_catalog
from tests.support.template import ADMIN_KEY, ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TUTORIAL = ROOT / "docs/tutorial.md"


@pytest.fixture
def run_examples(served, monkeypatch):
    monkeypatch.setenv("JUDGESTACK_API_KEY", ADMIN_KEY)
    monkeypatch.setenv("JUDGESTACK_BASE_URL", served.url)

    def run(pages, **names):
        for page in pages:
            for example in re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL):
                exec(example, names)
        return names

    return run


def test_the_python_examples_run(run_examples):
    assert run_examples(page for page in PAGES if page != TUTORIAL)["verdict"].passed is True


def test_the_tutorial_ends_as_it_says(run_examples, model, monkeypatch):
    waits, sleep = iter(range(600)), time.sleep
    monkeypatch.setattr(time, "sleep", lambda _: (next(waits), sleep(0.1)))  # So that an endless wait fails.
    model.script = lambda call: {"reason": "So it is.", "answer": "yes" if "Friday" in call.prompt else "no"}
    names = run_examples([TUTORIAL], input=lambda shown: "y" if "Friday" in shown else "n")
    assert [each.where for each in names["changes"].findings] == [{"plan": "enterprise"}]
    assert names["alignment"].status == "trusted"
    assert len(model.calls) == 2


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
