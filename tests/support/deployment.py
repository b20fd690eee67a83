"""A project on the real broker, driven as users would: by the command line and plain Kafka clients."""

import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import uuid
from concurrent import futures
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from unittest import mock

import yaml
from confluent_kafka import Consumer, Producer, TopicPartition

from fivegate.reconcile.audit import audit
from fivegate.runtime.roles import RECONCILE
from fivegate.schemas.records.outcome import OUTCOMES
from fivegate.schemas.records.record import GATES
from fivegate.schemas.settings.project import Settings
from fivegate.store import files
from fivegate.streams.admin import progress
from fivegate.streams.kafka.cluster import Cluster
from fivegate.streams.kafka.reader import Reader

from support import write_by_rename
from support.admin import Admin
from support.forked import Forked, as_command, as_worker
from support.maintenance import EXAMPLE, cases
from support.waits import PATIENCE_SECONDS, eventually

FIVEGATE = str(Path(sys.executable).with_name("fivegate"))


def plain_submissions(count, seed):
    return [submission for submission, _ in cases.generate(count, seed, datetime.now(UTC), 0, [])]


class Deployment:
    def __init__(self, root, servers, example=EXAMPLE, *, effects=False, client=None, own_broker=False):
        """Without `effects`, the maintenance example runs as the five gates alone."""
        self._client = {"bootstrap.servers": servers, "log_level": 0, **(client or {})}
        self.root, self.servers, self._own_broker = root, servers, own_broker
        self.prefix = f"t{uuid.uuid4().hex[:8]}."
        self.environment = {k: v for k, v in os.environ.items() if k != "FIVEGATE_DATABASE"}
        self.environment["FIVEGATE_KAFKA"] = servers
        shutil.copytree(example, root, ignore=shutil.ignore_patterns(".*"))
        if example == EXAMPLE and not effects:
            for contract in root.glob("contracts/*/*/contract.yaml"):
                self.edit(contract, "  system: cmms\n", "")
            settings = root / "fivegate.yaml"
            settings.write_text(settings.read_text().partition("systems:")[0])
        # Short sessions, so that the group notices a killed worker soon.
        self.configure(kafka={"prefix": self.prefix, "partitions": 2, "client": {"session.timeout.ms": 3000}})
        self.admin = Admin(self._client)
        self.producer = Producer(self._client | {"message.max.bytes": 2**25})
        self.outcomes = []
        self.decode = lambda message: json.loads(message.value())
        self._runs, self._forks, self._reader = [], [], None
        self._scratch = tempfile.TemporaryDirectory()

    def configure(self, **changes):
        """A section is merged, and an empty one clears it."""
        path = self.root / "fivegate.yaml"
        settings = yaml.safe_load(path.read_text())
        for key, value in changes.items():
            settings[key] = settings.get(key, {}) | value if value and isinstance(value, dict) else value
        path.write_text(yaml.safe_dump(settings))

    def edit(self, name, old, new):
        path = self.root / name
        assert old in path.read_text()
        write_by_rename(path, path.read_text().replace(old, new))

    def start_services(self, *arguments):
        """Run the example's stand-ins, and take on the environment that they print."""
        process = self.spawn(sys.executable, "services.py", *arguments, stdout=subprocess.PIPE)
        words = shlex.split(process.stdout.readline().decode())
        assert words[:1] == ["export"], self.log
        self.environment |= dict(word.split("=", 1) for word in words[1:])
        return process

    def command(self, *arguments, input="", status=0):
        done = self.begin_command(*arguments, input=input)()
        assert done.returncode == status, done.stderr
        return done

    def begin_command(self, *arguments, input=""):
        """Returns a function that waits for the command's end."""
        folder = Path(tempfile.mkdtemp(dir=self._scratch.name))
        stdin, stdout, stderr = (folder / name for name in ("stdin", "stdout", "stderr"))
        stdin.write_text(input)
        process = self._fork(partial(as_command, [*map(str, arguments)], stdin), stdout, stderr)
        return lambda: subprocess.CompletedProcess(
            arguments, process.wait(PATIENCE_SECONDS), stdout.read_text(), stderr.read_text()
        )

    def start(self, *roles):
        """Set up, and start workers: by default the gates, and a reconciler if there are systems.

        Nothing restarts one that dies.
        """
        has_systems = yaml.safe_load((self.root / "fivegate.yaml").read_text()).get("systems")
        roles = roles or ((*GATES, RECONCILE) if has_systems else GATES)
        migrated = self.begin_command("migrate") if RECONCILE in roles else None
        self.command("publish")
        assert not migrated or migrated().returncode == 0, migrated().stderr
        return [self.worker(role) for role in roles]

    def worker(self, role, sabotage=None):
        """One more, for a deployment that has been set up."""
        return self._fork(partial(as_worker, role, sabotage), os.devnull, self.root / "log")

    def run(self, *arguments):
        """`fivegate run` itself. It costs several times as much as `start`, so it is for tests of it."""
        return self.spawn(FIVEGATE, "run", *arguments)

    def supervise(self, *arguments):
        """`run`, and wait until the topics exist."""
        started = self.log.count("Running ")
        process = self.run(*arguments)
        eventually(lambda: self.log.count("Running ") > started or process.poll(), "the start")
        assert process.poll() is None, self.log
        return process

    def spawn(self, *command, stdout=None):
        with (self.root / "log").open("ab") as log:
            options = {"stdin": subprocess.PIPE, "stdout": stdout, "stderr": log, "start_new_session": True}
            self._runs.append(subprocess.Popen(command, cwd=self.root, env=self.environment, **options))
        return self._runs[-1]

    def stop(self, *processes):
        for process in processes:
            process.terminate()
        assert [process.wait(PATIENCE_SECONDS) for process in processes] == [0] * len(processes), self.log

    @property
    def log(self):
        path = self.root / "log"
        return path.read_text() if path.exists() else ""

    def send(self, submissions):
        for submission in submissions:
            self.produce(json.dumps(submission).encode(), key=submission.get("intent"))
        assert self.producer.flush(PATIENCE_SECONDS) == 0

    def produce(self, value, topic="raw", **options):
        self.producer.produce(self.prefix + topic, value, **options)

    def poll(self):
        """Read on as a `read_committed` consumer. Returns all the outcomes so far."""
        if self._reader is None:
            self._reader = self._assigned(OUTCOMES)
        for message in self._reader.consume(5000, 0.1):
            if message.error() is None:
                outcome = self.decode(message)
                assert message.topic() == self.prefix + outcome["outcome"]
                self.outcomes.append(outcome | {"message": message})
        return self.outcomes

    def judged(self, submissions):
        """Send, and return each one's outcome, in their order."""
        submissions, before = list(submissions), len(self.poll())
        self.send(submissions)
        by_id = {outcome["id"]: outcome for outcome in self.wait_for(before + len(submissions))[before:]}
        return [by_id[submission["id"]] for submission in submissions]

    def wait_for(self, count):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while len(self.poll()) < count:
            assert time.monotonic() < deadline, (
                f"{len(self.outcomes)} of {count} outcomes\n{self.log[-3000:]}"
            )
        return self.outcomes

    def topics(self):
        return [name for name in self.admin.partition_counts() if name.startswith(self.prefix)]

    def records(self, topic):
        """Every committed record that is on one of its topics now."""
        cluster = Cluster(self.servers, Settings())
        partitions = cluster.partitions_named([self.prefix + topic])
        with Reader(cluster) as reader:
            return list(reader.read(dict.fromkeys(partitions, 0), cluster.offsets(partitions)))

    def status(self):
        return json.loads(self.command("status", "--json").stdout)

    def audit(self, since=None):
        with mock.patch.dict(os.environ, self.environment):
            return audit(self.root, Cluster(self.servers, files.read_settings(self.root)), since)

    def settle(self):
        """Wait until no gate has work left, and read every outcome there is."""
        with mock.patch.dict(os.environ, self.environment):
            cluster = Cluster(self.servers, files.read_settings(self.root))
        with Reader(cluster) as reader:
            eventually(lambda: not any(gate.lag for gate in progress.of_groups(cluster, reader)[0].values()))
            totals, _ = progress.count_outcomes(cluster, reader, datetime.now(UTC) - timedelta(days=1))
        return self.wait_for(sum(totals.values()))

    def close(self):
        for process in self._runs:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
            process.communicate()
        for process in self._forks:
            process.kill()
            process.wait()
        self._scratch.cleanup()
        if self._reader is not None:
            self._reader.close()
        # Clients often list every topic of the broker, so these would slow down all later tests.
        if not self._own_broker and (topics := self.topics()):
            futures.wait(self.admin.delete_topics(topics).values())

    def _fork(self, work, stdout, stderr):
        self._forks.append(Forked(work, cwd=self.root, env=self.environment, stdout=stdout, stderr=stderr))
        return self._forks[-1]

    def _assigned(self, topics):
        settings = {"group.id": "tests", "isolation.level": "read_committed"}
        consumer = Consumer(self._client | settings | {"enable.auto.commit": False})
        counts = self.admin.partition_counts()
        names = [self.prefix + topic for topic in topics]
        consumer.assign([TopicPartition(name, number, 0) for name in names for number in range(counts[name])])
        return consumer
