"""What the benchmarks on a broker share: a pipeline's two ends, its processes, and their cost."""

import os
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from itertools import count
from pathlib import Path

import psutil
from confluent_kafka import Consumer, Producer, TopicPartition
from workload import copy_example, submissions

from fivegate.schemas.records.record import GATES

FIVEGATE = Path(sys.executable).with_name("fivegate")
PARTITIONS = 4
LIGHT_LOAD_RECORDS, LIGHT_LOAD_A_SECOND = 200, 20
SEEDS = count()


class Line:
    """Both ends of a pipeline."""

    def __init__(self, servers: str, first: str, *lasts: str) -> None:
        common = {"bootstrap.servers": servers, "log_level": 0}
        # As `fivegate send` and Java's producers place a key.
        writing = {**common, "partitioner": "murmur2_random"}
        self._first = first
        self._bulk = Producer(
            {**writing, "transactional.id": f"feed-{first}", "compression.type": "lz4", "linger.ms": 100}
        )
        self._bulk.init_transactions()
        self._single = Producer({**writing, "linger.ms": 0})
        self._consumer = Consumer({**common, "group.id": "benchmark", "enable.auto.commit": False})
        self._consumer.assign(
            [TopicPartition(last, number, 0) for last in lasts for number in range(PARTITIONS)]
        )

    def records_a_second(self, records: int) -> float:
        began = self.send(records)
        self.receive(records)
        return records / (time.perf_counter() - began)

    def send(self, records: int) -> float:
        return self.release(submissions(records, next(SEEDS)))

    def release(self, backlog: Iterable[tuple[bytes, bytes]]) -> float:
        """One transaction releases the whole backlog at once. Returns when that began."""
        self._bulk.begin_transaction()
        for number, (key, value) in enumerate(backlog):
            self._bulk.produce(self._first, value, key)
            if number % 10_000 == 0:
                self._bulk.flush()
        self._bulk.flush()
        began = time.perf_counter()
        self._bulk.commit_transaction()
        return began

    def latencies_ms(self) -> list[float]:
        latencies = []
        for key, value in submissions(LIGHT_LOAD_RECORDS, next(SEEDS)):
            began = time.perf_counter()
            self._single.produce(self._first, value, key)
            self.receive(1)
            latencies.append((time.perf_counter() - began) * 1000)
            time.sleep(max(0, began + 1 / LIGHT_LOAD_A_SECOND - time.perf_counter()))
        return latencies

    def close(self) -> None:
        self._consumer.close()

    def receive(self, records: int, patience: float = 60) -> None:
        while records:
            if self._consumer.poll(patience) is None:
                raise SystemExit("the pipeline stalled, or a record was not accepted")
            records -= 1 + (len(self._consumer.consume(5000, 0)) if records > 1 else 0)


@contextmanager
def running(*command: object, **environment: str) -> Iterator[psutil.Process]:
    with subprocess.Popen(
        list(map(str, command)), env=os.environ | environment, stderr=subprocess.DEVNULL
    ) as process:
        try:
            yield psutil.Process(process.pid)
        finally:
            process.terminate()


def peak_megabytes(process: psutil.Process) -> float:
    """The kernel's own high-water mark where there is one, so that no peak falls between two samples."""
    status = Path(f"/proc/{process.pid}/status")
    if status.exists():
        return int(status.read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6
    return process.memory_info().rss / 1e6


def cpu_seconds(*processes: psutil.Process) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def workers_of(supervisor: psutil.Process) -> dict[str, psutil.Process]:
    return {worker.cmdline()[4]: worker for worker in supervisor.children()}


def new_project(folder: Path, prefix: str, checkout: Path | None = None) -> Path:
    project = copy_example(folder / prefix.rstrip("."), system=False, checkout=checkout)
    with (project / "fivegate.yaml").open("a") as settings:
        settings.write(f"kafka: {{prefix: {prefix}}}\n")
    return project


def publish(project: Path, program: Path = FIVEGATE, **environment: str) -> None:
    command = [program, "--project", project, "publish"]
    subprocess.run(command, env=os.environ | environment, check=True, capture_output=True)


def start_gates(
    stack: ExitStack,
    servers: str,
    folder: Path,
    prefix: str = "fivegate.",
    checkout: Path | None = None,
    **environment: str,
) -> tuple[Line, psutil.Process]:
    """With a `checkout`, it is that release's gates, on its own example."""
    project, program = (
        new_project(folder, prefix, checkout),
        checkout / ".venv/bin/fivegate" if checkout else FIVEGATE,
    )
    publish(project, program, FIVEGATE_KAFKA=servers)
    command = [program, "--project", project, "run", *GATES]
    supervisor = stack.enter_context(running(*command, FIVEGATE_KAFKA=servers, **environment))
    return stack.enter_context(closing(Line(servers, f"{prefix}raw", f"{prefix}accepted"))), supervisor
