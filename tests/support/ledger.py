"""A ledger with no broker and no adapter, and a check of its books that shares no code with it."""

import json
from collections import Counter
from contextlib import closing
from datetime import UTC, datetime, timedelta
from functools import cache
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec.structs import replace
from sqlalchemy import event, text

from fivegate.reconcile.ledger import due, sending
from fivegate.reconcile.ledger.entries import Command, identity
from fivegate.reconcile.ledger.ledger import Ledger
from fivegate.reconcile.ledger.reserving import reserve
from fivegate.reconcile.ledger.system import System
from fivegate.reconcile.operations import budgets
from fivegate.schemas.mistakes import validated
from fivegate.schemas.records.outcome import OUTCOMES
from fivegate.schemas.records.record import Arrival, Origin, Record
from fivegate.schemas.records.submission import Envelope
from fivegate.schemas.settings.project import Settings
from fivegate.store.database import script
from fivegate.store.database.connection import Database

START = datetime(2027, 3, 1, 12, tzinfo=UTC)
SETTINGS = Settings.model_validate({"systems": {"erp": {"adapter": "http"}}})
_OFFSETS = count()


def system(*, asked=True, honours=None, conclusive=None, name="erp", **settings):
    return System(name, SETTINGS.systems["erp"].model_copy(update=settings), honours, asked, conclusive)


def take_due(turn, system, most=100):
    asked = turn.connection, system.name, turn.now, most
    return sending.take(
        turn, system, [each.id for each in due.to_follow_up(*asked) + due.to_send(*asked, {})]
    )


def flush(turn):
    """Writes what the turn has changed so far, with the lock."""
    script.run(turn.connection, turn.changes())


def charge(amount, **terms):
    defaults = {"budget": "spend", "scope": "", "period": "day", "time_zone": "UTC", "limit": None}
    return defaults | {"price": None, "actual": None, "amount": amount} | terms


def command(intent, value=1, *, offset=None, charges=(), entity=None, edits="replace", then=None, **envelope):
    """A record as the effect gate passes it on."""
    offset = next(_OFFSETS) if offset is None else offset
    fields = {"contract": "order@1.0.0", "tenant": "north", "actor": "clerk-1", "intent": intent, **envelope}
    fields.setdefault("id", f"{intent}#{offset}")
    parsed = validated(Envelope, fields)
    plan = {
        "system": "erp",
        "entity": entity,
        "edits": edits,
        "charges": [*charges],
        "follows": None,
        "then": then,
    }
    arrival = Arrival(Origin("raw", 0, offset), START, json.dumps(fields).encode())
    return Record(arrival, parsed, parsed.action_key, command={"value": value}, plan=plan, payload_json=b"{}")


def change(intent, entity="order-1", **fields):
    record = command(intent, **fields)
    return replace(record, plan=record.plan | {"changes": entity})


@cache
def _empty_ledger():
    """A copy is far quicker than the migrations."""
    with TemporaryDirectory() as folder:
        with closing(Database("sqlite:///ledger.db", Path(folder))) as database:
            database.migrate()
        return Path(folder, "ledger.db").read_bytes()


def premigrated(url):
    if url.startswith("sqlite:///") and not (file := Path(url.removeprefix("sqlite:///"))).exists():
        file.write_bytes(_empty_ledger())
    return url


def _never_sync(connection, _):
    """Only a power cut could tell the difference."""
    connection.execute("PRAGMA synchronous = OFF")


class Books:
    def __init__(self, url, settings=SETTINGS):
        self.now = START
        self.database = Database(url, Path())
        if url.startswith("sqlite"):
            event.listen(self.database._engine, "connect", _never_sync)
        self.database.migrate()
        self.ledger = Ledger(self.database, settings, lambda: self.now)

    def close(self):
        self.database.close()

    def wait(self, **duration):
        self.now += timedelta(**duration)

    def limit(self, units, tenant=None, scope=None):
        budgets.set_limit(self.ledger, "spend", units, tenant=tenant, scope=scope, by="sre-1")

    def reserve(self, *records):
        with self.ledger.turn() as turn:
            reserve(turn, [*map(Command.of, records)])
        return [self.state(record) for record in records]

    def step(self, action, record, *arguments, to=None):
        with self.ledger.turn() as turn:
            return action(turn, to or system(), turn.find([identity(record)])[identity(record)], *arguments)

    def send(self, record, answer, grant="g", to=None):
        assert self.step(sending.grant, record, grant, None, to=to)
        self.step(sending.hear, record, grant, answer, to=to)
        return self.state(record)

    def sweep(self, to=None):
        with self.ledger.turn() as turn:
            return take_due(turn, to or system())

    def state(self, record):
        return self.rows("SELECT state FROM fivegate_effects WHERE id = :id", id=identity(record))[0][0]

    def rows(self, query, **parameters):
        with self.database.transaction() as connection:
            return [tuple(row) for row in connection.execute(text(query), parameters)]

    def published(self, *topics):
        rows = self.rows("SELECT topic, value FROM fivegate_outbox ORDER BY position")
        return [json.loads(bytes(value)) for topic, value in rows if topic in (topics or OUTCOMES)]

    def told(self, record):
        """Each outcome of a record, with its first reason."""
        return [
            "/".join([each["outcome"], *(reason["code"] for reason in each["reasons"][:1])])
            for each in self.published()
            if each["id"] == record.id
        ]

    def use(self):
        """Reserved and spent, over all accounts."""
        return tuple(map(sum, zip(*self.rows("SELECT reserved, spent FROM fivegate_accounts"), strict=True)))

    def assert_balanced(self):
        expected = Counter()
        for *place, estimate, units, state in self.rows(
            "SELECT r.budget, tenant, scope, period, estimate, units, state FROM fivegate_reservations r"
            " JOIN fivegate_effects e ON e.id = r.id"
            " LEFT JOIN fivegate_settlements s ON s.id = r.id AND s.budget = r.budget"
        ):
            assert (units is not None) == (state in ("confirmed", "void"))
            assert state != "void" or units == 0
            expected[*place, units is None] += estimate if units is None else units
        found = Counter()
        for *place, reserved, spent in self.rows(
            "SELECT budget, tenant, scope, period, reserved, spent FROM fivegate_accounts"
        ):
            found[*place, True], found[*place, False] = reserved, spent
        assert found == expected
        live = self.rows(
            "SELECT action_key FROM fivegate_intents NATURAL JOIN fivegate_effects WHERE state <> 'void'"
        )
        keys = self.rows("SELECT name FROM fivegate_holds WHERE name LIKE 'key %'")
        assert sorted(f"key {key}" for (key,) in live) == sorted(name for (name,) in keys)
        # Nothing that is open may be forgotten.
        assert not self.rows(
            "SELECT id FROM fivegate_effects WHERE coalesce(settled_at, due_at) IS NULL AND attention IS NULL"
        )
