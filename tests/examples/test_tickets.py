"""The tickets example: a topic of bare responses that is somebody else's, observed and then guarded."""

import hashlib
import runpy
import uuid
from contextlib import closing
from pathlib import Path

import pytest
from confluent_kafka import Producer

from support.deployment import Deployment
from support.protocol import produce_with_header
from support.waits import eventually

EXAMPLE = Path(__file__).parents[2] / "examples" / "tickets"
CONTRACT = "contracts/ticket/1.0.0/contract.yaml"
generate = runpy.run_path(str(EXAMPLE / "cases.py"))["generate"]
CASES = list(generate(40, 3))
GOOD = CASES[0][0]["output"].encode()


def verdict(outcome):
    return outcome["outcome"], outcome["reasons"][0]["code"] if outcome["reasons"] else None


@pytest.fixture(scope="module")
def team(kafka, tmp_path_factory):
    """The project, and its team's compacted topic, which already holds the cases."""
    with closing(Deployment(tmp_path_factory.mktemp("tickets") / "p", kafka.address, EXAMPLE)) as deployment:
        config = {"cleanup.policy": "compact", "max.message.bytes": "9000000"}
        topic = deployment.admin.create(f"responses-{uuid.uuid4().hex[:8]}", config=config)
        deployment.edit("fivegate.yaml", "support.responses", topic)
        client = {"topic.metadata.refresh.interval.ms": 500}
        deployment.configure(kafka={"client": client}, max_submission_bytes=10_000)
        for submission, _ in CASES:
            headers = {"prompt-version": submission["release"]} if "release" in submission else None
            # Long before any window.
            deployment.producer.produce(
                topic, submission["output"], submission["id"], headers=headers, timestamp=1
            )
        deployment.producer.flush()
        yield deployment, topic


def test_the_contract_and_settings_take_under_20_lines():
    assert sum(len((EXAMPLE / name).read_text().splitlines()) for name in ("fivegate.yaml", CONTRACT)) < 20


def observe(deployment):
    process = deployment.supervise("--observe")
    report = eventually(
        lambda: (now := deployment.status()) and sum(now["outcomes"].values()) == len(CASES) and now
    )
    return process, report


def test_an_observation_shows_what_would_be_stopped_and_starts_afresh_after_an_edit(team):
    deployment, _ = team
    process, first = observe(deployment)
    assert "is running in this folder" in deployment.command("run", "--observe", status=2).stderr
    deployment.stop(process)
    expected = [each["reason"] for _, each in CASES if each["reason"]]
    assert {each["code"]: each["count"] for each in first["causes"]} == {
        code: expected.count(code) for code in expected
    }
    shown = deployment.command("status").stdout
    assert f"{len(expected)} of {len(CASES)} would have been stopped" in shown
    assert "at /priority: an outage is always urgent" in shown

    deployment.edit(CONTRACT, "outage_not_urgent", "calm_outage")
    process, second = observe(deployment)
    deployment.stop(process)
    deployment.edit(CONTRACT, "calm_outage", "outage_not_urgent")
    assert {each["code"] for each in second["causes"]} == {*expected, "calm_outage"} - {"outage_not_urgent"}
    assert all(name.startswith(second["prefix"]) for name in deployment.topics())
    deployment.command("clear-observation")
    eventually(lambda: not deployment.topics())


def test_every_record_of_the_topic_gets_its_outcome_and_the_topic_is_left_alone(team):
    deployment, topic = team
    before = deployment.admin.settings(topic)
    workers = deployment.start()
    outcomes = {each["message"].key().decode(): each for each in deployment.wait_for(len(CASES))}
    for submission, expected in CASES:
        outcome = outcomes[submission["id"]]
        assert verdict(outcome) == (expected["outcome"], expected["reason"])
        assert (outcome["id"], outcome["release"]) == (submission["id"], submission.get("release"))
        assert outcome["submission"]["digest"] == hashlib.sha256(submission["output"].encode()).hexdigest()
        assert outcome["submission"]["text"] == (submission["output"] if expected["reason"] else None)
        assert outcome["origin"]["topic"] == topic

    deployment.admin.grow(topic, 3)
    options = {"transactional.id": topic, "message.max.bytes": 9_000_000, "log_level": 0}
    producer = Producer({"bootstrap.servers": deployment.servers, **options})
    producer.init_transactions()
    producer.begin_transaction()
    producer.produce(topic, GOOD, "aborted")
    producer.flush()
    producer.abort_transaction()
    odd = {
        b"tombstone": ({"value": None}, "no_payload"),
        b"huge": ({"value": b" " * 5_000_000}, "limit_exceeded"),
        b"latin-1": ({"value": b"caf\xe9"}, "invalid_unicode"),
        b"\x00\xff": ({}, "bad_envelope"),
        b"null header": ({"headers": [("prompt-version", None)]}, None),
        b"two headers": ({"headers": [("prompt-version", "a"), ("prompt-version", "b")]}, "bad_envelope"),
        b"forged envelope": ({"headers": {"fivegate-envelope": '{"tenant": "north"}'}}, None),
        b"new partition": ({"partition": 2}, None),
    }
    producer.begin_transaction()
    for key, (record, _) in odd.items():
        producer.produce(topic, key=key, **{"value": GOOD} | record)
    producer.commit_transaction()
    # After so many others that Python has optimised the code which reads headers.
    produce_with_header(deployment.servers, topic, b"binary name", GOOD, name=b"\xff")
    odd[b"binary name"] = {}, "bad_envelope"
    later = deployment.wait_for(len(CASES) + len(odd))[len(CASES) :]
    assert {each["message"].key(): verdict(each)[1] for each in later} == {
        key: code for key, (_, code) in odd.items()
    }
    assert {(each["contract"], each["tenant"]) for each in later} == {("ticket@1.0.0", None)}
    assert len(deployment.settle()) == len(CASES) + len(odd)

    assert deployment.admin.settings(topic) == before
    assert deployment.records("keys") == []
    assert not (deployment.root / ".fivegate" / "fivegate.db").exists()
    deployment.stop(*workers)


def test_lost_offsets_stop_the_gate_with_the_remedy(team):
    deployment, topic = team
    deployment.command("publish")
    group = f"{deployment.prefix}input.{topic}"
    # Without their copy, too.
    for key in {each.key() for each in deployment.records("places") if topic.encode() in each.key()}:
        deployment.produce(None, "places", key=key)
    deployment.producer.flush()
    deployment.admin.delete_consumer_groups([group])[group].result()
    assert f"--group {group} --topic {topic}" in deployment.command("run", "structure", status=2).stderr


def test_a_missing_topic_is_named_and_not_created(team):
    deployment, topic = team
    deployment.edit("fivegate.yaml", topic, topic + "x")
    assert f"there is no topic {topic}x" in deployment.command("run", status=2).stderr
    deployment.edit("fivegate.yaml", topic + "x", topic)
    assert topic + "x" not in deployment.admin.list_topics().topics
