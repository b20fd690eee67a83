"""Creates the shop's SQLite database, runs its payment provider, and prints their environment."""

import argparse
import shlex
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from payments import API_KEY, Payments

SCHEMA = """
PRAGMA journal_mode = WAL;
CREATE TABLE IF NOT EXISTS orders (
    tenant TEXT NOT NULL,
    id TEXT NOT NULL,
    customer TEXT NOT NULL,
    status TEXT NOT NULL,
    total_minor INTEGER NOT NULL,
    refunded_minor INTEGER NOT NULL,
    currency TEXT NOT NULL,
    PRIMARY KEY (tenant, id)
);
CREATE TABLE IF NOT EXISTS refunds (
    id INTEGER PRIMARY KEY,
    action_key TEXT NOT NULL UNIQUE,
    tenant TEXT NOT NULL,
    order_id TEXT NOT NULL,
    amount_minor INTEGER NOT NULL,
    currency TEXT NOT NULL,
    reason TEXT NOT NULL,
    FOREIGN KEY (tenant, order_id) REFERENCES orders
);
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", type=Path, default=Path(".fivegate/shop.db"))
    file = parser.parse_args().file.resolve()
    file.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(file)) as shop:
        shop.executescript(SCHEMA)

    def amount_of(charge: str) -> int | None:
        with closing(sqlite3.connect(file)) as shop:
            paid = shop.execute("SELECT total_minor FROM orders WHERE 'ch_' || id = ?", [charge]).fetchone()
        return paid and paid[0]

    with Payments(amount_of) as payments, suppress(KeyboardInterrupt):
        provider = f"PAYMENTS_URL={payments.url} PAYMENTS_KEY={API_KEY}"
        print(f"export SHOP_DATABASE={shlex.quote(f'sqlite:///{file}')} {provider}", flush=True)
        payments.serve_forever()


if __name__ == "__main__":
    main()
