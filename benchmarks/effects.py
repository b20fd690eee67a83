"""One reconciler on PostgreSQL, against a system that takes 100 ms for each call; and the sweeper's query."""

import argparse
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path

import psycopg
import yaml
from confluent_kafka import Producer
from rig import FIVEGATE, PARTITIONS, SEEDS, Line, cpu_seconds, peak_megabytes, running, workers_of
from workload import EXAMPLE, copy_example, submissions

from fivegate.reconcile.ledger import due
from fivegate.schemas.records.record import GATES
from fivegate.store.database.connection import Database
from fivegate.streams.local import LocalBroker

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.postgres import Postgres

CONCURRENCY, CALL_MS, LIGHT_LOAD_RECORDS = 128, 100, 21
WITH_SYSTEM, WITHOUT_SYSTEM = "maintenance-triage", "maintenance-note"
BUDGET = "budgets: {orders: {amount: 1, scope: site.id, period: day, limit: 1000000000}}"
# A line for each effect, so that none has to wait for another.
ENTITY = "entity: intent"
SLOW_CMMS = f"""
import random, sys, time, services
read = services.Handler.read_body
services.Handler.read_body = lambda it: (read(it), None)[random.random() < float(sys.argv[1])]
reply = services.Handler.reply
services.Handler.reply = lambda *arguments: (time.sleep({CALL_MS / 1000}), reply(*arguments))
cmms = services.Cmms()
print(cmms.url, flush=True)
cmms.serve_forever()
"""
SETTLED = """
    INSERT INTO fivegate_intents
        (id, action_key, attempt, contract, intent, command_digest, adapter, record, reserved_at)
    SELECT n, n, n, '', n, '', 'http', '', now() FROM generate_series(1, {count}) n;
    INSERT INTO fivegate_effects (id, system, state, sends, asked, reported, settled_at)
    SELECT n, 'cmms', 'confirmed', 1, false, false, now() FROM generate_series(1, {count}) n;
    ANALYZE
"""


def sweep_ms(database: Database) -> float:
    times = []
    for _ in range(300):
        began = time.perf_counter()
        with database.transaction() as connection:
            due.to_follow_up(connection, "cmms", datetime.now(UTC), CONCURRENCY)
            due.to_send(
                connection, "cmms", datetime.now(UTC), CONCURRENCY, dict.fromkeys(range(PARTITIONS), 0)
            )
        times.append((time.perf_counter() - began) * 1000)
    return statistics.median(times)


@contextmanager
def sampling_the_lock(database: str) -> Iterator[list[bool]]:
    """At random moments, whether it is held. The head's row then names the transaction that replaces it."""
    samples, has_ended = [], threading.Event()

    def sample() -> None:
        with psycopg.connect(database, autocommit=True) as connection:
            while not has_ended.wait(random.uniform(0, 0.02)):
                samples.append(
                    connection.execute("SELECT xmax::text <> '0' FROM fivegate_head").fetchone()[0]
                )

    with ThreadPoolExecutor(1) as pool:
        sampler = pool.submit(sample)
        try:
            yield samples
        finally:
            has_ended.set()
        sampler.result()


class Contender:
    """One release's gates and reconciler, with a ledger of their own."""

    def __init__(
        self, stack: ExitStack, program: Path, project: Path, postgres: Postgres, **environment: str
    ) -> None:
        name = project.parent.name
        postgres.execute(f"CREATE SCHEMA {name}")
        self.database = f"{postgres.url}?options=-csearch_path%3D{name}"
        environment["FIVEGATE_DATABASE"] = self.database
        command = [program, "--project", project]
        subprocess.run([*command, "publish"], env=os.environ | environment, check=True, capture_output=True)
        supervisor = stack.enter_context(running(*command, "run", *GATES, "reconcile", **environment))
        servers = environment["FIVEGATE_KAFKA"]
        ends = f"{name}.raw", f"{name}.accepted", f"{name}.rejected_effect"
        self.line = stack.enter_context(closing(Line(servers, *ends)))
        self.line.records_a_second(1000)
        self.reconciler = workers_of(supervisor)["reconcile"]
        self.producer = Producer({"bootstrap.servers": servers, "linger.ms": 0, "log_level": 0})
        self.topic = f"{name}.raw"

    def measure(self, records: int) -> dict[str, float]:
        before = cpu_seconds(self.reconciler)
        began = self.line.send(records)
        with sampling_the_lock(self.database) as samples:
            self.line.receive(records)
        rate, held = records / (time.perf_counter() - began), statistics.mean(samples)
        spent = (cpu_seconds(self.reconciler) - before) / records
        time.sleep(1)
        added = statistics.median(
            self._latency_ms(WITH_SYSTEM) - self._latency_ms(WITHOUT_SYSTEM) - 2 * CALL_MS
            for _ in range(LIGHT_LOAD_RECORDS)
        )
        return {
            "effects a second": rate,
            "ms of CPU an effect": spent * 1000,
            "ms that the ledger adds": added,
            "% of the time that the lock is held": held * 100,
            "effects a second that the lock allows": rate / held,
        }

    def _latency_ms(self, contract: str) -> float:
        ((key, value),) = submissions(1, next(SEEDS))
        value = value.replace(f"{WITH_SYSTEM}@".encode(), f"{contract}@".encode())
        # Out of step with any polling.
        time.sleep(random.uniform(0, 0.1))
        began = time.perf_counter()
        self.producer.produce(self.topic, value, key)
        self.line.receive(1)
        return (time.perf_counter() - began) * 1000


def new_project(folder: Path, effect_terms: Sequence[str]) -> Path:
    """The example, and a twin of its contract that has no system."""
    project = copy_example(folder, system=True)
    twin = Path(
        shutil.copytree(
            project / "contracts" / WITH_SYSTEM / "1.0.0", project / "contracts" / WITHOUT_SYSTEM / "1.0.0"
        )
    )
    terms = (twin / "contract.yaml").read_text().replace(f"id: {WITH_SYSTEM}", f"id: {WITHOUT_SYSTEM}")
    (twin / "contract.yaml").write_text(terms.replace("  system: cmms\n", ""))
    for term in effect_terms:
        original = project / "contracts" / WITH_SYSTEM / "1.0.0" / "contract.yaml"
        original.write_text(original.read_text().replace("  system: cmms\n", f"  system: cmms\n  {term}\n"))
    settings = yaml.safe_load((project / "fivegate.yaml").read_text()) | {
        "kafka": {"prefix": f"{folder.name}."}
    }
    settings["systems"]["cmms"]["concurrency"] = CONCURRENCY
    (project / "fivegate.yaml").write_text(yaml.safe_dump(settings))
    return project


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=3000, help="in each round")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--beside", type=Path, metavar="PROGRAM", help="another release's `fivegate`")
    parser.add_argument("--settled", type=int, default=500_000, help="the history to add for the sweeper")
    parser.add_argument("--refused", type=float, default=0, help="the share that the system refuses")
    term = {"action": "append_const", "dest": "terms", "default": []}
    parser.add_argument("--budget", const=BUDGET, help="charge each effect to a budget", **term)
    parser.add_argument("--entity", const=ENTITY, help="have each effect change an entity", **term)
    options = parser.parse_args()
    programs = {"this": FIVEGATE} | ({"other": options.beside} if options.beside else {})
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        postgres = stack.enter_context(Postgres(durable=True))
        servers = stack.enter_context(LocalBroker(folder / "broker")).address
        cmms = stack.enter_context(
            subprocess.Popen(
                [sys.executable, "-c", SLOW_CMMS, str(options.refused)],
                cwd=EXAMPLE,
                stdout=subprocess.PIPE,
                text=True,
            )
        )
        stack.callback(cmms.terminate)
        environment = {"FIVEGATE_KAFKA": servers, "CMMS_URL": cmms.stdout.readline().strip()}
        with ExitStack() as deployments:
            contenders = {
                name: Contender(
                    deployments, program, new_project(folder / name, options.terms), postgres, **environment
                )
                for name, program in programs.items()
            }
            rounds = [
                {name: it.measure(options.records) for name, it in contenders.items()}
                for _ in range(options.rounds)
            ]
            for measure in rounds[0]["this"]:
                figures = [
                    f"{name} {statistics.median(it[name][measure] for it in rounds):.1f}" for name in programs
                ]
                if options.beside:
                    ratios = sorted(it["this"][measure] / it["other"][measure] for it in rounds)
                    figures.append(
                        f"ratio {statistics.median(ratios):.2f} ({ratios[0]:.2f} to {ratios[-1]:.2f})"
                    )
                print(f"{measure}: {', '.join(figures)}")
            print(f"the reconciler's peak: {peak_megabytes(contenders['this'].reconciler):.0f} MB")

        database = stack.enter_context(closing(Database(contenders["this"].database, folder)))
        postgres.execute("VACUUM ANALYZE")
        short = sweep_ms(database)
        postgres.execute("SET search_path = this;" + SETTLED.format(count=options.settled))
        long = sweep_ms(database)
        print(
            f"the sweeper: {short:.2f} ms; with {options.settled} more settled, {long / short:.2f} times that"
        )


if __name__ == "__main__":
    main()
