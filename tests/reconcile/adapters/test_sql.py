import socket
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from select import select
from socketserver import BaseRequestHandler, ThreadingTCPServer

import psycopg
import pytest
import sqlalchemy

from fivegate.reconcile.adapters import Done, Held, NotSent, Receipt, Refused, Unknown
from fivegate.reconcile.adapters.conformance import CHECKS, Rig, admits_a_lost_reply
from fivegate.reconcile.adapters.installed import open_adapter
from fivegate.reconcile.adapters.sql.adapter import SqlAdapter
from fivegate.schemas.mistakes import Mistake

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
        ({"database": "mysql://me:secret@host/shop"}, "database: must look like"),
    ],
)
def test_a_wrong_option_is_explained(options, message):
    with pytest.raises(Mistake, match=message) as raised:
        open_adapter("sql", {"database": "sqlite:///shop.db", "statements": TAKE} | options, surroundings())
    assert "secret" not in str(raised.value)
