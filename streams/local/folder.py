"""A broker's folder, through which its users and its keeper agree on who starts and stops it.

Each user holds `users.lock` shared. The keeper and its JVM hold `keeper.lock` for as long as either
lives. Whoever changes the set of users, or acts on it, holds `turn.lock` meanwhile.
"""

import json
from pathlib import Path
from typing import NamedTuple

HOST = "127.0.0.1"
POLL_SECONDS = 0.05
STOP_SECONDS = 15


class Started(NamedTuple):
    """A JVM that has bound its ports."""

    pid: int
    port: int

    @property
    def address(self) -> str:
        return f"{HOST}:{self.port}"


class BrokerFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.users_lock = path / "users.lock"
        self.keeper_lock = path / "keeper.lock"
        self.turn_lock = path / "turn.lock"
        self.data = path / "data"
        self.unfinished_data = path / "data.unfinished"
        self.properties = path / "server.properties"
        self.log = path / "broker.log"
        self.previous_log = path / "broker.previous.log"
        self.last_port = path / "port"
        self._started = path / "started.json"

    def announce(self, started: Started) -> None:
        draft = self._started.with_suffix(".draft")
        draft.write_text(json.dumps(started._asdict()))
        draft.replace(self._started)

    def announced(self) -> Started | None:
        """What the latest keeper has announced, which is true only while `keeper.lock` is held."""
        try:
            return Started(**json.loads(self._started.read_text()))
        except FileNotFoundError:
            return None

    def clear_for_new_keeper(self) -> None:
        self._started.unlink(missing_ok=True)
        if self.log.exists():
            self.log.replace(self.previous_log)
