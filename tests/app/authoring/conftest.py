import shlex
import signal
import sys
from typing import NamedTuple

import pytest

from fivegate.cli.main import main


class Ran(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture
def fivegate(tmp_path, monkeypatch, capfd):
    """Run a command line in an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def run(line):
        monkeypatch.setattr(sys, "argv", ["fivegate", *shlex.split(line)])
        with pytest.raises(SystemExit) as stopped:
            main()
        return Ran(stopped.value.code, *capfd.readouterr())

    yield run
    sys.modules.pop("models", None)
