"""A healthy contract, beside one whose table is slow, down or being reloaded."""

import argparse
import shutil
import statistics
import sys
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import yaml
from confluent_kafka import Consumer, Producer, TopicPartition
from rig import FIVEGATE, PARTITIONS, SEEDS, Line, new_project, peak_megabytes, publish, running, workers_of
from workload import submissions

from fivegate.schemas.records.record import GATES
from fivegate.streams.local import LocalBroker

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.postgres import Postgres

HEALTHY = "maintenance-triage"
# Each is the healthy contract with one more lookup, in the table of its own name.
QUERIED, SAVED = "queried", "saved"
# The troubled contract in each state.
STATES = {"well": QUERIED, "slow": QUERIED, "down": QUERIED, "reloading": SAVED}
TROUBLED_SHARE, A_SECOND = 0.1, 40
TABLES = """
    CREATE TABLE delay AS SELECT 0.0 AS seconds;
    CREATE TABLE things AS SELECT 'x' AS id
"""
QUERY = "SELECT id FROM things WHERE (SELECT pg_sleep(seconds) IS NOT NULL FROM delay)"


class Listener(threading.Thread):
    """Notes when each intent is accepted."""

    def __init__(self, servers: str) -> None:
        super().__init__(daemon=True)
        self._consumer = Consumer({"bootstrap.servers": servers, "group.id": "outage", "log_level": 0})
        self._consumer.assign([TopicPartition("fivegate.accepted", each, 0) for each in range(PARTITIONS)])
        self._heard: dict[bytes, float] = {}
        self.start()

    def run(self) -> None:
        while True:
            if (first := self._consumer.poll(1)) is not None:
                messages = [first, *self._consumer.consume(5000, 0)]
                self._heard |= dict.fromkeys((each.key() for each in messages), time.perf_counter())

    def times(self, keys: list[bytes]) -> list[float]:
        deadline = time.monotonic() + 180
        for key in keys:
            while key not in self._heard:
                if time.monotonic() > deadline:
                    raise SystemExit("the pipeline stalled, or a record was not accepted")
                time.sleep(0.1)
        return [self._heard[key] for key in keys]


class Bench:
    def __init__(self, stack: ExitStack, folder: Path, rows: int) -> None:
        self._postgres = stack.enter_context(Postgres())
        self._postgres.execute(TABLES)
        servers = stack.enter_context(LocalBroker(folder / "kafka")).address
        self._project = new_project(folder, "fivegate.")
        self._add_contracts()
        self._large = folder / "large.csv"
        with self._large.open("w") as file:
            file.write("id,name,amount\nx,first,0\n")
            file.writelines(f"item-{n},the name of item number {n},{n % 997}\n" for n in range(rows))
        publish(self._project, FIVEGATE_KAFKA=servers)
        command = FIVEGATE, "--project", self._project, "run", *GATES
        self.supervisor = stack.enter_context(running(*command, FIVEGATE_KAFKA=servers))
        # Its own consumer would only take time from the gates, so it reads a topic that stays empty.
        self._line = stack.enter_context(closing(Line(servers, "fivegate.raw", "fivegate.expired")))
        self._single = Producer(
            {"bootstrap.servers": servers, "partitioner": "murmur2_random", "linger.ms": 0, "log_level": 0}
        )
        self._listener = Listener(servers)

    def records_a_second(self, state: str, count: int) -> float:
        records, healthy = _mixed(count, STATES[state])
        with self._trouble(state):
            began = self._line.release(records)
            ended = max(self._listener.times(healthy))
        self._listener.times([key for key, _ in records])
        return len(healthy) / (ended - began)

    def latencies_ms(self, state: str, seconds: float) -> list[float]:
        """The trouble begins with them, so the batch that first meets it counts too."""
        (records, healthy), sent = _mixed(round(seconds * A_SECOND), STATES[state]), {}
        with self._trouble(state):
            began = time.perf_counter()
            for number, (key, value) in enumerate(records):
                time.sleep(max(0, began + number / A_SECOND - time.perf_counter()))
                sent[key] = time.perf_counter()
                self._single.produce("fivegate.raw", value, key)
            heard = self._listener.times(healthy)
            self._single.flush()
        self._listener.times(list(sent))
        return [(at - sent[key]) * 1000 for key, at in zip(healthy, heard, strict=True)]

    @contextmanager
    def _trouble(self, state: str) -> Iterator[None]:
        # A gate believes in a table again once it has answered quickly.
        for _ in range(2):
            time.sleep(1)
            records, _ = _mixed(20, STATES[state])
            self._line.release(records)
            self._listener.times([key for key, _ in records])
        if state == "slow":
            self._postgres.execute("UPDATE delay SET seconds = 2")
        elif state == "down":
            self._postgres.stop()
        elif state == "reloading":
            Path(shutil.copy(self._large, self._project / "new.csv")).rename(self._project / "saved.csv")
        yield
        self._postgres.start()
        self._postgres.execute("UPDATE delay SET seconds = 0")

    def _add_contracts(self) -> None:
        path, common = self._project / "fivegate.yaml", {"key": "id", "shared": True}
        settings, columns = yaml.safe_load(path.read_text()), {"id": "string"}
        settings["tables"][QUERIED] = common | {
            "query": QUERY,
            "database": self._postgres.url,
            "columns": columns,
        }
        columns = columns | {"name": "string", "amount": "integer"}
        settings["tables"][SAVED] = common | {"csv": "saved.csv", "columns": columns}
        path.write_text(yaml.safe_dump(settings))
        (self._project / "saved.csv").write_text("id,name,amount\nx,first,0\n")
        contracts = self._project / "contracts"
        for name in (QUERIED, SAVED):
            contract = Path(shutil.copytree(contracts / HEALTHY / "1.0.0", contracts / name / "1.0.0"))
            terms = yaml.safe_load((contract / "contract.yaml").read_text()) | {"id": name}
            terms["lookups"]["thing"] = {"table": name, "key": "'x'", "missing": "no_thing"}
            (contract / "contract.yaml").write_text(yaml.safe_dump(terms, sort_keys=False))


def _mixed(count: int, troubled: str) -> tuple[list[tuple[bytes, bytes]], list[bytes]]:
    """Records of both contracts, and the keys of the healthy ones."""
    records, step = submissions(count, next(SEEDS)), round(1 / TROUBLED_SHARE)
    healthy = [key for number, (key, _) in enumerate(records) if number % step]
    names = f"{HEALTHY}@".encode(), f"{troubled}@".encode()
    records[::step] = [(key, value.replace(*names)) for key, value in records[::step]]
    return records, healthy


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--records", type=int, default=20_000, help="in each backlog")
    parser.add_argument("--seconds", type=float, default=8, help="of steady traffic, for each latency")
    parser.add_argument("--rows", type=int, default=1_000_000, help="in the table that is reloaded")
    parser.add_argument("--states", nargs="+", choices=list(STATES)[1:], default=list(STATES)[1:])
    options = parser.parse_args()
    states, rates, tails = ["well", *options.states], defaultdict(list), defaultdict(list)
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        bench = Bench(stack, Path(folder), options.rows)
        bench.records_a_second("well", options.records)
        for _ in range(options.rounds):
            for state in states:
                rates[state].append(bench.records_a_second(state, options.records))
                tails[state].append(
                    statistics.quantiles(bench.latencies_ms(state, options.seconds), n=100)[-1]
                )
        peaks = {role: round(peak_megabytes(each)) for role, each in workers_of(bench.supervisor).items()}

    def over_well(figures: dict[str, list[float]], state: str) -> str:
        ratios = [its / well for its, well in zip(figures[state], figures["well"], strict=True)]
        spread = f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
        return f"{statistics.median(figures[state]):,.0f}  {spread}"

    print(f"{'the other is':12}{'healthy records a second':>32}{'their p99 ms':>32}")
    for state in states:
        print(f"{state:12}{over_well(rates, state):>32}{over_well(tails, state):>32}")
    print(f"Peak MB: {peaks}")


if __name__ == "__main__":
    main()
