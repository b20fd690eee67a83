"""A throw-away PostgreSQL server on a free loopback port."""

import os
import pwd
import shutil
import signal
import subprocess
import tempfile
import time
import weakref
from pathlib import Path

import psycopg

from support import free_port, missing
from support.services import require_mark

PASSWORD = "throw-away-secret"


class Postgres:
    """After `stop`, `start` brings back the same data at the same URL. Leaving `with` deletes the data."""

    def __init__(self, *, durable=False):
        require_mark("PostgreSQL")
        self._settings = [] if durable else ["-c", "fsync=off", "-c", "shared_buffers=16MB"]
        self.programs = _find_programs()
        self._folder = Path(tempfile.mkdtemp(prefix="fivegate-postgres-"))
        self._delete_folder = weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)
        self._as_owner = {"cwd": self._folder, **_unprivileged_user()}
        self._port = free_port()
        self.url = f"postgresql://fivegate:{PASSWORD}@127.0.0.1:{self._port}/postgres"
        self.process = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        self._delete_folder()

    def start(self):
        if self.process is not None:
            return
        if not (self._folder / "data").exists():
            self._create_data()
        command = [self.programs / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", str(self._port)]
        command += ["-c", "unix_socket_directories=", *self._settings]
        with (self._folder / "log").open("a") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log, **self._as_owner)
        self._shut_down = weakref.finalize(self, _shut_down, self.process)
        self._wait_until_ready()

    def stop(self):
        if self.process is not None:
            self._shut_down()
            self.process = None

    def crash(self):
        """Stop with no checkpoint, so that the next start replays the log."""
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()
        self.stop()

    def execute(self, sql):
        """Run and commit one or more statements. Returns the rows of the first, if it has any."""
        with psycopg.connect(self.url, autocommit=True, connect_timeout=10) as connection:
            cursor = connection.execute(sql)
            return cursor.fetchall() if cursor.description else []

    def _create_data(self):
        (self._folder / "password").write_text(PASSWORD)
        for path in (self._folder, self._folder / "password"):
            os.chown(path, self._as_owner.get("user", -1), self._as_owner.get("group", -1))
        command = [self.programs / "initdb", "data", "--username=fivegate", "--pwfile=password"]
        command += ["--auth=scram-sha-256", "--encoding=UTF8", "--no-locale", "--no-sync"]
        result = subprocess.run(command, capture_output=True, text=True, **self._as_owner)
        if result.returncode:
            raise RuntimeError(f"initdb failed:\n{result.stderr}")

    def _wait_until_ready(self):
        deadline = time.monotonic() + 60
        while self.process.poll() is None and time.monotonic() < deadline:
            try:
                self.execute("SELECT 1")
                return
            except psycopg.OperationalError:
                time.sleep(0.05)
        self.stop()
        raise RuntimeError(f"PostgreSQL did not start:\n{(self._folder / 'log').read_text()}")


def _shut_down(process):
    # SIGINT is the fast shutdown: it does not wait for clients, but does for its own children.
    process.send_signal(signal.SIGINT)
    try:
        process.wait(30)
    except subprocess.TimeoutExpired:
        process.send_signal(signal.SIGQUIT)
        process.wait()


def _find_programs():
    folders = []
    if initdb := shutil.which("initdb"):
        folders.append(Path(initdb).resolve().parent)
    if pg_config := shutil.which("pg_config"):
        answer = subprocess.run([pg_config, "--bindir"], capture_output=True, text=True)
        folders.append(Path(answer.stdout.strip()))
    folders += sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    for folder in folders:
        if (folder / "initdb").is_file() and (folder / "postgres").is_file():
            return folder
    return missing("PostgreSQL")


def _unprivileged_user():
    """PostgreSQL refuses to run as root."""
    if os.geteuid() != 0:
        return {}
    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
