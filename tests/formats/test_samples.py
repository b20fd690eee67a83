"""This release opens what every release has stored. `tests/write_formats.py` writes the samples."""

import json
import sqlite3
import uuid
from base64 import b64decode
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

import psycopg
import pytest
from confluent_kafka import Producer
from msgspec.structs import astuple, replace

from fivegate.reconcile import relay
from fivegate.reconcile.adapters import Done, Receipt
from fivegate.reconcile.ledger import sending
from fivegate.reconcile.operations import operating, settling
from fivegate.reconcile.review import reviews
from fivegate.schemas.records.outcome import OUTCOMES
from fivegate.schemas.settings.project import Settings
from fivegate.schemas.values import digest, digest_json
from fivegate.store import files
from fivegate.streams.admin.registry import Registry
from fivegate.streams.encodings import wire
from fivegate.streams.kafka.cluster import COMMANDS, PASSED, Cluster
from fivegate.streams.kafka.reader import Reader
from fivegate.streams.keys.file import KeyFile

from support import forgetting
from support.admin import Admin
from support.ledger import Books, system
from support.maintenance import EXAMPLE

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/topics"))


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def release(request):
    return request.param


def stored(release, topic):
    lines = map(json.loads, (release / f"topics/{topic}.jsonl").read_text().splitlines())
    return [
        tuple(None if part is None else b64decode(part) for part in (it["key"], it["value"])) for it in lines
    ]


def test_this_release_has_samples():
    assert version("fivegate") in [folder.name for folder in RELEASES], "run tests/write_formats.py"


@pytest.mark.parametrize("topic", [*PASSED.values(), COMMANDS])
def test_records_between_gates(release, topic):
    submissions = [value for _, value in stored(release, "raw")]
    found = [
        (key, wire.decode(value)) for key, value in stored(release, topic) if not wire.decode_release(value)
    ]
    assert found
    for key, record in found:
        assert record.arrival.value == submissions[record.arrival.origin.offset]
        assert (record.action_key, record.envelope.intent) == (record.envelope.action_key, key.decode())
        assert record.payload["asset_ref"]


def test_keys_their_file_and_their_release(release, tmp_path):
    records = [wire.decode(value) for _, value in stored(release, COMMANDS)]
    commands = {record.action_key.encode(): record for record in records}
    keys = dict(stored(release, "keys"))
    ((key, origin),) = filter(
        None, (wire.decode_release(value) for _, value in stored(release, "passed.policy"))
    )
    assert (keys[key.encode()] or None, commands[key.encode()].arrival.origin) == (None, origin)
    with closing(sqlite3.connect(tmp_path / "keys.db")) as database:
        database.executescript((release / "key_file.sql").read_text())
    with closing(KeyFile(tmp_path / "keys.db")) as file:
        assert file.checkpoint(0) >= len(keys)
        assert file.get(commands.keys()) == {key: keys[key] or b"" for key in commands}
    for key, record in commands.items():
        if keys[key]:
            assert astuple(wire.decode_key(keys[key]))[:3] == (
                digest_json(record.command),
                record.id,
                record.arrival.origin,
            )


def test_contracts_the_cursor_and_outcomes(release, kafka):
    tables = files.read_settings(EXAMPLE).tables
    cluster = Cluster(kafka.address, Settings(kafka={"prefix": f"{uuid.uuid4().hex}."}, tables=tables))
    topics = ["contracts", "cursor", *OUTCOMES]
    admin = Admin({"bootstrap.servers": kafka.address})
    for topic in topics:
        admin.create(cluster.name(topic), 1)
    producer = Producer({"bootstrap.servers": kafka.address, "enable.idempotence": True})
    for topic in topics:
        for key, value in stored(release, topic):
            producer.produce(cluster.name(topic), value, key)
    producer.flush()
    with Reader(cluster) as reader:
        catalog = Registry(cluster, reader).catalog()
        partitions = cluster.partitions(OUTCOMES)
        messages = list(reader.read(dict.fromkeys(partitions, 0), cluster.offsets(partitions)))
    assert catalog.policy(catalog.contract("maintenance-triage@1.0.0").terms.policy).revision == 1
    # Four outcomes and a release.
    assert relay.read_cursor(cluster) == 5
    submissions = [value for _, value in stored(release, "raw")]
    outcomes = {outcome["outcome"]: outcome for outcome in map(cluster.outcomes.read, messages)}
    assert outcomes.keys() == set(OUTCOMES)
    for outcome in outcomes.values():
        assert outcome["submission"]["digest"] == digest(submissions[outcome["origin"]["offset"]])
    assert (
        reviews.Request.of(json.dumps(outcomes["review"]).encode()).record.command
        == outcomes["review"]["command"]
    )


@pytest.mark.parametrize("engine", ["sqlite", "postgres"])
def test_the_database_migrates_and_goes_on(release, engine, tmp_path, request):
    dump = (release / f"{engine}.sql").read_text()
    if engine == "sqlite":
        url = f"sqlite:///{tmp_path}/ledger.db"
        with closing(sqlite3.connect(tmp_path / "ledger.db")) as database:
            database.executescript(dump)
    else:
        server, name = request.getfixturevalue("postgres_server"), f"test_{uuid.uuid4().hex}"
        server.start()
        server.execute(f"CREATE DATABASE {name}")
        url = server.url.removesuffix("postgres") + name
        with psycopg.connect(url) as connection:
            connection.execute(dump)
    with closing(Books(url, Settings(kafka={"prefix": f"{engine}."}))) as books:
        states = {
            "done": "confirmed",
            "refused": "void",
            "conflict": "conflict",
            "unknown": "unknown",
            "ready": "ready",
        }
        effects = {intent: operating.matching(books.ledger, intent)[0] for intent in states}
        assert {
            intent: operating.account_of(books.ledger, each)["state"] for intent, each in effects.items()
        } == states
        assert books.use() == (3, 1)
        assert effects["unknown"].cause == "server_error"
        with books.ledger.turn() as turn:
            (ready,), cmms = turn.find([effects["ready"].id]).values(), system(asked=False, name="cmms")
            assert sending.grant(turn, cmms, ready, "g", None)
            sending.hear(turn, cmms, ready, "g", Done(Receipt("WO-1")))
        assert [row.topic for row in relay.next_rows(books.ledger, 5)] == ["resubmissions", "accepted"]
        assert books.use() == (2, 2)
        books.assert_balanced()

        note = wire.decode(effects["done"].intent.record).arrival.read_envelope().sources[0].text[:20]
        assert {"intents.record", "requests.outcome"} <= forgetting.in_tables("sources", url)
        for intent in ("conflict", "unknown"):
            settling.settle(books.ledger, effects[intent].id, receipt_id=None, operator="sre-1", reason="so")
        forgetting.configure(books, database=url)
        forgetting.erase(books, tmp_path, tenant=effects["done"].intent.tenant)
        for content in ("sources", "evidence_refs", note):
            assert forgetting.in_tables(content, url) | forgetting.in_files(content, tmp_path, "*") == set()
        again = replace(
            record := wire.decode(effects["done"].intent.record), arrival=replace(record.arrival, value=b"")
        )
        assert (books.reserve(again), books.told(again)) == (["void"], ["duplicate/already_seen"])
        books.assert_balanced()
