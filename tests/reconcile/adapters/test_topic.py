import json
import socket
import sqlite3
import threading
from contextlib import closing, contextmanager
from dataclasses import asdict, replace
from datetime import timedelta
from uuid import uuid4

import pytest
from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

from fivegate.reconcile.adapters import Done, Held, NotSent, Receipt, Refused, Unknown, conformance
from fivegate.reconcile.adapters.conformance import Rig
from fivegate.reconcile.adapters.installed import open_adapter
from fivegate.reconcile.adapters.topic import TopicAdapter
from fivegate.schemas.mistakes import Mistake

from support.admin import Admin
from support.systems import WebServer, call, surroundings
from support.waits import eventually

QUERY = "SELECT rowid AS id, note FROM notes WHERE action_key = :action_key"
ASK = {"adapter": "sql", "database": "sqlite:///shop.db", "query": QUERY}


class Warehouse:
    """The user's side: a topic, and a consumer that writes each command to a database."""

    def __init__(self, servers, root):
        self.servers, self.root, self.topic, self.records = servers, root, uuid4().hex, {}
        Admin({"bootstrap.servers": servers}).create(self.topic, 1, {"max.message.bytes": "20000"})
        self.execute("CREATE TABLE notes (action_key UNIQUE, note)")
        self._stopped, self._thread = False, threading.Thread(target=self._consume)
        self._thread.start()

    def execute(self, sql, *parameters):
        with closing(sqlite3.connect(self.root / "shop.db")) as database, database:
            return [row[0] for row in database.execute(sql, parameters)]

    def close(self):
        self._stopped = True
        self._thread.join()

    def _consume(self):
        settings = {"bootstrap.servers": self.servers, "group.id": "shop", "enable.auto.commit": False}
        with closing(Consumer(settings)) as consumer:
            consumer.assign([TopicPartition(self.topic, 0, OFFSET_BEGINNING)])
            while not self._stopped:
                if (message := consumer.poll(0.05)) is not None and not message.error():
                    key, value = message.key().decode(), json.loads(message.value())
                    self.records[key] = value
                    self.execute("INSERT OR IGNORE INTO notes VALUES (?, ?)", key, value["command"]["note"])


@pytest.fixture(scope="module")
def warehouse(kafka, tmp_path_factory):
    with closing(Warehouse(kafka.address, tmp_path_factory.mktemp("warehouse"))) as warehouse:
        yield warehouse


@pytest.fixture
def rig(warehouse):
    return Rig(
        adapter=TopicAdapter,
        options={"topic": warehouse.topic, "ask": ASK, "idempotency": {"honoured_for": "7d"}},
        command=lambda text: {"note": text},
        effects=lambda key: warehouse.execute("SELECT note FROM notes WHERE action_key = ?", key),
        refused_command={"note": "x" * 2**25},
        lag=timedelta(seconds=30),
        surroundings=surroundings(warehouse.root, 30, warehouse.servers),
    )


@contextmanager
def silent_address():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield f"127.0.0.1:{listener.getsockname()[1]}"


# The broker is shared, so it is never made to fail.
@pytest.mark.parametrize(
    "check",
    [
        conformance.refuses_an_unknown_option,
        conformance.makes_one_effect_and_keeps_its_text,
        conformance.finds_nothing_under_another_key,
        conformance.serves_many_threads,
        conformance.honours_a_key_if_it_says_so,
        conformance.reports_a_refusal,
    ],
)
def test_conforms(rig, check):
    check(rig)


def test_a_record_holds_the_whole_call_under_its_action_key(rig, warehouse):
    note = call({"note": "a"})
    with rig.open() as adapter:
        assert adapter.send(note) == Done(Receipt(None))
        eventually(lambda: note.action_key in warehouse.records)
        assert warehouse.records[note.action_key] == asdict(note)


def test_only_a_failure_before_the_write_is_proof(rig):
    with rig.open() as adapter:
        assert adapter.send(call(rig.refused_command)) == Refused("invalid_command")
        over_the_topics_limit = "".join(uuid4().hex for _ in range(2000))
        assert adapter.send(call({"note": over_the_topics_limit})) == Unknown("misconfigured")
    with replace(rig, options=rig.options | {"topic": "absent"}).open() as adapter:
        assert adapter.send(call({})) == NotSent("misconfigured")


def test_a_silent_cluster_gets_nothing_and_the_system_can_still_be_asked():
    with WebServer() as server, silent_address() as servers:
        server.answer = lambda exchange: exchange.reply(200, {"picks": [{"id": 4}]})
        ask = {"adapter": "http", "url": server.url + "/{action_key}", "list": "/picks", "token": "t"}
        around = surroundings(seconds=0.5, servers=servers)
        with closing(open_adapter("topic", {"topic": "picks", "ask": ask}, around)) as adapter:
            assert adapter.send(call({})) == NotSent("unreachable")
            assert adapter.ask(call({})) == [Held(Receipt("4"), {"id": 4})]
        assert server.seen[0][2]["authorization"] == "Bearer t"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"topic": "picks"}, "ask: is missing"),
        ({"topic": "fivegate.raw", "ask": ASK}, "fivegate's own"),
        ({"topic": "picks", "ask": ASK | {"query": "DELETE FROM notes"}}, "ask.query: must begin"),
    ],
)
def test_a_wrong_option_is_explained(options, message):
    with pytest.raises(Mistake, match=message):
        open_adapter("topic", options, surroundings())
