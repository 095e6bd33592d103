"""Tables for people and JSON for programs. Users' text is printed as text, never as markup or terminal codes."""

import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rich.progress import Progress

    from judgestack_core.api.slices import Recount

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
PIPED_WIDTH = 200


def plain(value: Any) -> Any:
    from pydantic_core import to_jsonable_python

    return to_jsonable_python(value)


def _shown(row: Mapping[str, Any]) -> dict[str, Any]:
    """An unknown cost is said to be so, where other missing values are left blank."""
    return {name: "unknown" if value is None and name.endswith("cost_usd") else value for name, value in row.items()}


def text_of(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.4g}" if abs(value) < 1000 else f"{value:.0f}"
    if isinstance(value, list) and not any(isinstance(each, dict) for each in value):
        return (" to " if value and all(isinstance(each, float) for each in value) else ", ").join(map(text_of, value))
    if value is None or value == {}:
        return ""
    written = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return _CONTROL.sub("\ufffd", written.replace("\r\n", "\n"))


def money(usd: float | None) -> str:
    if usd is None:
        return "an unknown amount (the model has no price)"
    return f"${usd:,.2f}" if usd >= 0.1 else f"${usd:.4f}"


def say(text: str) -> None:
    print(text_of(text), flush=True)


def warn(text: str) -> None:
    print(text_of(text), file=sys.stderr, flush=True)


def note_recount(recount: Recount | None) -> None:
    if recount:
        warn(f"The recount {recount.job_id} is {recount.status}. What it has not reached counts as having no value.")


def print_json(value: Any) -> None:
    print(json.dumps(plain(value), indent=2, ensure_ascii=not sys.stdout.encoding.lower().startswith("utf")))


def table(rows: Iterable[Any], columns: Sequence[str], as_json: bool = False, *, empty: str = "None yet.") -> None:
    listed = plain(list(rows))
    if as_json:
        print_json(listed)
    elif listed:
        _print(
            [name.replace("_", " ") for name in columns],
            [[row.get(name) for name in columns] for row in map(_shown, listed)],
        )
    else:
        say(empty)


def record(value: Any, as_json: bool = False, *, leave_out: Sequence[str] = ()) -> None:
    fields: Mapping[str, Any] = plain(value)
    if as_json:
        print_json(fields)
    else:
        _print(
            None,
            [
                [name, each]
                for name, each in _shown(fields).items()
                if name not in leave_out and each not in (None, "", [], {})
            ],
        )


def _print(headers: Sequence[str] | None, rows: list[list[Any]]) -> None:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    drawn = Table(box=None, pad_edge=False, show_header=headers is not None)
    for header in headers or ("id", ""):
        # An id is of no use unless it can be copied whole.
        drawn.add_column(header, overflow="fold", no_wrap=header == "id" or header.endswith(" id"))
    for row in rows:
        drawn.add_row(*(Text(text_of(cell)) for cell in row))
    console = Console(width=None if sys.stdout.isatty() else PIPED_WIDTH)
    with console.capture() as captured:
        console.print(drawn)
    print("\n".join(line.rstrip() for line in captured.get().splitlines()), flush=True)


def progress() -> Progress:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

    columns = (TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeRemainingColumn())
    return Progress(
        *columns, console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty(), redirect_stdout=False
    )


@contextmanager
def counting(description: str) -> Iterator[Callable[[int, int], object]]:
    """A progress bar, as a function that takes how much is done and the total."""
    with progress() as bar:
        task = bar.add_task(description, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
