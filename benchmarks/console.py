"""The console's pages on PostgreSQL, with a history and with ten times as much.

`history` has copies of really judged records, spread over 29 days. No request is ever decided, so the queue
grows with it. The ledger grows too, by settled effects of other intents. `search` has only open requests,
each with an intent and a cost of its own, and each put in the queue as the reconciler does it.

Pages are drawn in this process, in turn from the two databases, with no broker: lag, which does not depend
on the history, is left out.
"""

import argparse
import json
import random
import statistics
import sys
import time
import uuid
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

from sqlalchemy import Engine, event
from starlette.testclient import TestClient
from workload import EXAMPLE, cases

from fivegate import Project
from fivegate.console.backend import Backend
from fivegate.console.sign_in import LocalDoor
from fivegate.console.site import build
from fivegate.reconcile.journal.feeding import outcome_row
from fivegate.reconcile.journal.journal import FILTERS, LABELS, Journal
from fivegate.reconcile.ledger.ledger import Ledger
from fivegate.reconcile.review import reviews
from fivegate.schemas.batches import batched
from fivegate.schemas.records.record import Arrival, Origin
from fivegate.store import files
from fivegate.store.database import console_schema, journal_schema, schema
from fivegate.store.database.connection import Database
from fivegate.streams.kafka.cluster import Cluster

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.postgres import Postgres

ORIGINALS = 1000
SHARE_AT_FAULT = 0.3
RELEASES = 3
COST = 98_765_432
UNIQUE = ("record", "digest", "attempt", "intent", "action_key", "receipt_id", "id", "review_key", "request")
COUNT = """
    DELETE FROM {table};
    INSERT INTO {table} (seconds, start, labels, {labels}, total)
    SELECT seconds, start, md5(row({labels})::text), {labels}, count(*) FROM (
        SELECT seconds, date_bin(seconds * interval '1s', at, 'epoch') AS start, {coalesced}
        FROM fivegate_journal_outcomes, unnest(ARRAY[60, 3600, 86400]) seconds {more}
        WHERE seconds = 86400 OR at > now() - interval '2 days'
    ) each GROUP BY seconds, start, {labels}
"""
FIELDS = r", unnest(string_to_array(trim(E'\n' FROM fields), E'\n')) field"
PERSIAN = "یاتاقان"
SETTLE = """
    INSERT INTO fivegate_intents
        (id, action_key, attempt, contract, intent, command_digest, adapter, record, reserved_at)
    SELECT n, n, n, '', n, '', 'http', '', now() FROM generate_series(1, {count}) n;
    INSERT INTO fivegate_effects (id, system, state, sends, asked, reported, receipt_id, settled_at)
    SELECT n, 'cmms', 'confirmed', 1, false, false, n, now() FROM generate_series(1, {count}) n
"""

# The addresses to draw, by name.
Pages = Callable[[random.Random], dict[str, str]]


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
    reviewed = schema.requests, console_schema.queue, console_schema.request_keys
    for table in (journal_schema.submissions, journal_schema.outcomes, *reviewed):
        columns = {each.name: each.name for each in table.c}
        columns |= {name: f"{name} || '/' || n" for name in UNIQUE if name in columns}
        for name in {"at", "requested_at"} & columns.keys():
            share = f"(n - 1 + abs(hashtext({next(iter(table.c)).name}) % 1000) / 1000.0) / {copies}"
            columns[name] = f"{name} - interval '29 days' * (1 - {share})"
        postgres.execute(
            f"WITH originals AS MATERIALIZED (SELECT * FROM {table.name})"
            f" INSERT INTO {table.name} ({', '.join(columns)}) SELECT {', '.join(columns.values())}"
            f" FROM generate_series(1, {copies}) n,"
            # In the order of time, as a real history is written.
            " LATERAL (SELECT * FROM originals WHERE n > 0 OFFSET 0) each"
        )
    for table, labels, more in (
        (journal_schema.counts, LABELS, ""),
        (journal_schema.field_counts, (*FILTERS, "field"), FIELDS),
    ):
        coalesced = ", ".join(f"coalesce({name}, '') AS {name}" for name in labels)
        postgres.execute(
            COUNT.format(table=table.name, labels=", ".join(labels), coalesced=coalesced, more=more)
        )
    postgres.execute(SETTLE.format(count=count))


def history(postgres: Postgres, journal: Journal, ledger: Ledger, count: int) -> Pages:
    intents = store_originals(journal, ledger)
    multiply(postgres, count)
    journal.prune(datetime.now(UTC))
    return lambda rng: {
        "queue": "/review",
        "trace": f"/trace?id={rng.choice(intents)}/{rng.randrange(1, count // ORIGINALS)}",
        **{f"overview, {period}": f"/?period={period}" for period in ("1h", "24h", "7d", "30d")},
        "overview, one tenant": "/?tenant=north",
        "a reason's records": "/trace?outcome=rejected_semantics&reason=unknown_asset&since=7d",
    }


def search(postgres: Postgres, journal: Journal, ledger: Ledger, count: int) -> Pages:
    rng, now, arrivals = random.Random(1), datetime.now(UTC), []
    for n in range(ORIGINALS):
        draft = cases.draft(rng, now, "@INTENT@")
        draft.shutdown("technician")
        draft.cost(COST)
        if n % 2:
            draft.envelope["deadline"] = (now + timedelta(minutes=rng.randrange(60, 9000))).isoformat()
        arrivals.append(Arrival(Origin("raw", 0, n), now, json.dumps(draft.submission()).encode()))
    with Project.load(EXAMPLE) as project:
        originals = [project.check_batch([each], {}, now)[0] for each in arrivals]
    originals = [each for each in originals if each.outcome == "review"]
    made = [(str(uuid.UUID(int=rng.getrandbits(128))), rng.randrange(10**7, 10**8)) for _ in range(count)]

    def copy(n: int) -> bytes:
        (intent, cost), original = made[n], originals[n % len(originals)]
        asked = {
            "at": (now - timedelta(seconds=count - n)).isoformat(),
            "request": {"id": f"{n:016x}", "round": 1},
        }
        outcome = replace(
            original, action_key=intent, trail=[*original.trail[:-1], original.trail[-1] | asked]
        )
        return outcome.to_json().replace(b"@INTENT@", intent.encode()).replace(b"%d" % COST, b"%d" % cost)

    began = time.perf_counter()
    for some in batched(map(copy, range(count)), 200):
        with ledger.turn() as turn:
            reviews.enqueue(turn, some)
    print(f"{(time.perf_counter() - began) / count * 1000:.2f} ms to queue each")
    return lambda rng: {
        "no search": "/review",
        "an intent": f"/review?q=ticket-{rng.choice(made)[0]}",
        "the start of one": f"/review?q={rng.choice(made)[0][:8]}",
        "a cost": f"/review?q={rng.choice(made)[1]}",
        "a person": "/review?q=tech-2",
        "an asset": f"/review?q={rng.choice(originals).command['asset']}",
        "a Persian word": f"/review?q={PERSIAN}",
        "filters, by deadline": "/review?tenant=south&contract=maintenance-triage&order=deadline",
        "a word that none has": "/review?q=turbine",
        "a reason that none has": "/review?reason=other",
        "3 digits (about 2%)": f"/review?q={rng.randrange(600, 999)}",
        "2 common, never together": "/review?q=tech-2+leeds",
    }


def console_over(stack: ExitStack, fill: Callable[..., Pages], count: int) -> tuple[TestClient, Pages]:
    postgres, settings = stack.enter_context(Postgres(durable=True)), files.read_settings(EXAMPLE)
    database = stack.enter_context(closing(Database(postgres.url, EXAMPLE)))
    database.migrate()
    journal, ledger = Journal(database, timedelta(days=30)), Ledger(database, settings)
    pages = fill(postgres, journal, ledger, count)
    postgres.execute("ANALYZE")
    ((outcomes,),) = postgres.execute("SELECT count(*) FROM fivegate_journal_outcomes")
    ((requests,),) = postgres.execute("SELECT count(*) FROM fivegate_queue")
    print(f"{outcomes:,} outcomes in the journal, and {requests:,} open requests", flush=True)
    catalog = files.read_definitions(EXAMPLE, settings).catalog()
    tables = stack.enter_context(closing(files.open_tables(EXAMPLE, settings)))
    backend = Backend(EXAMPLE, Cluster("", settings), ledger, journal, tables.fetch, lambda: catalog, dict)
    links: list[str] = []
    door = LocalDoor(links.append, ["super-1"])
    door.announce()
    client = stack.enter_context(TestClient(build(backend, door, 0)))
    client.get(links[0]).raise_for_status()
    return client, pages


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", nargs="?", choices=("history", "search"), default="history")
    parser.add_argument("--outcomes", type=int, default=100_000, help="the smaller history")
    parser.add_argument("--requests", type=int, default=10_000, help="the shorter queue")
    parser.add_argument("--rounds", type=int, default=50)
    options, rng = parser.parse_args(), random.Random(1)
    fill, smaller = (history, options.outcomes) if options.what == "history" else (search, options.requests)
    sizes = smaller, 10 * smaller
    times: defaultdict[str, defaultdict[int, list[tuple[float, float]]]] = defaultdict(
        lambda: defaultdict(list)
    )
    with ExitStack() as stack:
        consoles = {size: console_over(stack, fill, size) for size in sizes}
        # Drawing costs the same at any size, and would flatter the ratio.
        marks: list[float] = []
        for name in ("before_cursor_execute", "after_cursor_execute"):
            event.listen(Engine, name, lambda *_: marks.append(time.perf_counter()))
        for _ in range(options.rounds):
            for size, (client, pages) in consoles.items():
                for name, path in pages(rng).items():
                    marks.clear()
                    began = time.perf_counter()
                    client.get(path).raise_for_status()
                    times[name][size].append(
                        (time.perf_counter() - began, sum(marks[1::2]) - sum(marks[::2]))
                    )
    heading = f"{sizes[0]:>11,}{sizes[1]:>11,}{'ratio':>8}"
    print(f"{'median ms':<26}{'the page':>30}{'its queries alone':>30}\n{'':<26}{heading * 2}")
    for name, by_size in times.items():
        line = f"{name:<26}"
        for part in (0, 1):
            few, many = (1000 * statistics.median(each[part] for each in by_size[size]) for size in sizes)
            line += f"{few:>11.1f}{many:>11.1f}{many / few:>8.2f}"
        print(line)


if __name__ == "__main__":
    main()
