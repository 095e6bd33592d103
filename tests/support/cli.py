"""The command line, in this process."""

import json
import shlex
import sys

import pytest

from judgestack.cli.main import main


def run_line(monkeypatch, capsys, folder, line, status=0, **files):
    for name, text in files.items():
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    monkeypatch.chdir(folder)
    monkeypatch.setattr(sys, "argv", ["judgestack", *shlex.split(line)])
    with pytest.raises(SystemExit) as stopped:
        main()
    printed = capsys.readouterr()
    assert stopped.value.code == status, printed
    return json.loads(printed.out) if "--json" in line else printed.out + printed.err
