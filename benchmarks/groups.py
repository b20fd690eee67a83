"""The five consumer groups on a local broker, beside five hops that only copy the same bytes."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from itertools import count, pairwise
from pathlib import Path

import psutil
from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic
from watching import watching
from workload import copy_example, submissions

from fivegate.schemas.record import GATES
from fivegate.streams.local import LocalBroker

PARTITIONS = 4
ROUNDS = 3
# A difference of a few per cent takes more.
TELEMETRY_ROUNDS = 8
LIGHT_LOAD_RECORDS, LIGHT_LOAD_A_SECOND = 200, 20
SEEDS = count()


class Line:
    """Both ends of a pipeline."""

    def __init__(self, servers: str, first: str, last: str) -> None:
        common = {"bootstrap.servers": servers, "log_level": 0}
        self._first = first
        self._bulk = Producer(
            {**common, "transactional.id": f"feed-{first}", "compression.type": "lz4", "linger.ms": 100}
        )
        self._bulk.init_transactions()
        self._single = Producer({**common, "linger.ms": 0})
        self._consumer = Consumer({**common, "group.id": "benchmark", "enable.auto.commit": False})
        self._consumer.assign([TopicPartition(last, partition, 0) for partition in range(PARTITIONS)])

    def records_a_second(self, records: int) -> float:
        """One transaction releases the whole backlog at once."""
        backlog = submissions(records, next(SEEDS))
        self._bulk.begin_transaction()
        for number, (key, value) in enumerate(backlog):
            self._bulk.produce(self._first, value, key)
            if number % 10_000 == 0:
                self._bulk.flush()
        self._bulk.flush()
        began = time.perf_counter()
        self._bulk.commit_transaction()
        self._receive(records)
        return records / (time.perf_counter() - began)

    def latencies_ms(self) -> list[float]:
        latencies = []
        for key, value in submissions(LIGHT_LOAD_RECORDS, next(SEEDS)):
            began = time.perf_counter()
            self._single.produce(self._first, value, key)
            self._receive(1)
            latencies.append((time.perf_counter() - began) * 1000)
            time.sleep(max(0, began + 1 / LIGHT_LOAD_A_SECOND - time.perf_counter()))
        return latencies

    def close(self) -> None:
        self._consumer.close()

    def _receive(self, records: int) -> None:
        while records:
            if self._consumer.poll(60) is None:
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


def start_floor(stack: ExitStack, servers: str) -> Line:
    topics = [f"floor.{number}" for number in range(6)]
    admin = AdminClient({"bootstrap.servers": servers})
    for future in admin.create_topics([NewTopic(topic, PARTITIONS) for topic in topics]).values():
        future.result()
    for source, target in pairwise(topics):
        stack.enter_context(
            running(sys.executable, Path(__file__).with_name("copy_hop.py"), servers, source, target)
        )
    return stack.enter_context(closing(Line(servers, topics[0], topics[-1])))


def start_gates(
    stack: ExitStack, servers: str, folder: Path, prefix: str = "fivegate.", **environment: str
) -> tuple[Line, psutil.Process]:
    project = copy_example(folder / prefix.rstrip("."), system=False)
    with (project / "fivegate.yaml").open("a") as settings:
        settings.write(f"kafka: {{prefix: {prefix}}}\n")
    fivegate = [Path(sys.executable).with_name("fivegate"), "--project", project]
    subprocess.run(
        [*fivegate, "publish"], env=os.environ | {"FIVEGATE_KAFKA": servers}, check=True, capture_output=True
    )
    supervisor = stack.enter_context(running(*fivegate, "run", *GATES, FIVEGATE_KAFKA=servers, **environment))
    return stack.enter_context(closing(Line(servers, f"{prefix}raw", f"{prefix}accepted"))), supervisor


def cpu_seconds(supervisor: psutil.Process) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in (supervisor, *supervisor.children()))


def compare_telemetry(stack: ExitStack, servers: str, folder: Path, records: int) -> None:
    """Each goes first in half of the rounds."""
    deployments = {
        "telemetry off": start_gates(stack, servers, folder, "off."),
        "telemetry on": start_gates(stack, servers, folder, "on.", **stack.enter_context(watching())),
    }
    rates, costs = ({name: [] for name in deployments} for _ in range(2))
    for line, _ in deployments.values():
        line.records_a_second(5000)
    for number in range(TELEMETRY_ROUNDS):
        for name in sorted(deployments, reverse=bool(number % 2)):
            line, supervisor = deployments[name]
            before = cpu_seconds(supervisor)
            rates[name].append(line.records_a_second(records))
            costs[name].append((cpu_seconds(supervisor) - before) / records * 1e6)
    print(f"{'':<22}{'records/s':>10}{'CPU µs a record':>17}")
    for name in deployments:
        print(f"{name:<22}{statistics.median(rates[name]):10.0f}{statistics.median(costs[name]):17.0f}")
    ratios = [on / off for off, on in zip(*rates.values(), strict=True)]
    print(f"\nOn over off: {statistics.median(ratios):.1%} (rounds: {min(ratios):.0%} to {max(ratios):.0%})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=30_000, help="the backlog of each round")
    parser.add_argument("--telemetry", action="store_true", help="compare with metrics and traces on")
    options = parser.parse_args()
    records = options.records
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        servers = stack.enter_context(LocalBroker(folder / "broker")).address
        if options.telemetry:
            compare_telemetry(stack, servers, folder, records)
            return
        gates, supervisor = start_gates(stack, servers, folder)
        lines = {"five hops that copy": start_floor(stack, servers), "five gates": gates}
        for line in lines.values():
            line.records_a_second(5000)

        workers = {worker.cmdline()[4]: worker for worker in supervisor.children()}
        before = {gate: sum(worker.cpu_times()[:2]) for gate, worker in workers.items()}
        rounds = [[line.records_a_second(records) for line in lines.values()] for _ in range(ROUNDS)]
        spent = {gate: sum(worker.cpu_times()[:2]) - before[gate] for gate, worker in workers.items()}

        rates = [statistics.median(each) for each in zip(*rounds, strict=True)]
        print(f"{'':<22}{'records/s':>10}{'of floor':>10}{'p50 ms':>8}{'p99 ms':>8}")
        for (name, line), rate in zip(lines.items(), rates, strict=True):
            centiles = statistics.quantiles(line.latencies_ms(), n=100, method="inclusive")
            print(f"{name:<22}{rate:10.0f}{rate / rates[0]:10.0%}{centiles[49]:8.0f}{centiles[98]:8.0f}")
        print(f"\n{'':<22}{'CPU µs a record':>16}{'peak MB':>10}")
        for gate, worker in workers.items():
            print(f"{gate:<22}{spent[gate] / (ROUNDS * records) * 1e6:16.0f}{peak_megabytes(worker):10.0f}")


if __name__ == "__main__":
    main()
