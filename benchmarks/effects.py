"""One reconciler on PostgreSQL, against a system that takes 100 ms for each call; and the sweeper's query."""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from datetime import UTC, datetime
from pathlib import Path

import yaml
from rig import FIVEGATE, Line, cpu_seconds, peak_megabytes, publish, running, workers_of
from workload import copy_example

from fivegate.reconcile.ledger.sending import due
from fivegate.schemas.records.record import GATES
from fivegate.store.database.connection import Database
from fivegate.streams.local import LocalBroker

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.postgres import Postgres

CONCURRENCY = 128
SLOW_CMMS = """
import time, services
reply = services.Handler.reply
services.Handler.reply = lambda *arguments: (time.sleep(0.1), reply(*arguments))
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
            due(connection, "cmms", datetime.now(UTC), CONCURRENCY, CONCURRENCY)
        times.append((time.perf_counter() - began) * 1000)
    return statistics.median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=5000)
    parser.add_argument("--settled", type=int, default=500_000, help="the history to add for the sweeper")
    options = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        project = copy_example(folder, system=True)
        settings = yaml.safe_load((project / "fivegate.yaml").read_text())
        settings["systems"]["cmms"]["concurrency"] = CONCURRENCY
        (project / "fivegate.yaml").write_text(yaml.safe_dump(settings))
        postgres = stack.enter_context(Postgres(durable=True))
        servers = stack.enter_context(LocalBroker(folder / "broker")).address
        cmms = stack.enter_context(
            subprocess.Popen(
                [sys.executable, "-c", SLOW_CMMS], cwd=project, stdout=subprocess.PIPE, text=True
            )
        )
        stack.callback(cmms.terminate)
        environment = {
            "FIVEGATE_KAFKA": servers,
            "FIVEGATE_DATABASE": postgres.url,
            "CMMS_URL": cmms.stdout.readline().strip(),
        }
        publish(project, **environment)
        with running(FIVEGATE, "--project", project, "run", *GATES, "reconcile", **environment) as supervisor:
            line = stack.enter_context(closing(Line(servers, "fivegate.raw", "fivegate.accepted")))
            line.records_a_second(500)
            reconciler = workers_of(supervisor)["reconcile"]
            before = cpu_seconds(reconciler)
            rate = line.records_a_second(options.records)
            spent = (cpu_seconds(reconciler) - before) / options.records
            print(f"{rate:.0f} effects a second, from raw to accepted, with {CONCURRENCY} calls at once")
            print(
                f"the reconciler: {spent * 1000:.1f} ms of CPU an effect, {peak_megabytes(reconciler):.0f} MB"
            )

        database = stack.enter_context(closing(Database(postgres.url, folder)))
        postgres.execute("VACUUM ANALYZE")
        short = sweep_ms(database)
        postgres.execute(SETTLED.format(count=options.settled))
        long = sweep_ms(database)
        print(
            f"the sweeper: {short:.2f} ms; with {options.settled} more settled, {long / short:.2f} times that"
        )


if __name__ == "__main__":
    main()
