import socket
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import timedelta
from functools import partial
from pathlib import Path
from random import Random
from select import select
from socketserver import BaseRequestHandler, ThreadingTCPServer

import psycopg
import pytest
import sqlalchemy

from fivegate.reconcile.adapters import Done, Held, NotSent, Receipt, Refused, Unknown
from fivegate.reconcile.adapters.conformance import CHECKS, Rig, admits_a_lost_reply
from fivegate.reconcile.adapters.installed import open_adapter
from fivegate.reconcile.adapters.sql.adapter import SqlAdapter
from fivegate.reconcile.adapters.sql.target import Transaction
from fivegate.schemas.mistakes import Mistake
from fivegate.store.database.engines import locate

from support.postgres import Postgres
from support.systems import call, surroundings

TAKE = "UPDATE stock SET left_over = left_over - 1 WHERE left_over > 0"
INSERT = "INSERT INTO notes (action_key, note) VALUES (:action_key, :command.note) RETURNING id"
ASK = "SELECT id, note FROM notes WHERE action_key = :action_key"


class Shop:
    def __init__(self, url, connect, serial, lock):
        self.url, self.connect, self._lock = url, connect, lock
        for table in ("notes", "stock"):
            self.execute(f"DROP TABLE IF EXISTS {table}")
        self.execute("CREATE TABLE stock (id integer PRIMARY KEY, left_over integer)")
        self.execute("INSERT INTO stock VALUES (1, 100)")
        self.execute(
            f"CREATE TABLE notes (id {serial} PRIMARY KEY, action_key text UNIQUE, "
            "note text CHECK (note <> ''), item integer REFERENCES stock DEFERRABLE INITIALLY DEFERRED)"
        )

    def execute(self, sql):
        with closing(self.connect()) as connection:
            cursor = connection.execute(sql)
            rows = cursor.fetchall() if cursor.description else []
            connection.commit()
            return rows

    def state(self):
        return self.execute("SELECT left_over, (SELECT count(*) FROM notes) FROM stock")[0]

    def notes(self, key):
        return [note for its, note in self.execute("SELECT action_key, note FROM notes") if its == key]

    @contextmanager
    def locked(self):
        with closing(self.connect()) as connection:
            connection.execute(self._lock)
            yield


class Relay(ThreadingTCPServer):
    """Stands before PostgreSQL, and can hang up at once or in place of a commit's reply."""

    daemon_threads = True
    request_queue_size = 64

    def __init__(self, url):
        super().__init__(("127.0.0.1", 0), Relaying)
        url = sqlalchemy.make_url(url)
        self.port, self.fault = url.port, None
        self.url = url.set(port=self.server_address[1]).render_as_string(hide_password=False)
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()

    @contextmanager
    def failing(self, fault):
        self.fault = fault
        yield
        self.fault = None

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Relaying(BaseRequestHandler):
    def handle(self):
        with socket.create_connection(("127.0.0.1", self.server.port)) as database, suppress(OSError):
            while self.server.fault != "down":
                source = select([self.request, database], [], [])[0][0]
                data = source.recv(65536)
                if not data or (source is database and self.server.fault and self.server.fault in data):
                    return
                (database if source is self.request else self.request).sendall(data)


@pytest.fixture(scope="module")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgres"])
def shop(request, tmp_path):
    if request.param == "sqlite":
        file = tmp_path / "shop.db"
        return Shop(f"sqlite:///{file}", partial(sqlite3.connect, file), "integer", "BEGIN EXCLUSIVE")
    url = request.getfixturevalue("postgres").url
    return Shop(url, partial(psycopg.connect, url), "serial", "LOCK TABLE stock")


on_postgres = pytest.mark.parametrize("shop", ["postgres"], indirect=True)


@pytest.fixture
def adapter(shop):
    with ExitStack() as stack:

        def opened(*statements, **options):
            options = {"database": shop.url, "statements": list(statements), **options}
            return stack.enter_context(closing(open_adapter("sql", options, surroundings())))

        yield opened


@pytest.mark.parametrize("check", CHECKS)
def test_conforms(shop, tmp_path, check):
    @contextmanager
    def moved_away():
        (tmp_path / "shop.db").rename(tmp_path / "away")
        yield
        (tmp_path / "away").rename(tmp_path / "shop.db")

    with ExitStack() as stack:
        url, faults = shop.url, {"down": moved_away}
        if url.startswith("postgres"):
            relay = stack.enter_context(Relay(url))
            url = relay.url
            faults = {
                "down": partial(relay.failing, "down"),
                "losing_replies": partial(relay.failing, b"COMMIT"),
            }
        elif check is admits_a_lost_reply:
            pytest.skip("SQLite has no reply to lose")
        options = {"database": url, "statements": [TAKE, INSERT], "ask": ASK}
        rig = Rig(
            adapter=SqlAdapter,
            options=options | {"idempotency": {"honoured_for": "1d"}},
            command=lambda text: {"note": text},
            effects=shop.notes,
            refused_command={"note": ""},
            hanging=shop.locked,
            **faults,
        )
        check(rig)


@on_postgres
def test_a_break_before_the_commit_is_proof_and_one_during_it_is_not(shop, adapter):
    with Relay(shop.url) as relay:
        system = adapter(TAKE, INSERT, database=relay.url)
        with relay.failing(b"INSERT 0 1"):
            assert (system.send(call({"note": "a"})), shop.state()) == (NotSent("unreachable"), (100, 0))
        with relay.failing(b"COMMIT"):
            assert (system.send(call({"note": "a"})), shop.state()) == (Unknown("reply_lost"), (99, 1))


@pytest.mark.parametrize(
    ("last", "expected"),
    [
        ("UPDATE stock SET left_over = 0 WHERE id = 2", Refused()),
        ("WITH two AS (SELECT 2) DELETE FROM stock WHERE id IN (SELECT * FROM two)", Refused()),
        ({"sql": "SELECT 1 FROM stock WHERE id = 2", "no_row": "superseded"}, Refused("superseded")),
        ("INSERT INTO notes (note) VALUES ('')", Refused()),
        ("INSERT INTO notes (item) VALUES (2)", Refused()),
        ("INSERT INTO stock VALUES (1, 1)", Refused()),
        ("INSERT INTO stock VALUES (:command.note, 1)", Refused("invalid_command")),
        ("SELECT :command.absent", Refused("invalid_command")),
        ("DELETE FROM absent", NotSent("misconfigured")),
    ],
)
def test_a_statement_that_fails_undoes_the_others(shop, adapter, last, expected):
    assert adapter(TAKE, INSERT, last, ask=ASK).send(call({"note": "a"})) == expected
    assert shop.state() == (100, 0)


@on_postgres
@pytest.mark.parametrize("when", ["NOT DEFERRABLE", "INITIALLY DEFERRED"])
def test_what_a_trigger_raises_is_a_refusal_unless_postgres_defines_it(shop, adapter, when):
    shop.execute(
        "CREATE OR REPLACE FUNCTION object() RETURNS trigger LANGUAGE plpgsql AS"
        " $$ BEGIN RAISE USING ERRCODE = NEW.note; END $$;"
        f"CREATE CONSTRAINT TRIGGER objects AFTER INSERT ON notes {when}"
        " FOR EACH ROW EXECUTE FUNCTION object()"
    )
    system = adapter(TAKE, INSERT)
    for code in ("P0001", "P0002", "P0003", "P0004", "45000", "AB001"):
        assert system.send(call({"note": code})) == Refused(), code
    full_disk = NotSent("server_error") if when == "NOT DEFERRABLE" else Unknown("reply_lost")
    assert (system.send(call({"note": "53100"})), shop.state()) == (full_disk, (100, 0))


@on_postgres
@pytest.mark.parametrize(
    ("statement", "value", "expected"),
    [
        ("INSERT INTO notes (item) VALUES (:command.v)", True, Refused("invalid_command")),
        ("INSERT INTO notes (note) VALUES (:command.v)", "a\0b", Refused("invalid_command")),
        (
            "INSERT INTO notes (action_key) VALUES (:command.v)",
            Random(1).randbytes(4000).hex(),
            Refused("invalid_command"),
        ),
        # The same code stands for a function that is missing.
        ("SELECT 1 FROM notes WHERE note = :command.v", 5, NotSent("misconfigured")),
    ],
    ids=["another type", "NUL", "too large for its index", "no such comparison"],
)
def test_a_value_that_does_not_fit(adapter, statement, value, expected):
    assert adapter(TAKE, statement).send(call({"v": value})) == expected


@on_postgres
def test_a_list_of_hosts_is_tried_in_turn(shop, adapter):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        both = shop.url.replace("@", f"@127.0.0.1:{unheard.getsockname()[1]},")
        assert adapter(INSERT, database=both).send(call({"note": "a"})) == Done(Receipt("1"))


@pytest.mark.parametrize(
    ("hosts", "host", "port"),
    [("h1:1,h2:2", "h1,h2", "1,2"), ("h1,h2:2", "h1,h2", "5432,2"), ("[::1]:1,h2", "::1,h2", "1,5432")],
)
def test_a_list_of_hosts_keeps_the_rest_of_its_url(hosts, host, port):
    url = locate(f"postgresql://me:a,b%40@{hosts}/db?sslmode=require", Path(), "it")
    assert (url.password, url.database, url.host) == ("a,b@", "db", None)
    assert url.query == {"host": host, "port": port, "sslmode": "require"}


def test_with_a_unique_key_an_empty_lookup_waits_for_a_commit_that_is_on_its_way(shop, adapter, monkeypatch):
    system, note = adapter(INSERT, ask=ASK, idempotency={"honoured_for": "1d"}), call({"note": "a"})
    committing, may_commit, commit = threading.Event(), threading.Event(), Transaction.commit
    monkeypatch.setattr(Transaction, "commit", lambda it: (committing.set(), may_commit.wait(5), commit(it)))
    assert (system.asks_after_calls, system.ask(note)) == (True, [])
    with ThreadPoolExecutor(2) as threads:
        threads.submit(system.send, note)
        assert committing.wait(5)
        asking = threads.submit(system.ask, note)
        assert not wait([asking], 0.2).done
        may_commit.set()
        assert [held.receipt.id for held in asking.result()] == ["1"]


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE notes SET action_key = :action_key",
        "INSERT INTO notes (id, action_key) VALUES (1, :action_key) ON CONFLICT DO UPDATE SET id = 1",
        "insert or  replace INTO notes (id, action_key) VALUES (1, :action_key)",
        "INSERT INTO notes (note) VALUES ('no key')",
    ],
)
def test_a_key_that_can_be_overwritten_proves_nothing_by_its_absence(statement):
    options = {"database": "sqlite:///shop.db", "statements": statement, "ask": ASK}
    keyed = open_adapter("sql", options | {"idempotency": {"honoured_for": "1d"}}, surroundings())
    assert not keyed.asks_after_calls
    options["ask"] = {"query": ASK, "conclusive_after": "1m"}
    with pytest.raises(Mistake, match=r"ask\.conclusive_after: needs a statement that inserts"):
        open_adapter("sql", options, surroundings())
    sound = open_adapter("sql", options | {"statements": [TAKE, INSERT]}, surroundings())
    assert sound.conclusive_after == timedelta(minutes=1)


@pytest.mark.parametrize("stock", [1, 100])
def test_its_own_success_never_refuses_a_command(shop, adapter, stock):
    """With one in stock the guard stops a repeat, and with more the unique key does."""
    shop.execute(f"UPDATE stock SET left_over = {stock}")
    system, note = adapter(TAKE, INSERT, ask=ASK), call({"note": "a"})
    with ThreadPoolExecutor(6) as threads:
        assert list(threads.map(system.send, [note] * 6)) == [Done(Receipt("1"))] * 6
    assert shop.state() == (stock - 1, 1)
    blind = adapter(TAKE, INSERT, ask=ASK.replace("notes", "absent"))
    assert blind.send(note) == NotSent("misconfigured")


def test_without_asking_a_unique_violation_is_unknown_and_an_id_is_needed(shop, adapter):
    system, note = adapter(INSERT), call({"note": "a"})
    assert [system.send(note), system.send(note)] == [Done(Receipt("1")), Unknown("declined")]
    assert (adapter(TAKE).send(note), shop.state()) == (NotSent("misconfigured"), (100, 1))


def test_only_a_name_outside_quotes_and_comments_is_a_parameter(adapter):
    query = "/* :a; */ SELECT 7 AS id, ':b; 5%?' AS \":c\", :command.list AS list -- :d\n;"
    system = adapter(
        {"sql": "DELETE FROM notes", "no_row": "allowed"},
        query,
        receipt={"details": {"text": "/:c", "list": "/list"}},
    )
    assert system.send(call({"list": [1, "é"]})) == Done(Receipt("7", {"text": ":b; 5%?", "list": '[1,"é"]'}))


def test_asking_cannot_write(shop, adapter):
    writing = "WITH one AS (SELECT :action_key) DELETE FROM stock RETURNING id"
    assert isinstance(adapter(TAKE, ask=writing).ask(call({})), Unknown)
    assert shop.state() == (100, 0)


@on_postgres
def test_a_row_is_spelt_as_a_command_is(adapter):
    command = {"id": "7", "amount": 1250, "rate": 0.5, "at": "2026-01-31T09:00:00Z", "tags": {"a": [1]}}
    query = (
        "SELECT :command.id::text AS id, :command.amount::numeric(9, 2) AS amount,"
        " :command.tags::jsonb AS tags,"
        " :command.rate::numeric AS rate, :command.at::timestamptz AS at WHERE :intent <> ''"
    )
    assert adapter(TAKE, ask=query).ask(call(command)) == [Held(Receipt("7"), command)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"statements": f"{TAKE}; COMMIT"}, "statements.0: must be one statement"),
        ({"statements": [TAKE, "/* then */ commit"]}, "statements.1: must begin with"),
        ({"statements": "SELECT :tennant"}, "did you mean 'tenant'"),
        ({"ask": "SELECT id FROM notes WHERE note = :command.note"}, "ask: must find this command's own"),
        ({"idempotency": {"honoured_for": "1d"}}, "needs 'ask'"),
        ({"database": "postgresql://me:secret@h1:x,h2/shop"}, "database: must look like"),
        ({"database": "mysql://me:secret@host/shop"}, "database: must look like"),
    ],
)
def test_a_wrong_option_is_explained(options, message):
    with pytest.raises(Mistake, match=message) as raised:
        open_adapter("sql", {"database": "sqlite:///shop.db", "statements": TAKE} | options, surroundings())
    assert "secret" not in str(raised.value)
