"""Memory for a table and a backlog, restoring keys, cost at ten times the size, and how work divides."""

import argparse
import shutil
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, closing
from datetime import UTC, datetime
from multiprocessing import get_context
from pathlib import Path

import psutil
from confluent_kafka import Producer
from rig import (
    FIVEGATE,
    PARTITIONS,
    Line,
    cpu_seconds,
    new_project,
    peak_megabytes,
    publish,
    running,
    workers_of,
)
from workload import submissions

from fivegate.schemas.records.record import GATES, KeyEntry, Origin
from fivegate.schemas.records.rows import RowKey
from fivegate.schemas.values import digest
from fivegate.store import files
from fivegate.streams.encodings import wire
from fivegate.streams.local import LocalBroker

CONTRACTS, TABLE_ROWS = 100, 100_000
ROUNDS, JOINING_ROUNDS, ROUND_RECORDS = 9, 3, 20_000
RESTORE_PATIENCE_SECONDS = 3600
LARGE_TABLE_ROWS, MAX_TABLE_MEMORY = 1_000_000, 8


class Deployment:
    """The example, with `1 / part` of the keys, contracts and table rows."""

    def __init__(self, stack: ExitStack, servers: str, folder: Path, keys: int, part: int) -> None:
        self._stack, self._servers, prefix = stack, servers, f"part-{part}."
        self.project, self.keys = new_project(folder, prefix), keys // part
        add_contracts(self.project, CONTRACTS // part)
        add_assets(self.project, TABLE_ROWS // part)
        publish(self.project, FIVEGATE_KAFKA=servers)
        add_keys(servers, f"{prefix}keys", self.keys)
        self.line = stack.enter_context(closing(Line(servers, f"{prefix}raw", f"{prefix}accepted")))

    def start(self) -> psutil.Process:
        command = [FIVEGATE, "--project", self.project, "run", *GATES]
        return self._stack.enter_context(running(*command, FIVEGATE_KAFKA=self._servers))

    def restore(self) -> dict[str, psutil.Process]:
        self.line.send(100)
        began, self.supervisor = time.perf_counter(), self.start()
        self.line.receive(100, RESTORE_PATIENCE_SECONDS)
        took, workers = time.perf_counter() - began, workers_of(self.supervisor)
        peak = peak_megabytes(workers["effect"])
        print(f"{self.keys} keys restored in {took:.0f} s, start-up included, and {peak:.0f} MB")
        return workers

    def cpu_seconds(self, workers: list[psutil.Process]) -> list[float]:
        """What one round costs each worker."""
        before = list(map(cpu_seconds, workers))
        self.line.records_a_second(ROUND_RECORDS)
        return [cpu_seconds(worker) - earlier for worker, earlier in zip(workers, before, strict=True)]


def add_assets(project: Path, count: int) -> None:
    with (project / "tables/assets.csv").open("a") as assets:
        assets.writelines(f"north,X-{row},tehran-1,pump,2,active\n" for row in range(count))


def table_memory(project: Path) -> float:
    """The most that a load and a reload add to a process, over the file's size. Needs a new process."""
    path, settings = project / "tables/assets.csv", files.read_settings(project)
    before, began = psutil.Process().memory_info().rss / 1e6, time.process_time()
    with closing(files.open_tables(project, settings)) as tables:
        took = time.process_time() - began
        shutil.copy(path, path.with_name("next"))
        path.with_name("next").replace(path)
        assert tables.fetch([RowKey("assets", "north", ("X-0",))])
    size, peak = path.stat().st_size / 1e6, peak_megabytes(psutil.Process()) - before
    print(f"A table of {size:.0f} MB loads in {took:.0f} s, and takes {peak / size:.1f} times that in memory")
    return peak / size


def add_contracts(project: Path, count: int) -> None:
    for number in range(count):
        copy = project / f"contracts/other-{number}/1.0.0"
        shutil.copytree(project / "contracts/maintenance-triage/1.0.0", copy)
        terms = copy / "contract.yaml"
        terms.write_text(terms.read_text().replace("id: maintenance-triage", f"id: other-{number}"))


def add_keys(servers: str, topic: str, count: int) -> None:
    producer = Producer({"bootstrap.servers": servers, "compression.type": "lz4", "linger.ms": 100})
    now = datetime.now(UTC)
    for number in range(count):
        key = digest(b"%d" % number).encode()
        entry = KeyEntry(digest(key), f"attempt-{number}", Origin("raw", 0, number), now)
        producer.produce(topic, wire.encode_key(entry), key, number % PARTITIONS)
        if number % 50_000 == 0:
            producer.flush()
    producer.flush()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keys", type=int, default=5_000_000)
    parser.add_argument("--backlog", type=int, default=1_000_000)
    parser.add_argument("--table-only", action="store_true", help="Measure only a large table's memory.")
    options = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        add_assets(project := new_project(folder, "table."), LARGE_TABLE_ROWS)
        with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
            if fresh.submit(table_memory, project).result() > MAX_TABLE_MEMORY:
                raise SystemExit(f"a table may take at most {MAX_TABLE_MEMORY} times its file's size")
        if options.table_only:
            return
        servers = stack.enter_context(LocalBroker(folder / "broker")).address
        small, large = (Deployment(stack, servers, folder, options.keys, part) for part in (10, 1))
        workers = {each: each.restore() for each in (small, large)}

        rounds = [
            [sum(each.cpu_seconds([*its.values()])) for each, its in workers.items()] for _ in range(ROUNDS)
        ]
        ratio = statistics.median(larger / smaller for smaller, larger in rounds)
        print(f"At ten times the keys, contracts and table rows, a record costs {ratio:.2f} times the CPU")

        second = small.start()
        # The new workers join, and the new effect worker restores its keys.
        for _ in range(JOINING_ROUNDS):
            small.line.records_a_second(ROUND_RECORDS)
        pairs = [each for gate in GATES for each in (workers[small][gate], workers_of(second)[gate])]
        costs = small.cpu_seconds(pairs)
        shares = [first / (first + other) for first, other in zip(costs[::2], costs[1::2], strict=True)]
        print(
            f"Of each gate's two workers, the first spends {min(shares):.0%} to {max(shares):.0%} of the CPU"
        )

        large.supervisor.terminate()
        large.supervisor.wait()
        # Renaming the intents is far quicker than drafting more.
        drafts = submissions(ROUND_RECORDS, seed=0)
        for number in range(options.backlog // ROUND_RECORDS):
            names = b"ticket-0-", b"backlog-%d-" % number
            large.line.release((key.replace(*names), value.replace(*names)) for key, value in drafts)
        supervisor = large.start()
        large.line.receive(options.backlog // ROUND_RECORDS * ROUND_RECORDS, RESTORE_PATIENCE_SECONDS)
        peaks = ", ".join(
            f"{gate} {peak_megabytes(each):.0f}" for gate, each in workers_of(supervisor).items()
        )
        print(f"Peak MB after a backlog of {options.backlog}: {peaks}")


if __name__ == "__main__":
    main()
