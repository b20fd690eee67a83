"""One deployment with effects and reviews, fed by Avro on a bound `raw` and by an input that joins later."""

import hashlib
import json
import sqlite3
from contextlib import closing
from datetime import UTC, datetime

import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from fivegate.clients import Producer, Subscriber
from fivegate.streams.encodings.frames import shipped

from support.deployment import Deployment
from support.projects import submission, write_files, write_project
from support.schema_registry import SchemaRegistry
from support.waits import PATIENCE_SECONDS, eventually

POLICY = {
    "revision": 1,
    "review": {"risky": {"when": "command.title == 'risky'"}},
    "allow": {"everyone": {"when": "true"}},
    "approval": {"when": "true"},
}
BY_TOPIC = {"subject.name.strategy.type": "TOPIC"}
RISKY = '{"title": "risky"}'


def told(outcome):
    return "/".join([outcome["outcome"], *(reason["code"] for reason in outcome["reasons"][:1])])


@pytest.fixture(scope="module")
def running(kafka, tmp_path_factory):
    folder = tmp_path_factory.mktemp("feeds")
    with closing(sqlite3.connect(folder / "desk.db")) as desk:
        desk.execute("CREATE TABLE tickets (id INTEGER PRIMARY KEY, title TEXT, action_key TEXT UNIQUE)")
    system = {
        "adapter": "sql",
        "database": f"sqlite:///{folder}/desk.db",
        "statements": [
            "INSERT INTO tickets (title, action_key) VALUES (:command.title, :action_key) RETURNING id"
        ],
        "ask": "SELECT id, title FROM tickets WHERE action_key = :action_key",
    }
    files = {"fivegate.yaml": {"systems": {"desk": system}}, "policies/desk.yaml": POLICY}
    project = write_project(folder / "source", files=files, policy="desk", effect={"system": "desk"})
    with (
        SchemaRegistry() as registry,
        closing(Deployment(folder / "p", kafka.address, project)) as deployment,
    ):
        encodings = {"url": registry.url, "submissions": "avro", "outcomes": "avro"}
        deployment.configure(raw={"tenants": ["north"]}, schema_registry=encodings)
        client = SchemaRegistryClient({"url": registry.url})
        read = AvroDeserializer(client, conf=BY_TOPIC)
        write = AvroSerializer(client, shipped("submission", "avro"), conf=BY_TOPIC)
        deployment.decode = lambda it: read(it.value(), SerializationContext(it.topic(), MessageField.VALUE))
        deployment.encode = lambda it: write(
            it, SerializationContext(deployment.prefix + "raw", MessageField.VALUE)
        )
        deployment.registry = registry
        deployment.start()
        yield deployment


def outcome_of(deployment, value, topic=None, **options):
    before = len(deployment.poll())
    deployment.producer.produce(topic or deployment.prefix + "raw", value, **options)
    deployment.producer.flush()
    return deployment.wait_for(before + 1)[before]


def approved(deployment):
    before = len(deployment.poll())
    request = json.loads(eventually(lambda: deployment.command("review", "list", "--json").stdout))
    deployment.command("review", "approve", request["id"], "--as", "lead-1", "--reason", "agreed")
    return deployment.wait_for(before + 1)[before]


def test_avro_goes_through_a_review_to_an_effect(running):
    value = running.encode(submission(RISKY, intent="avro", context='{"site": "a"}'))
    assert told(outcome_of(running, value)) == "review/risky"
    accepted = approved(running)
    assert (told(accepted), json.loads(accepted["receipt"])["system"]) == ("accepted", "desk")
    assert accepted["submission"]["digest"] == hashlib.sha256(value).hexdigest()
    assert json.loads(running.command("tail", "accepted", "--no-follow", "--json").stdout)["payload"] == {
        "title": "risky"
    }


def test_raw_refuses_another_tenant_whatever_its_headers_say(running):
    headers = {"fivegate-replay-of": running.prefix + "raw:0:0", "fivegate-envelope": '{"tenant":"north"}'}
    outcome = outcome_of(running, running.encode(submission(RISKY, tenant="south")), headers=headers)
    assert (told(outcome), outcome["action_key"]) == ("rejected_structure/tenant_not_allowed", None)


def test_an_outage_of_the_registry_is_waited_out_and_an_unknown_id_is_an_outcome(running):
    assert told(outcome_of(running, b"\0\0\0\7\7{}")) == "rejected_structure/bad_envelope"
    before, value = len(running.poll()), json.dumps(submission({"title": "a"}, intent="framed")).encode()
    frame, running.registry.fault = running.registry.add({"type": "object"}, "JSON"), "hang up"
    running.produce(frame + value)
    running.producer.flush()
    eventually(lambda: "Waiting: no answer from the Schema Registry" in running.log)
    assert len(running.poll()) == before
    running.registry.fault = None
    assert told(running.wait_for(before + 1)[before]) == "accepted"


def test_an_input_joins_and_its_bare_response_is_replayed_after_a_review(running):
    topic = running.admin.create(running.prefix.replace(".", "-") + "theirs")
    running.producer.produce(topic, "from before the start", partition=0, timestamp=1)
    running.producer.flush()
    fields = {"tenant": {"header": "tenant"}, "actor": "bot-1", "intent": {"from": "key"}}
    terms = {"contract": "ticket@1.0.0", "format": "text", "start": "2020-01-01T00:00:00Z", "fields": fields}
    running.configure(inputs={topic: terms | {"tenants": ["south"]}})
    before = len(running.poll())
    running.producer.produce(topic, "with no key", partition=0)
    running.producer.flush()
    running.start("structure")
    assert running.wait_for(before + 1)[before]["submission"]["text"] == "with no key"

    def bare(value, key, tenant="south", **options):
        return outcome_of(running, value, topic, key=key, headers={"tenant": tenant}, **options)

    assert told(bare(RISKY, "T-1", "north")) == "rejected_structure/tenant_not_allowed"
    assert told(bare('{"title": "a"}', "T-old", timestamp=1)) == "expired/outside_window"
    review = bare(RISKY, "T-1")
    assert (told(review), review["submission"]["text"]) == ("review/risky", RISKY)
    accepted = approved(running)
    assert (told(accepted), accepted["tenant"], accepted["message"].key()) == ("accepted", "south", b"T-1")
    assert accepted["submission"]["digest"] == review["submission"]["digest"]
    assert accepted["replay_of"] == "{topic}:{partition}:{offset}".format(**review["origin"])
    assert told(bare(RISKY, "T-1")) == "duplicate/already_seen"


def test_an_observation_beside_the_deployment_changes_nothing_of_it(running):
    running.configure(inputs={})
    stricter = POLICY | {"review": {"risky": {"when": "command.title == 'new'"}}}
    write_files(running.root, {"policies/desk.yaml": stricter})
    published, subjects = len(running.records("contracts")), set(running.registry.subjects)
    before = len(running.poll())
    running.supervise("--observe")
    lines = [json.dumps(submission({"title": title}, intent=title)) for title in ("new", "fine")]
    running.command("send", "-", input="\n".join(lines))
    assert [told(each) for each in running.wait_for(before + 2)[before:]] == ["accepted"] * 2
    seen = eventually(lambda: sum((it := running.status()["observation"])["outcomes"].values()) >= 2 and it)
    assert {name: count for name, count in seen["outcomes"].items() if count} == {"accepted": 1, "review": 1}
    assert running.command("review", "list", "--json").stdout == ""
    assert running.records(seen["prefix"].removeprefix(running.prefix) + "commands") == []
    assert (len(running.records("contracts")), set(running.registry.subjects)) == (published, subjects)


def test_the_clients_and_a_backtest_speak_avro(running):
    running.configure(kafka={"servers": running.servers})
    since = datetime.now(UTC).isoformat()
    fields = {"contract": "ticket@1.0.0", "tenant": "north", "actor": "tech-1", "intent": "by-client"}
    with Producer(running.root) as producer:
        outcome = producer.submit({"title": "by client"}, **fields).outcome(PATIENCE_SECONDS)
        assert (outcome.outcome, outcome.submission.length < 100) == ("accepted", True)
    with Subscriber("ticket", "==1.*", dict[str, str], group="a", deployment=running.root) as subscriber:
        assert next(it for it in subscriber if it.outcome == outcome).payload == {"title": "by client"}
    write_files(running.root, {"desk.yaml": {"revision": 2}})
    backtest = ["contract", "backtest", "--policy", "desk.yaml", "--since", since]
    assert running.command(*backtest, status=1).stdout.startswith("1 of 1 outcome would change")
