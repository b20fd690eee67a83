"""The console's queue, trace and overview pages on PostgreSQL, with a history and with ten times as much.

Each history is copies of really judged records, spread over 29 days. No request is ever decided, so the queue
grows with it. The ledger grows too, by settled effects of other intents. Pages are drawn in this process, in
turn from the two databases, with no broker: lag, which does not depend on the history, is left out.
"""

import argparse
import json
import random
import statistics
import sys
import time
from collections import defaultdict
from contextlib import ExitStack, closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

from starlette.testclient import TestClient
from workload import EXAMPLE, cases

from fivegate import Project
from fivegate.console.backend import Backend
from fivegate.console.sign_in import LocalDoor
from fivegate.console.site import build
from fivegate.reconcile.journal.feeding import outcome_row
from fivegate.reconcile.journal.journal import LABELS, Journal
from fivegate.reconcile.ledger.ledger import Ledger
from fivegate.reconcile.review import reviews
from fivegate.schemas.records.record import Arrival, Origin
from fivegate.store import files
from fivegate.store.database import journal_schema, schema
from fivegate.store.database.connection import Database
from fivegate.streams.kafka.cluster import Cluster

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.postgres import Postgres

ORIGINALS = 1000
SHARE_AT_FAULT = 0.3
RELEASES = 3
UNIQUE = ("record", "digest", "attempt", "intent", "action_key", "receipt_id", "id", "review_key")
COUNT = f"""
    DELETE FROM fivegate_journal_counts;
    INSERT INTO fivegate_journal_counts (seconds, start, labels, {", ".join(LABELS)}, total)
    SELECT seconds, start, md5(row({", ".join(LABELS)})::text), {", ".join(LABELS)}, count(*) FROM (
        SELECT seconds, date_bin(seconds * interval '1s', at, 'epoch') AS start,
            {", ".join(f"coalesce({name}, '') AS {name}" for name in LABELS)}
        FROM fivegate_journal_outcomes, unnest(ARRAY[60, 3600, 86400]) seconds
        WHERE seconds = 86400 OR at > now() - interval '2 days'
    ) each GROUP BY seconds, start, {", ".join(LABELS)}
"""
SETTLE = """
    INSERT INTO fivegate_intents
        (id, action_key, attempt, contract, intent, command_digest, adapter, record, reserved_at)
    SELECT n, n, n, '', n, '', 'http', '', now() FROM generate_series(1, {count}) n;
    INSERT INTO fivegate_effects (id, system, state, sends, asked, reported, receipt_id, settled_at)
    SELECT n, 'cmms', 'confirmed', 1, false, false, n, now() FROM generate_series(1, {count}) n
"""


def store_originals(journal: Journal, ledger: Ledger) -> list[str]:
    """Returns their intents."""
    now = datetime.now(UTC)
    generated = list(cases.generate(ORIGINALS, 1, now, SHARE_AT_FAULT, cases.CASES))[:ORIGINALS]
    arrivals = [
        Arrival(Origin("raw", 0, n), now, json.dumps(each | {"release": f"r{n % RELEASES}"}).encode())
        for n, (each, _) in enumerate(generated)
    ]
    with Project.load(EXAMPLE) as project:
        outcomes = project.check_batch(arrivals, {}, now)
    rows = [outcome_row(each.to_json(), now) for each in outcomes]
    shared = [each.name for each in journal_schema.submissions.c if each.name in rows[0]]
    submissions = [
        {name: row[name] for name in shared} | {"value": arrival.value, "envelope": None, "bare": False}
        for row, arrival in zip(rows, arrivals, strict=True)
    ]
    journal.store(submissions, rows)
    with ledger.turn() as turn:
        reviews.enqueue(turn, [row["value"] for row in rows if row["outcome"] in ("review", "abstained")])
    return [row["intent"] for row in rows if row["intent"]]


def multiply(postgres: Postgres, count: int) -> None:
    copies = count // ORIGINALS - 1
    for table in (journal_schema.submissions, journal_schema.outcomes, schema.requests):
        columns = {each.name: each.name for each in table.c}
        columns |= {name: f"{name} || '/' || n" for name in UNIQUE if name in columns}
        for name in {"at", "requested_at"} & columns.keys():
            share = f"(n - 1 + abs(hashtext(origin) % 1000) / 1000.0) / {copies}"
            columns[name] = f"{name} - interval '29 days' * (1 - {share})"
        postgres.execute(
            f"WITH originals AS MATERIALIZED (SELECT * FROM {table.name})"
            f" INSERT INTO {table.name} ({', '.join(columns)}) SELECT {', '.join(columns.values())}"
            f" FROM generate_series(1, {copies}) n,"
            # In the order of time, as a real history is written.
            " LATERAL (SELECT * FROM originals WHERE n > 0 OFFSET 0) each"
        )
    postgres.execute(COUNT)
    postgres.execute(SETTLE.format(count=count))


def console_over(stack: ExitStack, count: int) -> tuple[TestClient, list[str]]:
    postgres, settings = stack.enter_context(Postgres(durable=True)), files.read_settings(EXAMPLE)
    database = stack.enter_context(closing(Database(postgres.url, EXAMPLE)))
    database.migrate()
    journal, ledger = Journal(database, timedelta(days=30)), Ledger(database, settings)
    intents = store_originals(journal, ledger)
    multiply(postgres, count)
    journal.prune(datetime.now(UTC))
    postgres.execute("ANALYZE")
    ((outcomes,),) = postgres.execute("SELECT count(*) FROM fivegate_journal_outcomes")
    ((requests,),) = postgres.execute("SELECT count(*) FROM fivegate_requests")
    print(f"{outcomes:,} outcomes, of which {requests:,} wait for a person", flush=True)
    catalog = files.read_definitions(EXAMPLE, settings).catalog()
    tables = stack.enter_context(closing(files.open_tables(EXAMPLE, settings)))
    backend = Backend(EXAMPLE, Cluster("", settings), ledger, journal, tables.fetch, lambda: catalog, dict)
    links: list[str] = []
    door = LocalDoor(settings.console, links.append, ["super-1"])
    door.announce()
    client = stack.enter_context(TestClient(build(backend, door, 0)))
    client.get(links[0]).raise_for_status()
    return client, intents


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--outcomes", type=int, default=100_000, help="the smaller history")
    parser.add_argument("--rounds", type=int, default=100)
    options, rng = parser.parse_args(), random.Random(1)
    sizes = options.outcomes, 10 * options.outcomes
    times: defaultdict[str, defaultdict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
    with ExitStack() as stack:
        consoles = {size: console_over(stack, size) for size in sizes}
        for _ in range(options.rounds):
            for size, (client, intents) in consoles.items():
                pages = {
                    "queue": "/review",
                    "trace": f"/trace?id={rng.choice(intents)}/{rng.randrange(1, size // ORIGINALS)}",
                    **{f"overview, {period}": f"/?period={period}" for period in ("1h", "24h", "7d", "30d")},
                    "overview, one tenant": "/?tenant=north",
                }
                for name, path in pages.items():
                    began = time.perf_counter()
                    client.get(path).raise_for_status()
                    times[name][size].append((time.perf_counter() - began) * 1000)
    print(f"{'median ms':<22}{sizes[0]:>11,}{sizes[1]:>11,}{'ratio':>8}")
    for name, by_size in times.items():
        few, many = (statistics.median(by_size[size]) for size in sizes)
        print(f"{name:<22}{few:>11.1f}{many:>11.1f}{many / few:>8.2f}")


if __name__ == "__main__":
    main()
