"""Records that wait for a table, with no broker."""

import json
import random
import threading
import tracemalloc
from collections import defaultdict
from concurrent.futures import Future
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta
from itertools import count
from types import SimpleNamespace
from unittest.mock import patch

import pytest
from confluent_kafka import Message

from fivegate.gates.catalog import Catalog, Contract
from fivegate.gates.pipeline import Pipeline
from fivegate.schemas.errors import SetupError, Unavailable
from fivegate.schemas.records.record import Arrival, Origin
from fivegate.schemas.settings.project import Settings
from fivegate.schemas.settings.tables import TableSettings
from fivegate.store.tables.reference import Tables
from fivegate.streams.admin import waiting
from fivegate.streams.encodings import wire
from fivegate.streams.kafka.stop import Stop
from fivegate.streams.stages import lanes, lookups

from support.projects import STRING, closed, source, submission
from support.stages import row_stage
from support.systems import WebServer
from support.waits import eventually

TABLE = {"query": "SELECT 1", "key": "id", "columns": {"id": "string"}}
SETTINGS = Settings(tables={"a": TABLE, "b": TABLE}, max_submission_bytes=65_536)
# By version, the tables that each lookup in turn needs. An intent's attempts may use any.
NEEDS = {"1.0.0": "", "1.1.0": "a", "1.2.0": "b", "1.3.0": "ab", "1.4.0": "ba"}
CATALOG = Catalog()
for id in ("ticket", "note"):
    for version, tables in NEEDS.items():
        keys = zip(tables, ["value.text", f"{tables[:1]}.id"], strict=False)
        terms = {"id": id, "version": version, "owner": "o", "policy": "allow-everyone"}
        terms["lookups"] = {name: {"table": name, "key": key, "missing": "no_row"} for name, key in keys}
        terms["structure"] = {"schema": closed(text=STRING) | {"required": ["text"]}}
        CATALOG.contracts[f"{id}@{version}"] = Contract(terms, SETTINGS.tables)
VERSIONS = {tables: version for version, tables in NEEDS.items()}


class Gate:
    """The semantics gate, driven as its loop would."""

    def __init__(self, partitions=1):
        self.down, self.hang, self.numbers = set(), defaultdict(threading.Lock), count()
        registry = SimpleNamespace(catalog=lambda: CATALOG, catalog_so_far=lambda: CATALOG)
        self.stage = row_stage("semantics", SETTINGS, registry, self._fetch, partitions)
        self.topic, self.sent, self.told = self.stage.cluster, {}, []
        self.followers = set()

    def message(self, needs, intent=None, partition=0, contract="ticket", **more):
        number, now = next(self.numbers), datetime.now(UTC)
        id = str(number)
        if intent and any(
            its[:3] == (contract, intent, partition) and it not in self.told for it, its in self.sent.items()
        ):
            self.followers.add(id)
        self.sent[id] = contract, intent or id, partition, needs
        envelope = {"id": id, "intent": intent or id, "contract": f"{contract}@{VERSIONS[needs]}", **more}
        value = json.dumps(submission({"text": "x"}, **envelope)).encode()
        [record] = Pipeline(CATALOG, now).structure([Arrival(Origin("raw", 0, number), now, value)], 10**6)
        return Message("passed.structure", partition, number, None, wire.encode(record))

    def send(self, *messages):
        self.commit(self.stage.process(messages))

    def resume(self):
        self.commit(self.stage.lanes.resumed())

    def until(self, *told):
        eventually(lambda: self.resume() or len(self.told) >= len(told), patience=20)
        assert self.told == list(told)

    def commit(self, writes):
        for write in self.topic.commit(writes):
            if write.topic.endswith("passed.semantics"):
                self.told.append(wire.decode(write.value).id)
            else:
                self.told.append("{id} {outcome}".format(**json.loads(write.value)))

    def restart(self):
        self.stage.assigned(range(len(self.topic.logs)))

    def lines(self):
        return waiting.lines_of(self.topic, self.topic, "semantics")

    def trim(self):
        with patch.object(waiting, "Reader", lambda topic: topic):
            self.topic.firsts |= waiting.spent(self.topic, "semantics")

    def _fetch(self, keys):
        (table,) = {key.table for key in keys}
        with self.hang[table]:
            if table in self.down:
                raise Unavailable(f"table '{table}': down")
        return {key: {"id": "x"} for key in keys}


def at_once(work):
    future = Future()
    try:
        future.set_result(work())
    except Exception as error:
        future.set_exception(error)
    return future


class Outages:
    """A gate's life, one step at a time, with no threads or pauses."""

    def __init__(self, seed):
        self.random, self.gate, self.scans = random.Random(seed), Gate(partitions=2), []

    def in_background(self, work):
        """Learning the order takes until its step comes."""
        if "order" not in work.func.__name__:
            return at_once(work)
        self.scans.append((work, future := Future()))
        return future

    def batch(self):
        choices = list(VERSIONS), "pqrs", (0, 1), ("ticket", "note")
        return [
            self.gate.message(*map(self.random.choice, choices)) for _ in range(self.random.randint(1, 5))
        ]

    def send(self):
        self.gate.send(*self.batch())

    def crash_while_sending(self):
        self.gate.topic.commit(self.gate.stage.process(batch := self.batch()), aborted=True)
        self.gate.restart()
        self.gate.send(*batch)

    def crash_while_resuming(self):
        self.gate.topic.commit(self.gate.stage.lanes.resumed(), aborted=True)
        self.gate.restart()

    def change(self):
        self.gate.down = set(self.random.choice(["", "a", "b", "ab"]))

    def learn_the_order(self):
        while self.scans:
            work, future = self.scans.pop()
            with suppress(Unavailable):
                future.set_result(work())

    def settle(self):
        """Only what needs a table that is down stays, or what has joined an earlier attempt's lane."""
        for _ in range(10 + 6 * sum(line.count for line in self.gate.lines())):
            self.gate.resume()
            self.learn_the_order()
        for id, (*_, needs) in self.gate.sent.items():
            assert id in self.gate.told or set(needs) & self.gate.down or id in self.gate.followers

    def check(self):
        """Each record has moved on once and in order, or else is counted as waiting."""
        sent, told = self.gate.sent, self.gate.told
        assert len(sent) == len(told) + sum(line.count for line in self.gate.lines())
        for intent in {each[:3] for each in sent.values()}:
            ours = [id for id in told if sent[id][:3] == intent]
            assert ours == [id for id in sent if sent[id][:3] == intent][: len(ours)]


@pytest.mark.parametrize("seed", range(15))
def test_every_record_moves_on_once_and_in_its_intents_order_through_outages_and_crashes(seed, monkeypatch):
    life = Outages(seed)
    for owner, changes in {
        lanes: {"in_background": life.in_background, "BATCH_RECORDS": 3, "_TRIAL_RECORDS": 2},
        lookups: {"in_background": at_once, "_DISTRUST_SECONDS": -1},
        Stop: {"sleep": lambda *_: None},
    }.items():
        for name, value in changes.items():
            monkeypatch.setattr(owner, name, value)
    gate = life.gate
    steps = {life.send: 6, gate.resume: 12, life.change: 4, life.learn_the_order: 3, gate.trim: 2}
    steps |= {life.crash_while_sending: 1, life.crash_while_resuming: 1, life.settle: 1}
    for step in life.random.choices(list(steps), list(steps.values()), k=80):
        step()
        life.check()
    gate.down = set()
    life.settle()
    life.check()
    gate.trim()
    assert not list(gate.topic.read(gate.topic.firsts, gate.topic.offsets(gate.topic.logs)))
    gate.stage.lanes.close()


@pytest.fixture
def gate():
    gate = Gate()
    yield gate
    gate.stage.lanes.close()


def test_a_table_that_hangs_holds_up_neither_the_batch_nor_another_tables_records(gate):
    with gate.hang["a"]:
        gate.down = {"b"}
        gate.send(gate.message("a"), gate.message("ba"), gate.message("b"), gate.message(""))
        assert gate.told == ["3"]
        gate.down = set()
        gate.until("3", "2")
    eventually(lambda: gate.resume() or len(gate.told) == 4)


@pytest.mark.parametrize("trouble", [503, 429, "slow"])
def test_a_service_in_trouble_holds_up_only_its_own_records(gate, trouble, tmp_path):
    mended = threading.Event()

    def answer(exchange):
        if trouble == "slow":
            mended.wait(20)
        exchange.reply(200 if mended.is_set() else trouble, {})

    with WebServer() as server:
        server.answer = answer
        table = TableSettings(http={"url": server.url + "/{tenant}/{id}"}, key="id", columns={"id": "string"})
        with closing(Tables({"a": table}, tmp_path, "", on_demand=True)) as tables:
            gate.stage.lookups = lookups.Lookups(tables.fetch, tables.at_hand)
            gate.send(gate.message("a", "first"), gate.message("", "first"), gate.message(""))
            # The batch has asked, and then the lane.
            eventually(lambda: gate.resume() or len(server.seen) >= 2, patience=20)
            assert (gate.told, [(line.lane, line.count) for line in gate.lines()]) == (["2"], [(("a",), 2)])
            mended.set()
            gate.until("2", "0", "1")


def test_a_record_that_needs_two_slow_tables_gets_through(gate, monkeypatch):
    monkeypatch.setattr(lookups, "_PATIENCE_SECONDS", -1)
    gate.stage.lookups.troubled = {"a": 0, "b": 0}
    gate.send(gate.message("ab"))
    gate.until("0")


def test_a_table_that_answers_quickly_again_is_asked_at_once(gate, monkeypatch):
    monkeypatch.setattr(lookups, "_PATIENCE_SECONDS", 60)
    monkeypatch.setattr(lookups, "_DISTRUST_SECONDS", 0)
    gate.down = {"a"}
    gate.send(gate.message("a"))
    gate.down = set()
    gate.until("0")
    gate.send(gate.message("a"))
    assert gate.told == ["0", "1"]


def test_only_its_own_deadline_ends_a_records_wait(gate):
    gate.down, deadline = {"a"}, datetime.now(UTC) + timedelta(seconds=0.5)
    gate.send(gate.message("a", deadline=deadline.isoformat()), gate.message("a"))
    gate.until("0 expired")
    assert [line.count for line in gate.lines()] == [1]


def test_a_record_that_cannot_be_set_aside_waits_where_it_is(gate):
    gate.down = {"a"}
    gate.stage.assigned([0, 1])
    for message in (gate.message("a", partition=1), gate.message("a", sources=[source("x" * 700_000)])):
        with pytest.raises(Unavailable, match="table 'a'"):
            gate.send(message)
    gate.send(gate.message("", partition=1))
    assert (gate.told, gate.lines()) == (["2"], [])


def test_waiting_records_that_someone_deleted_stop_the_gate(gate):
    gate.down = {"a"}
    gate.send(gate.message("a"), gate.message("a"))
    gate.topic.firsts = dict.fromkeys(gate.topic.firsts, 1)
    with pytest.raises(SetupError, match="have been deleted"):
        gate.until("never")


def test_memory_does_not_grow_with_the_backlog(gate):
    gate.down = {"a"}
    batches = [[gate.message("a") for _ in range(300)] for _ in range(6)]
    tracemalloc.start()
    sizes = []
    for batch in batches:
        assert len(gate.stage.process(batch)) == 301
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[-1] - sizes[1] < 20 * 1200
