"""Real processes that start at once, as forks of one that has imported fivegate.

A new interpreter spends far longer on its imports than most commands and workers spend on a test.
"""

import multiprocessing
import os
import sys
from functools import cache
from multiprocessing import forkserver
from unittest import mock

from fivegate.api import serving as api
from fivegate.cli import main as cli
from fivegate.reconcile import worker as reconciler
from fivegate.reconcile.adapters.http import adapter as http_adapter
from fivegate.runtime import worker

from support import ROOT

_LIBRARIES = ["alembic.command", "mcp", "psycopg", "pytest", "sqlalchemy.dialects.postgresql"]
_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    [
        *(it.__name__ for it in (cli, worker, reconciler, http_adapter, api)),
        *_LIBRARIES,
        __name__,
        "support.warmed",
    ]
)


@cache
def _start_server():
    """Older Pythons do not give it our `sys.path`, and it passes over what it cannot import."""
    paths = filter(None, [str(ROOT / "tests"), os.environ.get("PYTHONPATH")])
    with mock.patch.dict(os.environ, PYTHONPATH=os.pathsep.join(paths)):
        forkserver.ensure_running()


class Forked:
    """Calls `work` and adds its output to two files. Used much as a `Popen`."""

    def __init__(self, work, *, cwd, env, stdout, stderr):
        _start_server()
        self._process = _CONTEXT.Process(target=_enter, args=(work, cwd, env, stdout, stderr), daemon=True)
        self._process.start()
        self.pid, self.terminate, self.kill = self._process.pid, self._process.terminate, self._process.kill

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout=None):
        self._process.join(timeout)
        assert self.poll() is not None, f"the process has not ended after {timeout} s"
        return self.poll()


def as_command(arguments, stdin):
    sys.argv = ["fivegate", *arguments]
    _read_from(os.open(stdin, os.O_RDONLY))
    cli.main()


def as_worker(role, sabotage=None):
    # A worker ends when its input does, and this ends with the tests' process.
    _read_from(multiprocessing.parent_process().sentinel)
    if sabotage:
        sabotage()
    sys.exit(worker.main(role, ".", "info", "text"))


def _read_from(descriptor):
    os.dup2(descriptor, sys.stdin.fileno())


def _enter(work, cwd, env, *outputs):
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    for number, path in enumerate(outputs, start=1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND), number)
    work()
