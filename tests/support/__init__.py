"""What several test modules share."""

import os
import shutil
import socket
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def missing(what):
    """Skip a test whose program is not installed, except in CI, which must install it."""
    if os.environ.get("CI"):
        pytest.fail(f"{what} is not installed")
    pytest.skip(f"{what} is not installed")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def program(name):
    return shutil.which(name) or missing(name)


def write_by_rename(path, text):
    """A table that is written in place is not believed for some seconds."""
    path.with_name(".next").write_text(text)
    path.with_name(".next").replace(path)
