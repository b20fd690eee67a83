"""A throw-away copy of an example, with its stand-in services running."""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.resources import files as package_files
from pathlib import Path

import yaml

from fivegate.schemas.errors import SetupError
from fivegate.schemas.mistakes import suggestion, validated
from fivegate.schemas.values import Json, Model

# Made-up records must never reach a real deployment, and its credentials do not suit the demo's broker.
_OF_A_DEPLOYMENT = ("FIVEGATE_KAFKA", "FIVEGATE_DATABASE", "FIVEGATE_STATE")
# An example has submissions to send, or a conversation to play.
_CONVERSATION = "conversation.py"
_PLAYED = ("cases.py", _CONVERSATION)


class Script(Model):
    """An example's `demo.yaml`."""

    count: int = 300
    # Commands to run first.
    before: list[str] = []
    # Tried in turn on a request, for up to `approve` requests of each contract. The rest stay in the queue.
    reviewers: list[str] = []
    approve: int | dict[str, int] = 1000
    # A request whose command holds one of these texts never stays.
    always: list[str] = []

    def approves(self, contract: str, command: Json, so_far: int) -> bool:
        id = contract.partition("@")[0]
        most = self.approve if isinstance(self.approve, int) else self.approve.get(id, 0)
        return so_far < most or any(text in str(command) for text in self.always)


class Example:
    def __init__(self, root: Path) -> None:
        self.root = root
        path = root / "demo.yaml"
        self.script = validated(Script, yaml.safe_load(path.read_bytes()) if path.exists() else {})

    @property
    def is_conversation(self) -> bool:
        return (self.root / _CONVERSATION).exists()

    def converse(self) -> "subprocess.Popen[bytes]":
        return subprocess.Popen([sys.executable, _CONVERSATION], cwd=self.root)

    def prepare(self) -> None:
        for line in self.script.before:
            self._python("-m", "fivegate.cli", *shlex.split(line))

    def submissions(self) -> list[bytes]:
        return self._python("cases.py", f"--count={self.script.count}").splitlines()

    def _python(self, *arguments: str) -> bytes:
        return subprocess.run(
            [sys.executable, *arguments], cwd=self.root, stdout=subprocess.PIPE, check=True
        ).stdout


@contextmanager
def example(name: str) -> Iterator[Example]:
    installed = Path(str(package_files("fivegate")))
    examples = {
        path.parent.name: path.parent for path in installed.glob("examples/*/*.py") if path.name in _PLAYED
    }
    if name not in examples:
        raise SetupError(f"there is no example '{name}'{suggestion(name, examples)}")
    for variable in list(os.environ):
        if variable.startswith(_OF_A_DEPLOYMENT):
            del os.environ[variable]
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="fivegate-demo-")))
        root = Path(shutil.copytree(examples[name], folder / name, ignore=shutil.ignore_patterns(".*")))
        if (root / "services.py").exists():
            command = [sys.executable, "-m", "fivegate.cli.demo.tether", "services.py"]
            services = subprocess.Popen(
                command, cwd=root, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
            )
            stack.enter_context(services)
            for assignment in shlex.split(next(services.stdout or iter(()), ""))[1:]:
                variable, _, value = assignment.partition("=")
                os.environ[variable] = value
        yield Example(root)
