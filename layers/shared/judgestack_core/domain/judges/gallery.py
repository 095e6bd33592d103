"""The ready judges, and the labelled examples that each is checked on."""

from importlib.resources import files
from typing import Any

from judgestack_core.domain import jsontext


def judges() -> dict[str, dict[str, Any]]:
    """Each judge's fields, by its id."""
    return dict(jsontext.load(_read("judges.json")))


def examples_of(entry_id: str) -> list[dict[str, Any]]:
    """A rule has none, since it can only do as it says."""
    lines = [] if "rule" in judges()[entry_id] else _read(f"{entry_id}.jsonl").splitlines()
    return [jsontext.load(line) for line in lines]


def _read(name: str) -> bytes:
    return files(__package__).joinpath("gallery_files", name).read_bytes()
