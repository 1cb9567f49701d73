import sys
from typing import NamedTuple

import pytest

from npgrad.cli.main import main


class CommandResult(NamedTuple):
    status: int
    stdout: str
    stderr: str


@pytest.fixture
def run_lab(tmp_path, capsys, monkeypatch):
    """Return a function that runs `npgrad lab` on a source. Output whitespace is normalized."""
    monkeypatch.setattr(sys, "path", [*sys.path])

    def grade_source(source, *flags):
        (tmp_path / "student.py").write_text(source, "utf-8")
        status = main(["lab", str(tmp_path / "student.py"), *flags])
        return CommandResult(status, *(" ".join(text.split()) for text in capsys.readouterr()))

    return grade_source
