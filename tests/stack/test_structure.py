"""Rules about the code's shape that import-linter cannot hold."""

import ast
import json
import pkgutil
import re
import subprocess
import sys
import typing
from importlib import import_module

import pytest

import judgestack_core
from judgestack_core.domain.base import Input, Record
from judgestack_core.errors import EVALUATION_FAILURE_CODES
from tests.support import template
from tests.support.template import ROOT

CORE = ROOT / "layers/shared/judgestack_core"
COLD_START = ROOT / "tests/stack/cold_start.json"
SLOW_LIBRARIES = {
    "pyqwest",
    "asyncio",
    "boto3",
    "genai_prices",
    "google",
    "httpx",
    "ijson",
    "jinja2",
    "jsonpath",
    "yaml",
}


def stored_models():
    for found in pkgutil.walk_packages(judgestack_core.__path__, "judgestack_core."):
        if found.name.split(".")[1] in ("domain", "store", "services"):
            for each in vars(import_module(found.name)).values():
                if isinstance(each, type) and issubclass(each, Record) and each.__module__ == found.name:
                    yield each


def types_in(annotation):
    yield annotation
    for argument in typing.get_args(annotation):
        yield from types_in(argument)


@pytest.mark.parametrize(
    "model", [each for each in stored_models() if each is not Input], ids=lambda each: each.__name__
)
def test_a_stored_model_holds_no_wire_or_input_model_and_loses_no_none(model):
    assert not issubclass(model, Input)
    for name, field in model.model_fields.items():
        held = list(types_in(field.annotation))
        assert not [each for each in held if getattr(each, "__module__", "").startswith("judgestack_core.api")], name
        # None is left out on writing, so it has to be what a missing field is read as.
        assert type(None) not in typing.get_args(field.annotation) or field.default is None, name


def test_functions_never_touch_the_store():
    for path in (ROOT / "functions").rglob("*.py"):
        names = {node.attr for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.Attribute)}
        assert names.isdisjoint({"store", "outbox"}), path


def test_no_folder_has_over_twenty_modules():
    for top in ("layers", "functions", "sdk", "local", "tests"):
        for folder in {path.parent for path in (ROOT / top).rglob("*.py")}:
            assert len([path for path in folder.glob("*.py") if path.name != "__init__.py"]) <= 20, folder


def test_tests_import_nothing_from_each_other():
    for path in (ROOT / "tests").rglob("*.py"):
        assert not re.search(r"^from tests\.(?!support)", path.read_text(), re.MULTILINE), path


def test_the_client_knows_every_code_that_a_failed_evaluation_can_have():
    sources = [
        *(CORE / "providers").glob("*.py"),
        CORE / "domain/evaluation/replies.py",
        CORE / "domain/judges/verdict_types.py",
    ]
    codes = {
        code
        for path in sources
        for code in re.findall(r'(?:BadAnswer\(\s*|code=|failure\(\s*)"(\w+)"', path.read_text())
    }
    assert len(codes) > 15
    assert codes - EVALUATION_FAILURE_CODES == {"over_budget"}  # Nothing that a caller waits for has a budget.


def imported_by(function):
    program = f"import sys, judgestack_functions.{function}.app; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    rooms = {".".join(name.split(".")[1:3]) for name in modules if name.startswith("judgestack_core.services.")}
    return sorted(rooms | (SLOW_LIBRARIES & set(modules)))


@pytest.mark.parametrize("function", template.functions())
def test_a_cold_start_imports_only_what_it_is_known_to(function):
    """A function that gains an import starts more slowly. If it has to, change `cold_start.json`."""
    assert imported_by(function) == json.loads(COLD_START.read_text())[function].split()


def test_a_judges_type_is_named_only_where_it_is_read_or_written():
    """Everything else asks the judge's `VerdictType`."""
    naming = re.compile(r"""type\W* (==|!=|in) \(?["'](binary|classification|score)["']""")
    paths = [*CORE.rglob("*.py"), *(ROOT / "functions").rglob("*.py"), *(ROOT / "functions").rglob("*.html")]
    assert {path.name for path in paths if naming.search(path.read_text())} == {
        "judge_input.py",  # Checks what a user wrote.
        "editor.py",  # Reads the dashboard's form.
        "scale.py",  # Writes the stored key.
        "decisions.py",  # Writes two vendors' protocols.
    }
