"""One run: load and faults keep pace with each other, then the deployment must finish and pass its audit."""

import json
import random
import threading
import time
from collections import Counter
from concurrent.futures import Future
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import psutil
from confluent_kafka import Consumer, TopicPartition

from fivegate.runtime.supervisor import CANNOT_RUN
from fivegate.schemas.records.outcome import OUTCOMES
from fivegate.schemas.settings.project import Settings
from fivegate.streams.kafka.cluster import Cluster

from faults.kinds import KINDS, Missed
from faults.rig import PARTITIONS, ROLES, Rig
from faults.workload import Workload

# How far the load may run ahead of the outcomes and of the faults. Beyond that it only trickles.
_BACKLOG, _TRICKLE_A_SECOND = 40_000, 50
_AT_ONCE, _LOOK_AHEAD, _MOST_MISSES = 5, 12, 10
_STALL_SECONDS = 180
# Audits among the faults: the pause before each, and how far it looks back.
_FIRST_AUDIT_SECONDS, _AUDIT_SECONDS, _AUDIT_SINCE = 5, 90, "20s"


class Fault(NamedTuple):
    kind: str
    role: str
    seed: int

    @property
    def parts(self):
        return set(KINDS[self.kind].parts or [self.role])


def draw_kinds(count, seed):
    """In proportion to their weights, and each at least once if there is room."""
    rng = random.Random(seed)
    more = [name for name, kind in KINDS.items() for _ in range(kind.weight - 1)]
    kinds = [*KINDS, *(name for _ in range(count // len(more) + 1) for name in rng.sample(more, len(more)))][
        :count
    ]
    return rng.sample(kinds, count)


@dataclass
class Summary:
    faults: Counter
    records: int
    outcomes: Counter
    orders: int
    # By cause: calls that may have been made, for which the CMMS holds nothing.
    left_for_an_operator: Counter
    audit: dict
    # Those among the faults that got every answer they asked for, or found a violation.
    audits_meanwhile: int
    problems: list[str]


class Trial:
    def __init__(self, folder, seed, kinds, records, effects_share, conclusive_after=None):
        rng = random.Random(seed)
        self._waiting = [Fault(kind, rng.choice(ROLES), rng.getrandbits(32)) for kind in kinds]
        self._rig = Rig(folder, seed, conclusive_after)
        self._records, self._spacing = records, records / (len(kinds) + 1)
        self._seed, self._effects_share = seed, effects_share
        self._running, self._started, self._misses = {}, 0, 0
        self.injected, self._audits = Counter(), []
        self._faults_over, self._over = threading.Event(), threading.Event()

    def run(self, on_progress=lambda trial: None):
        with self._rig as rig:
            rig.open()
            self.load = load = Workload(self._seed, self._effects_share, rig.cmms)
            try:
                self._drive(on_progress)
            finally:
                self._over.set()
            # A broker that was restarted may be taking its partitions back just now.
            audit = self._audit() or self._audit()
            assert audit, f"the audit could not finish; see {rig.deployment.root / 'log'}"
            found = [each for findings in (*self._audits, audit) for each in findings["violations"]]
            problems = load.wrong + [f"audit: {each}" for each in found]
            expected = {
                "records": load.sent,
                "outcomes": load.outcomes.total(),
                "in_flight": 0,
                "past_retention": 0,
            }
            problems += [
                f"the audit counts {audit['counts'][name]} {name}, and not {count}"
                for name, count in expected.items()
                if audit["counts"][name] != count
            ]
            if len(rig.cmms.orders) != load.orders:
                problems.append(
                    f"the CMMS has {len(rig.cmms.orders)} work orders, for {load.orders} accepted"
                )
            listed = rig.command("effects", "--json", "--limit", str(load.sent)).stdout.splitlines()
            left = Counter(each.get("cause") or each["attention"] for each in map(json.loads, listed))
            if left.total() != len(load.indeterminate):
                problems.append(
                    f"{left.total()} effects are listed, and {len(load.indeterminate)} are indeterminate"
                )
            problems += [line for line in rig.deployment.log.splitlines() if "nternal error" in line]
        return Summary(
            self.injected,
            load.sent,
            load.outcomes,
            load.orders,
            left,
            audit["counts"],
            len(self._audits),
            problems,
        )

    def _drive(self, on_progress):
        feeder, listener, auditor = map(_in_background, (self._feed, self._listen, self._audit_meanwhile))
        heard, heard_at = 0, time.monotonic()
        unfinished = partial(self.load.unfinished, every_doubt=bool(self._rig.conclusive_after))
        while not feeder.done() or unfinished():
            time.sleep(0.1)
            for task in (feeder, listener, auditor):
                if task.done():
                    task.result()
            for roles, run in list(self._rig.runs.items()):
                assert run.poll() is None or self._rig.runs.get(roles) is not run, (
                    f"`run {' '.join(roles)}` has stopped"
                )
            self._inject()
            on_progress(self)
            if heard != (heard := self.load.outcomes.total()):
                heard_at = time.monotonic()
            assert time.monotonic() - heard_at < _STALL_SECONDS, f"stalled on {unfinished()[:10]}"
        feeder.result()
        self._over.set()
        auditor.result()

    def _inject(self):
        for task in [task for task in self._running if task.done()]:
            fault = self._running.pop(task)
            # A worker can end by itself just before it is hit, as when its Kafka client hangs.
            if isinstance(task.exception(), Missed | psutil.NoSuchProcess) and self._misses < _MOST_MISSES:
                self._waiting.insert(0, fault)
                self._started, self._misses = self._started - 1, self._misses + 1
                continue
            task.result()
            self.injected[fault.kind] += 1
        busy = set().union(*(fault.parts for fault in self._running.values()))
        for fault in self._waiting[:_LOOK_AHEAD]:
            is_due = self.load.told >= (self._started + 1) * self._spacing
            if is_due and len(self._running) < _AT_ONCE and not fault.parts & busy:
                self._waiting.remove(fault)
                self._started += 1
                self._running[_in_background(self._suffer, fault)] = fault
            # Also if it has to wait, so that later faults cannot keep its parts from it for ever.
            busy |= fault.parts
        if not (self._waiting or self._running):
            self._faults_over.set()

    def _suffer(self, fault):
        with self._logged(fault.kind if KINDS[fault.kind].parts else f"{fault.kind} {fault.role}"):
            KINDS[fault.kind].inject(self._rig, random.Random(fault.seed), fault.role)

    @contextmanager
    def _logged(self, what):
        """Among the workers' own lines."""
        with (self._rig.deployment.root / "log").open("a", buffering=1) as log:
            print(time.strftime("%Y-%m-%dT%H:%M:%S%z"), "FAULT   begins:", what, file=log)
            yield
            print(time.strftime("%Y-%m-%dT%H:%M:%S%z"), "FAULT   ends:", what, file=log)

    def _feed(self):
        load, topic = self.load, self._rig.topic("raw")
        # Set up as fivegate's own clients are, so that a record written twice is found too.
        producer = Cluster(self._rig.brokers.direct, Settings()).producer(linger_ms=50, message_timeout_ms=0)
        while not (self._over.is_set() or (self._faults_over.is_set() and load.sent >= self._records)):
            room = (
                min(min(load.told, (self._started + 1) * self._spacing) + _BACKLOG, self._records) - load.sent
            )
            until = load.sent + min(max(room, _TRICKLE_A_SECOND / 10), 500)
            while load.sent < until:
                for key, value in load.draw():
                    producer.produce(topic, value, key)
            producer.poll(0)
            time.sleep(0.1)
        while producer.flush(1) and not self._over.is_set():
            pass

    def _listen(self):
        settings = {"group.id": "faults", "enable.auto.commit": False, "isolation.level": "read_committed"}
        settings |= {"fetch.wait.max.ms": 200, "fetch.min.bytes": 65_536, "fetch.queue.backoff.ms": 50}
        with closing(
            Consumer({"bootstrap.servers": self._rig.brokers.direct, "log_level": 0, **settings})
        ) as consumer:
            topics = map(self._rig.topic, OUTCOMES)
            consumer.assign(
                [TopicPartition(topic, number, 0) for topic in topics for number in range(PARTITIONS)]
            )
            while not self._over.is_set():
                for message in consumer.consume(500, 0.1):
                    if message.error() is None:
                        self.load.hear(message.value())

    def _audit_meanwhile(self):
        """Work in flight, and what a fault has held up, must never look lost."""
        pause = _FIRST_AUDIT_SECONDS
        while not self._over.wait(pause):
            with self._rig.whole_ledger:
                findings = self._audit("--since", _AUDIT_SINCE)
            if findings:
                self._audits.append(findings)
            pause = _AUDIT_SECONDS if findings else _FIRST_AUDIT_SECONDS

    def _audit(self, *options):
        """None if a part did not answer."""
        done = self._rig.command("audit", "--json", *options)
        assert done.returncode == CANNOT_RUN or done.stdout, f"the audit ended with status {done.returncode}"
        return None if done.returncode == CANNOT_RUN else json.loads(done.stdout)


def _in_background(work, *arguments):
    """Unlike a pool's, this thread is not waited for once the run has failed."""
    future = Future()

    def run():
        try:
            future.set_result(work(*arguments))
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future
